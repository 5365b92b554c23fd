"""Where a runs folder keeps its store, and the environment variables that steer MLflow's client."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

FORMAT = 1  # of the runs
DATABASE = "mlflow.db"
UI_RUNS_VARIABLE = "PICTIER_UI_RUNS_DIR"  # how `pictier ui` tells its plugin which folder it serves

NO_CATALOG = {"MLFLOW_MODEL_CATALOG_URI": ""}  # or MLflow may fetch a price list
CLIENT_SETTINGS = NO_CATALOG | {
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def store_lock(runs_dir: Path) -> FileLock:
    """Whoever writes to the store holds this."""
    return FileLock(runs_dir / "mlflow.lock")


def artifact_location(runs_dir: Path, folder: str) -> str:
    return (runs_dir / "artifacts" / folder).as_uri()


@contextmanager
def environment_defaults(values: Mapping[str, str]) -> Iterator[None]:
    """Sets those variables that are not set, for the block alone, as the process may be the user's own."""
    missing = {name: value for name, value in values.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)
