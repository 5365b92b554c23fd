"""How good a ranking is, by labels or against flat search."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate.classification import labels_of

_TIE = 1e-6  # relative; two searches may round one float32 distance differently


def retrieval_scores(
    ranking: Ids, query_labels: Ids, labels: Ids, k: int, left_out: Ids | int = 0
) -> dict[str, float]:
    """Means over the queries of a (Q, depth) ranking of rows of `labels`. Padding counts as misses.

    With R images of the query's class in the index, and h(i) of them among the first i results:
    precision = h(k) / k, recall = h(k) / R, and AP = Σ h(i) / i over the hits, over min(depth, R).
    `left_out` images of a query's class, such as itself, are in the index but not in its ranking or R.
    Queries with no label or with R = 0 are left out; if none remains, the scores are NaN.
    """
    query_labels, labels = np.asarray(query_labels, np.int32), np.asarray(labels, np.int64)
    class_sizes = np.bincount(labels[labels >= 0], minlength=query_labels.max(initial=0) + 1)
    relevant = class_sizes[query_labels] - left_out
    scored = (query_labels >= 0) & (relevant > 0)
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
    }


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
