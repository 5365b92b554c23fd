import os
import subprocess
import sys
from pathlib import Path

import pytest

STAGES = Path(__file__).resolve().parents[2] / "stages"
PROGRAM = """
from pictier.stages.kernels import compiled

@compiled()
def double(x):
    return 2 * x

print(double(21))
"""


@pytest.mark.parametrize("writable", [True, False])
def test_a_kernel_runs_and_is_cached_only_beside_its_source_or_at_home(tmp_path, writable):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "temporary").mkdir()
    if not writable:
        (tmp_path / "__pycache__").touch()  # a file in its place stops even root
    environment = {"HOME": os.devnull, "TMPDIR": str(tmp_path / "temporary")}
    environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    assert subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment) == b"42\n"
    assert [path.parent.name for path in tmp_path.rglob("*.nbi")] == ["__pycache__"] * writable
    assert not list((tmp_path / "temporary").iterdir())


def test_no_kernel_asks_numba_for_a_cache_itself():
    assert [path.name for path in STAGES.rglob("*.py") if "cache=True" in path.read_text()] == ["kernels.py"]
