"""A search through both levels, for any number of partitions of the same images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.checks import as_vectors, check_count
from pictier.stages.index.engine import Engine
from pictier.stages.index.engines import fresh
from pictier.stages.index.exact import ExactIndex
from pictier.stages.index.nearest import Nearest, nothing_yet
from pictier.stages.index.objects import ObjectLevel, Partition
from pictier.stages.index.probes import Prober, Probes, check_probes


class Found(NamedTuple):
    distances: Array  # (Q, k) between object descriptors
    ids: Ids  # (Q, k)
    categories: Ids  # (Q,) the nearest category
    scanned: Ids  # (Q,) how many images the probed categories hold


def as_pair(
    x_category: Vectors, x_object: Vectors, like: "Levels | None" = None, *, trusted: bool = False
) -> tuple[Vectors, Vectors]:
    """Both levels' vectors, checked. One array given for both stays one."""
    first = as_vectors(x_category, like and like.x_category.shape[1], trusted=trusted)
    same = x_object is x_category
    second = as_vectors(first if same else x_object, like and like.x_object.shape[1], trusted=trusted or same)
    if len(first) != len(second):
        raise PictierError(
            f"There are {len(first)} class descriptors and {len(second)} object descriptors. "
            "Give one of each for every image."
        )
    return first, first if same else second


class Levels:
    """Both levels' vectors (N, D), which are not copied, and their engines, which are built when needed."""

    def __init__(
        self, x_category: Vectors, x_object: Vectors, engine: Engine | str = "exact", *, trusted: bool = False
    ) -> None:
        self.x_category, self.x_object = as_pair(x_category, x_object, trusted=trusted)
        self._categories = fresh(engine)
        self._categories.check()
        shared = None
        if isinstance(self._categories, ExactIndex):
            same = self.x_object is self.x_category
            shared = self._categories if same else ExactIndex().adopt(self.x_object)
        self._objects = ObjectLevel(self.x_object, fresh(engine), shared)

    def search(
        self,
        partitions: Sequence[Ids],
        q_category: Vectors | None,
        q_object: Vectors | None,
        k: int,
        probes: Probes = 1,
    ) -> list[Found]:
        """For each partition (N,), each query's k nearest images inside its nearest categories.

        `probes` is how many categories, ranked by their nearest member; "auto" takes those of the query's
        nearest few class descriptors. With no queries, each stored image is one, left out of both levels.
        """
        check_count("k", k)
        check_probes(probes)
        count = len(self.x_category)
        if any(np.shape(categories) != (count,) for categories in partitions):
            raise PictierError(f"A partition must give one category for each of the {count} images.")
        if q_category is None and q_object is None:
            q_category, q_object, skip = self.x_category, self.x_object, np.arange(count)
        elif q_category is None or q_object is None:
            raise PictierError("Give queries for both levels, or for neither to leave one out.")
        else:
            (q_category, q_object), skip = as_pair(q_category, q_object, self), None
        if not self._categories.count:
            self._categories.adopt(self.x_category)
        prober = Prober(self._categories, q_category, skip, probes)

        found = {}
        coarser: tuple[Partition, Nearest] | None = None
        for position in sorted(range(len(partitions)), key=lambda i: len(np.unique(partitions[i]))):
            partition = Partition(partitions[position])
            probed = prober.categories(partition.labels)
            nearest, pending = nothing_yet(q_object, k, skip=skip), probed[:, 0] >= 0
            if coarser and self._categories.is_exact and partition.refines(coarser[0]):
                pending &= ~_inherit(nearest, coarser[1], partition, probed)
            if pending.any():
                self._objects.collect(partition, probed[pending], nearest, np.flatnonzero(pending))
            coarser = partition, nearest
            scanned = np.append(partition.sizes, 0)[probed].sum(axis=1)
            if skip is not None:
                scanned -= (probed == partition.labels[:, None]).any(axis=1)
            categories = np.append(partition.numbers, -1)[probed[:, 0]].astype(np.int64)
            found[position] = Found(nearest.distances, nearest.ids, categories, scanned)
        return [found[position] for position in range(len(partitions))]

    def statistics(self) -> dict[str, float]:
        """Each level's engine's, under `category_` and `object_`."""
        levels = {"category": self._categories.statistics(), "object": self._objects.statistics()}
        return {f"{level}_{name}": value for level in levels for name, value in levels[level].items()}


def _inherit(nearest: Nearest, coarser: Nearest, partition: Partition, probed: Ids) -> Array:
    """Copies the answers that still hold in a finer partition, and says which do.

    A query's probed categories lie inside those that it probed before, so if they still hold all its
    neighbours, they hold none nearer.
    """
    labels = np.append(partition.labels, -1)[coarser.ids]
    kept = coarser.ids < 0
    for categories in probed.T:
        kept |= labels == categories[:, None]
    holds = kept.all(axis=1)
    nearest.distances[holds], nearest.ids[holds] = coarser.distances[holds], coarser.ids[holds]
    return holds
