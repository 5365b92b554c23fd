"""Opens MLflow's client: on a URI that the user gave, or on the SQLite database in the runs folder."""

import logging
import os
import re
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from pictier.pipeline.runtime.console import without_passwords
from pictier.pipeline.runtime.files import absolute, write_atomically
from pictier.pipeline.tracking.settings import (
    CLIENT_SETTINGS,
    DATABASE,
    artifact_location,
    environment_defaults,
    store_lock,
)
from pictier.stages.errors import PictierError

FOLDER_TAG = "pictier.folder"  # an experiment's folder under runs/artifacts

# A wrong URI fails in seconds. Later calls keep MLflow's retries, which outlast a server's restart.
_FIRST_CALL = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "PGCONNECT_TIMEOUT": "15",
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy")
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_DRIVER_PACKAGES = {"psycopg": '"psycopg[binary]"', "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}

_one_call_at_a_time = threading.RLock()  # a call borrows settings of the whole process


@contextmanager
def mlflow_call() -> Iterator[None]:
    """MLflow prints nothing in the block, and its errors reach the user as one line, without passwords."""
    with _one_call_at_a_time, environment_defaults(CLIENT_SETTINGS), ExitStack() as restore:
        if "MLFLOW_LOGGING_LEVEL" not in os.environ:
            for logger in map(logging.getLogger, _LOGGERS):
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            raise PictierError(f"The MLflow store failed: {_one_line(error)}") from None


def open_database(runs_dir: Path) -> MlflowClient:
    """A client for the folder's own database, which is created if need be."""
    database = runs_dir / DATABASE
    if not database.exists():
        with store_lock(runs_dir):
            if not database.exists():
                _create_database(database)
    return MlflowClient(_sqlite_uri(database))


def follow_move(runs_dir: Path, experiments: Iterable[Experiment]) -> None:
    """Points the artifacts' locations at the runs folder, if that has been moved or copied.

    This is the only SQL that we run on MLflow's tables. MLflow stores each location as an absolute URI and
    has no call that changes one, so its UI and its client would look in the old place for good.
    """
    for experiment in experiments:
        folder = experiment.tags.get(FOLDER_TAG)
        if folder and experiment.artifact_location != (location := artifact_location(runs_dir, folder)):
            with closing(sqlite3.connect(runs_dir / DATABASE, timeout=60)) as database, database:
                for update in (
                    "experiments SET artifact_location = ?",
                    "runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'",
                ):
                    database.execute(
                        f"UPDATE {update} WHERE experiment_id = ?", [location, experiment.experiment_id]
                    )


def connect(tracking_uri: str, create: bool) -> MlflowClient:
    """A client for a URI that the user gave, once the store has answered."""
    try:
        with environment_defaults(_FIRST_CALL):
            client = MlflowClient(_checked(tracking_uri, create))
            client.search_experiments(max_results=1)
    except PictierError:
        raise
    except ImportError as error:
        package = _DRIVER_PACKAGES.get(error.name or "", error.name)
        problem = f"needs a driver. Run: pip install {package}" if package else f"failed: {_one_line(error)}"
    except ValueError:  # its text may quote a part of the password
        problem = "is not a valid URI. Check its host and port, and percent-encode any password."
    except (MlflowException, SQLAlchemyError) as error:
        problem = f"failed: {_one_line(error)}"
    else:
        return client
    raise PictierError(f"tracking_uri={without_passwords(tracking_uri)} {problem}")


def _checked(uri: str, create: bool) -> str:
    """With any path made absolute, since MLflow keeps one store for each URI, wherever the process goes."""
    if re.match(r"[\w.-]+:\d+(/|$)", uri):
        raise PictierError(f"tracking_uri={uri} needs a scheme, as in http://{uri}.")
    # One letter and a colon are a drive of Windows.
    scheme = found[1] if (found := re.match(r"([a-z]{2,})[\w+-]*:", uri, re.IGNORECASE)) else None
    if scheme in (None, "file"):
        folder = _local_path(_file_path(uri) if scheme else uri, create)
        if folder.is_file():
            raise PictierError(f"tracking_uri={uri} is a file. For a database, write sqlite:///{folder}.")
        return folder.as_uri()
    if scheme in ("http", "https") and (not urlsplit(uri).hostname or urlsplit(uri).port == 0):
        raise ValueError("no server is named")
    if scheme not in _DATABASES:
        return uri
    url = sqlalchemy.make_url(uri)
    if "@" in (url.host or ""):
        raise ValueError("a part of the password was read as the host")
    if scheme == "sqlite":
        url = url.set(database=str(_local_path(url.database or "", create)))
    # MLflow itself would try for 100 seconds.
    sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect().close()
    return url.render_as_string() if scheme == "sqlite" else uri


def _local_path(name: str, create: bool) -> Path:
    path = absolute(name)
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise PictierError(f"There are no runs in {path}. Check --tracking-uri.")
    return path


def _file_path(uri: str) -> str:
    parts = urlsplit(uri)
    return url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)


def _create_database(database: Path) -> None:
    """Elsewhere at first, as MLflow makes it in many steps and can't open one that was left half made."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        new = Path(scratch, DATABASE)
        MlflowClient(_sqlite_uri(new)).search_experiments(max_results=1)
        write_atomically(database, new.read_bytes())


def _sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def _one_line(error: Exception) -> str:
    return without_passwords(str(error).strip().partition("\n")[0])
