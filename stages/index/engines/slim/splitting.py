"""Splits an overfull node by cutting its entries' minimum spanning tree."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.slim.nodes import Tree, append, new_node
from pictier.stages.simd import inlined, kernel


class Workspace(NamedTuple):
    """For a node of n = C + 1 entries."""

    between: Array  # (n, n) distances
    order: Ids  # the entries as they join the spanning tree
    parents: Ids  # the entry that each joins
    lengths: Array  # of that edge
    below: Ids  # how many entries hang from that edge
    sides: Ids  # 0 or 1


def workspace(capacity: int) -> Workspace:
    n = capacity + 1
    order, parents, below, sides = np.zeros((4, n), np.int64)
    return Workspace(np.zeros((n, n), np.float32), order, parents, np.zeros(n, np.float32), below, sides)


@inlined
def _span(work: Workspace) -> None:
    """Prim's algorithm. Ties go to the newest entry, so equal vectors form a chain, which cuts evenly."""
    n = len(work.order)
    for entry in range(n):
        work.order[entry], work.lengths[entry], work.below[entry] = entry, np.inf, 1
    for joined in range(1, n):
        newest, best = work.order[joined - 1], joined
        for position in range(joined, n):
            entry = work.order[position]
            if work.between[newest, entry] <= work.lengths[entry]:
                work.parents[entry], work.lengths[entry] = newest, work.between[newest, entry]
            if work.lengths[entry] < work.lengths[work.order[best]]:
                best = position
        work.order[joined], work.order[best] = work.order[best], work.order[joined]
    for position in range(n - 1, 0, -1):
        work.below[work.parents[work.order[position]]] += work.below[work.order[position]]


@inlined
def _cut(work: Workspace, fewest: int) -> int:
    """Cuts the longest edge that leaves `fewest` on each side, or else the most even. Counts side 1."""
    n = len(work.order)
    cut, best = 0, (0, np.float32(0), 0)
    for entry in range(1, n):
        smaller = min(work.below[entry], n - work.below[entry])
        merit = (min(smaller, fewest), work.lengths[entry], smaller)
        if merit > best:
            cut, best = entry, merit
    work.sides[0] = 0
    for entry in work.order[1:]:
        work.sides[entry] = 1 if entry == cut else work.sides[work.parents[entry]]
    return work.below[cut]


@inlined
def _representative(work: Workspace, side: int) -> int:
    """The member with the smallest greatest distance to the rest of its side."""
    best, least = -1, np.inf
    for entry in range(len(work.sides)):
        if work.sides[entry] == side:
            greatest = 0.0
            for other in range(len(work.sides)):
                if work.sides[other] == side:
                    greatest = max(greatest, work.between[entry, other])
            if best < 0 or greatest < least:
                best, least = entry, greatest
    return best


@inlined
def _top_up(work: Workspace, side: int, missing: int) -> None:
    """A star has no even cut, and splitting off single entries would add a level at every insertion."""
    centre = _representative(work, side)
    for _ in range(missing):
        best = -1
        for entry in range(len(work.sides)):
            if work.sides[entry] != side and (
                best < 0 or work.between[centre, entry] < work.between[centre, best]
            ):
                best = entry
        work.sides[best] = side


@kernel
def split(tree: Tree, x: Vectors, l1: bool, node: int, work: Workspace) -> tuple[int, int, int]:
    """Moves some entries to a new node. Returns it, then the representatives of the old node and the new."""
    n = len(work.sides)
    for i in range(n):
        for j in range(i):
            distance = measure(x[tree.objects[node, i]], x[tree.objects[node, j]], np.inf, l1)
            work.between[i, j] = work.between[j, i] = distance
    _span(work)
    fewest = max(2, n // 4)
    moved = _cut(work, fewest)
    _top_up(work, int(moved < n - moved), fewest - min(moved, n - moved))

    centres = (_representative(work, 0), _representative(work, 1))
    first, second = tree.objects[node, centres[0]], tree.objects[node, centres[1]]
    nodes = (node, new_node(tree))
    tree.sizes[node] = 0
    for entry in range(n):
        side = work.sides[entry]
        row, child, radius = tree.objects[node, entry], tree.children[node, entry], tree.radii[node, entry]
        append(tree, nodes[side], row, child, radius, work.between[centres[side], entry])
    return nodes[1], first, second
