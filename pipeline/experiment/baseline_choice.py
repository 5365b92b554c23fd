"""A row's baseline: the strongest flat search on the descriptors that the row uses."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pictier.pipeline.config.level_names import LEVELS

_Row = Mapping[str, Any]
_Settings = frozenset[tuple[str, str]]

# One flat search serves rows that differ in these.
_NOT_OF_THE_SEARCH = ("category.", "object.", "split.", "evaluate.concatenation.")
# Where a model's weights came from. Equal weights give equal vectors.
_PROVENANCE = ("model", "revision")


class LoggedLevel(NamedTuple):
    """The settings of one of a row's levels, named without its role."""

    descriptor: _Settings
    reduction: _Settings


def logged_levels(settings: Mapping[str, str]) -> dict[str, LoggedLevel]:
    """By role. A flat search or k-means on one descriptor has it as `category`."""
    levels: dict[str, LoggedLevel] = {}
    for role in LEVELS:
        own = {name.partition(".")[2]: v for name, v in settings.items() if name.startswith(f"{role}.")}
        if "weights" in own:
            own = {name: value for name, value in own.items() if name not in _PROVENANCE}
        if own.get("reduction.algorithm", "SemanticMap") != "SemanticMap":  # as in gist/pca; LSA adds no name
            own["name"], _, own["reduction.name"] = own["name"].rpartition("/")
        reduction = frozenset(pair for pair in own.items() if pair[0].startswith("reduction."))
        if own:
            levels[role] = LoggedLevel(frozenset(own.items()) - reduction, reduction)
    return levels


class FlatSearches:
    """Flat rows, among which to find those that another row has to beat."""

    def __init__(self, rows: Iterable[_Row]) -> None:
        self._by_split: dict[tuple[str, str], list[tuple[_Row, set[LoggedLevel], _Settings]]] = {}
        for row in rows:
            if row["method"] == "flat" and (levels := set(logged_levels(row["settings"]).values())):
                search = frozenset(
                    pair for pair in row["settings"].items() if not pair[0].startswith(_NOT_OF_THE_SEARCH)
                )
                self._by_split.setdefault((row["data"], row["split"]), []).append((row, levels, search))

    def candidates(self, row: _Row) -> list[_Row]:
        """The searches on either level, with or without its semantic map, and for an index on the two joined.

        They have the row's split, codebook, `index.k`, engine and classifier. There are none unless each
        descriptor was searched alone, as the one that was not might be the strongest.
        """
        own = set(logged_levels(row["settings"]).values())
        usable = own | {level._replace(reduction=frozenset()) for level in own}
        found, searched_alone = {}, set()
        for flat, levels, search in self._by_split.get((row["data"], row["split"]), []):
            if (
                levels <= usable
                and (len(levels) == 1 or row["method"] == "two_level")
                and search <= row["settings"].items()
                and flat.get("codebook_seed") in (None, row.get("codebook_seed"))
                and (flat["setting"] not in found or flat["seed"] == row["seed"])
            ):
                found[flat["setting"]] = flat
                searched_alone |= {level.descriptor for level in levels if len(levels) == 1}
        complete = searched_alone == {level.descriptor for level in own}
        return sorted(found.values(), key=lambda flat: flat["key"] != row.get("flat_key")) if complete else []


def has_baselines(row: _Row) -> bool:
    """Other rows use one descriptor, and `flat_key` is simply its flat search."""
    return row["method"] in ("two_level", "flat") and "object.name" in row["settings"]


def strongest(on_validation: Mapping[str, float | None], on_test: Mapping[str, float]) -> tuple[str, str]:
    """The key of the candidate with the best classification F, and the images that it was chosen on.

    `on_validation` lists the candidates, and a tie goes to the first. Only where they have no validation
    scores does it look at `on_test`, which can only make the baseline harder to beat.
    """
    if len(on_validation) < 2:
        return next(iter(on_validation), ""), ""
    validated = {key: score for key, score in on_validation.items() if score is not None}
    if len(validated) == len(on_validation):
        return max(validated, key=validated.__getitem__), "validation"
    return max(on_validation, key=lambda key: on_test.get(key, -math.inf)), "test"
