"""The distance that the categories teach: one metric for all images, and another inside each broad category.

An image's learned vector has two parts: its place in the metric of all images, and its place in that of its
broad category. The whole is then drawn towards the centre of its category in the default tier. An image
belongs to the categories by degrees, so the map is continuous, and no border parts two near images.

Collections store sketches of these vectors, so a change to what `transform` gives needs a migration.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks, unit_length
from pictier.stages.codebook.assignment import squared_norms
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.codebook.pca import Pca, project_rows
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.engines.vectors import subset
from pictier.stages.index.neighbour_metric import FEWEST_TO_LEARN, NeighbourMetric, lifted_projection
from pictier.stages.index.rules.graph.knn_graph import MOST_NODES, SPACING_ROWS, distinct_rows
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.threads import blas_threads_as_pool

_GLOBAL_VALUES, _LOCAL_VALUES = 192, 64
_LONGEST, _REDUCED = 768, 512  # longer vectors are reduced by PCA first, to bound the metric's size
_MOST_BRANCHES = 32  # the largest broad categories get a metric
_ROWS_AT_ONCE = 2048
_LEAST_SHARE = 0.01  # in a broad category, below which its metric is not computed
_FAR = 3  # the length of a featureless image's vector, which puts it beyond all unit vectors

# The next five were chosen on the development sets that docs/results/categories.md lists.
_PLAIN_WEIGHT = 0.1  # less than a metric has alone, as a search also takes the plain distance into account
_TEMPERATURE = 0.02  # of the softmax over an image's cosines with the categories' centres
_PULL = 0.8  # towards those centres, given very many images. It is half of that with as many as values
# The metric ranks a kind that it has not seen worse than the plain distance does. A query is of such a kind
# if the leading axes hold less than this of their usual share of its length, and less than for 99% of images.
_LEAST_FAMILIAR = 0.55
_LEADING_AXES = 64  # of the metric of all images, by which that is judged

# A copy that only one of two levels recognises lies this much farther. Chosen on photos shrunk to 64 px.
_TWO_LEVEL_SPACING = 1.2
_OUTGROWN = 1.5  # times as many images


class LearnedVectors(NamedTuple):
    """What a search needs of a `CategoryMetric`."""

    stored: Vectors
    asked: Vectors  # zero for a query that is to be ranked by the plain distance alone
    spacings: Array


class CategoryMetric(NamedTuple):
    """Maps images to unit vectors of 256 values. A row's result does not depend on the other rows."""

    scales: Array  # of the levels, which are joined into D values
    mean: Vectors  # (D,)
    basis: Vectors  # (D, R) principal axes; (D, 0) if the vectors are short enough, and R = D
    leading: Vectors  # (R, L) scaled so that they hold the whole length of a usual image
    means: Vectors  # (1 + B, R) of all images, and then of the broad categories
    matrix: Vectors  # (R, 191)
    matrices: Vectors  # (B, R, 63)
    anchors: Vectors  # (192, K) the default categories' centres, in the metric of all images
    branches: Vectors  # (K, B) 1 where a category lies in a broad one
    centres: Vectors  # (K, 256) with both parts, times the strength of their pull
    spacings: Array  # (2,) the usual plain distance between neighbours: Euclidean, and Manhattan
    images: Array  # () how many there were

    @classmethod
    def fit(cls, images: Embeddings, tiers: Tiers) -> Self | None:
        """None if the images are too few. Their order and their repeats have no effect."""
        rows = np.flatnonzero(~images.featureless.mask)
        rows = rows[distinct_rows(subset(images.pair[0], rows), 0)[0][:MOST_NODES]]
        if len(rows) < FEWEST_TO_LEARN:
            return None
        levels = images.take(rows).by_level
        scales = Concatenation(balanced=True).fit(levels[0], levels[-1]).scales_[: len(levels)]
        x = _joined(levels, scales)
        mean, basis = (
            x.mean(axis=0, dtype=np.float64).astype(np.float32),
            np.empty((x.shape[1], 0), np.float32),
        )
        x -= mean
        spread = squared_norms(x)
        if x.shape[1] > _LONGEST:
            basis = Pca(min(_REDUCED, len(x) - 1)).fit(x).components_
            x = project_rows(x, np.zeros_like(mean), basis)

        whole = NeighbourMetric(_GLOBAL_VALUES, _PLAIN_WEIGHT).fit(x)
        labels, broad = _by_first_row(tiers.labels[rows]), _by_first_row(tiers.broadest()[rows])
        sizes, count = np.bincount(broad), labels.max() + 1
        learning = [n for n in np.argsort(-sizes, kind="stable") if FEWEST_TO_LEARN <= sizes[n] < len(x)]
        parents = broad[np.unique(labels, return_index=True)[1]]
        with blas_threads_as_pool() as pooled:
            local = list(
                pooled(
                    lambda n: NeighbourMetric(_LOCAL_VALUES, _PLAIN_WEIGHT).fit(x[broad == n]),
                    learning[:_MOST_BRANCHES],
                )
            )
            axes = whole.components_[:, whole.components_.any(axis=0)][:, :_LEADING_AXES]
            leading = np.ascontiguousarray(np.linalg.qr(axes).Q)
        held = squared_norms(project_rows(x, whole.mean_, leading)) / spread.clip(1e-30)
        usual = min(np.median(held), np.quantile(held, 0.01) / _LEAST_FAMILIAR)
        metric = cls(
            scales,
            mean,
            basis,
            leading / np.float32(np.sqrt(usual) or 1),
            np.array([each.mean_ for each in (whole, *local)]),
            whole.components_,
            np.array([each.components_ for each in local], np.float32).reshape(
                -1, x.shape[1], _LOCAL_VALUES - 1
            ),
            np.ascontiguousarray(unit_length(means_by_label(whole.transform(x), labels, count)).T),
            (parents[:, None] == np.array(learning[: len(local)])).astype(np.float32),
            np.empty(0, np.float32),
            np.array([_spacing(levels, order) for order in (2, 1)]),
            np.asarray(images.size),
        )
        parts = np.vstack([metric._parts(x[part])[0] for part in blocks(len(x), _ROWS_AT_ONCE)])
        pull = np.float32(_PULL * len(x) / (len(x) + min(len(mean), _REDUCED)))
        return metric._replace(centres=pull * unit_length(means_by_label(parts, labels, count)))

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> Self | None:
        """Undoes `get_state`. Other arrays may lie among those."""
        return cls(*(state[f"metric.{name}"] for name in cls._fields)) if "metric.mean" in state else None

    def get_state(self) -> dict[str, Array]:
        return {f"metric.{name}": value for name, value in self._asdict().items()}

    def is_outgrown_by(self, images: int) -> bool:
        return bool(self.images < MOST_NODES and images > _OUTGROWN * self.images)

    def transform(self, images: Embeddings) -> Vectors:
        """(N, 256) for images that are to be found."""
        learned = self._transform(images, only_familiar=False)
        learned[images.featureless.mask] = _FAR * np.eye(1, learned.shape[1])
        return learned

    def transform_queries(self, queries: Embeddings) -> Vectors:
        """The same, but zero for a query that is to be ranked by the plain distance alone."""
        learned = self._transform(queries, only_familiar=True)
        learned[queries.featureless.mask] = 0
        return learned

    def _transform(self, images: Embeddings, only_familiar: bool) -> Vectors:
        learned = np.empty((images.size, self.centres.shape[1]), np.float32)
        for rows in blocks(images.size, _ROWS_AT_ONCE):
            centred = _joined([x[rows] for x in images.pair[: len(self.scales)]], self.scales) - self.mean
            x = _product(centred, self.basis) if self.basis.size else centred
            parts, shares = self._parts(x)
            learned[rows] = unit_length(parts + _product(shares, self.centres))
            if only_familiar:
                held = squared_norms(project_rows(x, self.means[0], self.leading))
                learned[rows] *= (held >= _LEAST_FAMILIAR * squared_norms(centred))[:, None]
        return learned

    def _parts(self, x: Vectors) -> tuple[Vectors, Vectors]:
        """Each row's two parts, and its shares (N, K) in the categories."""
        z = lifted_projection(x, self.means[0], self.matrix)
        cosines = _product(z, self.anchors)
        shares = np.exp(((cosines - cosines.max(axis=1, keepdims=True)) / np.float32(_TEMPERATURE)).clip(-40))
        shares /= shares.sum(axis=1, keepdims=True)
        weights = _product(shares, self.branches) - np.float32(_LEAST_SHARE)
        local = np.zeros((len(x), _LOCAL_VALUES), np.float32)
        for own, mean, matrix in zip(weights.T, self.means[1:], self.matrices, strict=True):
            rows = np.flatnonzero(own > 0)
            local[rows] += own[rows, None] * lifted_projection(x[rows], mean, matrix)
        return unit_length(np.hstack([z, local])), shares


def _joined(levels: list[Vectors], scales: Array) -> Vectors:
    return np.hstack([x * np.float32(scale) for x, scale in zip(levels, scales, strict=True)])


def _spacing(levels: list[Vectors], order: int) -> float:
    """As `knn_graph.spacing`, by the levels' fused distance in that norm. The rows are shuffled."""
    samples = [x[:SPACING_ROWS].astype(np.float64) for x in levels]
    distances = [np.array([np.linalg.norm(x - row, order, axis=1) for row in x]) for x in samples]
    nearest = np.sort(np.sqrt(distances[0] * distances[-1]))[:, 1]
    return float(np.median(nearest) or 1) * (_TWO_LEVEL_SPACING if len(levels) > 1 else 1)


def _product(x: Vectors, matrix: Vectors) -> Vectors:
    return project_rows(x, np.zeros(x.shape[1], np.float32), matrix)


def _by_first_row(labels: Ids) -> Ids:
    """The same partition, numbered in the order in which its categories first occur."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]
