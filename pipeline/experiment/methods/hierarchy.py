"""The two-level index's rows: one for each radius, or one for any other rule."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pictier.pipeline.config.parts import takes_radii
from pictier.pipeline.experiment.methods.clusterings import kmeans_plan
from pictier.pipeline.experiment.methods.flat import baseline_plan, flat_search
from pictier.pipeline.experiment.methods.partitions import (
    Cut,
    TrialIndex,
    blend_of,
    cuts_of,
    probes_of,
    training_index,
)
from pictier.pipeline.experiment.methods.scoring import (
    megabytes,
    ms_per_query,
    score_ranking,
    with_harmonic_f,
)
from pictier.pipeline.experiment.methods.tier_scores import tier_scores
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.experiment.trial import Measured, Plan, Trial
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, StageRecord
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate import (
    Concatenation,
    classification_scores,
    clustering_scores,
    neighbour_recall,
)
from pictier.stages.index import AUTO_QUANTILES, Found, RadiusRule, TwoLevelIndex, radius_at
from pictier.stages.protocols import Queries

_INITIALS = {"gist": "G", "bag": "B"}


def two_level_rows(trial: Trial) -> list[Row]:
    plans = {cut: two_level_plan(trial, cut) for cut in cuts_of(trial)}
    rows = {cut: row for cut, plan in plans.items() if (row := trial.finished(plan))}
    pending = [cut for cut in plans if cut not in rows]
    if pending:
        index = training_index(trial)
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
        "flat_key": baseline_plan(trial).key,
    }
    seeds: dict[str, Any] = {"order": settings.seed_of("order")} if index.order == "shuffle" else {}
    rule = {"version": RadiusRule.version, "radius": cut.radius, "quantile": cut.quantile}
    if not takes_radii(settings):
        rule = trial.rule.identity_without_seed()
        if trial.rule.seed_parameter:
            seeds["clustering"] = settings.seed_of("clustering")
        if blend_of(trial):
            rule |= {"blend": True, "blend_version": Concatenation.version}
    own: dict[str, Any] = {f"index.{name}": value for name, value in rule.items()}
    own |= {"index.rule": index.rule, "index.order": index.order, "index.probes": probes_of(trial)}
    own |= {"index.search_version": TwoLevelIndex.version}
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
    radii = [index.radius(cut) for cut in cuts]
    partitions = [index.categories(radius) for radius in radii]
    start = time.perf_counter()
    searches = index.search_test(partitions, trial.depth) if len(trial.queries) else [None] * len(cuts)
    searched = time.perf_counter()
    validation = _validation_scores(trial, index, partitions)
    _record(
        trial,
        index,
        {"search_seconds": searched - start, "validation_seconds": time.perf_counter() - searched},
    )

    flat = flat_search(trial, trial.vectors(trial.object))["distances"] if len(trial.queries) else np.empty(0)
    measured = []
    for cut, radius, categories, found, validated in zip(
        cuts, radii, partitions, searches, validation, strict=True
    ):
        count = int(categories.max()) + 1
        if cut.radius and count in (1, len(categories)):
            _warn_of_scale(trial, index, cut.radius, count)
        test = _test_scores(trial, index, categories, found, flat) if found else Measured({})
        clustering = clustering_scores(trial.data.labels[index.rows], categories)
        scores = with_harmonic_f({**clustering, **test.scores})
        scores |= {
            "categories": count,
            "validation_f": _validation_f(trial, clustering, validated),
            "index_mb": megabytes(index.searcher.x_category, index.searcher.x_object),
        }
        columns = {"radius": radius, "kmeans_key": kmeans_plan(trial, count).key}
        own = Measured(scores, test.artifacts, columns)
        measured.append(own if radius is not None else _with_tiers(trial, index, own))
    return measured


def _with_tiers(trial: Trial, index: TrialIndex, measured: Measured) -> Measured:
    tiers, truth = index.tiers(None), trial.data.labels[index.rows]
    lines = tier_scores(tiers, [trial.images.items[row] for row in index.rows])
    best = max(clustering_scores(truth, tier).get("ari", np.nan) for tier in tiers.categories)

    def artifacts() -> Artifacts:
        header = ["path", *(f"tier_{tier}" for tier in range(len(tiers.categories)))]
        rows = zip(trial.names(index.rows), *tiers.categories.tolist(), strict=True)
        return {**measured.artifacts(), "tiers.csv": csv_text(header, rows)}

    return Measured(
        {**measured.scores, "best_tier_ari": best},
        artifacts,
        {**measured.columns, "tiers": json.dumps(lines)},
    )


def _test_scores(
    trial: Trial, index: TrialIndex, categories: Ids, found: Found, flat_distances: Array
) -> Measured:
    k, searchable = trial.settings.index.k, max(1, len(index.rows) - trial.leave_one_out)
    ranked = score_ranking(trial, index.rows, found.ids, index.classify_test(categories, found))
    scores = {
        **ranked.scores,
        "test_ari": clustering_scores(trial.data.labels[trial.queries], found.categories + 1).get(
            "ari", np.nan
        ),
        "flat_recall": neighbour_recall(found.distances[:, :k], flat_distances[:, :k]),
        "scanned_share": float(found.scanned.mean() / searchable),
        "ms_per_query": ms_per_query(
            trial.queries, lambda rows: index.search([categories], rows, trial.depth)
        ),
    }
    return Measured(scores, ranked.artifacts)


def _validation_scores(trial: Trial, index: TrialIndex, partitions: Sequence[Ids]) -> list[dict[str, float]]:
    """Classifies the validation images in each partition, with them and their copies taken out of it."""
    validation, labels, copies = trial.split.validation, trial.data.labels, trial.data.copies
    if not len(validation):
        return [{} for _ in partitions]
    kept = ~np.isin(copies[index.rows], copies[validation])
    rest = TrialIndex(trial, index.rows[kept])
    partitions, vectors = [categories[kept] for categories in partitions], rest.pair(validation)
    searches = rest.search(partitions, validation, trial.settings.index.k)
    verdicts = (
        trial.classifier.instance.classify(rest.examples(categories), Queries(*vectors, found.ids))
        for categories, found in zip(partitions, searches, strict=True)
    )
    return [classification_scores(labels[validation], found.labels) for found in verdicts]


def _validation_f(trial: Trial, clustering: Mapping[str, float], validated: Mapping[str, float]) -> float:
    """Clustering is scored on training images anyway, so only classification needs a stand-in."""
    scores = with_harmonic_f({**clustering, **validated}) if validated else {}
    return scores.get(trial.settings.evaluate.select_by, np.nan)


def _warn_of_scale(trial: Trial, index: TrialIndex, radius: float, count: int) -> None:
    low, high = (radius_at(index.links, quantile) for quantile in (AUTO_QUANTILES[0], AUTO_QUANTILES[-1]))
    trial.runner.tell(
        f"Radius {radius:g} gives {'one category' if count == 1 else 'only singletons'}. For "
        f"{trial.category.name}{trial.category.lsa_suffix} on this data, radii from {low:.3g} to {high:.3g} "
        "suit; index.radii=auto picks them."
    )


def _record(trial: Trial, index: TrialIndex, times: dict[str, float]) -> None:
    cuts, combination = cuts_of(trial), combination_name(trial)

    def artifacts() -> Artifacts:
        columns = [index.categories(index.radius(cut)).tolist() for cut in cuts]
        rows = zip(trial.names(index.rows), *columns, strict=True)
        return {"categories.csv": csv_text(["path", *(cut.name(trial.rule.name) for cut in cuts)], rows)}

    key = fingerprint([two_level_plan(trial, cut).key for cut in cuts])
    settings = {"combination": combination, "split": trial.split_key, **trial.settings.index.model_dump()}
    metrics = {
        "seconds": index.built.seconds + sum(times.values()),
        "build_seconds": index.built.seconds,
        **times,
    }
    trial.runner.record(
        StageRecord("index", combination, key, settings, metrics | index.searcher.statistics(), artifacts)
    )
