"""Slim-down: shrinks a Slim-tree's balls, so that fewer of them overlap."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.slim.nodes import NODES, Tree, append, put, reach
from pictier.stages.simd import inlined, kernel

# Objects can chase each other round a ring of leaves for ever.
_MOVES_PER_OBJECT = 3


@inlined
def _move_farthest(tree: Tree, x: Vectors, l1: bool, parent: int, slot: int) -> tuple[int, int]:
    """Moves a leaf's farthest object to the nearest sibling that covers it and has room.

    Counts the moves, 0 or 1, and the distances.
    """
    leaf, farthest = tree.children[parent, slot], 0
    for entry in range(tree.sizes[leaf]):
        if tree.to_parent[leaf, entry] > tree.to_parent[leaf, farthest]:
            farthest = entry
    # The representative stays, so no leaf is ever empty.
    if tree.to_parent[leaf, farthest] == 0:
        return 0, 0
    row, target, least, measured = tree.objects[leaf, farthest], -1, np.float32(np.inf), 0
    for other in range(tree.sizes[parent]):
        sibling, radius = tree.children[parent, other], tree.radii[parent, other]
        if other != slot and tree.sizes[sibling] < tree.objects.shape[1] - 1:
            distance = measure(x[row], x[tree.objects[parent, other]], radius, l1)
            measured += 1
            if distance <= radius and distance < least:
                target, least = sibling, distance
    if target < 0:
        return 0, measured
    append(tree, target, row, -1, 0, least)
    last = tree.sizes[leaf] = tree.sizes[leaf] - 1
    put(tree, leaf, farthest, tree.objects[leaf, last], -1, 0, tree.to_parent[leaf, last])
    tree.radii[parent, slot] = reach(tree, leaf)
    return 1, measured


@kernel
def slim_leaves(tree: Tree, x: Vectors, l1: bool) -> tuple[int, int]:
    """Trades objects among each family of leaves until none moves. Counts the moves and the distances."""
    all_moves = measured = 0
    for parent in range(tree.header[NODES]):
        first = tree.children[parent, 0]
        if first < 0 or tree.children[first, 0] >= 0:
            continue
        allowed = 0
        for slot in range(tree.sizes[parent]):
            allowed += _MOVES_PER_OBJECT * tree.sizes[tree.children[parent, slot]]
        moves, earlier = 0, -1
        while earlier < moves < allowed:
            earlier = moves
            for slot in range(tree.sizes[parent]):
                if moves < allowed:
                    moved, distances = _move_farthest(tree, x, l1, parent, slot)
                    moves, measured = moves + moved, measured + distances
        all_moves += moves
    return all_moves, measured


@kernel
def tighten(tree: Tree, x: Vectors, l1: bool, pending: Ids) -> int:
    """Sets each radius to its farthest object's distance, as splits leave sums of radii. Counts distances."""
    measured = 0
    for node in range(tree.header[NODES]):
        for slot in range(tree.sizes[node] if tree.children[node, 0] >= 0 else 0):
            centre, radius = x[tree.objects[node, slot]], np.float32(0)
            pending[0], depth = tree.children[node, slot], 1
            while depth:
                depth -= 1
                below = pending[depth]
                for entry in range(tree.sizes[below]):
                    if tree.children[below, entry] >= 0:
                        pending[depth] = tree.children[below, entry]
                        depth += 1
                    else:
                        radius = max(radius, measure(centre, x[tree.objects[below, entry]], np.inf, l1))
                        measured += 1
            tree.radii[node, slot] = radius
    return measured
