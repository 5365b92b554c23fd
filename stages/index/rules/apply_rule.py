"""Applies any rule, whichever of the optional parts of its protocol it has."""

from collections.abc import Sequence
from copy import deepcopy
from inspect import signature
from itertools import pairwise
from typing import Any

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.probed_search import Probes
from pictier.stages.index.rules.base import IncrementalRule, nearest_labels
from pictier.stages.index.rules.graph.knn_graph import Differ
from pictier.stages.index.rules.graph.resolution_sweep import intersection
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import GrowingRule, Rule, TieredRule


def find_tiers(rule: Rule, x: Vectors, differ: Differ | None = None) -> Tiers:
    """Each is numbered from 0, with no gaps. The rule is left as it was."""
    if not len(x):
        return Tiers.single(np.empty(0, np.int64))
    rule = deepcopy(rule)
    answer: tuple[Any, int]
    if isinstance(rule, TieredRule):
        evidence = {"differ": differ} if "differ" in signature(rule.find_tiers).parameters else {}
        answer = rule.find_tiers(x, **evidence)
    else:
        answer = [rule.fit_predict(x)], 0
    if not (isinstance(answer, tuple) and len(answer) == 2 and answer[1] in range(len(answer[0]))):
        raise PictierError(
            f"{type(rule).__name__}.find_tiers must give the tiers and the default one's number."
        )
    tiers = np.array([_without_noise(_checked(tier, len(x), rule), x) for tier in answer[0]])
    if any(intersection(coarse, fine).max() != fine.max() for coarse, fine in pairwise(tiers)):
        raise PictierError(f"{type(rule).__name__}'s tiers must nest: each divides the one before it.")
    return Tiers(tiers, answer[1])


def later_categories(rule: Rule, x: Vectors, labels: Ids) -> Ids:
    """Those of the rows of x that come after the rows with `labels`."""
    known = len(labels)
    if not known or known == len(x):
        return find_tiers(rule, x[known:]).labels
    if isinstance(rule, GrowingRule):
        return _checked(deepcopy(rule).extend(x, labels), len(x) - known, rule)
    return nearest_labels(x[:known], labels, x[known:])


def grown_tiers(old: Tiers, x: Vectors, added: Ids, unused: Sequence[int]) -> Tiers:
    """Gives the later rows of x, whose default categories are `added`, a place in every tier.

    A row follows the nearest old row of its category. A new category is one in every tier, and takes that
    tier's next number from `unused` on.
    """
    count, placed = len(old.labels), np.empty((len(old.categories), len(added)), np.int64)
    numbers = np.array(unused)
    for category in np.unique(added):
        members, rows = np.flatnonzero(old.labels == category), np.flatnonzero(added == category)
        if not len(members):
            placed[:, rows], numbers = numbers[:, None], numbers + 1
        elif (old.categories[-1, members] == old.categories[-1, members[0]]).all():
            placed[:, rows] = old.categories[:, members[:1]]
        else:
            placed[:, rows] = old.categories[:, nearest_labels(x[members], members, x[count + rows])]
    return Tiers(np.hstack([old.categories, placed]), old.default)


def default_probes(rule: Rule) -> Probes:
    return getattr(rule, "default_probes", IncrementalRule.default_probes)


def _without_noise(found: Ids, x: Vectors) -> Ids:
    noise = found < 0
    if noise.any() and not noise.all():
        found[noise] = nearest_labels(x[~noise], found[~noise], x[noise])
    return np.unique(found, return_inverse=True)[1]


def _checked(answer: object, rows: int, rule: Rule) -> Ids:
    categories = np.asarray(answer)
    if categories.shape != (rows,) or categories.dtype.kind not in "biu":
        raise PictierError(
            f"{type(rule).__name__} must give a whole number for each image: "
            f"{rows} images gave {categories.dtype} {categories.shape}."
        )
    return categories.astype(np.int64)
