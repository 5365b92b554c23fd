"""trec_eval's scores, under our names."""

from typing import NamedTuple

import numpy as np
import pytrec_eval


class Scored(NamedTuple):
    scores: dict
    curve: list


def trec_scores(rankings, relevant, k):
    """Each query has its results, the nearest first, and all that are relevant to it."""
    judged = {str(query): dict.fromkeys(map(str, own), 1) for query, own in enumerate(relevant)}

    def means(lists, *measures):
        run = {
            str(q): {str(row): -float(rank) for rank, row in enumerate(own)} for q, own in enumerate(lists)
        }
        found = list(pytrec_eval.RelevanceEvaluator(judged, set(measures)).evaluate(run).values())
        return {name: sum(own[name] for own in found) / len(lists) for name in found[0]}

    whole = means(rankings, "map", "Rprec", f"P.{k}", f"recall.{k}", "success.1,2,4,8")
    to_r = means([ranking[: len(own)] for ranking, own in zip(rankings, relevant, strict=True)], "map")
    scores = {
        "map": whole["map"],
        "precision_at_k": whole[f"P_{k}"],
        "recall_at_k": whole[f"recall_{k}"],
        "r_precision": whole["Rprec"],
        "map_at_r": to_r["map"],
        **{f"hit_rate_at_{rank}": whole[f"success_{rank}"] for rank in (1, 2, 4, 8)},
    }
    return Scored(scores, list(np.mean(list(map(_interpolated, rankings, relevant)), axis=0)))


def _interpolated(ranking, relevant):
    """By its definition. trec_eval rounds each level to a whole number of results."""
    found = np.cumsum(np.isin(ranking, relevant))
    precisions = found / np.arange(1, len(ranking) + 1)
    return [precisions[10 * found >= level * len(relevant)].max(initial=0) for level in range(11)]
