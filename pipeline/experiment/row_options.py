"""A row's `options`: the settings that were varied, and that its name does not give."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.experiment.baseline_choice import logged_levels

_Row = Mapping[str, Any]

_IN_THE_NAME = re.compile(
    r"(category|object)\.(name|reduction\.[kn])|index\.(rule|radius|quantile)|evaluate\.kmeans\.clusters"
)
_OF_THE_CODE = re.compile(r"(.*[._])?(version|algorithm|uses|conversion)")
_HASH = re.compile(r"[0-9a-f]{32,}")
_HASH_DIGITS = 6
_OF_NO_PART = ("classifier", "index.engine", "index.k", "index.order", "index.rule", "rerank")
_OF_THE_TABLE = "evaluate.hit_rates"  # it says which scores a row has, and changes none
_UNSET = {"index.blend": "False"}  # it is logged only where it is true


class _Option(NamedTuple):
    name: str  # as a command would give it
    value: str
    scope: tuple[str, str]  # the part that has the setting, or "", and the setting's name in that part
    is_telling: bool  # it is neither in the row's name, nor a version or a hash


def options_by_setting(rows: Sequence[_Row]) -> dict[str, str]:
    """For rows of one data set and protocol, by their `setting`.

    A setting is given if it varies among the rows that share its descriptor, rule, engine or classifier. So a
    sweep of rules shows no setting of either rule. Versions and hashes are added only between namesakes.
    """
    return {setting: _text(own) for setting, own in _shown(rows).items()}


def joint_names(groups: Sequence[Sequence[_Row]]) -> dict[str, str]:
    """By the rows' keys, names that are equal for one method on several data sets or protocols, the `groups`.

    Each has the row's options, and the settings that vary between the groups. A file, such as one of vectors,
    must differ between data sets, so it is named only if it varies within one.
    """
    rows = {row["setting"] + row["data"]: row for group in groups for row in group}
    between = _varied(
        _options(
            {
                key: {
                    **row,
                    "given": {},
                    "settings": {n: v for n, v in row["settings"].items() if n != _OF_THE_TABLE},
                }
                for key, row in rows.items()
            }
        )
    )
    names = {}
    for group, within in zip(groups, map(_shown, groups), strict=True):
        for row in group:
            options = _text(within[row["setting"]] | between[row["setting"] + row["data"]])
            names[row["key"]] = f"{row['name']}, {options}" if options else row["name"]
    return names


def _varied(options: Mapping[str, Mapping[str, _Option]]) -> dict[str, dict[str, str]]:
    seen = defaultdict(set)
    for option in (option for own in options.values() for option in own.values() if option.is_telling):
        seen[option.scope].add(option.value)
    return {
        setting: {
            option.name: _without_shared_folder(option.value, seen[option.scope])
            for option in own.values()
            if option.is_telling and len(seen[option.scope]) > 1
        }
        for setting, own in options.items()
    }


def _shown(rows: Sequence[_Row]) -> dict[str, dict[str, str]]:
    first = {row["setting"]: row for row in reversed(rows)}
    shown = _varied(options := _options(first))
    namesakes: dict[tuple[str, str], dict[str, dict[str, _Option]]] = defaultdict(dict)
    for setting, row in first.items():
        namesakes[row["name"], _text(shown[setting])][setting] = options[setting]
    for group in namesakes.values():
        for setting, more in _told_apart(group).items() if len(group) > 1 else ():
            shown[setting] |= more
    return shown


def _text(options: Mapping[str, str]) -> str:
    return " ".join(f"{name}={options[name]}" for name in sorted(options))


def _options(rows: Mapping[str, _Row]) -> dict[str, dict[str, _Option]]:
    """Each row's, by their logged names. A null is not logged, so it is wherever a part lacks a setting."""
    parts = {setting: _parts(row) for setting, row in rows.items()}
    names_in: dict[object, set[str]] = defaultdict(set)
    for part, values in (each for own in parts.values() for each in own.values()):
        names_in[part] |= values.keys()
    roles = _roles(rows.values())

    def of_row(setting: str, row: _Row) -> Iterator[tuple[str, _Option]]:
        set_at = _set_at(row, roles)
        for prefix, (part, values) in parts[setting].items():
            for inner in names_in[part] if part else values:
                logged = prefix + inner
                value = values.get(inner, _UNSET.get(logged, "null"))
                name = re.sub(r"^(\w+)\.reduction\.([kn])$", r"lsa.\1.\2", set_at.get(prefix, prefix) + inner)
                name = name.replace(".reduction.", ".semantic_map.")
                yield logged, _Option(name, value, (part, inner), _is_telling(row, logged, value))

    return {setting: dict(of_row(setting, row)) for setting, row in rows.items()}


def _parts(row: _Row) -> dict[str, tuple[str, dict[str, str]]]:
    """By the prefix of their settings: each part's name, and those settings. The rest have the prefix ""."""
    settings = {**row["given"], **row["settings"]}
    if row["method"] == "zero_shot":
        del settings["classifier"]  # it has no choice of one
    if "engine" in row:
        settings["index.engine"] = row["engine"]
    names = {
        **{f"{role}.": settings.get(f"{role}.name") for role in LEVELS},
        "classifier.": settings.get("classifier"),
        "rerank.": settings.get("rerank"),
        "index.engine.": settings.get("index.engine.algorithm"),
        "index.": settings.get("index.rule"),
    }
    parts: dict[str, tuple[str, dict[str, str]]] = {key: (name, {}) for key, name in names.items() if name}
    parts[""] = ("", {})
    for name, value in settings.items():
        prefix = "" if name in _OF_NO_PART else next(prefix for prefix in parts if name.startswith(prefix))
        parts[prefix][1][name.removeprefix(prefix)] = value
    return parts


def _roles(rows: Iterable[_Row]) -> dict[object, str]:
    """The level at which the indexes use each descriptor. If at both, retrieval sets it under `object`."""
    indexes = [row for row in rows if row["method"] == "two_level"]
    is_retrieval = any(row.get("task") == "retrieval" for row in indexes)
    logged = [logged_levels(row["settings"]) for row in indexes]
    roles = LEVELS if is_retrieval else reversed(LEVELS)  # the last one wins
    return {levels[role].descriptor: role for role in roles for levels in logged}


def _set_at(row: _Row, roles: Mapping[object, str]) -> dict[str, str]:
    """A baseline logs its descriptor as `category`, whichever level the user set it at."""
    levels = {} if row["method"] == "two_level" else logged_levels(row["settings"])
    set_at = {f"{role}.": f"{roles.get(level.descriptor, role)}." for role, level in levels.items()}
    return set_at if len(set(set_at.values())) == len(set_at) else {}


def _is_telling(row: _Row, logged: str, value: str) -> bool:
    if logged.startswith("split."):  # the protocol gives the others, and a baseline may serve any share
        return logged == "split.validation_share" and row["method"] == "two_level"
    return not (_IN_THE_NAME.fullmatch(logged) or _OF_THE_CODE.fullmatch(logged) or _HASH.fullmatch(value))


def _without_shared_folder(value: str, values: set[str]) -> str:
    """Paths are given from the deepest folder that holds them all."""
    folders = [value[: slash.end()] for slash in re.finditer(r"[/\\](?=.)", value)]
    shared = [folder for folder in folders if all(each.startswith(folder) for each in values - {"null"})]
    return value.removeprefix(shared[-1]) if shared else value


def _told_apart(group: Mapping[str, Mapping[str, _Option]]) -> dict[str, dict[str, str]]:
    """Further settings for namesakes, with hashes last, until no two are alike."""
    added: dict[str, dict[str, str]] = {setting: {} for setting in group}
    known = {logged: option for own in group.values() for logged, option in own.items()}
    for logged in sorted(known, key=lambda logged: (bool(_HASH.fullmatch(known[logged].value)), logged)):
        found = {key: own.get(logged, known[logged]._replace(value="null")) for key, own in group.items()}
        if len({(_text(added[key]), found[key].value) for key in group}) > len(
            set(map(_text, added.values()))
        ):
            for setting, (name, value, *_) in found.items():
                added[setting][name] = value[:_HASH_DIGITS] if _HASH.fullmatch(value) else value
    if len(set(map(_text, added.values()))) < len(group):
        return {setting: own | {"setting": setting[:_HASH_DIGITS]} for setting, own in added.items()}
    return added
