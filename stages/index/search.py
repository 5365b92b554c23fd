"""A search through both levels, for any number of partitions of the same images."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError, check_count
from pictier.stages.index.category_level import Prober, Probes, check_probes, probe_depth
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import ExactIndex, engine_like
from pictier.stages.index.engines.top_k import Nearest, Neighbours, nothing_yet
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.object_level import ObjectLevel, Partition

_SPARE_NEIGHBOURS = 4


class Found(NamedTuple):
    distances: Array  # (Q, k) between object vectors
    ids: Ids  # (Q, k)
    categories: Ids  # (Q,) the nearest category
    scanned: Ids  # (Q,) how many images the probed categories hold
    probed: Ids  # (Q, P) those categories, as their `Partition` labels them, padded with -1


def spare_depth(k: int) -> int:
    """Spare neighbours stand in for those that a finer partition takes away."""
    return 2 * k + _SPARE_NEIGHBOURS


def as_pair(
    x_category: Vectors, x_object: Vectors, like: "TwoLevelSearch | None" = None, *, trusted: bool = False
) -> tuple[Vectors, Vectors]:
    """Both levels' vectors, checked. One array given for both stays one."""
    widths = (like.x_category.shape[1], like.x_object.shape[1]) if like else (None, None)
    first = as_vectors(x_category, widths[0], trusted=trusted)
    same = x_object is x_category
    second = as_vectors(first if same else x_object, widths[1], trusted=trusted or same)
    if len(first) != len(second):
        raise PictierError(
            f"There are {len(first)} category vectors and {len(second)} object vectors. "
            "Give one of each for every image."
        )
    return first, first if same else second


class TwoLevelSearch:
    """Both levels' vectors (N, D), which are not copied, and their engines, which are built when needed."""

    def __init__(
        self, x_category: Vectors, x_object: Vectors, engine: Engine | None = None, *, trusted: bool = False
    ) -> None:
        self.x_category, self.x_object = as_pair(x_category, x_object, trusted=trusted)
        self._categories = engine_like(engine)
        self._categories.check()
        shared = None
        if isinstance(self._categories, ExactIndex):
            same = self.x_object is self.x_category
            shared = self._categories if same else ExactIndex().adopt(self.x_object)
        self._objects = ObjectLevel(self.x_object, engine_like(engine), shared)

    def search(
        self,
        partitions: Sequence[Ids | Partition],
        q_category: Vectors | None,
        q_object: Vectors | None,
        k: int,
        probes: Probes = 1,
        groups: Ids | None = None,
        *,
        hidden: Array | None = None,
        known: tuple[Neighbours | None, Neighbours | None] = (None, None),
    ) -> list[Found]:
        """For each partition (N,), each query's k nearest images inside its nearest categories.

        `probes` is how many categories, ranked by their nearest member; "auto" takes those of the query's
        nearest few category vectors. With no queries, each stored image is one, left out of both levels
        along with the rest of its group, if there are `groups` (N,), which count from 0.
        Other queries never find the images that are `hidden` (N,).

        `known` are the queries' neighbours at each level, whatever their categories. They only save time.
        """
        check_count("k", k)
        check_probes(probes)
        count = len(self.x_category)
        divisions = [each if isinstance(each, Partition) else Partition(each) for each in partitions]
        if any(partition.labels.shape != (count,) for partition in divisions):
            raise PictierError(f"A partition must give one category for each of the {count} images.")
        skip: Ids | None
        if q_category is None and q_object is None:
            q_category, q_object = self.x_category, self.x_object
            skip = groups = np.arange(count) if groups is None else groups
        elif q_category is None or q_object is None:
            raise PictierError("Give queries for both levels, or for neither to leave one out.")
        else:
            q_category, q_object = as_pair(q_category, q_object, self)
            skip = None if hidden is None else np.ones(len(q_object), np.int64)
            groups = None if hidden is None else hidden.astype(np.int64)
        empty, (known_categories, known_objects) = partial(nothing_yet, skip=skip, groups=groups), known
        prober = self._prober(empty(q_category, probe_depth(probes)), probes, known_categories)

        depth = spare_depth(k) if self._categories.is_exact and len(divisions) > 1 else k
        found, coarser = {}, None
        if known_objects:
            depth = max(depth, width := known_objects.ids.shape[1])
            flat = empty(q_object, depth)
            flat.distances[:, :width], flat.ids[:, :width] = known_objects
            coarser = _Answers(Partition(np.zeros(count)), flat, np.zeros(len(q_object), bool))
        for position in sorted(range(len(divisions)), key=lambda i: len(divisions[i].sizes)):
            partition = divisions[position]
            probed = prober.categories(partition.labels)
            answers = _Answers(partition, empty(q_object, depth), np.zeros(len(probed), bool))
            pending = probed[:, 0] >= 0
            if self._categories.is_exact and coarser and partition.refines(coarser.partition):
                pending &= ~_inherit(answers, coarser, probed, k)
            if pending.any():
                self._objects.collect(partition, probed[pending], answers.nearest, np.flatnonzero(pending))
                answers.whole[pending] = answers.nearest.ids[pending, -1] < 0
            found[position], coarser = _found(answers, probed, k), answers
        return [found[position] for position in range(len(partitions))]

    def nearest_category_vectors(self, q_category: Vectors, probes: Probes) -> Neighbours:
        """The first half of a search, which no partition bears on."""
        found = self._prober(nothing_yet(as_vectors(q_category), probe_depth(probes)), probes, None).nearest
        return Neighbours(found.distances, found.ids)

    def _prober(self, nearest: Nearest, probes: Probes, known: Neighbours | None) -> Prober:
        if not self._categories.count:
            self._categories.adopt(self.x_category)
        return Prober(self._categories, nearest, probes, known)

    def statistics(self) -> dict[str, float]:
        """Each level's engine's, under `category_` and `object_`."""
        levels = {"category": self._categories.statistics(), "object": self._objects.statistics()}
        return {f"{level}_{name}": value for level in levels for name, value in levels[level].items()}


class _Answers(NamedTuple):
    partition: Partition
    nearest: Nearest
    whole: Array  # (Q,) whether a list holds every image of the probed categories


def _inherit(answers: _Answers, coarser: _Answers, probed: Ids, k: int) -> Array:
    """Copies the answers that still hold in a finer partition, and says which do.

    A query's probed categories lie inside those that it probed before, so its earlier neighbours that are
    still in them are its nearest there.
    """
    labels = np.append(answers.partition.labels, -2)[coarser.nearest.ids]
    kept = np.zeros(labels.shape, bool)
    for categories in probed.T:
        kept |= labels == categories[:, None]
    holds = coarser.whole | (kept.sum(axis=1) >= k)
    kept &= holds[:, None]
    front = np.arange(labels.shape[1]) < kept.sum(axis=1, keepdims=True)
    answers.nearest.distances[front] = coarser.nearest.distances[kept]
    answers.nearest.ids[front] = coarser.nearest.ids[kept]
    answers.whole[:] = coarser.whole
    return holds


def _found(answers: _Answers, probed: Ids, k: int) -> Found:
    partition, nearest, _ = answers
    categories = np.append(partition.numbers, -1)[probed[:, 0]].astype(np.int64)
    scanned = np.append(partition.sizes, 0)[probed].sum(axis=1)
    if len(nearest.groups):
        scanned -= _left_out_counts(nearest, partition.labels, probed)
    return Found(nearest.distances[:, :k].copy(), nearest.ids[:, :k].copy(), categories, scanned, probed)


def _left_out_counts(nearest: Nearest, labels: Ids, probed: Ids) -> Ids:
    """How many rows of each query's group lie in its probed categories."""
    cells = np.sort(nearest.groups * len(labels) + labels)
    wanted = np.where(probed >= 0, nearest.skip[:, None] * len(labels) + probed, -1)
    return (cells.searchsorted(wanted, "right") - cells.searchsorted(wanted)).sum(axis=1)
