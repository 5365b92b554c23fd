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
    """Means over the queries of a (Q, depth) ranking of rows of `labels`. Padding counts as misses.

    With R images of the query's class in the index, and h(i) of them among the first i results:
    precision = h(k) / k, recall = h(k) / R, and AP = Σ h(i) / i over the hits, over min(depth, R).
    The hit rate at i is the share of queries with h(i) > 0.
    `left_out` images of a query's class, such as itself, are in the index but not in its ranking or R.
    Queries with no label or with R = 0 are left out; if none remains, the scores are NaN.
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
    """The share of flat search's neighbours that were found, from two (Q, k) arrays of distances.

    A result counts if it is no farther than flat search's last, so a tie counts as found.
    """
    wanted = np.isfinite(flat_distances)
    if not wanted.any():
        return np.nan
    last = np.where(wanted, flat_distances, -1).max(axis=1, keepdims=True)
    found = (distances <= last * (1 + _TIE)).sum(axis=1)
    return float(np.minimum(found, wanted.sum(axis=1)).sum() / wanted.sum())
