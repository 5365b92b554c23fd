"""The two-level paper's search: a query's nearest categories, then the nearest object vectors inside them.

One search serves any number of partitions of the same images, so a sweep of radii costs little more than one.
"""

from collections.abc import Sequence
from functools import partial
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import check_count
from pictier.stages.index.embeddings import Pair
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import ExactIndex, engine_like
from pictier.stages.index.engines.top_k import Nearest, Neighbours, empty_top_k, scan_spans
from pictier.stages.index.engines.vectors import read_only

Probes: TypeAlias = int | Literal["auto"]
# With "auto", a query looks in the categories of this many of its nearest category vectors.
AUTO_PROBE_NEIGHBOURS = 10
_SPARE_NEIGHBOURS = 4


def check_probes(probes: Any) -> None:
    if probes != "auto":
        check_count("probes, if not auto,", probes)


def probe_depth(probes: Probes) -> int:
    """How many nearest category vectors mostly show a query's categories."""
    return AUTO_PROBE_NEIGHBOURS if probes == "auto" else 1 if probes == 1 else min(4 * probes, 64)


def _first_of_each(categories: Ids) -> Ids:
    """Each row's distinct categories in their order, then -1."""
    if categories.shape[1] == 1:
        return categories
    order = np.argsort(categories, axis=1, kind="stable")
    ranked = np.take_along_axis(categories, order, axis=1)
    ranked[:, 1:][ranked[:, 1:] == ranked[:, :-1]] = -1
    distinct = np.empty_like(categories)
    np.put_along_axis(distinct, order, ranked, axis=1)
    return np.take_along_axis(distinct, np.argsort(distinct < 0, axis=1, kind="stable"), axis=1)


class CategoryLevel:
    """Finds the queries' nearest category vectors once, since they do not depend on the categories."""

    def __init__(self, engine: Engine, nearest: Nearest, probes: Probes, known: Neighbours | None) -> None:
        """`nearest` is still empty, and `probe_depth` deep."""
        self.engine, self.probes, self.nearest = engine, probes, nearest
        depth = nearest.ids.shape[1]
        if known and known.ids.shape[1] >= depth:
            whole = known.ids[:, depth - 1] >= 0
            nearest.distances[whole], nearest.ids[whole] = (each[whole, :depth] for each in known)
        if engine.count and len(pending := np.flatnonzero(nearest.ids[:, 0] < 0)):
            engine.collect(nearest, pending)

    def categories(self, labels: Ids) -> Ids:
        """(Q, P) categories, nearest first, padded with -1. The labels count from 0 with no gaps."""
        probed = _first_of_each(np.append(labels, -1)[self.nearest.ids])
        if self.probes == "auto":
            return probed[:, : (probed >= 0).sum(axis=1).max(initial=1)]
        wanted = min(self.probes, int(labels.max(initial=0)) + 1)
        probed = np.pad(probed, ((0, 0), (0, wanted)), constant_values=-1)[:, :wanted]
        short = np.flatnonzero((probed[:, -1] < 0) & (self.nearest.ids[:, -1] >= 0))
        if len(short):
            # Deep inside a large category, the next one may be thousands of neighbours away.
            if not self.engine.is_exact:
                self.engine = ExactIndex().adopt(self.engine.vectors_)
            members = empty_top_k(
                self.nearest.queries,
                wanted,
                skip=self.nearest.skip,
                groups=self.nearest.groups,
                labels=labels,
            )
            self.engine.collect(members, short)
            probed[short] = np.append(labels, -1)[members.ids[short]]
        return probed


class Partition:
    """Categories renumbered from 0 with no gaps, and their members."""

    def __init__(self, categories: Ids) -> None:
        self.numbers, self.labels, self.sizes = np.unique(categories, return_inverse=True, return_counts=True)
        self.members = np.argsort(self.labels, kind="stable")
        self.starts = np.cumsum(self.sizes) - self.sizes

    def rows(self, label: int) -> Ids:
        return self.members[self.starts[label] :][: self.sizes[label]]

    def refines(self, coarser: "Partition") -> bool:
        return np.array_equal(coarser.labels[self.members[self.starts]][self.labels], coarser.labels)


class ObjectLevel:
    """Each large category has an engine of its own, made when it is first searched. Small ones are scanned.

    With `exact`, one engine over all the vectors serves every category, so its bounds are prepared once.
    """

    def __init__(self, x: Vectors, engine: Engine, shared: ExactIndex | None) -> None:
        self.x, self.engine, self.shared = x, engine, shared
        self._engines: dict[bytes, Engine] = {}

    def collect(self, partition: Partition, probed: Ids, nearest: Nearest, which: Ids) -> None:
        """Offers query which[i] the members of the categories probed[i]."""
        sizes = np.append(partition.sizes, 0)[probed]
        large = sizes > self.engine.largest_scanned
        if self.shared is not None:
            large &= (
                np.bincount(probed[large], minlength=len(partition.sizes))[probed] > self.shared.few_queries
            )
        # Queries that share their first category are scanned together, while it is in the cache.
        order = np.argsort(probed[:, 0], kind="stable")
        starts = np.ascontiguousarray(partition.starts[probed[order]])
        stops = np.ascontiguousarray(starts + np.where(large, 0, sizes)[order])
        scan_spans(self.x, partition.members, starts, stops, nearest, which[order], self.engine.l1)

        askers, labels = which[np.nonzero(large)[0]], probed[large]
        order = np.argsort(labels, kind="stable")
        distinct, firsts = np.unique(labels[order], return_index=True)
        for label, queries in zip(distinct, np.split(askers[order], firsts)[1:], strict=True):
            self._collect_among(partition.rows(label), nearest, queries)

    def _collect_among(self, rows: Ids, nearest: Nearest, which: Ids) -> None:
        if self.shared is not None:
            self.shared.collect(nearest, which, None if len(rows) == len(self.x) else rows)
            return
        own = empty_top_k(
            read_only(nearest.queries[which]),
            nearest.ids.shape[1],
            skip=nearest.skip[which],
            groups=nearest.groups[rows] if len(nearest.groups) else rows,
        )
        distances, ids = self._engine_of(rows).fill(own)
        distances = np.hstack([nearest.distances[which], distances])
        ids = np.hstack([nearest.ids[which], np.append(rows, -1)[ids]])
        best = np.lexsort((ids, distances))[:, : own.ids.shape[1]]
        nearest.distances[which] = np.take_along_axis(distances, best, axis=1)
        nearest.ids[which] = np.take_along_axis(ids, best, axis=1)

    def _engine_of(self, rows: Ids) -> Engine:
        key = blake2b(rows.tobytes()).digest()
        if key not in self._engines:
            # One partition's engines all fit; those of earlier partitions make room.
            while sum(engine.count for engine in self._engines.values()) + len(rows) > len(self.x):
                del self._engines[next(iter(self._engines))]
            members = self.x if len(rows) == len(self.x) else read_only(self.x[rows])
            self._engines[key] = engine_like(self.engine).adopt(members)
        return self._engines[key]

    def statistics(self) -> dict[str, float]:
        """Those of the largest engine in use, and how many there are."""
        if self.shared is not None:
            return self.shared.statistics()
        largest = max(self._engines.values(), key=lambda engine: engine.count, default=None)
        return {"engines": len(self._engines)} | ({} if largest is None else largest.statistics())


class SearchResult(NamedTuple):
    distances: Array  # (Q, k)
    ids: Ids  # (Q, k)
    categories: Ids  # (Q,) the nearest category
    scanned: Ids  # (Q,) how many images the probed categories hold
    probed: Ids | None  # (Q, P) their labels in the `Partition`, padded with -1; None stands for all

    @classmethod
    def of_all(cls, found: Neighbours, partition: Partition) -> "SearchResult":
        """For a search among all the images. A query's category is its nearest image's."""
        categories = np.append(partition.numbers[partition.labels], -1)[found.ids[:, 0]]
        return cls(*found, categories, np.full(len(categories), len(partition.labels)), None)

    def take(self, rows: Ids) -> "SearchResult":
        return SearchResult._make(None if column is None else column[rows] for column in self)


def spare_depth(k: int) -> int:
    """Spare neighbours stand in for those that a finer partition takes away."""
    return 2 * k + _SPARE_NEIGHBOURS


class ProbedSearch:
    """Both levels' vectors (N, D), which are not copied, and their engines, which are built when needed."""

    def __init__(self, x_category: Vectors, x_object: Vectors, engine: Engine | None = None) -> None:
        self.x_category, self.x_object = x_category, x_object
        self._categories = engine_like(engine)
        self._categories.check()
        shared = None
        if isinstance(self._categories, ExactIndex):
            same = self.x_object is self.x_category
            shared = self._categories if same else ExactIndex().adopt(self.x_object)
        self._objects = ObjectLevel(self.x_object, engine_like(engine), shared)

    def search(
        self,
        partitions: Sequence[Partition],
        queries: Pair,
        k: int,
        probes: Probes,
        skip: Ids | None,
        groups: Ids | None,
        known: tuple[Neighbours | None, Neighbours | None],
    ) -> list[SearchResult]:
        """For each partition, each query's k nearest images inside its nearest categories.

        `probes` is how many categories, ranked by their nearest member; "auto" takes those of the query's
        nearest few category vectors. A query never finds the images whose `groups` (N,) equal its `skip`.
        """
        check_probes(probes)
        (q_category, q_object), count = queries, len(self.x_category)
        empty, (known_categories, known_objects) = partial(empty_top_k, skip=skip, groups=groups), known
        category_level = self._category_level(
            empty(q_category, probe_depth(probes)), probes, known_categories
        )

        depth = spare_depth(k) if self._categories.is_exact and len(partitions) > 1 else k
        found, coarser = {}, None
        if known_objects:
            depth = max(depth, width := known_objects.ids.shape[1])
            flat = empty(q_object, depth)
            flat.distances[:, :width], flat.ids[:, :width] = known_objects
            coarser = _Answers(Partition(np.zeros(count)), flat, np.zeros(len(q_object), bool))
        for position in sorted(range(len(partitions)), key=lambda i: len(partitions[i].sizes)):
            partition = partitions[position]
            probed = category_level.categories(partition.labels)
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
        found = self._category_level(empty_top_k(q_category, probe_depth(probes)), probes, None).nearest
        return Neighbours(found.distances, found.ids)

    def _category_level(self, nearest: Nearest, probes: Probes, known: Neighbours | None) -> CategoryLevel:
        if not self._categories.count:
            self._categories.adopt(self.x_category)
        return CategoryLevel(self._categories, nearest, probes, known)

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


def _found(answers: _Answers, probed: Ids, k: int) -> SearchResult:
    partition, nearest, _ = answers
    categories = np.append(partition.numbers, -1)[probed[:, 0]].astype(np.int64)
    scanned = np.append(partition.sizes, 0)[probed].sum(axis=1)
    if len(nearest.groups):
        scanned -= _left_out_counts(nearest, partition.labels, probed)
    return SearchResult(
        nearest.distances[:, :k].copy(), nearest.ids[:, :k].copy(), categories, scanned, probed
    )


def _left_out_counts(nearest: Nearest, labels: Ids, probed: Ids) -> Ids:
    """How many rows of each query's group lie in its probed categories."""
    cells = np.sort(nearest.groups * len(labels) + labels)
    wanted = np.where(probed >= 0, nearest.skip[:, None] * len(labels) + probed, -1)
    return (cells.searchsorted(wanted, "right") - cells.searchsorted(wanted)).sum(axis=1)
