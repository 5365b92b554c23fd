"""Images in which a descriptor finds nothing.

Their vectors are zero or nearly so, and the origin lies near every other vector. So they are set apart:
beyond the reach of all other images, and from each other by the layout of their colours.
"""

from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.rules.applying import categorise
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.protocols import Rule

FEATURELESS_VERSION = 1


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

    def take(self, rows: Ids | slice) -> "Featureless":
        return Featureless(self.mask[rows], self.colours[rows])

    def union(self, other: "Featureless") -> "Featureless":
        return Featureless(self.mask | other.mask, np.where(self.mask[:, None], self.colours, other.colours))

    def set_apart(self, x: Vectors, reach: float) -> Vectors:
        """x with more columns, which add `reach` between a featureless image and any other."""
        return np.hstack([x, reach * self.mask[:, None], reach * self.colours], dtype=np.float32)


def reach_of(x: Vectors) -> float:
    """A distance that no two rows exceed."""
    return 2 * float(np.sqrt(np.einsum("ij,ij->i", x, x).max(initial=0))) or 1.0


def categories_apart(rule: Rule, x: Vectors, featureless: Featureless, labels: Ids | None = None) -> Ids:
    """Categories (N,) that never mix featureless images with others. The first rows keep any `labels`."""
    old = np.empty(0, np.int64) if labels is None else labels
    categories = np.concatenate([old, np.full(len(x) - len(old), -1)])
    sides = sorted(
        (np.flatnonzero(~featureless.mask), np.flatnonzero(featureless.mask)), key=len, reverse=True
    )
    for rows in sides:
        known = old[rows[rows < len(old)]]
        if len(known) == len(rows):
            continue
        own = x if len(rows) == len(x) else x[rows]
        if featureless.mask[rows[0]]:
            own = featureless.take(rows).set_apart(own, reach_of(x))
        # The rule's settings, such as a number of categories, are meant for the larger side of a build.
        is_meant = len(known) or (labels is None and rows is sides[0])
        found = categorise(rule if is_meant else GraphRule(), own, known)
        first_new = known.max(initial=-1) + 1
        categories[rows[len(known) :]] = np.where(
            found < first_new, found, found - first_new + categories.max() + 1
        )
    return categories
