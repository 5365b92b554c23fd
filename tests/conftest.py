from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).resolve().parents[1]
# An experiment, which `new_runs` is for, starts git and perhaps a process that logs to MLflow.
_SLOW_FIXTURES = {"browser", "new_runs", "real_data"}


@pytest.fixture(scope="session")
def reference():
    """The folder of the reference programs' outputs."""
    return REPOSITORY / "tests" / "reference"


@pytest.fixture(scope="session")
def real_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real images in ../shared/data, which may not be redistributed")
    return folder


def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
