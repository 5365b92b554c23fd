"""A data set as an experiment reads it."""

from dataclasses import dataclass, field, replace
from typing import Any

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets import Split
from pictier.pipeline.datasets.copy_sets import find_copies
from pictier.pipeline.datasets.images import ImageSet, loading_of
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.datasets.sources import Listings, split_of
from pictier.pipeline.runtime.console import printable
from pictier.pipeline.runtime.files import absolute, fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Ids

_VARIATIONS = ("subset", "subset_seed", "shares", "size", "bands", "nodata", "value_range")


@dataclass(frozen=True)
class Data:
    """Only results with one `key` can be compared."""

    name: str
    key: str
    variation: dict[str, Any]  # the settings that make it differ from the whole data set as it comes
    notes: list[str]
    images: ImageSet
    copies: Ids  # (N,) equal for the images that show one picture
    vocabulary: ImageSet | None
    classes: list[str]
    labels: Ids
    _splits: dict[str, Split] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return ", ".join([self.name, *(f"{name}={value}" for name, value in self.variation.items())])

    def split(self, settings: Settings, fold: int) -> Split:
        key = fingerprint(settings.split.model_dump(), settings.seed_of("split"), fold)
        if key not in self._splits:
            self._splits[key] = split_of(self.images, self.copies, settings, fold)
        return self._splits[key]


def read_data(settings: Settings, runner: Runner, listings: Listings) -> Data:
    dataset = settings.dataset
    listing = listings.of_dataset(dataset)
    images, notes = listing.read(loading_of(dataset), runner), list(listing.notes)
    content: list[Any] = [
        (item.name, digest, item.label, item.split, item.group, item.box)
        for item, digest, _ in images.sources
    ]
    key = fingerprint(content, images.pixel_settings, dataset.value_range)
    name = dataset.name
    if name in ("folder", "manifest"):
        name = f"{printable(absolute(dataset.arguments['root']).name.removesuffix('.csv'))}-{key[:6]}"

    if len(classes := {item.label for item in images.items} - {None}) == 1:
        notes.append(
            f"There is only one class, {classes.pop()!r}, so labels are not used and nothing is scored."
        )
        runner.tell(notes[-1])
        unlabelled = [source._replace(item=replace(source.item, label=None)) for source in images.sources]
        images = replace(images, sources=unlabelled)
    return Data(
        name,
        key,
        {setting: value for setting in _VARIATIONS if (value := getattr(dataset, setting))},
        notes,
        images,
        find_copies(images, runner),
        listings.read_vocabulary(settings, runner),
        *label_codes([item.label for item in images.items]),
    )
