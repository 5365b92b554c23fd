"""How good a ranking is, by labels or against flat search."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate.classification import labels_of
from pictier.stages.jit import compiled

HIT_RANKS = (1, 2, 4, 8)
RECALL_LEVELS = np.arange(11) / 10
_TIE = 1e-6  # relative; two searches may round one float32 distance differently


def retrieval_scores(
    ranking: Ids,
    query_labels: Ids,
    labels: Ids,
    k: int,
    left_out: Ids | int = 0,
    hit_ranks: Sequence[int] = HIT_RANKS,
) -> dict[str, float]:
    """Score rankings in which the images of a query's class are the relevant ones.

    Let R be the number of relevant images, and h(i) the number of them among the first i results. Precision
    is h(k) / k and recall is h(k) / R. Average precision is the sum of h(i) / i over the hits, divided by
    min(depth, R). The hit rate at i is the share of queries with h(i) > 0.

    Parameters
    ----------
    ranking : ndarray of shape (n_queries, depth)
        Each query's results as positions in `labels`, best first. The padding -1 counts as a miss.
    query_labels : array-like of shape (n_queries,)
        The queries' classes as codes from 0. A query with the code -1, or with R = 0, is left out.
    labels : array-like of shape (n_images,)
        The classes of the indexed images.
    k : int
        The rank at which precision and recall are measured.
    left_out : ndarray of shape (n_queries,) or int
        How many indexed images of a query's class, such as itself, were kept out of its ranking and its R.
    hit_ranks : sequence of int
        The ranks at which the hit rate is measured, as far as the ranking is deep enough.

    Returns
    -------
    dict of str to float
        The means over the queries: `map`, `precision_at_k`, `recall_at_k`, and `hit_rate_at_N` for each rank.
        If no query is left, the first three are NaN.

    Examples
    --------
    >>> from pictier.stages.evaluate import retrieval_scores
    >>> retrieval_scores([[2, 0, 1]], query_labels=[0], labels=[0, 1, 1], k=2, hit_ranks=[1])
    {'map': 0.5, 'precision_at_k': 0.5, 'recall_at_k': 1.0, 'hit_rate_at_1': 0.0}
    """
    query_labels, labels = np.asarray(query_labels, np.int32), np.asarray(labels, np.int64)
    relevant = relevant_counts(query_labels, labels, left_out)
    scored = relevant > 0
    if not scored.any():
        return dict.fromkeys(("map", "precision_at_k", "recall_at_k"), np.nan)

    hits = np.ascontiguousarray((labels_of(ranking, labels) == query_labels[:, None])[scored].T)
    relevant = relevant[scored]
    found, precisions = np.zeros(len(relevant), np.int32), np.zeros(len(relevant))
    for rank, hit in enumerate(hits, start=1):
        found += hit
        precisions += found * hit / rank
    found_at_k = hits[:k].sum(axis=0)
    return {
        "map": float(np.mean(precisions / np.minimum(len(hits), relevant))),
        "precision_at_k": float(np.mean(found_at_k / k)),
        "recall_at_k": float(np.mean(found_at_k / relevant)),
        **{
            f"hit_rate_at_{rank}": float(hits[:rank].any(axis=0).mean())
            for rank in hit_ranks
            if min(rank, len(labels)) <= len(hits)
        },
    }


def relevant_counts(query_labels: Ids, labels: Ids, left_out: Ids | int = 0) -> Ids:
    """Each query's R, which is 0 without a label."""
    class_sizes = np.bincount(labels[labels >= 0], minlength=query_labels.max(initial=0) + 1)
    return np.where(query_labels >= 0, class_sizes[query_labels] - left_out, 0)


def scores_to_r(
    ranking: Ids, query_labels: Ids, relevant: Ids, labels: Ids, categories: Ids, probed: Ids
) -> Array:
    """A row for each query: R-precision, AP at R, then the interpolated precision at `RECALL_LEVELS`.

    Of a query's ranking only the rows count whose `categories` (N,), from 0, are among its `probed` (Q, P).
    Both are padded with -1. Every R must be above 0. A recall that is never reached has precision 0.
    """
    out = np.zeros((len(ranking), 2 + len(RECALL_LEVELS)))
    # One entry more, which the padding reads.
    cells = np.column_stack([np.append(categories, categories.max() + 1), np.append(labels, -1)]).astype(
        np.int32
    )
    sizes = np.append(np.bincount(categories), 0)
    room = np.zeros(len(sizes) + 1, np.int64), np.empty(ranking.shape[1] + 1, np.int64)
    as_ids = partial(np.require, dtype=np.int64, requirements=("C", "W"))
    _score_to_r(
        as_ids(ranking),
        as_ids(query_labels),
        as_ids(relevant),
        cells,
        as_ids(probed),
        sizes[probed].sum(axis=1),
        *room,
        out,
    )
    return out


@compiled(_nrt=False, error_model="numpy")
def _score_to_r(
    ranking: Ids,
    query_labels: Ids,
    relevant: Ids,
    cells: Array,
    probed: Ids,
    members: Ids,
    counts: Ids,
    ranks: Ids,
    out: Array,
) -> None:
    levels = out.shape[1] - 3
    for query in range(len(ranking)):
        for place in range(probed.shape[1]):
            counts[probed[query, place]] = 1
        rank = found = 0
        for place in range(ranking.shape[1]):
            row = ranking[query, place]
            counted = counts[np.uint32(cells[row, 0])]
            rank += counted
            ranks[np.uint64(found)] = rank
            found += counted & (cells[row, 1] == query_labels[query])
            if rank == members[query]:
                break
        for place in range(probed.shape[1]):
            counts[probed[query, place]] = 0

        r, best, level = relevant[query], 0.0, min(levels * found // relevant[query], levels)
        for hits in range(found, 0, -1):
            precision = hits / ranks[hits - 1]
            best = max(best, precision)
            if ranks[hits - 1] <= r:
                out[query, 0] += 1 / r
                out[query, 1] += precision / r
            while level >= 0 and (hits == 1 or (hits - 1) * levels < level * r):
                out[query, 2 + level] = best
                level -= 1


def neighbour_recall(distances: Array, flat_distances: Array) -> float:
    """Measure the share of the true nearest neighbours that a search found.

    A result counts if it is no farther than the last true neighbour, so a tie counts as found.

    Parameters
    ----------
    distances : ndarray of shape (n_queries, k)
        The distances of the search's results.
    flat_distances : ndarray of shape (n_queries, k)
        The distances from an exact search of all images.

    Returns
    -------
    float
        The share, from 0 to 1. It is NaN if the exact search found nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.evaluate import neighbour_recall
    >>> neighbour_recall(np.array([[1.0, 3.0]]), np.array([[1.0, 2.0]]))
    0.5
    """
    wanted = np.isfinite(flat_distances)
    if not wanted.any():
        return np.nan
    last = np.where(wanted, flat_distances, -1).max(axis=1, keepdims=True)
    found = (distances <= last * (1 + _TIE)).sum(axis=1)
    return float(np.minimum(found, wanted.sum(axis=1)).sum() / wanted.sum())
