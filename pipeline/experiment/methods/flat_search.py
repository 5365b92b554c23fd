"""Flat search among a trial's training images. One search of a level serves its baselines and its index."""

import math
import timeit
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.model.level import Level
from pictier.pipeline.runtime.memory import release_memory
from pictier.pipeline.runtime.runner import Arrays
from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.index import TwoLevelIndex, engine_like
from pictier.stages.index.embeddings import Embeddings, Featureless
from pictier.stages.index.engines.top_k import Neighbours, empty_top_k
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.probed_search import spare_depth

_TIMED_QUERIES = 100
_TIMINGS = 3
# Bounds the cost of choosing a baseline. The standard error of an accuracy is then at most 0.011.
_MOST_VALIDATION_QUERIES = 2000
_GATHERED_ROWS = 4096
_CACHED = ("distances", "ids", "validation_distances", "validation_ids", "ms_per_query")


class FlatVectors:
    """Vectors to search among, copied when first needed, with featureless images set apart."""

    def __init__(
        self,
        trial: Trial,
        inputs: object,
        rows_of: Callable[[Ids], Vectors],
        featureless: Featureless | None = None,
    ) -> None:
        """`inputs` identify the vectors. `rows_of` is asked for a few at a time."""
        self._trial, self._rows_of = trial, rows_of
        self._featureless = featureless if featureless and featureless.mask.any() else None
        self.inputs = [inputs, self._featureless]

    @classmethod
    def of_level(cls, trial: Trial, level: Level) -> Self:
        x, featureless = trial.described(level)
        return cls(trial, x, x.__getitem__, featureless)

    @cached_property
    def index(self) -> TwoLevelIndex:
        """Of the training images in `trial.flat_order`, all in one category."""
        engine = self._trial.engine.instance
        # Among equal levels, a fused ranking is a plain exact search, with no category level to pay for.
        index = TwoLevelIndex(engine=engine, probes=1, ranking="fused" if engine.is_exact else "probed")
        return index.adopt(self._gathered(self._trial.flat_order))

    @cached_property
    def queries(self) -> Embeddings:
        return self._gathered(self._trial.queries)

    @cached_property
    def vectors(self) -> tuple[Vectors, Vectors]:
        """The stored ones and the queries', as a search measures them."""
        (stored, _), (asked, _) = self.index.comparable(self.queries)
        return stored, asked

    def _gathered(self, rows: Ids) -> Embeddings:
        """In the order in which they are stored, so that vectors on disk pass through memory only once."""
        x, order = np.empty((len(rows), self._rows_of(rows[:0]).shape[1]), np.float32), rows.argsort()
        for part in blocks(len(rows), _GATHERED_ROWS):
            release_memory(x)
            x[order[part]] = self._rows_of(rows[order[part]])
        featureless = self._featureless.take(rows) if self._featureless else Featureless.none(len(rows))
        return Embeddings((x, x), featureless)


class FlatSearch(NamedTuple):
    """Ids are positions in `trial.flat_order`."""

    of_queries: Neighbours
    of_validation: Neighbours  # of them all at the index's own levels, and otherwise of a sample
    ms_per_query: float


def hidden_from_validation(trial: Trial, rows: Ids) -> Array:
    """Which of these training images are validation images, or their copies."""
    return np.isin(trial.data.copies[rows], trial.data.copies[trial.split.validation])


def validation_sample(count: int) -> slice:
    """Of that many validation images, those on which a baseline is chosen."""
    return slice(None, None, math.ceil(count / _MOST_VALIDATION_QUERIES) or 1)


def flat_search(trial: Trial, flat_vectors: FlatVectors, level: Level | None = None) -> FlatSearch:
    """For one of the index's own levels, it looks far enough to spare the index most of its searching."""
    train, validation, engine = trial.flat_order, trial.split.validation, trial.engine.instance
    for_index = level in (trial.category, trial.object) and "two_level" in trial.settings.evaluate.methods
    depth, validation_depth = trial.depth, trial.settings.index.k
    if for_index and engine.is_exact:
        depth, validation_depth = spare_depth(depth), spare_depth(validation_depth)
    else:
        validation = validation[validation_sample(len(validation))]

    def search() -> Arrays:
        (stored, asked), left_out = flat_vectors.vectors, trial.left_out
        index = engine_like(engine).adopt(stored)
        skip, groups = (None, None) if left_out is None else (left_out[trial.queries], left_out[train])
        found = index.fill(empty_top_k(asked, depth, skip=skip, groups=groups))
        validated = index.fill(
            empty_top_k(
                as_vectors(stored[places_in(train, validation)]),
                validation_depth,
                skip=np.ones(len(validation), np.int64),
                groups=hidden_from_validation(trial, train).astype(np.int64),
            )
        )
        batch = asked[timed_batch(len(asked))]
        time = least_ms(lambda: index.search(batch, trial.depth)) / max(len(batch), 1)
        return dict(zip(_CACHED, (*found, *validated, np.asarray(time)), strict=True))

    hidden = trial.data.copies if len(validation) else None
    inputs = [trial.engine.identity(), depth, validation_depth, trial.split_key, train, validation, hidden]
    *lists, time = map(
        trial.runner.once("index", ["flat", inputs, flat_vectors.inputs], search).arrays.__getitem__, _CACHED
    )
    return FlatSearch(Neighbours(*lists[:2]), Neighbours(*lists[2:]), float(time))


def places_in(order: Ids, rows: Ids) -> Ids:
    places = np.empty(order.max() + 1, np.int64)
    places[order] = np.arange(len(order))
    return places[rows]


def timed_batch(count: int) -> slice:
    """From across that many queries."""
    return slice(None, None, -(-count // _TIMED_QUERIES) or 1)


def least_ms(work: Callable[[], object]) -> float:
    """Of several timings, the least has the least noise, and builds nothing on demand."""
    return 1000 * min(timeit.repeat(work, number=1, repeat=_TIMINGS))
