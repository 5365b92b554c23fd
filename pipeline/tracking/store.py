"""Reads and writes runs through MLflow's client. A run is marked finished only when all of it is there."""

import itertools
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Experiment, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.tracking.connection import FOLDER_TAG, connect, follow_move, mlflow_call, open_database
from pictier.pipeline.tracking.records import KEY_TAG, KIND_TAG, RunIdentity, RunRecord, StoredRun
from pictier.pipeline.tracking.run_listing import renew_listing
from pictier.pipeline.tracking.settings import DATABASE, FORMAT, artifact_location, store_lock
from pictier.stages.errors import PictierError

FORMAT_TAG = "pictier.format"
DATA_TAG = "pictier.data"
_OURS = f"tags.`{FORMAT_TAG}` LIKE '%'"
_FINISHED = "attributes.status = 'FINISHED'"
_ANY_FINISHED = f"tags.`{KEY_TAG}` LIKE '%' AND {_FINISHED}"


class Store:
    """Our experiments in one MLflow store: that of `tracking_uri`, or else the database in `runs_dir`.

    `client` is the configured `MlflowClient`, and `uri` its tracking URI. Use it inside `mlflow_call()`.
    Unless `create` is true, a store that is not there is an error.
    """

    @mlflow_call()
    def __init__(self, runs_dir: str | Path, tracking_uri: str | None = None, create: bool = True) -> None:
        self.runs_dir = absolute(runs_dir)
        self._is_local = not tracking_uri
        if create:
            self.runs_dir.mkdir(parents=True, exist_ok=True)
        # A first run that broke off before it had made the database has left the cache, or Hydra's folder.
        elif self._is_local and not any(
            (self.runs_dir / name).exists() for name in (DATABASE, "cache", "hydra")
        ):
            raise PictierError(
                f"There are no runs in {self.runs_dir}. Give --runs-dir, or use pictier run first."
            )
        self.client = connect(tracking_uri, create) if tracking_uri else open_database(self.runs_dir)
        self.uri: str = self.client.tracking_uri
        self.refresh()
        if self._is_local:
            follow_move(self.runs_dir, self.experiments)

    @mlflow_call()
    def refresh(self) -> None:
        """Reads `experiments`, the only ones in which runs are looked for."""
        self.experiments: list[Experiment] = list(
            _all_pages(self.client.search_experiments, filter_string=_OURS)
        )
        if any(int(experiment.tags[FORMAT_TAG]) > FORMAT for experiment in self.experiments):
            raise PictierError("These runs were logged by a newer pictier. Upgrade it to use them.")

    @mlflow_call()
    def experiment(self, name: str, data: str) -> str:
        """The id of our experiment of that name for that data key, made if need be."""
        with store_lock(self.runs_dir):
            # A deleted experiment keeps its name, and someone else's, or other data's, may have it too.
            for candidate in itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2))):
                found = self.client.get_experiment_by_name(candidate)
                if found is None or (found.lifecycle_stage == "active" and found.tags.get(DATA_TAG) == data):
                    break
            experiment: str = found.experiment_id if found else self._create_experiment(candidate, data)
        self.refresh()
        return experiment

    @mlflow_call()
    def finished(self, key: str) -> Run | None:
        """The finished run with that key, if there is one."""
        return next(self._search(f"tags.`{KEY_TAG}` = '{key}' AND {_FINISHED}"), None)

    @mlflow_call()
    def runs_of_kind(self, kind: str) -> list[Run]:
        """The finished ones, oldest first."""
        return list(self._search(f"tags.`{KIND_TAG}` = '{kind}' AND {_FINISHED}"))

    @mlflow_call()
    def all_finished(self) -> list[StoredRun]:
        """Oldest first."""
        self.refresh()
        return list(map(StoredRun.of, self._search(_ANY_FINISHED)))

    def leave_listing(self) -> None:
        renew_listing(self)

    @mlflow_call()
    def newest(self, count: int) -> list[Run]:
        """At most that many finished runs, newest first."""
        runs = self._search(_ANY_FINISHED, "DESC", max_results=count)
        return list(itertools.islice(runs, count))

    @mlflow_call()
    def latest(self, experiment: str, condition: str = "") -> Run | None:
        """The experiment's newest run that meets the condition, which is in MLflow's filter syntax."""
        return next(iter(self.client.search_runs([experiment], condition, max_results=1)), None)

    @mlflow_call()
    def read_artifact(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self.client.download_artifacts(run_id, name, folder)).read_bytes()

    @mlflow_call()
    def publish(self, experiment: str, record: RunRecord, start_time: int | None = None) -> RunIdentity:
        """Logs the record, unless a finished run has its key, and says which run holds it.

        `start_time` is in milliseconds since 1970, and is now by default. Runs are listed in its order.
        """
        if all(known.experiment_id != experiment for known in self.experiments):
            self.refresh()
        with store_lock(self.runs_dir):
            for run in self._search(f"tags.`{KEY_TAG}` = '{record.key}'"):
                if run.info.status == "FINISHED":
                    return RunIdentity.of(run.info)
                if run.info.status == "RUNNING":  # its writer no longer holds the lock, so it is dead
                    self.client.set_terminated(run.info.run_id, "KILLED")
            record = record.resolved()
            values, now = record.values(), int(time.time() * 1000)
            info = self.client.create_run(experiment, start_time or now, dict(values.tags)).info
            self.client.log_batch(
                info.run_id,
                params=[Param(*pair) for pair in values.params.items()],
                metrics=[Metric(*pair, now, 0) for pair in values.metrics.items()],
                synchronous=True,
            )
            if record.dataset:
                self.client.log_inputs(info.run_id, [DatasetInput(Dataset(**record.dataset))])
            self._log_artifacts(info.run_id, record)
            self.client.set_terminated(info.run_id, "FINISHED")
            return RunIdentity.of(info)

    @mlflow_call()
    def tags_of(self, run_ids: Sequence[str]) -> dict[str, dict[str, str]]:
        """Each of these runs' tags, by its id, in one search. A deleted run is left out."""
        self.refresh()
        listed = ", ".join(f"'{run_id}'" for run_id in run_ids)
        return {run.info.run_id: run.data.tags for run in self._search(f"attributes.run_id IN ({listed})")}

    @mlflow_call()
    def set_tags(self, tags_by_run: Mapping[str, Mapping[str, str]]) -> None:
        """For each run id, the tags to set. An empty value removes a tag, which must be there."""
        for run_id, tags in tags_by_run.items():
            for name in (name for name, value in tags.items() if not value):
                self.client.delete_tag(run_id, name)
            new = [RunTag(name, value) for name, value in tags.items() if value]
            self.client.log_batch(run_id, tags=new, synchronous=True)

    @mlflow_call()
    def register_model(self, name: str, run_id: str, folder: Path) -> str:
        """Adds the MLflow model in the folder to the run's artifacts and to the registry. Returns its URI."""
        registry = MlflowClient(self.uri, registry_uri=self.uri)
        try:
            registry.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        path = f"model-{uuid.uuid4().hex[:8]}"  # so that no later version replaces this one's files
        registry.log_artifacts(run_id, str(folder), path)
        version = registry.create_model_version(name, f"runs:/{run_id}/{path}", run_id).version
        return f"models:/{name}/{version}"

    def _log_artifacts(self, run_id: str, record: RunRecord) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in record.artifacts().items():
                data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
                Path(folder, name).write_bytes(data)
            self.client.log_artifacts(run_id, folder)

    def _search(self, condition: str, order: str = "ASC", **arguments: Any) -> Iterator[Run]:
        if self.experiments:
            yield from _all_pages(
                self.client.search_runs,
                experiment_ids=[experiment.experiment_id for experiment in self.experiments],
                filter_string=condition,
                order_by=[f"attributes.start_time {order}"],
                **arguments,
            )

    def _create_experiment(self, name: str, data: str) -> str:
        tags = {FORMAT_TAG: str(FORMAT), DATA_TAG: data, "mlflow.experimentKind": "custom_model_development"}
        location = None
        if self._is_local:
            tags[FOLDER_TAG] = uuid.uuid4().hex[:12]
            location = artifact_location(self.runs_dir, tags[FOLDER_TAG])
        return str(self.client.create_experiment(name, location, tags))


def _all_pages(search: Callable[..., Any], **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        page = search(**arguments, page_token=page.token)
        yield from page
