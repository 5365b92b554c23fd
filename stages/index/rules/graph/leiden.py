"""Leiden communities of a weighted graph (Traag, Waltman and van Eck, 2019), with a greedy refinement.

The quality is modularity: Q = Σ_c (inner_c - resolution · mass_c² / total mass) / total mass, where inner_c
is the weight inside community c, counted from both ends, and a node's mass is its weighted degree.
"""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.jit import compiled


class Graph(NamedTuple):
    """Node i's edges are `starts[i]:starts[i + 1]`, and each is listed from both ends. There are no loops."""

    starts: Ids
    targets: Ids
    weights: Array
    masses: Array  # (nodes,) weighted degrees, with the edges that a contraction has swallowed


def undirected(nodes: int, sources: Ids, targets: Ids, weights: Array) -> Graph:
    """The graph of these edges; the weights of parallel edges add up."""
    ends, others = np.concatenate([sources, targets]), np.concatenate([targets, sources])
    weights = np.tile(weights.astype(np.float64), 2)
    order = np.argsort(ends, kind="stable")
    starts = np.searchsorted(ends[order], np.arange(nodes + 1))
    masses = np.bincount(ends, weights, nodes).astype(np.float64)
    return contract(Graph(starts, others[order], weights[order], masses), np.arange(nodes))


def contract(graph: Graph, labels: Ids) -> Graph:
    """The graph with one node for each label 0..C-1."""
    return Graph(*_contract(*graph, labels))


def sources_of(graph: Graph) -> Ids:
    """Each edge's first node."""
    return np.repeat(np.arange(len(graph.masses)), np.diff(graph.starts))


def subgraph(graph: Graph, nodes: Ids) -> Graph:
    """These nodes, which ascend, and the edges between them."""
    places = np.full(len(graph.masses), -1)
    places[nodes] = np.arange(len(nodes))
    degrees = np.diff(graph.starts)[nodes]
    sources = np.repeat(np.arange(len(nodes)), degrees)
    edges = np.arange(len(sources)) + (graph.starts[nodes] - np.cumsum(degrees) + degrees)[sources]
    targets = places[graph.targets[edges]]
    once = targets > sources
    return undirected(len(nodes), sources[once], targets[once], graph.weights[edges[once]])


def compact(labels: Ids) -> Ids:
    """The same partition, numbered 0..C-1."""
    used = np.zeros(labels.max() + 1, np.int64)
    used[labels] = 1
    return np.cumsum(used)[labels] - 1


def leiden(graph: Graph, resolution: float, rng: np.random.Generator, start: Ids | None = None) -> Ids:
    """(nodes,) communities 0..C-1, improved from `start` or from singletons."""
    price = resolution / max(graph.masses.sum(), np.finfo(np.float64).tiny)
    node_of = np.arange(len(graph.masses))
    labels = node_of.copy() if start is None else start.copy()
    while True:
        order = rng.permutation(len(labels))
        _move(*graph, labels, order, price)
        labels = compact(labels)
        parts = compact(_refine(*graph, labels, order, price))
        if parts.max() + 1 == len(parts):
            return labels[node_of]
        graph, node_of = contract(graph, parts), parts[node_of]
        label_of_part = np.empty(len(graph.masses), np.int64)
        label_of_part[parts] = labels
        labels = label_of_part


# Putting a lone node v into community c gains weight(v, c) - price · mass_v · mass_c.
@compiled()
def _move(
    starts: Ids, targets: Ids, weights: Array, masses: Array, labels: Ids, order: Ids, price: float
) -> None:
    """Moves nodes to their best community, in place, until none can gain."""
    nodes = len(masses)
    mass, members = np.zeros(nodes), np.zeros(nodes, np.int64)
    for node in range(nodes):
        mass[labels[node]] += masses[node]
        members[labels[node]] += 1
    unused = [label for label in range(nodes) if members[label] == 0]
    pull = np.zeros(nodes)
    queue, queued, head, waiting = order.copy(), np.ones(nodes, np.bool_), 0, nodes
    while waiting:
        node = queue[head]
        head, waiting, queued[node] = (head + 1) % nodes, waiting - 1, False
        old, edges = labels[node], range(starts[node], starts[node + 1])
        for edge in edges:
            pull[labels[targets[edge]]] += weights[edge]
        mass[old] -= masses[node]
        members[old] -= 1
        if members[old] == 0:
            unused.append(old)
        # The margin keeps rounding from moving a node back and forth.
        best, gain = old, pull[old] - masses[node] * (price * mass[old] - 1e-9)
        if gain < 0:
            best, gain = unused[-1], 0.0
        for edge in edges:
            label = labels[targets[edge]]
            offer = pull[label] - price * masses[node] * mass[label]
            if offer > gain:
                best, gain = label, offer
            pull[label] = 0
        if members[best] == 0:
            unused.pop()
        labels[node] = best
        mass[best] += masses[node]
        members[best] += 1
        if best != old:
            for edge in edges:
                other = targets[edge]
                if labels[other] != best and not queued[other]:
                    queue[(head + waiting) % nodes] = other
                    queued[other], waiting = True, waiting + 1


@compiled()
def _refine(
    starts: Ids, targets: Ids, weights: Array, masses: Array, labels: Ids, order: Ids, price: float
) -> Ids:
    """Connected parts of the communities: each node still alone joins the part where it gains most."""
    parts, mass = np.arange(len(masses)), masses.copy()
    alone, pull = np.ones(len(masses), np.bool_), np.zeros(len(masses))
    for node in order:
        if not alone[node]:
            continue
        edges = range(starts[node], starts[node + 1])
        for edge in edges:
            if labels[targets[edge]] == labels[node]:
                pull[parts[targets[edge]]] += weights[edge]
        best, gain = node, 0.0
        for edge in edges:
            part = parts[targets[edge]]
            offer = pull[part] - price * masses[node] * mass[part]
            if offer > gain:
                best, gain = part, offer
            pull[part] = 0
        if best != node:
            parts[node], alone[best] = best, False
            mass[best] += masses[node]
    return parts


@compiled()
def _contract(
    starts: Ids, targets: Ids, weights: Array, masses: Array, labels: Ids
) -> tuple[Ids, Ids, Array, Array]:
    groups = labels.max() + 1
    first, following = np.full(groups, -1), np.empty(len(labels), np.int64)
    for node in range(len(labels)):
        following[node], first[labels[node]] = first[labels[node]], node
    new_starts, new_masses = np.zeros(groups + 1, np.int64), np.zeros(groups)
    new_targets, new_weights = np.empty_like(targets), np.empty_like(weights)
    slot, used = np.full(groups, -1), 0
    for group in range(groups):
        node = first[group]
        while node >= 0:
            new_masses[group] += masses[node]
            for edge in range(starts[node], starts[node + 1]):
                other = labels[targets[edge]]
                if other == group:
                    continue
                if slot[other] < new_starts[group]:
                    slot[other], new_targets[used], new_weights[used] = used, other, 0.0
                    used += 1
                new_weights[slot[other]] += weights[edge]
            node = following[node]
        new_starts[group + 1] = used
    return new_starts, new_targets[:used], new_weights[:used], new_masses
