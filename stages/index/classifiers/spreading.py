"""Labels spread over the neighbour graph (Zhou, Bousquet, Lal, Weston and Schölkopf, 2004)."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.index.rules.graph.neighbours import nearest_nodes, neighbour_graph

_NEIGHBOURS = 20
_PASSED_ON = 0.93
_STEPS = 30
_CLASSES_AT_ONCE = 256
_UNREACHED = 1e-3  # of the mean strength


class Spreading:
    def __init__(self, x: Vectors) -> None:
        from scipy.sparse import csr_array

        graph = neighbour_graph(*nearest_nodes(x, _NEIGHBOURS, None))
        scale = graph.masses**-0.5
        weights = _PASSED_ON * graph.weights * np.repeat(scale, np.diff(graph.starts)) * scale[graph.targets]
        self._edges = csr_array((weights.astype(np.float32), graph.targets, graph.starts), (len(x), len(x)))

    def __call__(self, labels: Ids) -> Ids:
        """The labels, with each -1 replaced by the class that reaches it most, if any does."""
        classes = np.unique(labels[labels >= 0])
        winners, strengths = labels.copy(), np.zeros(len(labels), np.float32)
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
        return np.where(labels >= 0, labels, np.where(strengths > _UNREACHED * strengths.mean(), winners, -1))
