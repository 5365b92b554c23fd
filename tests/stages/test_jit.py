import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pictier.stages import jit

STAGES = Path(__file__).resolve().parents[2] / "stages"
PROGRAM = """
from pictier.stages.jit import compiled

@compiled()
def double(x):
    return 2 * x

print(double(21))
"""


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.slow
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
    assert [path.name for path in STAGES.rglob("*.py") if "cache=True" in path.read_text()] == ["jit.py"]


# `caller` reaches `constants` only through `callee`, and `apart` reaches neither.
MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "callee": """
from demo import (
    constants,
)
from demo.jit import compiled

@compiled()
def scale(x):
    return constants.FACTOR * x
""",
    "caller": """
from demo.callee import scale
from demo.jit import compiled

@compiled()
def run(x):
    return scale(x) + 1
""",
    "apart": """
from demo.jit import compiled

@compiled()
def run(x):
    return -x
""",
}
REPORT = """
from demo import apart, caller
print(caller.run(10), apart.run(1), *(len(each.run.stats.cache_hits) for each in (caller, apart)))
"""


@pytest.mark.slow
def test_a_kernel_is_compiled_again_just_when_a_file_that_it_draws_on_changes(tmp_path):
    package = tmp_path / "demo"
    package.mkdir()
    shutil.copy(STAGES / "jit.py", package)
    for name, source in MODULES.items():
        (package / f"{name}.py").write_text(source)

    def results_and_hits():
        return subprocess.check_output([sys.executable, "-B", "-c", REPORT], cwd=tmp_path, text=True).split()

    assert results_and_hits() == ["21", "-1", "0", "0"]
    (package / "constants.py").write_text("FACTOR = 3")
    assert results_and_hits() == ["31", "-1", "0", "1"]
    (package / "callee.py").write_text(MODULES["callee"].replace("* x", "+ x"))
    assert results_and_hits() == ["14", "-1", "0", "1"]
    assert results_and_hits() == ["14", "-1", "1", "1"]


def test_every_import_between_the_stages_is_found_as_pythons_parser_finds_it():
    for path in STAGES.rglob("*.py"):
        source, parsed = path.read_text(encoding="utf-8"), set()
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                parsed.add(node.module)
            elif isinstance(node, ast.Import):
                parsed |= {alias.name for alias in node.names}
        found = {f"pictier.stages{module}" for module in jit._imports(source)}
        assert {name for name in parsed if name.startswith("pictier.")} <= found, path


LATE = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pictier.stages.jit import compiled, compiled_inline

@compiled()
def even(n):
    return twice(n) + offset()

@compiled_inline()
def twice(n):
    return 2 * n

@compiled()
def offset():
    return 10

print("numba" in sys.modules, *ThreadPoolExecutor(4).map(lambda n: even(n), range(4)))
"""


@pytest.mark.slow
def test_numba_is_imported_by_whichever_thread_first_calls_a_kernel(tmp_path):
    (tmp_path / "program.py").write_text(LATE)
    assert subprocess.check_output([sys.executable, tmp_path / "program.py"]) == b"False 10 12 14 16\n"
