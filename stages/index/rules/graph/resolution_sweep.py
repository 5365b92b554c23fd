"""Leiden communities at a sweep of resolutions, from fine to coarse."""

from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Ids, Vectors, component_labels
from pictier.stages.index.engines.self_search import neighbours_within
from pictier.stages.index.rules.graph.leiden import Graph, contract, leiden
from pictier.stages.threads import in_slices

RESOLUTIONS = [2.0**octave for octave in np.arange(4, -7.5, -0.5)]  # fine to coarse
_NODES_IN_ALL_RUNS, _FEWEST_RUNS, _MOST_RUNS = 40_000, 2, 6
_MERGE_CANDIDATES = 10
_NODES_AT_FINEST = 45  # over the resolution; communities then have about a dozen nodes


def resolutions_for(nodes: int) -> list[float]:
    """Fine enough for up to about 200 small classes."""
    finest = np.ceil(2 * np.log2(nodes / _NODES_AT_FINEST)) / 2
    return [2.0**octave for octave in np.arange(np.clip(finest, 3, 5.5), -7.5, -0.5)]


def resolution_sweep(
    graph: Graph, rng: np.random.Generator, resolutions: Sequence[float] = RESOLUTIONS
) -> list[Ids]:
    """A partition for each resolution, fine to coarse. Each starts from the one before."""
    partitions: list[Ids] = []
    for resolution in resolutions:
        partitions.append(leiden(graph, resolution, rng, partitions[-1] if partitions else None))
    return partitions


def consensus_sweep(
    graph: Graph, rng: np.random.Generator, resolutions: Sequence[float] = RESOLUTIONS
) -> list[Ids]:
    """A sweep that hardly depends on the seed (core groups; Ovelgönne and Geyer-Schulz, 2013).

    At each resolution, the nodes that several sweeps all keep together become one, and are grouped again.
    """
    count = min(max(_NODES_IN_ALL_RUNS // len(graph.masses), _FEWEST_RUNS), _MOST_RUNS)
    generators, runs = rng.spawn(count), {}

    def sweep(part: slice) -> None:
        runs[part.start] = resolution_sweep(graph, generators[part.start], resolutions)

    in_slices(sweep, count, 1)
    partitions = []
    for step, resolution in enumerate(resolutions):
        cores = runs[0][step]
        for run in range(1, count):
            cores = intersection(cores, runs[run][step])
        partitions.append(leiden(contract(graph, cores), resolution, rng)[cores])
    return partitions


def intersection(a: Ids, b: Ids) -> Ids:
    """The partition in which nodes are together if they are in both."""
    return np.unique(a * (b.max() + 1) + b, return_inverse=True)[1]


def with_category_count(
    categories: int, partitions: list[Ids], graph: Graph, x: Vectors, rng: np.random.Generator
) -> Ids:
    """The coarsest partition with at least that many categories, merged down to them. x holds the nodes."""
    labels = next(
        (partition for partition in reversed(partitions) if partition.max() + 1 >= categories), partitions[0]
    )
    resolution = RESOLUTIONS[0]
    while labels.max() + 1 < categories:
        resolution *= 2**0.5
        labels = leiden(graph, resolution, rng)
    while (excess := labels.max() + 1 - categories) > 0:
        labels = _merge_closest(labels, x, 1 + excess // 8)
    return labels


# Ward's cost of merging categories a and b is |centre_a - centre_b|² · size_a · size_b / (size_a + size_b).
def _merge_closest(labels: Ids, x: Vectors, pairs: int) -> Ids:
    from scipy.sparse import csr_array

    sizes = np.bincount(labels)
    centres = csr_array(((1 / sizes[labels]).astype(np.float32), (labels, np.arange(len(x))))) @ x
    distances, others = neighbours_within(centres, min(_MERGE_CANDIDATES, len(sizes) - 1))
    costs = distances.astype(np.float64) ** 2 / (1 / sizes[:, None] + 1 / sizes[others])
    first, place = np.unravel_index(np.argsort(costs, axis=None, kind="stable")[:pairs], costs.shape)
    return component_labels(len(sizes), np.column_stack([first, others[first, place]]))[labels]
