"""Labels spread over the neighbour graph (Zhou, Bousquet, Lal, Weston and Schölkopf, 2004)."""

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.rules.graph.neighbours import nearest_nodes, neighbour_graph

_NEIGHBOURS = 20
_PASSED_ON = 0.93
_STEPS = 30
_CLASSES_AT_ONCE = 256
_UNREACHED, _COVERED = 1e-3, 0.75  # of the mean density of labels


class Spreading:
    def __init__(self, x: Vectors) -> None:
        from scipy.sparse import csr_array

        graph = neighbour_graph(*nearest_nodes(x, _NEIGHBOURS, None))
        self._scale = scale = graph.masses**-0.5
        weights = _PASSED_ON * graph.weights * np.repeat(scale, np.diff(graph.starts)) * scale[graph.targets]
        self._edges = csr_array((weights.astype(np.float32), graph.targets, graph.starts), (len(x), len(x)))

    def __call__(self, labels: Ids) -> tuple[Ids, Array]:
        """The labels, with each -1 replaced by the class that reaches it most, if any does; and each row's
        coverage, which falls from 1 to 0 where labels are much scarcer than on average.
        """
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
        density /= density.mean()
        guessed = np.where(density > _UNREACHED, winners, -1)
        return np.where(labels >= 0, labels, guessed), np.where(
            labels >= 0, 1, np.minimum(density / _COVERED, 1)
        )
