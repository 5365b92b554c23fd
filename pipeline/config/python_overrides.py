"""Overrides as Python programs give them, as a list, a line of text or a dictionary, in Hydra's syntax."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from pictier.pipeline.config.overrides import literal, quoted
from pictier.stages.errors import PictierError

Overrides = str | Sequence[str] | Mapping[str, Any]

# The last parts of the names of the settings whose value may be a list. A list for any other is a sweep.
LIST_SETTINGS = (
    *("bands", "hit_rates", "label_column", "methods", "quantiles", "radii", "sampling", "searchpath"),
    "value_range",
)


def override_list(overrides: Overrides, can_sweep: bool = False) -> list[str]:
    if isinstance(overrides, str):
        return shlex.split(overrides)
    if isinstance(overrides, Mapping):
        return [f"{key}={_text(key, value, can_sweep)}" for key, value in _flattened(overrides)]
    if not all(isinstance(override, str) for override in overrides):
        raise PictierError('Give overrides as text, such as ["index.k=3"], or as {"index.k": 3}.')
    return list(overrides)


def relative_to_working_folder() -> str:
    """The override under which a table's relative paths mean what they do in the rest of a program."""
    return f"dataset.images={quoted(Path.cwd())}"


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _text(key: str, given: Any, can_sweep: bool) -> str:
    if isinstance(given, str) and _is_valid(given):
        return given
    value = _plain(key, given)
    takes_list = key.rpartition(".")[2] in LIST_SETTINGS or key.startswith("tune.")
    if not (can_sweep and isinstance(value, list)) or (takes_list and list not in map(type, value)):
        return literal(value)
    if not value:
        raise PictierError(f"The list for {key} is empty, so there is no job to run.")
    return ",".join(
        each if isinstance(each, str) and each.isidentifier() else literal(each) for each in value
    )


def _plain(key: str, value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, and pandas' columns
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(key, each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise PictierError(
            f"{key} must be a number, text, a path, None or a list of them, not {type(value).__name__}."
        )
    return value


def _is_valid(text: str) -> bool:
    """Whether it can stand unquoted, and so mean what it does on the command line."""
    try:
        OverridesParser.create().parse_overrides([f"key={text}"])
    except HydraException:
        return False
    return True
