"""What the jobs of one command share in one process: the store, the cache and the data read so far."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.ground_truth import GroundTruth
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.data import Data, read_data
from pictier.pipeline.experiment.provenance import provenance_tags
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.runtime.cache import MemoryCache, experiments_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.runtime.memory import on_disk
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.tracking.records import RunRecord, RunValues
from pictier.pipeline.tracking.writer import BackgroundWriter, MemoryWriter

if TYPE_CHECKING:
    from pictier.pipeline.tracking.store import Store

# A sweep of encoders or splits runs a model once on a set of up to this size: 5 GB of DINOv2-small's tokens.
_TOKEN_IMAGES = 25_000


class Session:
    def __init__(self, settings: Settings, listings: Listings, command: str | None) -> None:
        """`command` is logged with each run. With None, all is computed but nothing is logged."""
        self._settings, self._listings, self._command = settings, listings, command
        self.is_logged = command is not None
        self.runner = Runner(
            experiments_cache(settings.runs_dir),
            make_compute(**settings.compute.model_dump()),
            recent=MemoryCache(len(LEVELS)),
            hold=partial(on_disk, folder=absolute(settings.runs_dir)),
            token_images=_TOKEN_IMAGES,
        )
        self._data = MemoryCache(1)
        self.count_jobs: Callable[[int], None] = lambda _: None  # advances a bar of finished jobs

    @cached_property
    def writer(self) -> BackgroundWriter:
        kind = BackgroundWriter if self.is_logged else MemoryWriter
        return kind(self._settings.runs_dir, self._settings.tracking_uri)

    @property
    def store(self) -> "Store":
        """Waits until all that was published is in it."""
        return self.writer.store

    def data(self, settings: Settings) -> Data:
        """Keeps the last one, so that a sweep hashes its files once."""
        wanted = [settings.dataset.model_dump(), settings.vocabulary.root]
        return self._data.get(wanted, lambda: read_data(settings, self.runner, self._listings))

    def ground_truth(self, settings: Settings) -> GroundTruth:
        return self._listings.ground_truth(settings)

    def publish(self, data: Data, record: RunRecord) -> RunValues:
        """Queues it for the experiment of the data set's own run, whatever the folder is called now."""
        if not self.writer.finished(data.key):
            self.writer.publish(self._sourced(data, _data_record(data)), data.title, data.key)
        return self.writer.publish(self._sourced(data, record), data.title, data.key)

    def with_run_ids(self, rows: Iterable[Row]) -> list[Row]:
        """A trial's rows lack `run_id`, as MLflow gives it later. Call this once their runs are stored."""
        return [row | {"run_id": self.writer.info(row["key"]).run_id} for row in rows]

    @cached_property
    def provenance(self) -> dict[str, str]:
        return provenance_tags(self._command or "")

    def _sourced(self, data: Data, record: RunRecord) -> RunRecord:
        dataset = {
            "name": data.name,
            "digest": data.key[:8],
            "source_type": "local",
            "source": json.dumps({"uri": data.source}),
            "profile": json.dumps({"num_rows": len(data.images), "classes": len(data.classes)}),
        }
        return replace(record, tags={**self.provenance, **record.tags}, dataset=dataset)


def _data_record(data: Data) -> RunRecord:
    """The data set's own run, under which its stages are nested."""
    images = data.images
    return RunRecord(
        "data",
        data.key,
        "stages",
        {"dataset": data.name, "data": data.key, **vars(images.loading)},
        {"images": len(images), "classes": len(data.classes), "skipped": len(images.skipped)},
        lambda: {"skipped.csv": csv_text(["path", "reason"], images.skipped)},
    )
