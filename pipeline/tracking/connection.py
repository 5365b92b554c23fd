"""Reaches an MLflow store. Our settings last for one call, as the process may be the user's own."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy.exc import SQLAlchemyError

from pictier.pipeline.runtime.environment import borrowed_environment
from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.runtime.passwords import without_passwords
from pictier.stages.errors import PictierError

NO_CATALOG = {"MLFLOW_MODEL_CATALOG_URI": ""}  # or MLflow may fetch a price list
_EVERY_CALL = {
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# A wrong URI fails in seconds. Later calls keep MLflow's patience, which outlasts a server's restart.
_FIRST_CALL = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "PGCONNECT_TIMEOUT": "15",
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy")
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_DRIVER_PACKAGES = {"psycopg": '"psycopg[binary]"', "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}


@contextmanager
def mlflow_call() -> Iterator[None]:
    """MLflow prints nothing in the block, and its errors reach the user as one line."""
    with _defaults(_EVERY_CALL | NO_CATALOG), ExitStack() as restore:
        if "MLFLOW_LOGGING_LEVEL" not in os.environ:
            for logger in map(logging.getLogger, _LOGGERS):
                restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            raise PictierError(f"The MLflow store failed: {_one_line(error)}") from None


def connect(tracking_uri: str, create: bool) -> MlflowClient:
    """A client for a URI that the user gave, once the store has answered."""
    try:
        with _defaults(_FIRST_CALL):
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
        folder = _local_path(local_file_uri_to_path(uri) if scheme else uri, create)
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


def _defaults(values: Mapping[str, str]) -> AbstractContextManager[None]:
    return borrowed_environment({name: value for name, value in values.items() if name not in os.environ})


def _one_line(error: Exception) -> str:
    return without_passwords(str(error).strip().partition("\n")[0])
