"""Logs each piece of work to MLflow once, by key. A run is marked finished only when all of it is there."""

import itertools
import math
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag

from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.runtime.runner import Artifacts
from pictier.pipeline.tracking import database
from pictier.pipeline.tracking.connection import connect, mlflow_call
from pictier.stages.errors import PictierError

FORMAT = 1
FORMAT_TAG = "pictier.format"
DATA_TAG = "pictier.data"
KEY_TAG = "pictier.key"
KIND_TAG = "pictier.kind"
_OURS = f"tags.`{FORMAT_TAG}` LIKE '%'"
_LONGEST_PARAMETER = 6000


@dataclass(frozen=True)
class RunRecord:
    """What becomes one MLflow run. `artifacts` is only called if the run is not there yet."""

    kind: str
    key: str
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    artifacts: Callable[[], Artifacts] = dict
    tags: Mapping[str, str] = field(default_factory=dict)


class Store:
    @mlflow_call()
    def __init__(self, runs_dir: str | Path, tracking_uri: str | None = None, create: bool = True) -> None:
        self.runs_dir = absolute(runs_dir)
        self._is_local = not tracking_uri
        if create:
            self.runs_dir.mkdir(parents=True, exist_ok=True)
        elif self._is_local and not database.holds_runs(self.runs_dir):
            raise PictierError(
                f"There are no runs in {self.runs_dir}. Give --runs-dir, or use pictier run first."
            )
        if tracking_uri:
            self._client = connect(tracking_uri, create)
        else:
            self._client = MlflowClient(database.open_database(self.runs_dir))
        self.uri: str = self._client.tracking_uri
        self.experiments = self._our_experiments()

    @mlflow_call()
    def experiment(self, name: str, data: str) -> str:
        """The id of our experiment of that name for that data key, made if need be."""
        with database.store_lock(self.runs_dir):
            # A deleted experiment keeps its name, and someone else's, or other data's, may have it too.
            for candidate in itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2))):
                found = self._client.get_experiment_by_name(candidate)
                if found is None or (found.lifecycle_stage == "active" and found.tags.get(DATA_TAG) == data):
                    break
            experiment: str = found.experiment_id if found else self._create_experiment(candidate, data)
        self.experiments = self._our_experiments()
        return experiment

    @mlflow_call()
    def finished(self, key: str) -> Run | None:
        return next((run for run in self._with_key(key) if run.info.status == "FINISHED"), None)

    @mlflow_call()
    def runs_of_kind(self, kind: str) -> list[Run]:
        """The finished ones, oldest first."""
        return list(self._search(f"tags.`{KIND_TAG}` = '{kind}' AND attributes.status = 'FINISHED'"))

    @mlflow_call()
    def publish(self, experiment: str, entry: RunRecord) -> Run:
        """Returns the one finished run with the entry's key."""
        if run := self.finished(entry.key):
            return run
        artifacts = entry.artifacts()
        with database.store_lock(self.runs_dir):
            for run in self._with_key(entry.key):
                if run.info.status == "FINISHED":
                    return run
                if run.info.status == "RUNNING":  # its writer no longer holds the lock, so it is dead
                    self._client.set_terminated(run.info.run_id, "KILLED")
            return self._client.get_run(self._write(experiment, entry, artifacts))

    @mlflow_call()
    def retag(self, run: Run, tags: Mapping[str, str]) -> Run:
        """Brings a finished run's tags up to date, and returns the run. An empty value removes the tag."""
        changed = {name: value for name, value in tags.items() if run.data.tags.get(name, "") != value}
        if not changed:
            return run
        run_id = run.info.run_id
        with database.store_lock(self.runs_dir):
            # Another job may have removed a tag since `run` was read, and MLflow refuses to remove it twice.
            present = self._client.get_run(run_id).data.tags
            for name in (name for name, value in changed.items() if not value and name in present):
                self._client.delete_tag(run_id, name)
            new_tags = [RunTag(name, value) for name, value in changed.items() if value]
            self._client.log_batch(run_id, tags=new_tags, synchronous=True)
            return self._client.get_run(run_id)

    @mlflow_call()
    def read_artifact(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self._client.download_artifacts(run_id, name, folder)).read_bytes()

    def _write(self, experiment: str, entry: RunRecord, artifacts: Artifacts) -> str:
        tags = {KEY_TAG: entry.key, KIND_TAG: entry.kind, "mlflow.source.name": "pictier", **entry.tags}
        run_id: str = self._client.create_run(experiment, tags=tags, run_name=entry.name).info.run_id
        now = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            params=[
                Param(name, str(value)[:_LONGEST_PARAMETER])
                for name, value in entry.parameters.items()
                if value is not None
            ],
            metrics=[
                Metric(name, float(value), now, 0)
                for name, value in entry.metrics.items()
                if value is not None and math.isfinite(value)
            ],
            synchronous=True,
        )
        with tempfile.TemporaryDirectory() as folder:
            for name, content in artifacts.items():
                data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
                Path(folder, name).write_bytes(data)
            self._client.log_artifacts(run_id, folder)
        self._client.set_terminated(run_id, "FINISHED")
        return run_id

    def _create_experiment(self, name: str, data: str) -> str:
        tags = {FORMAT_TAG: str(FORMAT), DATA_TAG: data, "mlflow.experimentKind": "custom_model_development"}
        location = None
        if self._is_local:
            tags[database.FOLDER_TAG] = uuid.uuid4().hex[:12]
            location = database.artifact_location(self.runs_dir, tags[database.FOLDER_TAG])
        return str(self._client.create_experiment(name, location, tags))

    def _our_experiments(self) -> list[Experiment]:
        experiments = list(_all_pages(self._client.search_experiments, filter_string=_OURS))
        if any(int(experiment.tags[FORMAT_TAG]) > FORMAT for experiment in experiments):
            raise PictierError("These runs were logged by a newer pictier. Upgrade it to use them.")
        return experiments

    def _with_key(self, key: str) -> Iterator[Run]:
        return self._search(f"tags.`{KEY_TAG}` = '{key}'")

    def _search(self, condition: str) -> Iterator[Run]:
        if self.experiments:
            yield from _all_pages(
                self._client.search_runs,
                experiment_ids=[experiment.experiment_id for experiment in self.experiments],
                filter_string=condition,
                order_by=["attributes.start_time ASC"],
            )


def _all_pages(search: Callable[..., Any], **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        page = search(**arguments, page_token=page.token)
        yield from page
