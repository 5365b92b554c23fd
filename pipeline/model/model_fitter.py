"""Fits a pair of levels among any number of files, of which it reads only a seeded sample."""

from __future__ import annotations

import heapq
import json
import mmap
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from pictier.pipeline.datasets.images import ImageSet, Skipped, Source, pixel_settings_of, tell_of_skipped
from pictier.pipeline.datasets.shuffling import seeded_hash, without_suffix
from pictier.pipeline.model.describer import decoded_side
from pictier.pipeline.model.extractor import (
    Embedder,
    Extraction,
    FileFeatures,
    Task,
    describing,
    each,
    extract,
    inspection_of,
    stats_of,
)
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.training import SAMPLING, Training, fit_level
from pictier.pipeline.runtime.runner import Progress, Runner
from pictier.stages.arrays import Array, Image
from pictier.stages.extract import Loading, has_deep_values
from pictier.stages.extract.image_stats import is_flat

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Settings

# Fewer images teach a codebook too little about those that are added or searched for later.
_FEWEST_TO_LEARN_FROM = 30
_CATEGORY_CHOICES = ("descriptor@category", "semantic_map@category", "category.", "vocabulary.")


def stand_in_settings(settings: Settings) -> Settings | None:
    """The settings with GIST for the categories, if that may stand in for a Fisher that nobody asked for."""
    from pictier.pipeline.config.schema import LevelSettings

    is_chosen = any(key.startswith(_CATEGORY_CHOICES) for key in settings.user_set)
    if is_chosen or not settings.sample.gist_stands_in or settings.category.name != "fisher":
        return None
    gist = LevelSettings.model_validate({"name": "gist", "_target_": "pictier.stages.extract.Gist"})
    # Files are decoded as for Fisher, so that a collection's previews stay comparable when that takes over.
    side = settings.decoded_side and (decoded_side(settings) or settings.decoded_side)
    return settings.model_copy(update={"category": gist, "decoded_side": side})


def needs_stand_in(stats: Array) -> bool:
    """Whether the training images with these stats are too few for a codebook."""
    return int(np.count_nonzero(~is_flat(stats))) < _FEWEST_TO_LEARN_FROM


def tell_of_stand_in(runner: Runner) -> None:
    runner.tell(
        f"With under {_FEWEST_TO_LEARN_FROM} images to learn a codebook from, gist is used instead of fisher."
    )


@dataclass(frozen=True)
class ModelFitter:
    """Learns what an experiment would from the same images, without decoding any of them twice.

    `stand_in` takes the place of `levels` if there is too little to learn from.
    """

    levels: Levels
    loading: Loading
    seed: int
    stand_in: Levels | None = None
    vocabulary: ImageSet | None = None

    def fit(self, candidates: Iterable[Source], runner: Runner, scratch: Path) -> Embedder:
        """The seeded choices go by the names of the candidates. The sample's pixels wait in `scratch`."""
        levels, size = self.levels.levels, self._sample_size
        # Twice as many, as some may be unreadable.
        drawn = heapq.nsmallest(2 * size, candidates, self._rank) if size else list(candidates)
        inputs = [
            [[level.key, level.describer.descriptor.identity(), level.user_set] for level in levels],
            [pixel_settings_of(self.loading), vars(self.loading), self.seed, self.stand_in is not None],
            [self.vocabulary and self.vocabulary.ids, [(each.item.name, each.cache_id) for each in drawn]],
        ]

        def learn() -> dict[str, Any]:
            with tempfile.TemporaryFile(dir=scratch) as file:
                fitted, loading = self._fit(drawn, runner, _Spool(file))
            outcome = [fitted is not self.levels, fitted.settings(), vars(loading)]
            return fitted.learned_arrays() | {"outcome": json.dumps(outcome)}

        arrays = runner.once("codebook", inputs, learn).arrays
        stood_in, settings, loading = json.loads(arrays.pop("outcome").item())
        if stood_in:
            tell_of_stand_in(runner)
        fitted = (self.stand_in if stood_in and self.stand_in else self.levels).adopt(settings, arrays)
        return Embedder(fitted, Loading.restore(loading), runner, is_ingesting=True)

    @property
    def _sample_size(self) -> int | None:
        limit = self.levels.category.describer.sample_limit
        return limit and max(limit, *(level.describer.traits.sample_images for level in self.levels.levels))

    def _rank(self, source: Source) -> int:
        return seeded_hash(without_suffix(source.item.name), self.seed, SAMPLING)

    def _fit(self, drawn: list[Source], runner: Runner, spool: _Spool) -> tuple[Levels, Loading]:
        """One pass gives the sample's stats, any vectors that need no codebook, and the others' pixels."""
        describers = [level.describer for level in self.levels.levels]
        # A companion's vectors come later, from the pass that gives the other level's patch tokens.
        fixed = [d for d in describers if not (d.steps.fits or any(d is e.companion for e in describers))]
        tasks = {
            place: describing(describer, self.loading)
            if describer in fixed
            else Task(partial(each, describer.steps.shrink), describer.side)
            for place, describer in enumerate(describers)
            if describer in fixed or (describer.decodes_once and describer.steps.fits)
        }
        inspection = inspection_of(describers[0], previews=True)
        extraction = Extraction(self.loading, [*tasks.values()], inspection, self.loading.value_range is None)

        def read(extraction: Extraction, sources: list[Source], progress: Progress) -> list[FileFeatures]:
            found = {}
            for row, own in extract(runner, extraction, sources, progress):
                held = {n: spool.hold(x) for n, x in own.rows.items() if not extraction.tasks[n].key}
                found[row] = replace(own, rows=held)
            return [found[row] for row in range(len(sources))]

        names = " and ".join(dict.fromkeys(each.name for each in fixed))
        size = min(self._sample_size or len(drawn), len(drawn))
        with runner.progress(f"Extracting {names}" if names else "Reading", size) as progress:
            sources, found = _readable(drawn, size, lambda more: read(extraction, more, progress), runner)
        images = ImageSet(sources, stats_of(found), self.loading, [])
        if self.stand_in and needs_stand_in(images.stats):
            return ModelFitter(self.stand_in, self.loading, self.seed)._fit(drawn, runner, spool)

        training = Training(images, np.arange(len(images)), self.vocabulary, self.seed)
        training = training.with_range(describers[0].sample_limit)
        loading = training.images.loading
        if extraction.awaits_range and (deep := np.flatnonzero(has_deep_values(images.stats)).tolist()):
            extraction = replace(extraction, loading=loading, awaits_range=False)
            unhashed = [sources[row].with_digest(None) for row in deep]
            for row, own in zip(deep, read(extraction, unhashed, Progress()), strict=True):
                own.require_readable(sources[row].item.name)
                found[row] = own
        for place, level in enumerate(self.levels.levels):
            own_images = training.images
            if place in tasks and level.describer.steps.fits:
                pixels = (spool.mapped(own.rows[list(tasks).index(place)]) for own in found)
                held = [source._replace(pixels=x) for source, x in zip(sources, pixels, strict=True)]
                own_images = replace(own_images, sources=held)
            if level.learners:
                fit_level(level, runner, replace(training, images=own_images))
        return self.levels, loading


class _Spool:
    """Images in a nameless file. `hold` gives a ticket, which `mapped` takes once all are in."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._map: mmap.mmap | None = None

    def hold(self, image: Image) -> Array:
        ticket = np.array([self._file.tell(), *image.shape])
        self._file.write(np.ascontiguousarray(image).data)
        return ticket

    def mapped(self, ticket: Array) -> Image:
        start, *shape = ticket.tolist()
        if self._map is None or len(self._map) < self._file.tell():
            self._file.flush()
            self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, np.uint8, self._map, start)


def _readable(
    drawn: list[Source], size: int, read: Callable[[list[Source]], list[FileFeatures]], runner: Runner
) -> tuple[list[Source], list[FileFeatures]]:
    """The first `size` that can be read, with their digests."""
    found: list[FileFeatures] = []
    while more := drawn[len(found) :][: size - sum(not own.reason for own in found)]:
        found += read(more)
    pairs = list(zip(drawn, found, strict=False))
    if all(own.reason for own in found):
        tell_of_skipped(runner, sorted(Skipped(str(s.item.source), own.reason) for s, own in pairs), False)
    sources = [source.with_digest(own.digest) for source, own in pairs if not own.reason]
    return sources, [own for own in found if not own.reason]
