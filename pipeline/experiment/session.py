"""What the jobs of one command share in one process: the store, the cache and the data read so far."""

from dataclasses import replace
from typing import Any

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.data import Data, read_data
from pictier.pipeline.runtime.cache import experiments_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Runner, StageRecord
from pictier.pipeline.tracking.store import RunRecord, Store


class Session:
    def __init__(self, settings: Settings, listings: Listings) -> None:
        self._listings = listings
        self.store = Store(settings.runs_dir, settings.tracking_uri)
        self.runner = Runner(
            experiments_cache(settings.runs_dir), make_compute(**settings.compute.model_dump())
        )
        self._data: dict[str, Data] = {}
        self._parents: dict[str, Any] = {}

    def data(self, settings: Settings) -> Data:
        """Keeps the last one, so that a sweep hashes its files once."""
        wanted = fingerprint(settings.dataset.model_dump(), settings.vocabulary.root)
        if wanted not in self._data:
            self._data = {wanted: read_data(settings, self.runner, self._listings)}
        return self._data[wanted]

    def publish(self, data: Data, entry: RunRecord) -> Any:
        return self.store.publish(self._parent(data).experiment_id, entry)

    def tracked_runner(self, data: Data) -> Runner:
        """Logs each stage as a run under the data set's own, so that results stand alone in MLflow's list."""

        def record(stage: StageRecord) -> None:
            entry = RunRecord(
                "stage",
                fingerprint(data.key, stage.stage, stage.key),
                f"{stage.stage}: {stage.subject}",
                {**stage.settings, "stage": stage.stage},
                stage.metrics,
                stage.artifacts,
                {"mlflow.parentRunId": self._parent(data).run_id},
            )
            self.publish(data, entry)

        return replace(self.runner, record=record)

    def _parent(self, data: Data) -> Any:
        """The data set's own run. Its experiment holds all the others, whatever the folder is called now."""
        if data.key not in self._parents:
            images = data.images
            entry = RunRecord(
                "data",
                data.key,
                "stages",
                {"dataset": data.name, "data": data.key, **vars(images.loading)},
                {"images": len(images), "classes": len(data.classes), "skipped": len(images.skipped)},
                lambda: {"skipped.csv": csv_text(["path", "reason"], images.skipped)},
            )
            run = self.store.finished(data.key) or self.store.publish(
                self.store.experiment(data.title, data.key), entry
            )
            self._parents[data.key] = run.info
        return self._parents[data.key]
