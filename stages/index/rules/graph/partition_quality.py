"""How well the data supports a partition of the graph's nodes, and whether noise would do as well."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, unit_length
from pictier.stages.codebook.kmeans import means_by_label
from pictier.stages.evaluate.clustering import adjusted_rand_index
from pictier.stages.index.rules.graph.leiden import Graph, compact, contract

# Where classes overlap, silhouettes are near 0 and say little. This lets the graph decide there.
_SILHOUETTE_OFFSET = 0.5
_STEPS_EITHER_SIDE = 2
_MOST_SILHOUETTES = 6000
_SCORE_POWER = 30  # a partition that scores 2% less than the best has about half its say

# The best partition's support in 9 of 10 sets of Gaussian or uniform noise: `make bench ARGS=noise`.
NOISE_ROWS = (8, 16, 32, 64, 128, 512, 2048)
NOISE_VALUES = (2, 8, 32, 128, 512)
_NOISE_SUPPORT = (
    (0.739, 0.594, 0.392, 0.347, 0.359),
    (0.911, 0.712, 0.504, 0.39, 0.377),
    (0.805, 0.534, 0.379, 0.279, 0.234),
    (0.784, 0.411, 0.261, 0.189, 0.162),
    (0.724, 0.403, 0.213, 0.174, 0.15),
    (0.752, 0.424, 0.222, 0.169, 0.152),
    (0.736, 0.407, 0.191, 0.153, 0.139),
)
_NOISE_MARGIN = 1.15


class Support:
    """x holds the graph's nodes, in a shuffled order. Silhouettes are measured on the first `sample`."""

    def __init__(self, graph: Graph, x: Vectors, sample: int = 2500) -> None:
        from scipy.sparse import csr_array

        self.graph = graph
        edges = csr_array((graph.weights.astype(np.float32), graph.targets, graph.starts), (len(x), len(x)))
        edges = edges[:sample]
        # Each node becomes the mean of its neighbours, which averages out what they do not share.
        smoothed = edges @ x
        smoothed -= np.outer(edges.sum(axis=1), x[:sample].mean(axis=0, dtype=np.float64).astype(np.float32))
        self._directions = _directions(smoothed)

    def __call__(self, labels: Ids) -> float:
        """High where categories lie apart in the space and in the graph, and none holds nearly all."""
        if not (labels.any() and len(self.graph.weights)):
            return 0.0
        return max(self.silhouette(labels) + _SILHOUETTE_OFFSET, 0) * max(modularity(self.graph, labels), 0)

    def silhouette(self, labels: Ids) -> float:
        return silhouette(self._directions, compact(labels[: len(self._directions)]))


def silhouette(unit_rows: Vectors, labels: Ids) -> float:
    """Rousseeuw's, by cosine distance, for which a category's sum stands for all its rows."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    if len(sizes) == 1:
        return 0.0
    products = unit_rows @ means_by_label(unit_rows, labels, len(sizes)).T
    within = 1 - (products[rows, labels] * sizes[labels] - 1) / np.maximum(sizes[labels] - 1, 1)
    products[rows, labels] = -np.inf
    other = 1 - products.max(axis=1)
    return float(((other - within) / np.maximum(within, other).clip(1e-6) * (sizes[labels] > 1)).mean())


def modularity(graph: Graph, labels: Ids) -> float:
    """The share of the weight that stays inside categories, less what chance would keep there."""
    communities, total = contract(graph, labels), graph.masses.sum()
    return float(1 - communities.weights.sum() / total - ((communities.masses / total) ** 2).sum())


def partition_scores(partitions: list[Ids], supports: Array) -> Array:
    """Their support, weighted by how well they agree with the partitions around them."""
    agreement = np.zeros(len(partitions))
    for step in range(1, _STEPS_EITHER_SIDE + 1):
        pairs = [
            adjusted_rand_index(a, b, trivial=0.0)
            for a, b in zip(partitions, partitions[step:], strict=False)
        ]
        agreement[:-step] += pairs
        agreement[step:] += pairs
    scores = supports * agreement.clip(0)
    # Averaged, so that a near tie of two distant partitions falls the same way each time.
    return np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid") * (supports > 0)


def learned_partition_scores(partitions: list[Ids], graph: Graph, x: Vectors) -> Array:
    """Silhouette times modularity, for partitions that were found in a learned metric.

    That metric draws any neighbours together, so the silhouettes are those of the plain vectors x, which are
    in a shuffled order.
    """
    directions = _directions(x[:_MOST_SILHOUETTES] - x.mean(axis=0, dtype=np.float64).astype(np.float32))
    apart = [silhouette(directions, compact(labels[: len(directions)])) for labels in partitions]
    return np.maximum(apart, 0) * np.maximum([modularity(graph, labels) for labels in partitions], 0)


def _directions(x: Vectors) -> Vectors:
    return unit_length(x / np.abs(x).max(initial=np.finfo(np.float32).tiny))


def most_agreed(partitions: list[Ids], scores: Array) -> Ids:
    """The partition that agrees best with the best-scoring ones. Near ties then don't depend on the seed."""
    if not scores.any():
        return partitions[-1]
    weights = (scores / scores.max()) ** _SCORE_POWER
    likely = [(each, weight) for each, weight in zip(partitions, weights, strict=True) if weight > 0.01]
    return max(likely, key=lambda a: sum(weight * adjusted_rand_index(a[0], b) for b, weight in likely))[0]


def beats_noise(support: float, rows: int, values: int) -> bool:
    """Whether a partition of that many vectors shows more than the best one of noise does."""
    for_its_values = [np.interp(np.log2(values), np.log2(NOISE_VALUES), line) for line in _NOISE_SUPPORT]
    return bool(support > _NOISE_MARGIN * np.interp(np.log2(rows), np.log2(NOISE_ROWS), for_its_values))
