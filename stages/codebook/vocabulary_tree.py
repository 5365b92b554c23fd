"""The vocabulary tree of Nistér and Stewénius: k-means within k-means."""

from collections import deque
from typing import Self

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.codebook.assignment import squared_distance
from pictier.stages.codebook.kmeans import WORD_TOLERANCE, count_distinct_rows, lloyd
from pictier.stages.estimator import Estimator
from pictier.stages.jit import compiled


class VocabularyTree(Estimator):
    """A tree with `words` leaves. A descriptor's word is the leaf it reaches by the nearest child each time.

    Nodes are numbered level by level from the root, 0. Node i has the centre `nodes_[i]` and the
    children `first_child_[i]` up to `first_child_[i + 1]`. `centres_` (words, d) are the leaves' centres.
    """

    version = 1

    def __init__(self, words: int, branching: int = 10, seed: int = 0) -> None:
        self.words = words
        self.branching = branching
        self.seed = seed

    def fit(self, x: Vectors) -> Self:
        nodes, first_child = [x.mean(axis=0)], []
        waiting = deque([(x, self.words)])
        while waiting:
            points, leaves = waiting.popleft()
            first_child.append(len(nodes))
            if leaves == 1:
                continue
            centres, labels = lloyd(points, min(self.branching, leaves), self.seed, tolerance=WORD_TOLERANCE)
            if len(centres) > 1:
                children = [points[labels == child] for child in range(len(centres))]
                nodes.extend(centres)
                waiting.extend(zip(children, _share_leaves(children, leaves), strict=True))
        self.nodes_ = np.array(nodes, np.float32)
        self.first_child_ = np.array([*first_child, len(nodes)], np.int64)
        self.centres_ = self.nodes_[self._is_leaf()]
        return self

    def predict(self, x: Vectors) -> Ids:
        reached = np.zeros(len(x), np.int64)
        _descend(np.require(x, np.float32, ("C", "W")), self.nodes_, self.first_child_, reached)
        return (np.cumsum(self._is_leaf()) - 1)[reached]

    def _is_leaf(self) -> Ids:
        return np.diff(self.first_child_) == 0


def _share_leaves(children: list[Vectors], leaves: int) -> list[int]:
    """Equal shares, except that no child gets more leaves than it has distinct points."""
    room = [count_distinct_rows(points, leaves) for points in children]
    shares = [0] * len(children)
    for served, child in enumerate(sorted(range(len(children)), key=lambda child: len(children[child]))):
        shares[child] = min(room[child], leaves // (len(children) - served))
        leaves -= shares[child]
    for child in range(len(children)):
        extra = min(leaves, room[child] - shares[child])
        shares[child] += extra
        leaves -= extra
    return shares


@compiled()
def _descend(x: Vectors, nodes: Vectors, first_child: Ids, reached: Ids) -> None:
    for row in range(len(x)):
        while first_child[reached[row]] < first_child[reached[row] + 1]:
            parent, least = reached[row], np.inf
            reached[row] = first_child[parent]
            for child in range(first_child[parent], first_child[parent + 1]):
                distance = float(squared_distance(x, row, nodes, child))
                if distance < least:
                    reached[row], least = child, distance
