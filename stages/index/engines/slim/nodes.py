"""A Slim-tree's nodes, as rows of arrays."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.simd import inlined

ROOT, NODES, HEIGHT = range(3)


class Tree(NamedTuple):
    """Room for M nodes of C entries, and for one more entry each while a node awaits its split.

    A leaf's entry is an object. Any other entry is a ball around a representative, which covers its child.
    """

    objects: Array  # (M, C + 1) the id of the object or representative
    children: Array  # (M, C + 1) -1 in a leaf
    radii: Array  # (M, C + 1) 0 in a leaf
    to_parent: Array  # (M, C + 1) the distance to the node's own representative; 0 in the root
    sizes: Array  # (M,) entries in use
    header: Array  # at ROOT, NODES and HEIGHT: the root, the nodes in use, and the levels


def empty_tree(capacity: int) -> Tree:
    shape = (1, capacity + 1)
    ids, lengths = np.full(shape, -1, np.int64), np.zeros(shape, np.float32)
    return Tree(
        ids, ids.copy(), lengths, lengths.copy(), np.zeros(1, np.int64), np.array([0, 1, 1], np.int64)
    )


def with_room(tree: Tree, nodes: int) -> Tree:
    """A copy with room for exactly this many nodes."""
    arrays = []
    for old in tree[:-1]:
        arrays.append(np.zeros((nodes, *old.shape[1:]), old.dtype))
        arrays[-1][: len(old)] = old[:nodes]
    return Tree._make([*arrays, tree.header.copy()])


def is_sound(tree: Tree, count: int) -> bool:
    """Whether this is a balanced tree over `count` objects. Kernels do not check their indexes."""
    nodes, slots = tree.objects.shape
    blank = with_room(empty_tree(slots - 1), nodes)
    if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in zip(tree, blank, strict=True)):
        return False
    if tree.header[NODES] != nodes or not 1 <= tree.header[HEIGHT] <= nodes:
        return False
    if tree.sizes.min() < 1 or tree.sizes.max() >= slots:
        return False
    used = np.arange(slots) < tree.sizes[:, None]
    level, seen = tree.header[[ROOT]], 0
    for _ in range(tree.header[HEIGHT]):
        seen += len(level)
        if level.min() < 0 or level.max() >= nodes or seen > nodes:
            return False
        objects, level = tree.objects[level][used[level]], tree.children[level][used[level]]
        if objects.min() < 0 or objects.max() >= count:
            return False
    return bool((level == -1).all()) and np.array_equal(np.sort(objects), np.arange(count))


@inlined
def put(tree: Tree, node: int, slot: int, row: int, child: int, radius: float, to_parent: float) -> None:
    tree.objects[node, slot], tree.children[node, slot] = row, child
    tree.radii[node, slot], tree.to_parent[node, slot] = radius, to_parent


@inlined
def append(tree: Tree, node: int, row: int, child: int, radius: float, to_parent: float) -> None:
    put(tree, node, tree.sizes[node], row, child, radius, to_parent)
    tree.sizes[node] += 1


@inlined
def new_node(tree: Tree) -> int:
    tree.header[NODES] += 1
    return tree.header[NODES] - 1


@inlined
def reach(tree: Tree, node: int) -> np.float32:
    """A radius around the node's representative that covers all its entries."""
    radius = np.float32(0)
    for slot in range(tree.sizes[node]):
        radius = max(radius, tree.to_parent[node, slot] + tree.radii[node, slot])
    return radius
