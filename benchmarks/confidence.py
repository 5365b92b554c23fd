"""How far a confidence of 0.9 can be trusted when some classes have no labels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import categories_data as data
from benchmarks.harness import DATA, Row
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index import Discriminant, GraphRule
from pictier.stages.index.classifiers.two_level_classifier import CATEGORY_SIZE
from pictier.stages.index.grouping import blend_weight, blended
from pictier.stages.protocols import Examples, Queries

SEEDS = range(5)
COUNTS = (1, 3, 5, 15, 50)  # labels a class, up to half of its images
SURE = 0.9
DEFAULT = "five_domains, default"


class Set(NamedTuple):
    x_category: Vectors
    x_object: Vectors
    truth: Ids


def _photos(category: str, object_: str) -> Set:
    (x_category, truth), (x_object, _) = map(data.five_domains_sample, (category, object_))
    return Set(x_category, x_category if category == object_ else x_object, truth)


def _saved(file: str, descriptor: str) -> Set:
    with np.load(DATA / f"{file}.npz") as saved:
        x = saved[descriptor].astype(np.float32)
        return Set(x, x, np.unique(saved["labels"], return_inverse=True)[1])


SETS: dict[str, Callable[[], Set]] = {
    DEFAULT: partial(_photos, "Fisher", "GIST"),
    "five_domains, DINOv2": partial(_photos, "DINOv2", "DINOv2"),
    "ucmerced, DINOv2": partial(_saved, "vectors/ucmerced", "dinov2"),
    "ucmerced, GIST": partial(_saved, "vectors/ucmerced", "gist"),
    "cifar100, SigLIP": partial(_saved, "vectors224/cifar100", "siglip"),
    "shoes, DINOv2": partial(_saved, "vectors224/shoes", "dinov2"),
}


def _examples(images: Set) -> Examples:
    x = blended(images.x_category, images.x_object, blend_weight(len(images.truth)))
    categories = GraphRule().find_tiers(x).finest_of_size(CATEGORY_SIZE)
    return Examples(images.x_category, images.x_object, categories, images.truth)


def _some_classes(truth: Ids, seed: int, of_five: int) -> Ids:
    """Half of the classes; but of five, that many in turn."""
    count = truth.max() + 1
    if count == 5:
        return (seed + np.arange(of_five)) % count
    return np.random.default_rng(seed).permutation(count)[: count // 2]


def _given(truth: Ids, classes: Ids, count: int, seed: int) -> Array:
    """(N,) bool: which images have their label."""
    random = np.random.default_rng([seed, count])
    members = [random.permutation(np.flatnonzero(truth == code)) for code in classes]
    return np.isin(
        np.arange(len(truth)), np.concatenate([own[: min(count, len(own) // 2)] for own in members])
    )


def _rows(examples: Examples, rows: Array) -> Examples:
    x_category = examples.x_category[rows]
    x_object = x_category if examples.x_object is examples.x_category else examples.x_object[rows]
    return Examples(x_category, x_object, examples.categories[rows], examples.labels[rows])


def _sure(examples: Examples, asked: Examples, open_set: bool = True) -> tuple[Array, Array]:
    """Which answers are sure, and which are right."""
    found = Discriminant(open_set=open_set).fit(examples).predict(Queries(asked.x_category, asked.x_object))
    return found.confidences >= SURE, found.labels == asked.labels


def _suggested(whole: Examples, classes: Callable[[int], Ids], count: int) -> tuple[int, int, int]:
    """Over the seeds: the sure suggestions, the right ones among them, and the images that could be right."""
    totals = np.zeros(3, int)
    for seed in SEEDS:
        given = _given(whole.labels, classes(seed), count, seed)
        sure, right = _sure(whole._replace(labels=np.where(given, whole.labels, -1)), _rows(whole, ~given))
        totals += [sure.sum(), (sure & right).sum(), np.isin(whole.labels[~given], classes(seed)).sum()]
    return tuple(totals)


def confidence() -> Iterator[Row]:
    """Suggestions for a collection's unlabelled images."""
    for name, load in SETS.items():
        whole = _examples(load())
        half = np.bincount(whole.labels).max() // 2
        for count in sorted({min(count, half) for count in COUNTS}):
            every = _suggested(whole, lambda _, whole=whole: np.unique(whole.labels), count)
            sure, right, possible = _suggested(whole, partial(_some_classes, whole.labels, of_five=1), count)
            yield Row(
                f"{name}, {count} labelled a class",
                f"all classes: {every[0] / every[2]:.1%} are sure, and {every[1]:,} of {every[0]:,} right",
                f"some classes: {right:,} of {sure:,} sure ones are right, {right / possible:.1%} of theirs",
                "9 in 10 are right",
                bool(right >= SURE * sure) if sure else None,
            )


def new_images() -> Iterator[Row]:
    """A collection in which every image has a label is asked about its own classes, and about others."""
    for name, load in SETS.items():
        images, known, unknown, closed = load(), [], [], []
        for seed in SEEDS:
            classes = _some_classes(images.truth, seed, of_five=2)
            given = _given(images.truth, classes, 100, seed)
            if name == DEFAULT:  # a collection's codebook has seen only its own images
                images = images._replace(x_category=data.five_domains_sample("Fisher", given).x)
            whole = Examples(images.x_category, images.x_object, images.truth, images.truth)
            stored = _rows(whole, given)
            examples, asked = (
                _examples(Set(stored.x_category, stored.x_object, stored.labels)),
                _rows(whole, ~given),
            )
            sure, is_known = _sure(examples, asked)[0], np.isin(asked.labels, classes)
            validated = examples._replace(validation=np.arange(0, len(examples.labels), 5))
            closed += _sure(validated, asked, open_set=False)[0][is_known].tolist()
            known += sure[is_known].tolist()
            unknown += sure[~is_known].tolist()
        yield Row(
            name,
            f"its own classes: {np.mean(known):.1%} are sure, or {np.mean(closed):.1%} with open_set=false",
            f"other classes: {np.mean(unknown):.1%}",
        )


PARTS = {part.__name__: part for part in (confidence, new_images)}
