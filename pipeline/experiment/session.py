"""What the jobs of one command share in one process: the store, the cache and the data read so far."""

import json
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from mlflow.entities import Dataset, Run

from pictier.pipeline.config.schema import LEVELS, Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.data import Data, read_data
from pictier.pipeline.experiment.lineage.provenance import provenance_tags
from pictier.pipeline.runtime.cache import experiments_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.footprint import on_disk
from pictier.pipeline.runtime.recent import Recent
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.tracking.records import RunRecord
from pictier.pipeline.tracking.store import Store


class Session:
    def __init__(self, settings: Settings, listings: Listings, command: str) -> None:
        self._listings, self._command = listings, command
        self.store = Store(settings.runs_dir, settings.tracking_uri)
        self.runner = Runner(
            experiments_cache(settings.runs_dir),
            make_compute(**settings.compute.model_dump()),
            recent=Recent(len(LEVELS)),
            hold=partial(on_disk, folder=self.store.runs_dir),
        )
        self._data = Recent(1)
        self._parents: dict[str, Any] = {}

    def data(self, settings: Settings) -> Data:
        """Keeps the last one, so that a sweep hashes its files once."""
        wanted = [settings.dataset.model_dump(), settings.vocabulary.root]
        return self._data.get(wanted, lambda: read_data(settings, self.runner, self._listings))

    def publish(self, data: Data, entry: RunRecord) -> Run:
        return self.store.publish(self.parent(data).experiment_id, self._sourced(data, entry))

    def parent(self, data: Data) -> Any:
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
                self.store.experiment(data.title, data.key), self._sourced(data, entry)
            )
            self._parents[data.key] = run.info
        return self._parents[data.key]

    @cached_property
    def provenance(self) -> dict[str, str]:
        return provenance_tags(self._command)

    def _sourced(self, data: Data, entry: RunRecord) -> RunRecord:
        profile = json.dumps({"num_rows": len(data.images), "classes": len(data.classes)})
        dataset = Dataset(data.name, data.key[:8], "local", json.dumps({"uri": data.source}), profile=profile)
        return replace(entry, tags={**self.provenance, **entry.tags}, dataset=dataset)
