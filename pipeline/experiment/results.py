"""Result rows, to and from MLflow runs. These names are a stored format."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pictier.pipeline.experiment.baseline_choice import FlatSearches, has_baselines
from pictier.pipeline.experiment.row_options import joint_names, options_by_setting
from pictier.pipeline.experiment.scores import SCORES, scores_with
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.tracking.records import KEY_TAG, RunValues, StoredRun
from pictier.pipeline.tracking.run_listing import runs_of_kind
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    from mlflow.entities import Run

    from pictier.pipeline.tracking.store import Store

Row = dict[str, Any]

RESULT_KIND = "result"
# As JSON: settings that name a row but are in no key, such as the path of a file that is keyed by content.
GIVEN_TAG = "pictier.given"

# What a row is. These are MLflow parameters, but for TAGGED.
DESCRIPTION: dict[str, type] = {
    "dataset": str,
    "method": str,
    "category": str,
    "object": str,
    "lsa_k": int,
    "lsa_n": int,
    "rule": str,
    "radius": float,
    "seed": int,
    "name": str,
    "combination": str,
    "radius_quantile": float,
    "object_lsa_k": int,
    "object_lsa_n": int,
    "k": int,
    "probes": str,
    "engine": str,
    "codebook_seed": int,
    "protocol": str,
    "fold": int,
    "n_train": int,
    "n_validation": int,
    "n_test": int,
    "shrunk": str,
    "split": str,
    "data": str,
    "setting": str,
    "flat_key": str,
    "kmeans_key": str,
    "cluster_table": str,
    "n_test_with_copy": int,
    "select_by": str,
    "depth": int,
    "caveats": str,
    "classifier": str,
    "tiers": str,
    "domains": str,
    "precision_recall": str,
    "sampled_queries": int,
    "baselines": str,
    "no_features": str,
    "search": str,
    "tuned": str,
    "task": str,
    "n_queries": int,
    "n_without_relevant": int,
    "hit_curve": str,
    "rerank": str,
}

# As parameters, these would crowd the plots that compare runs.
TAGGED = (
    "setting",
    "flat_key",
    "kmeans_key",
    "cluster_table",
    "caveats",
    "tiers",
    "domains",
    "precision_recall",
    "baselines",
    "no_features",
    "tuned",
    "hit_curve",
)
# Every result has these, with 0 for none.
AXES = ("lsa_k", "object_lsa_k", "radius", "radius_quantile")

# Programs read these by position, so a new column goes at the end.
COLUMNS = """
    key dataset method category object lsa_k lsa_n rule radius seed categories classification_f clustering_f
    harmonic_f ari nmi accuracy largest_share weighted_f validation_f test_ari map precision_at_k recall_at_k
    flat_recall scanned_share ms_per_query index_mb options name combination radius_quantile object_lsa_k
    object_lsa_n k probes engine codebook_seed protocol fold n_train n_validation n_test shrunk split data
    setting flat_key kmeans_key cluster_table run_id n_test_with_copy classification_f_without_copies
    harmonic_f_without_copies map_without_copies select_by depth caveats classifier tiers
    calibration_error best_tier_ari top1_accuracy domains precision_recall sampled_queries top5_accuracy
    class_accuracy domain_accuracy hit_rate_at_1 hit_rate_at_2 hit_rate_at_4 hit_rate_at_8 r_precision
    map_at_r ami baselines no_features data_options search tuned task n_queries n_without_relevant hit_curve
    hit_rate_at_5 hit_rate_at_10 hit_rate_at_20 joint_name rerank
""".split()  # noqa: SIM905
COLUMNS += [name for name in SCORES if name not in COLUMNS]
_FROM_SETTINGS = {name: f"evaluate.{name}" for name in ("select_by", "depth", "task")}
_SETTING_PREFIXES = (
    "sample.",
    "category.",
    "object.",
    "index.",
    "evaluate.",
    "vocabulary.",
    "split.",
    "classifier.",
    "rerank.",
)


def _metrics(names: Iterable[str]) -> dict[str, type]:
    """What was measured, with any hit rates among these names. These are MLflow metrics."""
    return dict.fromkeys(scores_with(names), float) | {"categories": int}


def row_of(run: "Run") -> Row:
    return _stored_row(StoredRun.of(run))


def _stored_row(run: StoredRun) -> Row:
    return row_of_values(run.values) | {"run_id": run.info.run_id}


def row_of_values(values: RunValues) -> Row:
    """The row of a run that may not be stored yet, and so has no `run_id`."""
    parameters, metrics = {**values.params, **values.tags}, values.metrics
    parameters |= {name: parameters[key] for name, key in _FROM_SETTINGS.items() if key in parameters}
    parameters = {name: value for name, value in parameters.items() if name not in AXES or value != "0"}
    parameters.setdefault("task", "classification")
    if "classification_f" in metrics:
        parameters.setdefault("classifier", "vote")  # the only one in 0.1.0
    if parameters["method"] == "two_level":
        parameters.setdefault("search", "probed")
    given = json.loads(parameters.get(GIVEN_TAG, "{}"))
    of_data = sorted(f"{name}={value}" for name, value in parameters.items() if name.startswith("dataset."))
    return {
        "key": values.tags[KEY_TAG],
        **{name: kind(parameters[name]) for name, kind in DESCRIPTION.items() if name in parameters},
        **{name: kind(metrics[name]) for name, kind in _metrics(metrics).items() if name in metrics},
        "settings": {
            name: value
            for name, value in parameters.items()
            if name.startswith(_SETTING_PREFIXES) or name in ("classifier", "rerank")
        },
        "given": given | {"scores_version": parameters["scores_version"]},
        "data_options": " ".join(of_data) or None,
    }


def find_result(store: "Store", name: str) -> "Run":
    """By its MLflow run id or its key, or by as much of the start of either as no other result shares."""
    found = [
        run
        for run in store.runs_of_kind(RESULT_KIND)
        if name and any(own.startswith(name) for own in (run.info.run_id, run.data.tags[KEY_TAG]))
    ]
    if len({run.data.tags[KEY_TAG] for run in found}) > 1:
        raise PictierError(f"{name} is the start of several results' ids. Give more characters of the id.")
    if not found:
        raise PictierError(f"{name} is not the run id or key of a result. See pictier results.")
    return found[0]


def find_two_level_result(store: "Store", name: str) -> "Run":
    if (run := find_result(store, name)).data.params["method"] != "two_level":
        raise PictierError(f"{name} is not the run id or key of a two_level result. See pictier results.")
    return run


def read_results(runs_dir: str | Path, tracking_uri: str | None = None) -> pd.DataFrame:
    return frame_of(map(_stored_row, runs_of_kind(RESULT_KIND, runs_dir, tracking_uri)))


def frame_of(rows: Iterable[Row]) -> pd.DataFrame:
    """A line per key, with what depends on the others: `options`, `joint_name`, and missing `baselines`."""
    unique = list({row["key"]: dict(row) for row in rows}.values())
    comparable: dict[tuple[str, str], list[Row]] = {}
    for row in unique:
        comparable.setdefault((row["data"], row["protocol"]), []).append(row)
    for group in comparable.values():
        options, searches = options_by_setting(group), FlatSearches(group)
        for row in group:
            row["options"] = options[row["setting"]] or None
            if has_baselines(row) and "baselines" not in row:
                row["baselines"] = json.dumps({flat["key"]: None for flat in searches.candidates(row)})
    for task in {row["task"] for row in unique}:
        groups = [group for group in comparable.values() if group[0]["task"] == task]
        names = joint_names(groups)
        for row in (row for group in groups for row in group):
            row["joint_name"] = names[row["key"]]
    metrics = _metrics({name for row in unique for name in row})
    numbers = [name for name, kind in (DESCRIPTION | metrics).items() if kind is not str]
    return pd.DataFrame(unique, columns=list(dict.fromkeys([*COLUMNS, *metrics]))).astype(
        dict.fromkeys(numbers, float)
    )


def results_csv(frame: pd.DataFrame) -> str:
    return csv_text(frame.columns, plain_rows(frame))


def plain_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """For printing: None where a cell is empty, and whole numbers without a point."""
    known = DESCRIPTION | _metrics(frame.columns)
    kinds = [known.get(name, str) for name in frame.columns]
    return [
        [None if pd.isna(value) else kind(value) for kind, value in zip(kinds, row, strict=True)]
        for row in frame.itertuples(index=False)
    ]
