import os
import subprocess
import sys

import pytest

SCRIPT = """
import subprocess
from pictier.pipeline.runtime import jit_warmup
started, start = [], subprocess.Popen
subprocess.Popen = lambda *arguments, **options: started.append(start(*arguments, **options)) or started[-1]
with jit_warmup.precompiling():
    assert started[0].wait() == 0
with jit_warmup.precompiling():
    jit_warmup._use_kernels()
from pictier.stages.index.engines.top_k import _scan
assert len(started) == 1 and _scan.stats.cache_hits and not _scan.stats.cache_misses
"""


@pytest.mark.slow
def test_a_helper_compiles_the_kernels_once_and_its_parent_loads_them(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | settings, check=True)
