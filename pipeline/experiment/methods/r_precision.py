"""R-precision and MAP@R, which follow a ranking as deep as the query's class has images."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pictier.pipeline.experiment.trial import Measured, Trial
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate.retrieval import RECALL_LEVELS, relevant_counts, scores_to_r
from pictier.stages.index.category_metric import LearnedVectors
from pictier.stages.index.embeddings import Pair
from pictier.stages.index.engines.vectors import read_only
from pictier.stages.index.fused_search import whole_ranking
from pictier.stages.threads import in_slices

# By default every query is ranked against every image up to this many pairs, and beyond it a sample is.
MOST_PAIRS = 2**27
SAMPLED_QUERIES = 200
_QUERIES_AT_ONCE, _PAIRS_AT_ONCE = 20, 2**18


class Searched(NamedTuple):
    """One search of all the trial's queries."""

    ranking: Ids  # (Q, depth)
    categories: Ids  # (N,) from 0
    probed: Ids  # (Q, P) the categories that each query looked in

    @classmethod
    def everywhere(cls, ranking: Ids, images: int) -> "Searched":
        return cls(ranking, np.zeros(images, np.int64), np.zeros((len(ranking), 1), np.int64))


def left_out_of_class(trial: Trial) -> Ids | int:
    """How many indexed images of its own class each query can't find."""
    if trial.left_out is None:
        return 0
    cells = np.column_stack([trial.left_out, trial.data.labels])
    _, places, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return counts[places]


def r_precision_scores(
    trial: Trial,
    indexed: Ids,
    stored: Pair,
    asked: Pair,
    searches: Sequence[Searched],
    learned: LearnedVectors | None = None,
) -> list[Measured]:
    """`stored` are the vectors that rank the images `indexed`. One ranking of them serves all searches."""
    truth, labels, left_out = trial.data.labels[trial.queries], trial.data.labels[indexed], trial.left_out
    relevant = relevant_counts(truth, labels, left_out_of_class(trial))
    scored = chosen = np.flatnonzero(relevant > 0)
    if not len(scored):
        return [Measured({}) for _ in searches]
    most = trial.settings.evaluate.ranked_queries
    if most or len(scored) * len(indexed) > MOST_PAIRS:
        chosen = np.sort(np.random.default_rng(0).permutation(scored)[: most or SAMPLED_QUERIES])

    def score(ranking: Ids, search: Searched, queries: Ids) -> Array:
        return scores_to_r(
            ranking, truth[queries], relevant[queries], labels, search.categories, search.probed[queries]
        )

    found = np.empty((len(searches), len(chosen), 2 + len(RECALL_LEVELS)))

    def rank(part: slice) -> None:
        queries = chosen[part]
        own = read_only(asked[0][queries]), read_only(asked[1][queries])
        ranking = whole_ranking(
            stored, own, trial.engine.instance.l1, learned and learned._replace(asked=learned.asked[queries])
        )
        if left_out is not None:
            ranking[left_out[indexed][ranking] == left_out[trial.queries[queries], None]] = -1
        found[:, part] = [score(ranking, search, queries) for search in searches]

    in_slices(rank, len(chosen), max(_QUERIES_AT_ONCE, _PAIRS_AT_ONCE // len(indexed)))
    means, sampled = found.mean(axis=1), len(chosen) < len(scored)
    if sampled and relevant.max() <= trial.depth:
        means[:, :2] = [score(each.ranking[scored], each, scored)[:, :2].mean(axis=0) for each in searches]
        sampled = False
    return [_measured(row, len(chosen) if sampled else None) for row in means.tolist()]


def _measured(means: list[float], sampled_queries: int | None) -> Measured:
    r_precision, map_at_r, *curve = means
    table = csv_text(["recall", "precision"], zip(RECALL_LEVELS.tolist(), curve, strict=True))
    return Measured(
        {"r_precision": r_precision, "map_at_r": map_at_r},
        lambda: {"precision_recall.csv": table},
        {
            "precision_recall": json.dumps([round(value, 4) for value in curve]),
            "sampled_queries": sampled_queries,
        },
    )
