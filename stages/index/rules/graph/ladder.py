"""Communities at a ladder of resolutions, and the choice of one partition from it."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.connectivity import linked_groups
from pictier.stages.evaluate.clustering import adjusted_rand_index
from pictier.stages.index.engines.links import neighbours_within
from pictier.stages.index.rules.graph.leiden import Graph, contract, leiden

RESOLUTIONS = [2.0**octave for octave in np.arange(4, -7.5, -0.5)]  # fine to coarse
_RUNGS_EITHER_SIDE = 3
_LOPSIDED_PRICE = 0.8
_LOPSIDED_POWER = 1.5
_MERGE_CANDIDATES = 10


def ladder(graph: Graph, rng: np.random.Generator, share: float) -> list[Ids]:
    """A partition for each resolution, fine to coarse. Each starts from the one before.

    A graph of only a `share` of the images is cut no finer than it would be as a part of them all.
    """
    rungs: list[Ids] = []
    for resolution in RESOLUTIONS:
        rungs.append(leiden(graph, share * resolution, rng, rungs[-1] if rungs else None))
    return rungs


def balanced_coverage(graph: Graph, labels: Ids) -> float:
    """The share of the weight that stays inside categories, less a price on one category holding most nodes.

    Unlike modularity's, the price is steep enough to tell two halves from an island and all the rest.
    """
    communities, total = contract(graph, labels), graph.masses.sum()
    together = ((communities.masses / total) ** 2).sum()
    return float(1 - communities.weights.sum() / total - _LOPSIDED_PRICE * together**_LOPSIDED_POWER)


def steadiest(rungs: list[Ids], graph: Graph) -> Ids:
    """The partition that agrees most with those on the rungs around it; the coarsest, if they tie.

    Agreement alone would favour cutting off one island, or shattering data that has little structure.
    So it is weighted by `balanced_coverage`, which is low for both.
    """
    scores = np.zeros(len(rungs))
    # That two trivial partitions agree shows nothing.
    for step in range(1, _RUNGS_EITHER_SIDE + 1):
        agreements = [
            adjusted_rand_index(a, b, trivial=0.0) for a, b in zip(rungs, rungs[step:], strict=False)
        ]
        scores[:-step] += agreements
        scores[step:] += agreements
    scores = scores.clip(0) * [balanced_coverage(graph, rung) for rung in rungs]
    return rungs[::-1][scores[::-1].argmax()]


def exactly(categories: int, rungs: list[Ids], graph: Graph, x: Vectors, rng: np.random.Generator) -> Ids:
    """The coarsest partition with at least that many categories, merged down to them. x holds the nodes."""
    labels = next((rung for rung in reversed(rungs) if rung.max() + 1 >= categories), rungs[0])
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
    return linked_groups(len(sizes), np.column_stack([first, others[first, place]]))[labels]
