"""Runs straight into the tables of our own database, each in one transaction.

MLflow's client takes ten transactions and some 60 ms a run, which would be a third of a small sweep's time.
A test holds the two to the same rows, so this serves only the schema that it is tested with.
"""

import shutil
import sqlite3
import time
import uuid
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, Metric, Param, Run, RunData, RunInfo, RunTag
from mlflow.utils.file_utils import local_file_uri_to_path

from pictier.pipeline.runtime.files import PARTIAL_SUFFIX
from pictier.pipeline.runtime.runner import Artifacts
from pictier.pipeline.tracking.records import KEY_TAG, RunRecord, TagChange, changed_tags, write_artifacts

_TESTED_SCHEMA = "a8f7c2d654e9"
_RUN_INFO = (
    "run_uuid, experiment_id, user_id, status, start_time, end_time, lifecycle_stage, artifact_uri, name"
)


class SqliteBackend:
    def __init__(self, database: Path) -> None:
        self._connection = sqlite3.connect(database, timeout=60, check_same_thread=False)
        weakref.finalize(self, self._connection.close)

    def knows_schema(self) -> bool:
        with self._connection as sql:
            return sql.execute("SELECT version_num FROM alembic_version").fetchall() == [(_TESTED_SCHEMA,)]

    def finished(self, experiments: Sequence[str], key: str) -> Run | None:
        with self._connection as sql:
            found = sql.execute(
                "SELECT run_uuid, experiment_id FROM tags JOIN runs USING (run_uuid) WHERE key = ? "
                "AND value = ? AND status = 'FINISHED' AND lifecycle_stage = 'active' ORDER BY start_time",
                [KEY_TAG, key],
            ).fetchall()
            return next(
                (_read(sql, run) for run, experiment in found if str(experiment) in experiments), None
            )

    def write(self, experiment: str, entry: RunRecord, artifacts: Artifacts) -> Run:
        run_id, now, tags = uuid.uuid4().hex, int(time.time() * 1000), entry.logged_tags()
        with self._connection as sql:
            (location,) = sql.execute(
                "SELECT artifact_location FROM experiments WHERE experiment_id = ?", [experiment]
            ).fetchone()
            folder = Path(local_file_uri_to_path(location))
            # Under one name, so that the next run clears away what a killed one left.
            partial = folder / PARTIAL_SUFFIX
            shutil.rmtree(partial, ignore_errors=True)
            (partial / "artifacts").mkdir(parents=True)
            write_artifacts(partial / "artifacts", artifacts)

            uri, name = f"{location}/{run_id}/artifacts", tags["mlflow.runName"]
            info = [run_id, experiment, "unknown", "FINISHED", now, now, "active", uri, name]
            sources = "source_type, source_name, entry_point_name, source_version"
            _insert(sql, f"runs ({_RUN_INFO}, {sources})", [[*info, "UNKNOWN", "", "", ""]])
            for table, pairs in (("params", entry.logged_parameters()), ("tags", tags)):
                _insert(sql, f"{table} (run_uuid, key, value)", [(run_id, *pair) for pair in pairs.items()])
            metrics = [(run_id, *pair, now, 0, False) for pair in entry.logged_metrics().items()]
            for table in ("metrics", "latest_metrics"):
                _insert(sql, f"{table} (run_uuid, key, value, timestamp, step, is_nan)", metrics)
            if entry.dataset:
                edge = [
                    uuid.uuid4().hex,
                    "DATASET",
                    _dataset_id(sql, experiment, entry.dataset),
                    "RUN",
                    run_id,
                ]
                _insert(
                    sql,
                    "inputs (input_uuid, source_type, source_id, destination_type, destination_id)",
                    [edge],
                )
            partial.rename(folder / run_id)
            return _read(sql, run_id)

    def change_tags(self, run_ids: Iterable[str], change: TagChange) -> None:
        with self._connection as sql:
            for run_id in run_ids:
                for name, value in changed_tags(dict(_pairs(sql, "tags", run_id)), change).items():
                    sql.execute("DELETE FROM tags WHERE run_uuid = ? AND key = ?", [run_id, name])
                    _insert(sql, "tags (run_uuid, key, value)", [(run_id, name, value)] if value else [])


def _insert(sql: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        sql.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _pairs(sql: sqlite3.Connection, table: str, run_id: str) -> list[tuple[str, Any]]:
    return sql.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ?", [run_id]).fetchall()


def _read(sql: sqlite3.Connection, run_id: str) -> Run:
    """Without its inputs."""
    _, experiment, *info = sql.execute(
        f"SELECT {_RUN_INFO} FROM runs WHERE run_uuid = ?", [run_id]
    ).fetchone()
    data = RunData(
        [Metric(*pair, 0, 0) for pair in _pairs(sql, "latest_metrics", run_id)],
        [Param(*pair) for pair in _pairs(sql, "params", run_id)],
        [RunTag(*pair) for pair in _pairs(sql, "tags", run_id)],
    )
    return Run(RunInfo(run_id, str(experiment), *info), data)


def _dataset_id(sql: sqlite3.Connection, experiment: str, dataset: Dataset) -> str:
    identity = [experiment, dataset.name, dataset.digest]
    sql.execute(
        "INSERT OR IGNORE INTO datasets (dataset_uuid, experiment_id, name, digest, dataset_source_type, "
        "dataset_source, dataset_profile) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [uuid.uuid4().hex, *identity, dataset.source_type, dataset.source, dataset.profile],
    )
    query = "SELECT dataset_uuid FROM datasets WHERE experiment_id = ? AND name = ? AND digest = ?"
    return str(sql.execute(query, identity).fetchone()[0])
