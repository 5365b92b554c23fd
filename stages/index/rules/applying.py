"""Applies any rule, whichever of the optional parts of its protocol it has."""

from copy import deepcopy

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.category_level import Probes
from pictier.stages.index.rules.incremental import IncrementalRule, nearest_labels
from pictier.stages.protocols import GrowingRule, Rule


def categorise(rule: Rule, x: Vectors, labels: Ids | None = None) -> Ids:
    """The categories of the rows of x that come after any with `labels`. The rule is left as it was."""
    known = 0 if labels is None else len(labels)
    if known == len(x):
        return np.empty(0, np.int64)
    if labels is None or not known:
        return _first_categories(deepcopy(rule), x)
    if isinstance(rule, GrowingRule):
        return _checked(deepcopy(rule).extend(x, labels), len(x) - known, rule)
    return nearest_labels(x[:known], labels, x[known:])


def default_probes(rule: Rule) -> Probes:
    return getattr(rule, "default_probes", IncrementalRule.default_probes)


def _first_categories(rule: Rule, x: Vectors) -> Ids:
    """Numbered from 0, with no gaps."""
    found = _checked(rule.fit_predict(x), len(x), rule)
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
