"""What `build --run` takes from a logged result: its settings as overrides, and its images' names."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.overrides import Command, literal, quoted
from pictier.pipeline.config.registry import import_class
from pictier.pipeline.datasets.shuffling import insertion_order
from pictier.pipeline.experiment.logged_settings import logged_config, logged_images
from pictier.pipeline.experiment.results import Row, find_two_level_result, row_of
from pictier.pipeline.tracking.store import Store
from pictier.stages.protocols import DescriptorTraits, Downloaded

_OF_THE_RULE = ("rule", "radii", "granularity", "categories", "probes")
_LOADING = ("size", "bands", "nodata", "value_range")


class ResultRecipe(NamedTuple):
    overrides: list[str]
    training: list[tuple[str, str]]  # each training image's name and digest, in the order of insertion


def recipe_of_result(
    run: str, runs_dir: str | Path, tracking_uri: str | None, user_overrides: Sequence[str]
) -> ResultRecipe:
    """`run` is an MLflow run id or a result's key. A part that the user names starts afresh."""
    store = Store(runs_dir, tracking_uri, create=False)
    row = row_of(logged := find_two_level_result(store, run))
    config, images = logged_config(store, row), logged_images(store, logged)
    # Runs of format 1 may have logged no digests.
    names = [name for name, line in images.items() if line["split"] != "test" and "digest" in line]
    seed = config["seed"] if config["seeds"]["order"] is None else config["seeds"]["order"]
    order = insertion_order(names, config["index"]["order"], seed)
    training = [(names[place], images[names[place]]["digest"]) for place in order]
    return ResultRecipe(_overrides_of(config, row, user_overrides), training)


def _overrides_of(config: dict[str, Any], row: Row, user_overrides: Sequence[str]) -> list[str]:
    named = {override.partition("=")[0].lstrip("+~") for override in user_overrides}

    index = (
        {"blend": False, "search": "probed"}
        | config["index"]
        | {"quantiles": None}
        | ({"radii": [row["radius"]]} if "radius" in row else {})
    )
    if "index.rule" in named:
        index = {name: value for name, value in index.items() if name not in _OF_THE_RULE}
    for part in filter(None, map(config.get, ("rule", "engine"))):
        index[part["name"]] = {
            name: value for name, value in part.items() if name not in ("name", "_target_")
        }
    lsa = config["lsa"]
    own_lsa = {level: {name: v for name, v in lsa[level].items() if v != lsa[name]} for level in LEVELS}
    values = {
        **{name: config[name] for name in ("seed", "seeds", "vocabulary")},
        "lsa": lsa | own_lsa,
        "index": index,
        "sample": _sample_limits(config, row),
        "decoded_side": config.get("decoded_side"),
        "dataset": {name: config["dataset"][name] for name in _LOADING},
    }
    groups = []
    if "classifier" not in named:
        classifier = config.get("classifier", {"name": "vote"}) | json.loads(row.get("tuned", "{}"))
        groups.append(f"classifier={quoted(classifier['name'])}")
        values["classifier"] = {name: value for name, value in classifier.items() if name != "_target_"}
    for level in LEVELS:
        if f"descriptor@{level}" not in named:
            # The class comes from the config of that name, not from the logged import path.
            groups.append(f"descriptor@{level}={quoted(config[level]['name'])}")
            values[level] = _descriptor_values(config[level], row, level, named)
        picked = config[level].get("semantic_map")
        if picked and f"semantic_map@{level}" not in named:
            own = dict(picked) if isinstance(picked, dict) else {"name": picked}
            groups.append(f"semantic_map@{level}={quoted(own.pop('name'))}")
            own.pop("_target_", None)
            values[level] = values.get(level, {}) | {"semantic_map": own}
    return [*groups, *_overrides("", values)]


def _sample_limits(config: dict[str, Any], row: Row) -> dict[str, int]:
    """Where the result learned from all its images, a collection learns from that many at least."""
    usual, logged = Command(["experiment=collection"]).settings().sample, config.get("sample", {})
    return {
        name: logged.get(name) or max(getattr(usual, name), row["n_train"])
        for name in ("levels", "classifier")
    }


def _descriptor_values(config: dict[str, Any], row: Row, level: str, named: set[str]) -> dict[str, Any]:
    values = {name: value for name, value in config.items() if name not in ("_target_", "semantic_map")}
    kind = import_class(config["_target_"], level) if config["_target_"].startswith("pictier.") else object
    if not issubclass(kind, Downloaded):
        return values
    of_machine = DescriptorTraits.of(kind).machine_settings
    values = {name: value for name, value in values.items() if name not in of_machine}
    logged = {name: row["settings"].get(f"{level}.{name}") for name in ("model", "revision", "precision")}
    values["precision"] = logged["precision"] or "float32"  # the only one in 0.1.0
    if "precision" in named:
        del values["precision"]
    if f"{level}.model" in named:
        return values | {"revision": None}
    # The very model that was scored, though the hub may have a newer one by now.
    return values | {name: logged[name] for name in ("model", "revision") if logged[name]}


def _overrides(prefix: str, values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _overrides(f"{prefix}{name}.", value)
        else:
            yield f"++{prefix}{name}={literal(value)}"
