"""Labels spread over the neighbour graph (Zhou, Bousquet, Lal, Weston and Schölkopf, 2004)."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.rules.graph.knn_graph import nearest_nodes, neighbour_graph

_NEIGHBOURS = 20
_PASSED_ON = 0.93
_STEPS = 30
_CLASSES_AT_ONCE = 256
_UNREACHED = 1e-3  # of the mean density of labels


class SpreadLabels(NamedTuple):
    classes: Ids  # the one that reaches each row most, or -1 if hardly any does
    strengths: Array  # the density of that class's labels there


class LabelSpreading:
    def __init__(self, x: Vectors) -> None:
        from scipy.sparse import csr_array

        graph = neighbour_graph(*nearest_nodes(x, _NEIGHBOURS, None))
        self._scale = scale = graph.masses**-0.5
        weights = _PASSED_ON * graph.weights * np.repeat(scale, np.diff(graph.starts)) * scale[graph.targets]
        self._edges = csr_array((weights.astype(np.float32), graph.targets, graph.starts), (len(x), len(x)))

    def __call__(self, labels: Ids) -> SpreadLabels:
        """`labels` has -1 for the rows that have none."""
        classes = np.unique(labels[labels >= 0])
        winners, strengths, density = labels.copy(), np.zeros(len(labels), np.float32), np.zeros(len(labels))
        for start in range(0, len(classes), _CLASSES_AT_ONCE):
            some = classes[start : start + _CLASSES_AT_ONCE]
            sources = spread = (labels[:, None] == some).astype(np.float32)
            for _ in range(_STEPS):
                spread = self._edges @ spread + sources
            spread /= spread.sum(axis=0)  # or the class with the most labels would take all
            stronger = spread.max(axis=1) > strengths
            winners[stronger], strengths[stronger] = (
                some[spread[stronger].argmax(axis=1)],
                spread[stronger].max(axis=1),
            )
            density += spread.sum(axis=1) * self._scale
        return SpreadLabels(
            np.where(density > _UNREACHED * density.mean(), winners, -1), strengths * self._scale
        )
