"""What the jobs of one command share in one process: the store, the cache and the data read so far."""

from dataclasses import dataclass, field, replace
from typing import Any

from pictier.pipeline.cache import experiments_cache
from pictier.pipeline.compute import make_compute
from pictier.pipeline.console import printable
from pictier.pipeline.datasets import Split
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.files import absolute, fingerprint
from pictier.pipeline.images import ImageSet, loading_of
from pictier.pipeline.runner import Runner, StageRecord
from pictier.pipeline.settings import Settings
from pictier.pipeline.sources import list_dataset, read_vocabulary, split_of
from pictier.pipeline.tables import csv_text
from pictier.pipeline.tracking.store import Entry, Store
from pictier.stages.arrays import Ids


@dataclass(frozen=True)
class Data:
    """A data set as read. Only results with one `key` can be compared."""

    name: str
    key: str
    images: ImageSet
    vocabulary: ImageSet | None
    classes: list[str]
    labels: Ids
    _splits: dict[str, Split] = field(default_factory=dict)

    def split(self, settings: Settings, fold: int) -> Split:
        key = fingerprint(settings.split.model_dump(), settings.seed_of("split"), fold)
        if key not in self._splits:
            self._splits[key] = split_of(self.images, settings, fold)
        return self._splits[key]


class Session:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings.runs_dir, settings.tracking_uri)
        self.runner = Runner(experiments_cache(settings.runs_dir), make_compute(settings.compute))
        self._data: dict[str, Data] = {}
        self._parents: dict[str, Any] = {}

    def data(self, settings: Settings) -> Data:
        """Keeps the last one, so that a sweep hashes its files once."""
        wanted = fingerprint(settings.dataset.model_dump(), settings.vocabulary.root)
        if wanted not in self._data:
            self._data = {wanted: _read_data(settings, self.runner)}
        return self._data[wanted]

    def publish(self, data: Data, entry: Entry) -> Any:
        return self.store.publish(self._parent(data).experiment_id, entry)

    def tracked_runner(self, data: Data) -> Runner:
        """Logs each stage as a run under the data set's own, so that results stand alone in MLflow's list."""

        def record(stage: StageRecord) -> None:
            entry = Entry(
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
            entry = Entry(
                "data",
                data.key,
                "stages",
                {"dataset": data.name, "data": data.key, **vars(images.loading)},
                {"images": len(images), "classes": len(data.classes), "skipped": len(images.skipped)},
                lambda: {"skipped.csv": csv_text(["path", "reason"], images.skipped)},
            )
            run = self.store.finished(data.key) or self.store.publish(
                self.store.experiment(data.name, data.key), entry
            )
            self._parents[data.key] = run.info
        return self._parents[data.key]


def _read_data(settings: Settings, runner: Runner) -> Data:
    dataset = settings.dataset
    images = list_dataset(dataset).read(loading_of(dataset), runner)
    content: list[Any] = [
        (item.name, digest, item.label, item.split, item.group, item.box)
        for item, digest, _ in images.sources
    ]
    key = fingerprint(content, images.pixel_settings, dataset.value_range)
    name = dataset.name
    if name in ("folder", "manifest"):
        name = f"{printable(absolute(dataset.arguments['root']).name.removesuffix('.csv'))}-{key[:6]}"
    return Data(
        name,
        key,
        images,
        read_vocabulary(settings, runner),
        *label_codes([item.label for item in images.items]),
    )
