"""A logged result's images and settings, as this release needs them to compute that one row."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from mlflow.entities import Run

from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.overrides import Command, quoted
from pictier.pipeline.config.registry import Group, Registry, import_class
from pictier.pipeline.config.schema import DatasetSettings
from pictier.pipeline.experiment.lineage import STAGE_KIND
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.tracking.store import Store
from pictier.stages.protocols import Downloaded

_PARTS: dict[str, Group] = {
    "dataset": "dataset",
    "category": "descriptor",
    "object": "descriptor",
    "rule": "rule",
    "engine": "engine",
    "classifier": "classifier",
}
_PINNED = ("model", "revision", "precision")


def logged_config(store: Store, row: Row) -> dict[str, Any]:
    config: dict[str, Any] = yaml.safe_load(store.read_artifact(row["run_id"], "config.yaml"))
    return config


def logged_images(store: Store, logged: Run) -> dict[str, dict[str, str]]:
    """The lines of the result's split.csv, by name. There are none if its run was deleted."""
    wanted = {"stage": "split", "split": logged.data.params["split"]}.items()
    for run in reversed(store.runs_of_kind(STAGE_KIND)):
        if run.info.experiment_id == logged.info.experiment_id and wanted <= run.data.params.items():
            text = store.read_artifact(run.info.run_id, "split.csv").decode("utf-8", "surrogateescape")
            lines = csv.DictReader(io.StringIO(text, newline=""))
            return {
                unescape_cell(line["path"]): line | {"label": unescape_cell(line["label"])} for line in lines
            }
    return {}


def settings_of_row(config: Mapping[str, Any], row: Row, config_dir: str | Path | None) -> dict[str, Any]:
    """For `Settings.parse`. What was not a setting yet when the row was logged takes its default."""
    index, registry = config["index"], Registry(config_dir)
    named = [f"index.{part}={quoted(index[part])}" for part in ("rule", "engine")]
    values = _overlaid(Command(named, config_dir=config_dir).settings().model_dump(), config)
    for key, group in _PARTS.items():
        # 0.1.0 had an engine's settings under `index`.
        part = config.get(key) or values[key] | index.get(values[key]["name"], {})
        if key == "dataset":
            part = {
                name: values[key][name] for name in DatasetSettings.model_fields if name in values[key]
            } | part
        # The class comes from the config of that name, and never from a logged import path.
        values[key] = part | {"_target_": registry.target(group, part["name"])}
    if reranker := values["rerank"]:
        values["rerank"] = reranker | {"_target_": registry.target("rerank", reranker["name"])}
    for level in LEVELS:
        values[level] = _on_this_machine(values[level], row)
        if isinstance(picked := values[level].get("semantic_map"), dict):
            target = registry.target("semantic_map", picked["name"])
            values[level]["semantic_map"] = picked | {"_target_": target}
    return values | _only(row, values) | {"tracking_uri": None, "compute": {"name": "local", "workers": None}}


def _overlaid(defaults: Mapping[str, Any], logged: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _overlaid(value, logged.get(name) or {}) if isinstance(value, dict) else logged.get(name, value)
        for name, value in defaults.items()
    }


def _on_this_machine(descriptor: dict[str, Any], row: Row) -> dict[str, Any]:
    """With the very model that was scored, though the hub may have a newer one by now."""
    kind = import_class(descriptor["_target_"], descriptor["name"])
    of_machine = getattr(kind, "machine_settings", ())
    descriptor = {name: value for name, value in descriptor.items() if name not in of_machine}
    for role in LEVELS:
        logged = {name: row["settings"].get(f"{role}.{name}") for name in _PINNED}
        if issubclass(kind, Downloaded) and logged["model"] == descriptor.get("model"):
            descriptor |= {name: value for name, value in logged.items() if value}
    return descriptor


def _only(row: Row, values: Mapping[str, Any]) -> dict[str, Any]:
    index, evaluate = dict(values["index"]), values["evaluate"] | {"methods": [row["method"]]}
    if "radius_quantile" in row:
        index["quantiles"] = [row["radius_quantile"]]
    elif "radius" in row:
        index["radii"] = [row["radius"]]
    if row["method"] == "kmeans":
        clusters = int(row["settings"]["evaluate.kmeans.clusters"])
        evaluate["kmeans"] = evaluate["kmeans"] | {"clusters": clusters}
    return {"index": index, "evaluate": evaluate, "tune": None}
