"""Insertion into a Slim-tree."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.index.engines.slim.nodes import HEIGHT, NODES, ROOT, Tree, append, new_node, put, reach
from pictier.stages.index.engines.slim.splitting import Workspace, split
from pictier.stages.simd import inlined, kernel

CHOICES = ("distance", "occupancy", "random")
_OCCUPANCY, _RANDOM = CHOICES.index("occupancy"), CHOICES.index("random")


@inlined
def _scramble(seed: int, row: int, child: int) -> float:
    """A hash stands in for a random number, so that adding in batches builds the same tree."""
    bits = np.uint64(seed)
    for part in (row, child):
        bits = (bits + np.uint64(part + 1)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return float(bits)


@inlined
def _choose(
    tree: Tree, x: Vectors, l1: bool, choice: int, seed: int, node: int, row: int
) -> tuple[int, np.float32]:
    """The entry to descend into, and its distance: by `choice` if any cover the row, or the nearest."""
    chosen, best = 0, (2, 0.0, np.float32(0))
    for slot in range(tree.sizes[node]):
        distance = measure(x[row], x[tree.objects[node, slot]], np.inf, l1)
        covers, preference = distance <= tree.radii[node, slot], 0.0
        if covers and choice == _OCCUPANCY:
            preference = float(tree.sizes[tree.children[node, slot]])
        elif covers and choice == _RANDOM:
            preference = _scramble(seed, row, tree.children[node, slot])
        cost = (0 if covers else 1, preference, distance)
        if cost < best:
            chosen, best = slot, cost
    return chosen, best[2]


@kernel
def insert(
    tree: Tree, x: Vectors, l1: bool, choice: int, seed: int, start: int, path: Ids, work: Workspace
) -> tuple[int, int]:
    """Inserts x[start:] while there is room for nodes. Returns the next row and the distances measured.

    path (more than the height, 2) is room for the nodes and slots on the way down.
    """
    header, full, measured = tree.header, tree.objects.shape[1], 0
    for row in range(start, len(x)):
        if header[NODES] + header[HEIGHT] + 1 > len(tree.sizes):
            return row, measured
        node, distance, depth = header[ROOT], np.float32(0), header[HEIGHT] - 1
        for level in range(depth):
            measured += tree.sizes[node]
            slot, distance = _choose(tree, x, l1, choice, seed, node, row)
            tree.radii[node, slot] = max(tree.radii[node, slot], distance)
            path[level, 0], path[level, 1] = node, slot
            node = tree.children[node, slot]
        append(tree, node, row, -1, 0, distance)

        while tree.sizes[node] == full:
            sibling, first, second = split(tree, x, l1, node, work)
            measured += full * (full - 1) // 2
            depth -= 1
            if depth < 0:
                parent, slot = new_node(tree), 0
                header[ROOT], header[HEIGHT], tree.sizes[parent] = parent, header[HEIGHT] + 1, 1
            else:
                parent, slot = path[depth, 0], path[depth, 1]
            to_first = to_second = np.float32(0)
            if depth > 0:
                above = x[tree.objects[path[depth - 1, 0], path[depth - 1, 1]]]
                to_first, to_second = (
                    measure(x[first], above, np.inf, l1),
                    measure(x[second], above, np.inf, l1),
                )
                measured += 2
            put(tree, parent, slot, first, node, reach(tree, node), to_first)
            append(tree, parent, second, sibling, reach(tree, sibling), to_second)
            node = parent
    return len(x), measured
