"""Images in which a descriptor finds nothing.

Their vectors are zero or nearly so, and the origin lies near every other vector. So they are set apart:
beyond the reach of all other images, and from each other by the layout of their colours.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import SettingTooLarge
from pictier.stages.index.engines.vectors import AnyVectors, row_blocks, subset
from pictier.stages.index.rules.apply_rule import find_tiers, grown_tiers, later_categories
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.index.rules.graph.knn_graph import distinct_rows
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Rule

FEATURELESS_VERSION = 2


class Featureless(NamedTuple):
    """Which of N images are featureless, and their colours."""

    mask: Array  # (N,) bool
    colours: Array  # (N, C), within a distance of 1 of each other; zero for the other images

    @classmethod
    def where(cls, mask: Array, colours: Array) -> Self:
        """`colours` has a row for each image in the mask."""
        placed = np.zeros((len(mask), colours.shape[1]), np.float32)
        placed[mask] = colours
        return cls(mask, placed)

    def take(self, rows: Array | slice) -> "Featureless":
        return Featureless(self.mask[rows], self.colours[rows])

    def union(self, other: "Featureless") -> "Featureless":
        return Featureless(self.mask | other.mask, np.where(self.mask[:, None], self.colours, other.colours))

    def set_apart(self, x: Vectors, reach: float) -> Vectors:
        """x with more columns, which add `reach` between a featureless image and any other."""
        return np.hstack([x, reach * self.mask[:, None], reach * self.colours], dtype=np.float32)


def reach_of(x: AnyVectors) -> float:
    """A distance that no two rows exceed."""
    squares = (np.einsum("ij,ij->i", part, part).max() for part in (x[rows] for rows in row_blocks(x)))
    return 2 * float(np.sqrt(max(squares, default=0))) or 1.0


def tiers_apart(rule: Rule, x: AnyVectors, featureless: Featureless) -> Tiers:
    """Tiers that never mix featureless images with others.

    The rule is meant for the larger side, but a number of categories that it asks for counts both sides.
    If that number is 1, the sides share that category.
    """
    sides = list(_sides(x, featureless))
    if len(sides) == 1:
        return find_tiers(rule, sides[0][1])
    (rows, larger), (other_rows, smaller) = sides
    others = find_tiers(GraphRule(), smaller).labels
    wanted = rule.categories if isinstance(rule, GraphRule) else None
    if isinstance(rule, GraphRule) and wanted:
        count = _share_of_smaller(wanted, others.max() + 1, larger, smaller)
        others = find_tiers(GraphRule(categories=count), smaller).labels
        rule = copy(rule).set_params(categories=max(wanted - count, 1))
    found = find_tiers(rule, larger)
    categories = np.zeros((len(found.categories), len(x)), np.int64)
    categories[:, rows] = found.categories
    categories[:, other_rows] = categories.max(axis=1, keepdims=True) + 1 + others
    if wanted == 1:
        categories[: found.default + 1] = 0
    return Tiers(categories, found.default)


def _share_of_smaller(wanted: int, natural: int, larger: AnyVectors, smaller: AnyVectors) -> int:
    """The categories that it forms by itself, up to its share by size, and any that the larger can't fill."""
    many, few = (len(distinct_rows(side, 0)[0]) for side in (larger, smaller))
    if wanted > many + few:
        raise SettingTooLarge("categories", wanted, many + few, "there are too few different images")
    return int(max(min(natural, wanted * few // (many + few)), wanted - many, 1))


def grown_apart(rule: Rule, x: Vectors, featureless: Featureless, old: Tiers, unused: Sequence[int]) -> Tiers:
    """The same, where the first rows keep their `old` tiers. `unused` is each tier's first free number."""
    labels = np.append(old.labels, np.full(len(x) - len(old.labels), -1))
    for rows, own in _sides(x, featureless):
        known = old.labels[rows[rows < len(old.labels)]]
        found = later_categories(rule if len(known) else GraphRule(), own, known)
        first_new = known.max(initial=-1) + 1
        labels[rows[len(known) :]] = np.where(found < first_new, found, found - first_new + labels.max() + 1)
    apart = featureless.set_apart(x, reach_of(x)) if featureless.mask.any() else x
    return grown_tiers(old, apart, labels[len(old.labels) :], unused)


def _sides(x: AnyVectors, featureless: Featureless) -> Iterator[tuple[Ids, Any]]:
    """The rows of each side that has any, the larger first, with the vectors to group them by."""
    for rows in sorted(map(np.flatnonzero, (~featureless.mask, featureless.mask)), key=len, reverse=True):
        if len(rows):
            own = x if len(rows) == len(x) else subset(x, rows)
            yield (
                rows,
                featureless.take(rows).set_apart(np.asarray(own), reach_of(x))
                if featureless.mask[rows[0]]
                else own,
            )
