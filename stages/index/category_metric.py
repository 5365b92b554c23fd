"""The distance that the categories teach: one metric for all images, and another inside each broad category.

An image's vector in it has two parts: its place in the metric of all images, and its place in that of its
broad category. The whole is then drawn towards the centre of its category in the default tier. An image
belongs to the categories by degrees, so the map is continuous, and no border parts two near images.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks, unit_length
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.codebook.pca import project_rows
from pictier.stages.index.neighbour_metric import NeighbourMetric, lifted_projection
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.threads import blas_threads_as_pool

GLOBAL_VALUES, LOCAL_VALUES = 128, 64
LOCAL=1.
SOFT=.05
PULL=1.
FEWEST=100
TYPICAL=300
_LEAST_SHARE = 0.01
_ROWS_AT_ONCE = 4096


def broad_tier(tiers: Tiers) -> Ids:
    """The coarsest tier that divides the images, down to the default one."""
    return next((tier for tier in tiers.categories[: tiers.default] if (tier != tier[0]).any()), tiers.labels)


class CategoryMetric(NamedTuple):
    mean: Vectors  # (D,)
    matrix: Vectors  # (D, G - 1): the metric of all images
    anchors: Vectors  # (K, G): each category's centre in that metric
    branches: Ids  # (K,): its broad category's place among the next two, or -1 if that has no metric
    means: Vectors  # (B, D)
    matrices: Vectors  # (B, D, L - 1)
    centres: Vectors  # (K, G + L): each category's centre with both parts

    @classmethod
    def fit(cls, x: Vectors, tiers: Tiers) -> Self:
        whole = NeighbourMetric(GLOBAL_VALUES).fit(x)
        z = whole.transform(x)
        _, firsts, labels = np.unique(tiers.labels, return_index=True, return_inverse=True)
        broad, branches = broad_tier(tiers), np.full(len(firsts), -1)
        means, matrices = [], []
        for number in np.unique(broad):
            rows = np.flatnonzero(broad == number)
            if FEWEST <= len(rows) < len(x):
                own = NeighbourMetric(LOCAL_VALUES).fit(x[rows])
                branches[labels[rows]] = len(means)
                means.append(own.mean_)
                matrices.append(own.components_)
        anchors = unit_length(means_by_label(z, labels, len(firsts)))
        stacked = (np.array(means, np.float32).reshape(-1, x.shape[1]),
            np.array(matrices, np.float32).reshape(-1, x.shape[1], LOCAL_VALUES - 1))
        metric = cls(whole.mean_, whole.components_, anchors, branches, *stacked, anchors)
        parts = metric._parts(x)[0]
        return metric._replace(centres=means_by_label(parts, labels, len(firsts)))

    def transform(self, x: Vectors) -> Vectors:
        parts, shares = self._parts(x)
        return unit_length(parts + PULL * (shares @ unit_length(self.centres)))

    def _parts(self, x):
        z = lifted_projection(x, self.mean, self.matrix)
        likeness = z @ self.anchors.T
        shares = np.exp((likeness - likeness.max(axis=1, keepdims=True)) / np.float32(SOFT))
        shares /= shares.sum(axis=1, keepdims=True)
        local = np.zeros((len(x), LOCAL_VALUES), np.float32)
        for branch, (mean, matrix) in enumerate(zip(self.means, self.matrices, strict=True)):
            weights = shares[:, self.branches == branch].sum(axis=1) - np.float32(_LEAST_SHARE)
            rows = np.flatnonzero(weights > 0)
            local[rows] += weights[rows, None] * lifted_projection(x[rows], mean, matrix)
        return unit_length(np.hstack([z, np.float32(LOCAL) * local])), shares
