"""The SQLite store under runs/: made whole or not at all, and still right after the folder moves."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL

from pictier.pipeline.runtime.files import PARTIAL_SUFFIX

DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
FOLDER_TAG = "pictier.folder"


def store_lock(runs_dir: Path) -> FileLock:
    return FileLock(runs_dir / "mlflow.lock")


def holds_runs(runs_dir: Path) -> bool:
    """Also if the first run broke off before it had made the database."""
    return any((runs_dir / name).exists() for name in (DATABASE, "hydra"))


def open_database(runs_dir: Path) -> str:
    """The tracking URI of the folder's database, which is created if need be."""
    database = runs_dir / DATABASE
    if not database.exists():
        with store_lock(runs_dir):
            if not database.exists():
                _create(database)
    _follow_move(database)
    return _uri(database)


def artifact_location(runs_dir: Path, folder: str) -> str:
    return (runs_dir / ARTIFACTS / folder).as_uri()


def _uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def _create(database: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for leftover in database.parent.glob(f".*{PARTIAL_SUFFIX}.db*"):
        leftover.unlink()
    partial = database.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}.db")
    SqlAlchemyStore(_uri(partial), artifact_location(database.parent, "")).engine.dispose()
    partial.replace(database)


def _follow_move(database: Path) -> None:
    """MLflow stores artifact locations as absolute URIs, and has no call that changes them."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        experiments = connection.execute(
            "SELECT experiment_id, artifact_location, value FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [FOLDER_TAG],
        ).fetchall()
        for experiment, stored, folder in experiments:
            current = artifact_location(database.parent, folder)
            if stored != current:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [current, experiment],
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    [current, experiment],
                )
