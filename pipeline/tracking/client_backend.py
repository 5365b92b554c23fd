"""Runs through MLflow's client, which reaches any store."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import DatasetInput, Metric, Param, Run, RunTag

from pictier.pipeline.runtime.runner import Artifacts
from pictier.pipeline.tracking.records import KEY_TAG, RunRecord, TagChange, changed_tags, write_artifacts


class ClientBackend:
    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def finished(self, experiments: Sequence[str], key: str) -> Run | None:
        return next(self._with_key(experiments, key, "FINISHED"), None)

    def write(self, experiment: str, entry: RunRecord, artifacts: Artifacts) -> Run:
        # Their writers no longer hold the lock, so they are dead.
        for run in self._with_key([experiment], entry.key, "RUNNING"):
            self._client.set_terminated(run.info.run_id, "KILLED")
        run_id = self._client.create_run(experiment, tags=entry.logged_tags()).info.run_id
        now = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            params=[Param(*pair) for pair in entry.logged_parameters().items()],
            metrics=[Metric(*pair, now, 0) for pair in entry.logged_metrics().items()],
            synchronous=True,
        )
        if entry.dataset:
            self._client.log_inputs(run_id, [DatasetInput(entry.dataset)])
        with tempfile.TemporaryDirectory() as folder:
            write_artifacts(Path(folder), artifacts)
            self._client.log_artifacts(run_id, folder)
        self._client.set_terminated(run_id, "FINISHED")
        return self._client.get_run(run_id)

    def change_tags(self, run_ids: Iterable[str], change: TagChange) -> None:
        for run_id in run_ids:
            changed = changed_tags(self._client.get_run(run_id).data.tags, change)
            for name in (name for name, value in changed.items() if not value):
                self._client.delete_tag(run_id, name)
            if tags := [RunTag(name, value) for name, value in changed.items() if value]:
                self._client.log_batch(run_id, tags=tags, synchronous=True)

    def _with_key(self, experiments: Sequence[str], key: str, status: str) -> Iterator[Run]:
        return search_runs(self._client, experiments, f"tags.`{KEY_TAG}` = '{key}' AND status = '{status}'")


def search_runs(client: MlflowClient, experiments: Sequence[str], condition: str) -> Iterator[Run]:
    """The oldest first."""
    if experiments:
        yield from all_pages(
            client.search_runs,
            experiment_ids=list(experiments),
            filter_string=condition,
            order_by=["attributes.start_time ASC"],
        )


def all_pages(search: Callable[..., Any], **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        page = search(**arguments, page_token=page.token)
        yield from page
