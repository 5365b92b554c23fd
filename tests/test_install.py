import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import pictier

REPOSITORY = Path(__file__).resolve().parents[1]
PACKAGES = ("conf", "pipeline", "stages")


@pytest.mark.slow
def test_the_wheel_holds_one_name_and_every_file(tmp_path):
    source = tmp_path / "source"
    for name in PACKAGES:
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("__init__.py", "py.typed"):
        shutil.copy(REPOSITORY / name, source)
    expected = {f"pictier/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("pictier-*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


def test_importing_the_package_loads_no_library():
    program = (
        "import sys; old = set(sys.modules); import pictier; dir(pictier); print(*set(sys.modules) - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"pictier"}


def test_every_public_name_is_listed_and_is_the_real_object():
    from pictier.pipeline.collection.api import Collection

    assert pictier.Collection is pictier.pipeline.Collection is Collection
    assert (
        pictier.__version__
        == tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    )
    assert not hasattr(pictier, "Colection")
    stages = [getattr(pictier.stages, name) for name in pictier.stages.__all__]
    for package in [pictier, pictier.pipeline, pictier.pipeline.datasets, pictier.stages, *stages]:
        for name in getattr(package, "__all__", []):
            assert name in dir(package) and hasattr(package, name)
