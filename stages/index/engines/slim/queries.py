"""Nearest-neighbour and range queries in a Slim-tree: depth first, nearest ball first.

With p a node's representative, nothing in an entry of centre o and radius r is within T of q if

    |d(q, p) - d(o, p)| > r + T,  which needs no new distance, or if  d(q, o) > r + T.
"""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import LEAST_DISTANCE, measure, rounding_slack
from pictier.stages.index.engines.slim.nodes import HEIGHT, ROOT, Tree
from pictier.stages.index.engines.top_k import Nearest, offer, rival
from pictier.stages.simd import inlined, kernel


class Walk(NamedTuple):
    """One thread's memory."""

    nodes: Ids  # the stack of balls to enter
    balls: Array  # (len(nodes), 2) the query's distance to each one's centre, and its radius
    hit_ids: Ids  # room for a range query's answer; empty for nearest neighbours
    hit_distances: Array
    slack: float
    least: float


def new_walk(tree: Tree, dimensions: int, hits: int = 0) -> Walk:
    height = int(tree.header[HEIGHT])
    depth = height * tree.objects.shape[1]
    # A radius may be a sum of one rounded distance for each level.
    slack, least = rounding_slack(dimensions), LEAST_DISTANCE * (height + 3)
    stack = np.empty(depth, np.int64), np.empty((depth, 2))
    return Walk(*stack, np.empty(hits, np.int64), np.empty(hits, np.float32), slack, least)


@inlined
def _widened(walk: Walk, length: float) -> float:
    """Rounded distances break the triangle inequality by a little."""
    return length * (1 + walk.slack) + walk.least


@kernel
def search_tree(
    tree: Tree, x: Vectors, l1: bool, nearest: Nearest, which: Ids, walk: Walk
) -> tuple[int, int, int]:
    """Answers the queries `which`. Counts the distances, the nodes entered and the hits.

    If `walk` has room for hits, the one query's list is left alone, and its last distance is the range.
    """
    measured = entered = hits = 0
    for query in which:
        vector, root = nearest.queries[query], tree.header[ROOT]
        walk.nodes[0], walk.balls[0, 0], walk.balls[0, 1], depth = root, 0.0, 0.0, 1
        while depth:
            depth -= 1
            node, to_centre, bottom = walk.nodes[depth], walk.balls[depth, 0], depth
            if to_centre > _widened(walk, walk.balls[depth, 1] + nearest.distances[query, -1]):
                continue
            entered += 1
            for slot in range(tree.sizes[node]):
                row, child = tree.objects[node, slot], tree.children[node, slot]
                place = rival(nearest, query, row) if child < 0 else nearest.ids.shape[1] - 1
                if place < 0:
                    continue
                radius, to_parent = np.float64(tree.radii[node, slot]), np.float64(tree.to_parent[node, slot])
                limit = radius + nearest.distances[query, place]
                if max(to_centre, to_parent) > _widened(walk, min(to_centre, to_parent) + limit):
                    continue
                if to_parent == 0 and node != root:
                    distance = np.float32(to_centre)
                else:
                    distance = measure(vector, x[row], _widened(walk, limit), l1)
                    measured += 1
                if distance > _widened(walk, limit):
                    continue
                if child >= 0:
                    top = depth
                    while top > bottom and walk.balls[top - 1, 0] <= distance:
                        walk.nodes[top] = walk.nodes[top - 1]
                        walk.balls[top, 0], walk.balls[top, 1] = (
                            walk.balls[top - 1, 0],
                            walk.balls[top - 1, 1],
                        )
                        top -= 1
                    walk.nodes[top], walk.balls[top, 0], walk.balls[top, 1] = child, distance, radius
                    depth += 1
                elif len(walk.hit_ids) == 0:
                    offer(nearest, query, place, row, distance)
                elif distance <= limit:
                    walk.hit_ids[hits], walk.hit_distances[hits] = row, distance
                    hits += 1
    return measured, entered, hits
