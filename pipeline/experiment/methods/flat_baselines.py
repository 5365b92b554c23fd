"""Flat K-NN: on each descriptor, and the controls that say whether LSA and the hierarchy earn their place."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.config.level_names import LEVELS, LevelName
from pictier.pipeline.experiment.baseline_choice import FlatSearches, has_baselines, strongest
from pictier.pipeline.experiment.methods.classification import classify_flat, flat_validation_f
from pictier.pipeline.experiment.methods.flat_search import FlatVectors, flat_search
from pictier.pipeline.experiment.methods.r_precision import Searched, r_precision_scores
from pictier.pipeline.experiment.methods.retrieval import Database, measure_retrieval
from pictier.pipeline.experiment.methods.scoring import megabytes, score_ranking
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.experiment.scores import MAIN_SCORES
from pictier.pipeline.experiment.trial import Measured, Plan, Trial
from pictier.pipeline.model.level import Level
from pictier.pipeline.model.semantic_maps import CONTROL_MAPS, Reduction
from pictier.pipeline.runtime.memory import copy_of_rows
from pictier.stages.evaluate import Concatenation
from pictier.stages.extract import image_sizes


class _Flat(NamedTuple):
    row: Row
    flat_vectors: Callable[[], FlatVectors]
    level: Level | None


def with_flat_rows(trial: Trial, rows: Sequence[Row]) -> list[Row]:
    """These rows and the flat searches. Each row of two levels points to the strongest on its descriptors."""
    flats = {flat.row["key"]: flat for flat in _flat_rows(trial)}
    searches = FlatSearches(flat.row for flat in flats.values())
    on_test = {key: flat.row.get(MAIN_SCORES[trial.task], -math.inf) for key, flat in flats.items()}

    @cache
    def validation_f(key: str) -> float | None:
        return flat_validation_f(trial, key, flats[key].flat_vectors, flats[key].level)

    def with_baseline(row: Row) -> Row:
        keys = [flat["key"] for flat in searches.candidates(row)] if has_baselines(row) else []
        if len(keys) < 2:
            return row
        scores = json.loads(row.get("baselines", "{}"))
        if scores.keys() != set(keys):
            scores = {key: validation_f(key) for key in keys}
        return trial.linked(row, baselines=json.dumps(scores), flat_key=strongest(scores, on_test)[0])

    return list(map(with_baseline, [*rows, *(flat.row for flat in flats.values())]))


def _flat_rows(trial: Trial) -> Iterator[_Flat]:
    settings = trial.settings
    for role in LEVELS[: 1 if trial.category is trial.object else 2]:
        level = getattr(trial, role)
        whole = Level.control(settings, role, None) if level.reduction else level
        reference = _level_row(trial, whole)
        yield reference
        if level is not whole:
            yield _level_row(trial, level, reference.row["key"])
        for control in _control_maps(trial, role) if settings.evaluate.controls else ():
            yield _level_row(trial, Level.control(settings, role, control), reference.row["key"])
        if trial.learns_metrics and settings.index.search == "fused":
            yield _level_row(trial, trial.in_one_metric(role), reference.row["key"])
    if trial.category is not trial.object:
        for balanced in [False, True] if settings.evaluate.controls or _sees_both_levels(trial) else [False]:
            yield _concatenated_row(trial, balanced)
    if settings.evaluate.controls:
        yield from _image_size_row(trial)


def _control_maps(trial: Trial, role: LevelName) -> Iterator[Reduction]:
    """Other ways to `lsa.n` values, for a level whose own map has that size."""
    level = getattr(trial, role)
    for name in CONTROL_MAPS if level.size_used("n") else ():
        control = Reduction.built_in(name, trial.settings, role)
        if name != level.reduction.name and not control.objection(level.name, level.describer.traits):
            yield control


def flat_plan(trial: Trial, level: Level, flat_key: str | None = None) -> Plan:
    return _plan(trial, level.name, level.lsa_suffix, {"category": level}, flat_key)


def _level_row(trial: Trial, level: Level, flat_key: str | None = None) -> _Flat:
    return _row(
        trial, partial(flat_plan, trial, level, flat_key), partial(FlatVectors.of_level, trial, level), level
    )


def _plan(
    trial: Trial,
    descriptor: str,
    suffix: str,
    levels: Mapping[str, Level],
    flat_key: str | None,
    settings: Mapping[str, Any] | None = None,
) -> Plan:
    columns = {
        "method": "flat",
        "category": descriptor,
        "name": f"flat {descriptor}{suffix}",
        "k": trial.settings.index.k,
        "engine": trial.settings.index.engine,
        "flat_key": flat_key,
    }
    return trial.plan(columns, levels, {**trial.search_settings, **(settings or {})})


def _row(
    trial: Trial,
    plan: Callable[[], Plan],
    flat_vectors: Callable[[], FlatVectors],
    level: Level | None = None,
) -> _Flat:
    def measure() -> Measured:
        own, indexed = flat_vectors(), trial.flat_order
        if trial.task == "retrieval":
            size = Measured({"index_mb": megabytes(own.vectors[0])})
            return measure_retrieval(trial, Database(own.index, indexed, own.queries)) | size
        found = flat_search(trial, own, level)
        ranking = found.of_queries.ids[:, : trial.depth]
        stored, asked = ((x, x) for x in own.vectors)
        everywhere = Searched.everywhere(ranking, len(indexed))
        (down_to_r,) = r_precision_scores(trial, indexed, stored, asked, [everywhere])
        costs = {
            "ms_per_query": found.ms_per_query,
            "scanned_share": 1.0,
            "index_mb": megabytes(own.vectors[0]),
        }
        scored = score_ranking(trial, indexed, ranking, classify_flat(trial, own, ranking))
        return scored | down_to_r | Measured(costs)

    return _Flat(trial.result(plan, measure), flat_vectors, level)


def baseline_plan(trial: Trial) -> Plan:
    """Flat search on all that the index's classifier sees. It is the baseline unless another is stronger."""
    return _concatenated_plan(trial, True) if _sees_both_levels(trial) else flat_plan(trial, trial.object)


def _sees_both_levels(trial: Trial) -> bool:
    return trial.classifier_learns and trial.category is not trial.object


def _ordered_pair(trial: Trial) -> list[Level]:
    """In one order whichever level has which, as GB and BG share a row. GIST leads, as in the paper."""
    return sorted(
        (trial.category, trial.object), key=lambda level: (level.name != "gist", level.name, level.key)
    )


def _concatenated_plan(trial: Trial, balanced: bool) -> Plan:
    pair = _ordered_pair(trial)
    descriptor = "+".join(level.name for level in pair) + ("/balanced" if balanced else "")
    suffix = "".join(dict.fromkeys(level.lsa_suffix for level in pair))
    levels = {"category": pair[0], "object": pair[1]}
    version = {"evaluate.concatenation.version": Concatenation.version}
    return _plan(trial, descriptor, suffix, levels, flat_plan(trial, pair[0]).key, version)


def _concatenated_row(trial: Trial, balanced: bool) -> _Flat:
    def flat_vectors() -> FlatVectors:
        (a, of_a), (b, of_b) = map(trial.described, _ordered_pair(trial))
        train = trial.split.train if balanced else trial.split.train[:0]
        joining = Concatenation(balanced).fit(copy_of_rows(a, train), copy_of_rows(b, train))
        inputs = [a, b, joining.scales_]
        return FlatVectors(trial, inputs, lambda rows: joining.transform(a[rows], b[rows]), of_a.union(of_b))

    return _row(trial, partial(_concatenated_plan, trial, balanced), flat_vectors)


def _image_size_row(trial: Trial) -> Iterator[_Flat]:
    sizes = image_sizes(trial.images.stats).astype(np.float32)
    if (sizes != sizes[0]).any():
        plan = partial(_plan, trial, "image_size", "", {}, flat_plan(trial, trial.object).key)
        yield _row(trial, plan, partial(FlatVectors, trial, sizes, sizes.__getitem__))
