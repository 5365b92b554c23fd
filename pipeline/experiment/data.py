"""A data set as an experiment reads it."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets import Split
from pictier.pipeline.datasets.ground_truth import GroundTruth
from pictier.pipeline.datasets.images import ImageSet, loading_of
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.datasets.sources import Listings, split_of
from pictier.pipeline.datasets.tables import data_frames
from pictier.pipeline.model.copy_sets import find_copies
from pictier.pipeline.model.training import Training, read_images, read_vocabulary
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.pipeline.runtime.console import printable
from pictier.pipeline.runtime.csv_text import text_cells
from pictier.pipeline.runtime.filesystem.locations import absolute_location
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError

_KEPT = 64
_VARIATIONS = ("subset", "subset_seed", "shares", "size", "bands", "nodata", "value_range")


@dataclass(frozen=True)
class Data:
    """Only results with one `key` can be compared."""

    name: str
    source: str  # its folder or table, or else its name
    key: str
    variation: dict[str, Any]  # the settings that make it differ from the whole data set as it comes
    notes: list[str]
    images: ImageSet
    copies: Ids  # (N,) equal for the images that show one picture
    vocabulary: ImageSet | None
    classes: list[str]
    labels: Ids
    recent: MemoryCache = field(
        default_factory=lambda: MemoryCache(_KEPT)
    )  # splits and orders, which jobs share

    @property
    def title(self) -> str:
        return ", ".join([self.name, *(f"{name}={value}" for name, value in self.variation.items())])

    def split(self, settings: Settings, fold: int, truth: GroundTruth | None = None) -> Split:
        """`truth` is that of a retrieval task. Only classification has validation images."""
        rows = np.arange(len(self.images))
        if settings.evaluate.task == "clustering":
            return Split(rows, rows[:0], rows[:0])
        if truth is None:
            return self._given_or_drawn(settings, fold)
        if settings.leave_one_out or not truth.queries:
            return self._given_or_drawn(settings, fold)._replace(validation=rows[:0])
        is_query = self.is_among(truth.held_out)
        return Split(rows[~is_query], rows[:0], rows[is_query])

    def is_among(self, names: Container[str]) -> Array:
        return np.array([name in names for name in self.images.names])

    def _given_or_drawn(self, settings: Settings, fold: int) -> Split:
        inputs = ["split", settings.split.model_dump(), settings.seed_of("split"), fold]
        return self.recent.get(inputs, lambda: split_of(self.images, self.copies, settings, fold))

    def images_for(self, settings: Settings, split: Split) -> ImageSet:
        """With the range of deep values that this split's training images give."""
        training = Training(self.images, split.train, None, settings.seed_of("codebook"))
        return training.with_range(settings.sample.levels).images

    def training(self, settings: Settings, split: Split, runner: Runner) -> Training:
        images = self.images_for(settings, split)
        vocabulary, tested = self.vocabulary, images.take(split.test)
        if vocabulary and tested:
            vocabulary = _without(tested, vocabulary, runner, settings.dataset.edited_copies)
        return Training(images, split.train, vocabulary, settings.seed_of("codebook"))

    def names(self, rows: Ids) -> list[str]:
        names = self.images.names
        return [names[row] for row in rows.tolist()]

    @cached_property
    def name_cells(self) -> Array:
        """The images' names, for `csv_of_cells`."""
        return np.array(text_cells(self.images.names), object)

    @cached_property
    def domains(self) -> tuple[list[str], Ids]:
        """The top-level labels, and each class's place among them, if the classes lie inside such labels."""
        pairs = {(item.label, *item.label_path[:1]) for item in self.images.items if item.label is not None}
        above = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}
        nested = len(above) == len(pairs) and len(set(above.values())) < len(above)
        return label_codes([above[name] for name in self.classes] if nested else [])


def _without(tested: ImageSet, vocabulary: ImageSet, runner: Runner, edited: bool) -> ImageSet:
    """The vocabulary, less the test images and their copies."""
    # An image is tested whatever box is cut from it.
    digests = {source.digest for source in tested.sources}
    both = replace(
        tested, sources=tested.sources + vocabulary.sources, stats=np.vstack([tested.stats, vocabulary.stats])
    )
    of_tested, of_vocabulary = np.split(find_copies(both, runner, edited), [len(tested)])
    unseen = np.flatnonzero(~np.isin(of_vocabulary, of_tested)).tolist()
    others = vocabulary.take(row for row in unseen if vocabulary.sources[row].digest not in digests)
    if not others:
        raise PictierError("vocabulary.root holds only test images, and nothing is learned from those.")
    if len(others) < len(vocabulary):
        runner.tell("The test images in vocabulary.root are left out of the vocabulary.")
    return others


def content_key(images: ImageSet, pixel_settings: list[object], value_range: list[float] | None) -> str:
    content = [
        (item.name, digest, item.label, item.split, item.group, item.box)
        for item, digest, *_ in images.sources
    ]
    return fingerprint(content, pixel_settings, value_range)


def _variation(settings: Settings) -> dict[str, Any]:
    """The folder or table is in the name already."""
    dataset = settings.dataset
    asked = {
        name: value for name, value in dataset.arguments.items() if f"dataset.{name}" in settings.user_set
    }
    asked = {name: value for name, value in asked.items() if name not in ("root", "images")}
    return {name: value for name in _VARIATIONS if (value := getattr(dataset, name))} | asked


def read_data(settings: Settings, runner: Runner, listings: Listings) -> Data:
    dataset = settings.dataset
    listing = listings.of_dataset(dataset)
    images, notes = read_images(listing, loading_of(dataset), runner), list(listing.notes)
    key = content_key(images, images.pixel_settings, dataset.value_range)
    name = dataset.name
    if name in ("folder", "manifest"):
        title = absolute_location(dataset.arguments["root"]).name
        if title == data_frames.FILE_NAME:
            title = data_frames.title_of(images.items)
        name = f"{printable(title.removesuffix('.csv'))}-{key[:6]}"

    if len(classes := {item.label for item in images.items} - {None}) == 1:
        notes.append(f"There is only one class, {classes.pop()!r}, so labels are not used or scored.")
        runner.tell(notes[-1], is_warning=True)
        unlabelled = [source._replace(item=replace(source.item, label=None)) for source in images.sources]
        images = replace(images, sources=unlabelled)
    return Data(
        name,
        str(absolute_location(root)) if isinstance(root := dataset.arguments.get("root"), str) else name,
        key,
        _variation(settings),
        notes,
        images,
        find_copies(images, runner, dataset.edited_copies),
        read_vocabulary(listings, settings, runner),
        *label_codes([item.label for item in images.items]),
    )
