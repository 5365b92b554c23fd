"""The two-level index's rows: one for each radius, or one for any other rule."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pictier.pipeline.config.factories import takes_radii
from pictier.pipeline.experiment.methods.clustering_baselines import kmeans_baseline_key
from pictier.pipeline.experiment.methods.flat_baselines import baseline_plan
from pictier.pipeline.experiment.methods.flat_search import FlatSearch
from pictier.pipeline.experiment.methods.r_precision import Searched, r_precision_scores
from pictier.pipeline.experiment.methods.retrieval import Database, measure_retrieval
from pictier.pipeline.experiment.methods.scoring import (
    megabytes,
    score_ranking,
    tier_scores,
    with_harmonic_f,
)
from pictier.pipeline.experiment.methods.trial_index import (
    Cut,
    TrialIndex,
    cuts_of,
    probes_of,
)
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.experiment.trial import Measured, Plan, Trial
from pictier.pipeline.runtime.csv_text import csv_of_cells, number_cells
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, StageRecord
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.evaluate import (
    Concatenation,
    classification_scores,
    clustering_scores,
    neighbour_recall,
)
from pictier.stages.index import AUTO_QUANTILES, RadiusRule, SearchResult, TwoLevelIndex, radius_at
from pictier.stages.index.probed_search import Partition

_INITIALS = {"gist": "G", "bag": "B"}


def two_level_rows(trial: Trial) -> list[Row]:
    plans = {cut: two_level_plan(trial, cut) for cut in cuts_of(trial)}
    rows = {cut: row for cut, plan in plans.items() if (row := trial.finished(plan))}
    pending = [cut for cut in plans if cut not in rows]
    if pending:
        index = TrialIndex(trial)
        for cut, measured in zip(pending, _measure(trial, index, pending), strict=True):
            rows[cut] = trial.publish(two_level_plan(trial, cut), measured)  # named by the sizes now in use
    return [rows[cut] for cut in plans]


def combination_name(trial: Trial) -> str:
    """As the paper writes it, "GB 25-100", where it has the letters."""
    levels = (trial.category, trial.object)
    if trial.category.lsa_suffix != trial.object.lsa_suffix:
        return "+".join(level.name + level.lsa_suffix for level in levels)
    initials = "".join(_INITIALS.get(level.name, "") for level in levels)
    pair = initials if len(initials) == 2 else "+".join(level.name for level in levels)
    return pair + trial.category.lsa_suffix


def two_level_plan(trial: Trial, cut: Cut) -> Plan:
    settings, combination = trial.settings, combination_name(trial)
    index = settings.index
    columns = {
        "method": "two_level",
        "category": trial.category.name,
        "object": trial.object.name,
        "rule": index.rule,
        "radius_quantile": cut.quantile,
        "name": f"{combination} {cut.name(index.rule)}",
        "combination": combination,
        "k": index.k,
        "probes": probes_of(trial),
        "engine": index.engine,
        "search": index.search,
        "flat_key": baseline_plan(trial).key,
    }
    seeds: dict[str, Any] = {"order": settings.seed_of("order")} if index.order == "shuffle" else {}
    rule = {"version": RadiusRule.version, "radius": cut.radius, "quantile": cut.quantile}
    if not takes_radii(settings):
        rule = trial.rule.identity_without_seed()
        if trial.rule.seed_parameter:
            seeds["clustering"] = settings.seed_of("clustering")
        if index.blend and trial.object is not trial.category:
            rule |= {"blend": True, "blend_version": Concatenation.version}
    own: dict[str, Any] = {f"index.{name}": value for name, value in rule.items()}
    own |= {"index.rule": index.rule, "index.order": index.order, "index.probes": probes_of(trial)}
    own |= {"index.search": index.search, "index.search_version": TwoLevelIndex.version}
    if len(trial.split.validation):
        seeds["split"] = settings.seed_of("split")  # it draws the validation images
        own |= {"evaluate.select_by": settings.evaluate.select_by}
        own |= {"split.validation_share": settings.split.validation_share}
    return trial.plan(
        columns,
        {"category": trial.category, "object": trial.object},
        trial.search_settings | own,
        seeds,
        trial.split.validation,
    )


def _measure(trial: Trial, index: TrialIndex, cuts: Sequence[Cut]) -> list[Measured]:
    # Before the index has copies of the vectors, as this makes its own.
    flat = index.flat_searches[1] if trial.task == "classification" else None
    radii = [index.radius(cut) for cut in cuts]
    partitions = [Partition(index.categories(radius)) for radius in radii]
    start = time.perf_counter()
    validation = _validation_scores(trial, index, partitions)
    validated_at = time.perf_counter()
    searches = index.search_test(partitions, trial.depth) if flat and len(trial.queries) else []
    tests = [Measured({})] * len(cuts)
    if trial.task == "retrieval":
        databases = (Database(index.grouped(each), index.rows, index.test_images) for each in partitions)
        tests = [measure_retrieval(trial, database) for database in databases]
    times = {"search_seconds": time.perf_counter() - validated_at, "validation_seconds": validated_at - start}
    if flat and searches:
        tests = _test_scores(index, partitions, searches, flat)
    _record(trial, index, times)

    measured = []
    for cut, radius, partition, test, validated in zip(
        cuts, radii, partitions, tests, validation, strict=True
    ):
        count = len(partition.sizes)
        if cut.radius and count in (1, len(partition.labels)):
            _warn_of_scale(trial, index, cut.radius, count)
        clustering = clustering_scores(trial.data.labels[index.rows], partition.labels)
        scores = with_harmonic_f({**clustering, **test.scores})
        scores |= {
            "categories": count,
            "validation_f": _validation_f(trial, clustering, validated),
            "index_mb": megabytes(*index.index.embeddings_.pair),
        }
        own = test | Measured(
            scores, columns={"radius": radius, "kmeans_key": kmeans_baseline_key(trial, count)}
        )
        measured.append(own if radius is not None else own | _of_tiers(trial, index))
    return measured


def _of_tiers(trial: Trial, index: TrialIndex) -> Measured:
    tiers, truth = index.tiers(None), trial.data.labels[index.rows]
    lines = tier_scores(tiers, [trial.images.items[row] for row in index.rows])
    best = max(clustering_scores(truth, tier).get("ari", np.nan) for tier in tiers.categories)
    columns = {f"tier_{tier}": categories for tier, categories in enumerate(tiers.categories)}
    return Measured(
        {"best_tier_ari": best},
        lambda: {"tiers.csv": _categories_csv(index, columns)},
        {"tiers": json.dumps(lines)},
    )


def _categories_csv(index: TrialIndex, columns: Mapping[str, Ids]) -> str:
    paths = index.trial.data.name_cells[index.rows]
    return csv_of_cells(["path", *columns], [paths, *map(number_cells, columns.values())])


def _test_scores(
    index: TrialIndex, partitions: Sequence[Partition], searches: Sequence[SearchResult], flat: FlatSearch
) -> list[Measured]:
    trial, pairs = index.trial, list(zip(partitions, searches, strict=True))
    k, searchable = trial.settings.index.k, max(1, len(index.rows) - trial.leave_one_out)
    truth, (stored, asked) = trial.data.labels[trial.queries], index.index.comparable(index.test_images)
    searched = [
        Searched.everywhere(found.ids, len(index.rows))
        if found.probed is None
        else Searched(found.ids, partition.labels, found.probed)
        for partition, found in pairs
    ]
    is_fused = trial.settings.index.search == "fused"
    ranked_by = (stored, asked) if is_fused else ((stored[1], stored[1]), (asked[1], asked[1]))
    deep = r_precision_scores(
        trial, index.rows, *ranked_by, searched, index.searched.learned(index.test_images)
    )
    measured = []
    for (partition, found), down_to_r, milliseconds in zip(
        pairs, deep, index.ms_per_query(partitions), strict=True
    ):
        distances = found.distances[:, :k]
        if is_fused:
            distances = _distances_to(stored[1], asked[1], found.ids[:, :k], trial.engine.instance.l1)
        scores = {
            "test_ari": clustering_scores(truth, found.categories + 1).get("ari", np.nan),
            "flat_recall": neighbour_recall(distances, flat.of_queries.distances[:, :k]),
            "scanned_share": min(float(found.scanned.mean() / searchable), 1.0),
            "ms_per_query": milliseconds,
        }
        predictions, tuned = index.classify_test(partition, found)
        columns = {"tuned": json.dumps(tuned) if tuned else None}
        ranked = score_ranking(trial, index.rows, found.ids, predictions)
        measured.append(ranked | down_to_r | Measured(scores, columns=columns))
    return measured


def _distances_to(x: Vectors, queries: Vectors, ids: Ids, l1: bool) -> Array:
    """(Q, k) from each query to its rows of x."""
    columns = [np.linalg.norm(x[rows].astype(float) - queries, 1 if l1 else 2, axis=1) for rows in ids.T]
    return np.where(ids >= 0, np.column_stack(columns), np.inf)


def _validation_scores(
    trial: Trial, index: TrialIndex, partitions: Sequence[Partition]
) -> list[dict[str, float]]:
    if not len(trial.split.validation):
        return [{} for _ in partitions]
    truth = trial.data.labels[trial.split.validation]
    return [classification_scores(truth, found.labels) for found in index.classify_validation(partitions)]


def _validation_f(trial: Trial, clustering: Mapping[str, float], validated: Mapping[str, float]) -> float:
    """Clustering is scored on training images anyway, so only classification needs a stand-in."""
    scores = with_harmonic_f({**clustering, **validated}) if validated else {}
    return scores.get(trial.settings.evaluate.select_by, np.nan)


def _warn_of_scale(trial: Trial, index: TrialIndex, radius: float, count: int) -> None:
    low, high = (radius_at(index.links, quantile) for quantile in (AUTO_QUANTILES[0], AUTO_QUANTILES[-1]))
    trial.runner.tell(
        f"Radius {radius:g} gives {'one category' if count == 1 else 'only singletons'}. For "
        f"{trial.category.name}{trial.category.lsa_suffix} on this data, useful radii range from {low:.3g} "
        f"to {high:.3g}. index.radii=auto picks them for you.",
        is_warning=True,
    )


def _record(trial: Trial, index: TrialIndex, times: dict[str, float]) -> None:
    cuts, combination = cuts_of(trial), combination_name(trial)

    def artifacts() -> Artifacts:
        columns = {cut.name(trial.rule.name): index.categories(index.radius(cut)) for cut in cuts}
        return {"categories.csv": _categories_csv(index, columns)}

    key = fingerprint([two_level_plan(trial, cut).key for cut in cuts])
    settings = {"combination": combination, "split": trial.split_key, **trial.settings.index.model_dump()}
    metrics = {
        "seconds": index.built.seconds + sum(times.values()),
        "build_seconds": index.built.seconds,
        **times,
    }
    trial.runner.record(
        StageRecord("index", combination, key, settings, metrics | index.index.statistics(), artifacts)
    )
