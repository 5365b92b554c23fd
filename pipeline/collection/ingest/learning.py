"""Fits a collection's levels on a seeded sample, whose pixels wait on disk rather than be decoded again."""

import heapq
import json
import mmap
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from pictier.pipeline.collection.ingest.one_pass import Seen
from pictier.pipeline.collection.ingest.reader import Reader, Stamped, facts_of
from pictier.pipeline.config.identity import identity_of
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.images import (
    ImageSet,
    Skipped,
    Source,
    pixel_ids,
    pixel_settings_of,
    tell_of_skipped,
)
from pictier.pipeline.datasets.order import seeded_hash, without_suffix
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.training import Training
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Image
from pictier.stages.extract import Loading
from pictier.stages.extract.flatness import is_flat

# Fewer images teach a codebook too little about those that are added or searched for later.
_FEWEST_TO_LEARN_FROM = 30
_SAMPLE_IMAGES = 4096  # for PCA, LSA and the range of deep values

Candidate = tuple[str, Stamped]  # with its name inside the collection, which the seeded choices go by


@dataclass
class Lesson:
    """`stand_in` takes the model's place if there is too little to learn from."""

    model: Levels
    loading: Loading
    seed: int
    stand_in: Levels | None = None
    vocabulary: ImageSet | None = None

    def learn(self, candidates: Iterable[Candidate], runner: Runner, scratch: Path) -> Reader:
        """Returns a reader with the fitted model."""
        levels = self.model.levels
        self.stand_in = self.stand_in and self.stand_in.decoding_at(self.model.sides)
        size = max(_SAMPLE_IMAGES, *(level.describer.traits.sample_images for level in levels))
        # Twice as many, as some may be unreadable.
        drawn = heapq.nsmallest(
            2 * size, candidates, lambda c: seeded_hash(without_suffix(c[0]), self.seed, "codebook")
        )
        inputs = [
            [
                [
                    level.describer.descriptor.identity(),
                    level.reduction and identity_of(level.reduction),
                    level.user_set,
                ]
                for level in levels
            ],
            [self.model.sides, pixel_settings_of(self.loading), vars(self.loading), self.seed],
            [self.stand_in is not None, self.vocabulary and self.vocabulary.ids, drawn],
        ]
        readers: list[Reader] = []

        def fit() -> dict[str, Any]:
            with tempfile.TemporaryFile(dir=scratch) as spool:
                readers.append(reader := self._fit(drawn, size, runner, _Spool(spool)))
            outcome = [reader.model is not self.model, reader.model.settings(), vars(reader.loading)]
            return reader.model.learned_arrays() | {"outcome": json.dumps(outcome)}

        arrays = runner.once("codebook", inputs, fit).arrays
        stood_in, settings, loading = json.loads(arrays.pop("outcome").item())
        model = self.stand_in if stood_in and self.stand_in else self.model
        if stood_in:
            runner.tell(
                f"With under {_FEWEST_TO_LEARN_FROM} images to learn from, gist stands in for fisher."
            )
        return (
            readers[0] if readers else Reader(model.adopt(settings, arrays), Loading.restore(loading), runner)
        )

    def _fit(self, drawn: list[Candidate], size: int, runner: Runner, spool: "_Spool") -> Reader:
        first_look = Reader(self.model, self.loading, runner, hold=spool.hold)
        names, sample = _readable(first_look, drawn, size)
        if self.stand_in and np.count_nonzero(~is_flat(facts_of(sample))) < _FEWEST_TO_LEARN_FROM:
            return Lesson(self.stand_in, self.loading, self.seed)._fit(drawn, size, runner, spool)
        rows = np.arange(len(sample))
        for place, level in enumerate(self.model.levels):
            if level.describer.steps.fits:
                images = self._held(
                    names, sample, [spool.mapped(seen.pixels[place]) for seen in sample], first_look.loading
                )
                level.fit_describer(runner, Training(images, rows, self.vocabulary, self.seed))
                for seen, vector in zip(sample, level.describer.vectors(runner, images), strict=True):
                    seen.vectors[place] = vector
            level.fit_reduction(runner, np.stack([seen.vectors[place] for seen in sample]), rows)
        return first_look.having_learned(sample)

    def _held(
        self, names: Sequence[str], sample: Sequence[Seen], pixels: Sequence[Image], loading: Loading
    ) -> ImageSet:
        facts, made_by = facts_of(sample), fingerprint(pixel_settings_of(loading), self.model.sides)
        ids = pixel_ids((f"{seen.digest} {made_by}" for seen in sample), facts, loading)
        sources = [
            Source(Item(name, image), id_, None) for name, image, id_ in zip(names, pixels, ids, strict=True)
        ]
        return ImageSet(sources, facts, Loading(), [])


class _Spool:
    """Images in a nameless file. `hold` gives a ticket, which `mapped` takes once all are in."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._map: mmap.mmap | None = None

    def hold(self, image: Image) -> Image:
        ticket = np.array([self._file.tell(), *image.shape])
        self._file.write(np.ascontiguousarray(image).data)
        return ticket

    def mapped(self, ticket: Image) -> Image:
        start, *shape = ticket.tolist()
        if self._map is None or len(self._map) < self._file.tell():
            self._file.flush()
            self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, np.uint8, self._map, start)


def _readable(reader: Reader, drawn: list[Candidate], size: int) -> tuple[list[str], list[Seen]]:
    """The first `size` that can be read."""
    found: list[Seen] = []
    with reader.showing_progress(min(size, len(drawn))):
        while more := drawn[len(found) :][: size - sum(not seen.reason for seen in found)]:
            found += reader.read([file for _, file in more])
    read = list(zip(drawn, found, strict=False))
    if all(seen.reason for seen in found):
        tell_of_skipped(
            reader.runner, sorted(Skipped(file.path, seen.reason) for (_, file), seen in read), False
        )
    return [name for (name, _), seen in read if not seen.reason], [seen for seen in found if not seen.reason]
