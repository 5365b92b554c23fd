"""Puts images in categories: all at once, or later ones among those that have theirs.

A rule sees one vector for each image: its category vector, perhaps with its object vector blended in.
Featureless images never share a category with others.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.embeddings import Embeddings, Featureless, diameter_of
from pictier.stages.index.engines.vectors import AnyVectors, LazyVectors, subset
from pictier.stages.index.rules.apply_rule import find_tiers, grown_tiers, later_categories
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.index.rules.graph.knn_graph import Differ, distinct_rows
from pictier.stages.index.rules.radius import RadiusRule
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Rule

# A codebook learned from few images fits each too closely for them to look alike. The fewer there are,
# the more the object level counts. Chosen on subsets of five_domains.
_IMAGES_FOR_EQUAL_WEIGHT = 100
_LEAST_WEIGHT = 0.4
_BLEND_SAMPLE = 20_000  # images that show each level's spread
_MOST_VALUES_HELD = 2**26  # beyond this, the graph rule reads lazy vectors a block at a time
_MOST_VALUES_LOADED = 2**31  # 8 GB, for any other rule


def blend_weight(images: int) -> float:
    return min(1.0, max(_LEAST_WEIGHT, _IMAGES_FOR_EQUAL_WEIGHT / images))


def blended(x_category: AnyVectors, x_object: AnyVectors, weight: float) -> Any:
    """Joined, with the object vectors' spread at `weight` times that of the category vectors."""
    if not weight or x_object is x_category:
        return x_category
    count = len(x_category)
    sample: Ids | slice = slice(None)
    if count > _BLEND_SAMPLE:
        sample = np.sort(np.random.default_rng(0).choice(count, _BLEND_SAMPLE, replace=False))
    joining = Concatenation(balanced=True).fit(x_category[sample], x_object[sample])
    joining.scales_[1] *= weight
    width = x_category.shape[1] + x_object.shape[1]
    x = LazyVectors(np.arange(count), width, lambda rows: joining.transform(x_category[rows], x_object[rows]))
    return x if isinstance(x_category, LazyVectors) else np.asarray(x)


def group(rule: Rule, images: Embeddings, weight: float, differ: Differ | None = None) -> Tiers:
    """The images' categories, in the rule's tiers. `weight` is that of the blend."""
    x, featureless = blended(*images.pair, weight), images.featureless
    values, is_graph = len(x) * x.shape[1], type(rule) is GraphRule
    if images.is_lazy and not is_graph and values > _MOST_VALUES_LOADED:
        raise PictierError(
            f"{len(x):,} images of {x.shape[1]:,} values are more than this rule's limit of "
            f"{_MOST_VALUES_LOADED:,} values. Use index.rule=graph."
        )
    if not is_graph or values <= _MOST_VALUES_HELD:
        x = np.asarray(x)
    if isinstance(rule, RadiusRule):  # it needs only distances, as in a sweep of radii
        return find_tiers(rule, _with_featureless_apart(x, featureless))
    return _group_each_side(rule, x, featureless, differ)


def place(rule: Rule, images: Embeddings, weight: float, old: Tiers, unused: Sequence[int]) -> Tiers:
    """The same, where the first rows keep their `old` tiers. `unused` is each tier's first free number."""
    x, featureless = blended(*images.pair, weight), images.featureless
    labels = np.append(old.labels, np.full(len(x) - len(old.labels), -1))
    for rows, vectors in _sides(x, featureless):
        known = old.labels[rows[rows < len(old.labels)]]
        found = later_categories(rule if len(known) else GraphRule(), vectors, known)
        first_new = known.max(initial=-1) + 1
        labels[rows[len(known) :]] = np.where(found < first_new, found, found - first_new + labels.max() + 1)
    return grown_tiers(old, _with_featureless_apart(x, featureless), labels[len(old.labels) :], unused)


def _with_featureless_apart(x: Vectors, featureless: Featureless) -> Vectors:
    return featureless.set_apart(x, diameter_of(x)) if featureless.mask.any() else x


def _group_each_side(rule: Rule, x: AnyVectors, featureless: Featureless, differ: Differ | None) -> Tiers:
    """Tiers that never mix featureless images with others.

    The rule is meant for the larger side, but a number of categories that it asks for counts both sides.
    If that number is 1, the sides share that category.
    """
    sides = list(_sides(x, featureless))
    if len(sides) == 1:
        return find_tiers(rule, sides[0][1], differ)
    (rows, larger), (other_rows, smaller) = sides
    others = find_tiers(GraphRule(), smaller).labels
    wanted = rule.categories if isinstance(rule, GraphRule) else None
    if isinstance(rule, GraphRule) and wanted:
        count = _share_of_smaller(wanted, others.max() + 1, larger, smaller)
        others = find_tiers(GraphRule(categories=count), smaller).labels
        rule = copy(rule).set_params(categories=max(wanted - count, 1))
    found = find_tiers(rule, larger, differ and (lambda pairs: differ(rows[pairs])))
    categories = np.zeros((len(found.categories), len(x)), np.int64)
    categories[:, rows] = found.categories
    categories[:, other_rows] = categories.max(axis=1, keepdims=True) + 1 + others
    if wanted == 1:
        categories[: found.default + 1] = 0
    return Tiers(categories, found.default)


def _share_of_smaller(wanted: int, natural: int, larger: AnyVectors, smaller: AnyVectors) -> int:
    """The categories that it forms by itself, up to its share by size, and any that the larger can't fill."""
    many, few = (len(distinct_rows(side, 0)[0]) for side in (larger, smaller))
    if wanted > many + few:
        raise SettingTooLarge("categories", wanted, many + few, "there are too few different images")
    return int(max(min(natural, wanted * few // (many + few)), wanted - many, 1))


def _sides(x: AnyVectors, featureless: Featureless) -> Iterator[tuple[Ids, Any]]:
    """The rows of each side that has any, the larger first, with the vectors to group them by."""
    for rows in sorted(map(np.flatnonzero, (~featureless.mask, featureless.mask)), key=len, reverse=True):
        if len(rows):
            vectors = x if len(rows) == len(x) else subset(x, rows)
            if featureless.mask[rows[0]]:
                vectors = featureless.take(rows).set_apart(np.asarray(vectors), diameter_of(x))
            yield rows, vectors
