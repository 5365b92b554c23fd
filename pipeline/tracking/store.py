"""Logs each piece of work to MLflow once, by key. A run is marked finished only when all of it is there."""

import itertools
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run

from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.tracking import database
from pictier.pipeline.tracking.client_backend import ClientBackend, all_pages, search_runs
from pictier.pipeline.tracking.connection import connect, mlflow_call
from pictier.pipeline.tracking.records import KEY_TAG, KIND_TAG, Backend, RunRecord, TagChange, changed_tags
from pictier.pipeline.tracking.sqlite_backend import SqliteBackend
from pictier.stages.errors import PictierError

FORMAT = 1
FORMAT_TAG = "pictier.format"
DATA_TAG = "pictier.data"
NOTE_TAG = "mlflow.note.content"
_OURS = f"tags.`{FORMAT_TAG}` LIKE '%'"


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
        self._backend: Backend = ClientBackend(self._client)
        if self._is_local and (direct := SqliteBackend(self.runs_dir / database.DATABASE)).knows_schema():
            self._backend = direct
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
        return self._backend.finished(self._experiment_ids, key)

    @mlflow_call()
    def runs_of_kind(self, kind: str) -> list[Run]:
        """The finished ones, oldest first."""
        condition = f"tags.`{KIND_TAG}` = '{kind}' AND attributes.status = 'FINISHED'"
        return list(search_runs(self._client, self._experiment_ids, condition))

    @mlflow_call()
    def latest(self, experiment: str, condition: str = "") -> Run | None:
        return next(iter(self._client.search_runs([experiment], condition, max_results=1)), None)

    @mlflow_call()
    def publish(self, experiment: str, entry: RunRecord) -> Run:
        """Returns the one finished run with the entry's key."""
        if run := self.finished(entry.key):
            return run
        artifacts = entry.artifacts()
        with database.store_lock(self.runs_dir):
            return self.finished(entry.key) or self._backend.write(experiment, entry, artifacts)

    def retag(self, run: Run, tags: Mapping[str, str]) -> Run:
        """Brings a finished run's tags up to date, and returns the run. An empty value removes the tag."""
        if not changed_tags(run.data.tags, lambda _: tags):
            return run
        self.change_tags([run.info.run_id], lambda _: tags)
        return self.finished(run.data.tags[KEY_TAG])

    @mlflow_call()
    def change_tags(self, run_ids: Iterable[str], change: TagChange) -> None:
        with database.store_lock(self.runs_dir):
            self._backend.change_tags(run_ids, change)

    @mlflow_call()
    def read_artifact(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self._client.download_artifacts(run_id, name, folder)).read_bytes()

    @property
    def _experiment_ids(self) -> list[str]:
        return [experiment.experiment_id for experiment in self.experiments]

    def _create_experiment(self, name: str, data: str) -> str:
        tags = {FORMAT_TAG: str(FORMAT), DATA_TAG: data, "mlflow.experimentKind": "custom_model_development"}
        location = None
        if self._is_local:
            tags[database.FOLDER_TAG] = uuid.uuid4().hex[:12]
            location = database.artifact_location(self.runs_dir, tags[database.FOLDER_TAG])
        return str(self._client.create_experiment(name, location, tags))

    def _our_experiments(self) -> list[Experiment]:
        experiments = list(all_pages(self._client.search_experiments, filter_string=_OURS))
        if any(int(experiment.tags[FORMAT_TAG]) > FORMAT for experiment in experiments):
            raise PictierError("These runs were logged by a newer pictier. Upgrade it to use them.")
        return experiments
