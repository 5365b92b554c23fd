"""The retrieval task: each query's ranking of the database, and its scores."""

import json
from dataclasses import dataclass

import numpy as np

from pictier.pipeline.experiment.methods.flat_search import least_ms, timed_batch
from pictier.pipeline.experiment.methods.reranked_search import reranked_search
from pictier.pipeline.experiment.methods.scoring import ranking_file
from pictier.pipeline.experiment.trial import Measured, Trial
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.runner import Artifacts, Progress
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.evaluate.relevance import JUNK, QueryScores, query_scores
from pictier.stages.index import SearchResult, TwoLevelIndex
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.engines.vectors import read_only
from pictier.stages.index.fused_search import whole_ranking
from pictier.stages.index.probed_search import Partition
from pictier.stages.threads import in_slices

QUERIES_FILE = "queries.csv"

_LONGEST_CURVE = 100  # ranks; it is logged as a tag, whose length is limited
_PAIRS_AT_ONCE = 2**23  # of a query and an image; each takes about 30 bytes while it is scored
_QUERIES_A_THREAD = 16


@dataclass(frozen=True)
class Database:
    """An index of the trial's training images, with the trial's queries in the same vectors."""

    index: TwoLevelIndex
    rows: Ids  # of the trial's images, in the order of the index's ids
    queries: Embeddings


def search(
    trial: Trial, database: Database, places: Ids, progress: Progress
) -> tuple[Embeddings, SearchResult]:
    """The queries at these places as they were last searched, and their first results, after any re-ranking.

    This is all that is timed.
    """
    index = database.index
    return reranked_search(
        trial,
        lambda queries, k: index.search_each([index.labels_], queries, k)[0],
        (index.embeddings_, database.rows),
        (database.queries.take(places), trial.queries[places]),
        progress,
    )


def rank(trial: Trial, database: Database, places: Ids) -> tuple[Ids, SearchResult]:
    """The ranking that is scored, with -1 in its gaps, and the search that it starts with.

    After the search's results come the other images that it could have found, in their exact order.
    """
    with trial.runner.progress("Matching", len(places)) as progress:
        queries, found = search(trial, database, places, progress)
    rest = _exact_ranking(trial, database.index, queries)
    is_left = np.ones((len(places), len(database.rows) + 1), bool)  # the last column takes the padding
    if found.probed is not None:
        categories = Partition(database.index.labels_).labels
        is_left[:, :-1] = [np.isin(categories, probed) for probed in found.probed]
    np.put_along_axis(is_left, found.ids, False, axis=1)
    return np.hstack([found.ids, np.where(np.take_along_axis(is_left, rest, axis=1), rest, -1)]), found


def _exact_ranking(trial: Trial, index: TwoLevelIndex, queries: Embeddings) -> Ids:
    (stored, asked), learned = index.comparable(queries), index.learned(queries)
    if index.ranking == "probed":
        stored, asked = (stored[1], stored[1]), (asked[1], asked[1])
    ranking = np.empty((queries.size, len(stored[0])), np.int64)

    def work(part: slice) -> None:
        own = read_only(asked[0][part]), read_only(asked[1][part])
        in_metric = learned and learned._replace(asked=learned.asked[part])
        ranking[part] = whole_ranking(stored, own, trial.engine.instance.l1, in_metric)

    in_slices(work, queries.size, _QUERIES_A_THREAD)
    return ranking


def grades_of(trial: Trial, queries: Ids, images: Ids) -> Array:
    """(Q, N) for these rows. With leave-one-out, a query itself, its copies and its group are junk."""
    grades = trial.relevance.grades(queries, images)
    if trial.left_out is not None:
        grades[trial.left_out[queries, None] == trial.left_out[images]] = JUNK
    return grades


def query_blocks(trial: Trial) -> list[Ids]:
    """Places among the queries, so few at a time that a value for each of their pairs fits in memory."""
    places = np.arange(len(trial.queries))
    return [places[part] for part in blocks(len(places), max(1, _PAIRS_AT_ONCE // len(trial.split.train)))]


def measure_retrieval(trial: Trial, database: Database) -> Measured:
    parts, firsts, scanned = [], [], 0
    for places in query_blocks(trial):
        ranking, found = rank(trial, database, places)
        parts.append(query_scores(ranking, grades_of(trial, trial.queries[places], database.rows)))
        firsts.append(found.ids[:, : trial.depth])
        scanned += int(found.scanned.sum())
    each = QueryScores(*map(np.concatenate, zip(*parts, strict=True)))
    scored, ranks = each.relevant > 0, trial.settings.evaluate.hit_rates
    timed = np.arange(len(trial.queries))[timed_batch(len(trial.queries))]
    scores = {
        "map": each.average_precision[scored].mean(),
        **{f"hit_rate_at_{n}": each.hit_rate(n) for n in ranks},
        "r_precision": each.r_precision[scored].mean(),
        "map_at_r": each.ap_at_r[scored].mean(),
        "scanned_share": scanned / (len(trial.queries) * len(database.rows)),
        "ms_per_query": least_ms(lambda: search(trial, database, timed, Progress())) / len(timed),
    }
    if trial.has_training_copy.any() and (unseen := scored & ~trial.has_training_copy).any():
        scores["map_without_copies"] = each.average_precision[unseen].mean()
    curve = [round(each.hit_rate(n + 1), 4) for n in range(min(trial.depth, _LONGEST_CURVE))]

    def artifacts() -> Artifacts:
        return {
            **ranking_file(trial, database.rows, np.vstack(firsts)),
            QUERIES_FILE: _queries_csv(trial, database.rows, each),
        }

    columns = {"hit_curve": json.dumps(curve), "n_queries": int(scored.sum())}
    return Measured(scores, artifacts, columns | {"n_without_relevant": int((~scored).sum())})


def _queries_csv(trial: Trial, rows: Ids, each: QueryScores) -> str:
    images = [*trial.data.names(rows), None]
    columns = {
        "path": trial.data.names(trial.queries),
        "relevant": each.relevant.tolist(),
        "average_precision": each.average_precision.round(6).tolist(),
        "first_rank": [None if np.isinf(rank) else int(rank) for rank in each.first_rank],
        "first_hit": [images[hit] for hit in each.first_hit.tolist()],
    }
    return csv_text(columns, zip(*columns.values(), strict=True))
