"""A bounded sample of each category, from its most typical image to its least."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pictier.pipeline.report.best_setting import Gallery, Picture
from pictier.stages.arrays import Ids
from pictier.stages.explore.representatives import most_typical_first

_LABELS_NAMED = 3
_SMALLEST_SHARE = 0.01


class Category(NamedTuple):
    number: int
    size: int
    shown: list[int]  # rows of the gallery
    names: list[tuple[str, float]]  # the most frequent labels, or else a folder, with their shares


class CategorySample(NamedTuple):
    categories: list[Category]  # of two images or more, the largest first
    alone: list[int]  # rows that are a category each
    sizes: Ids  # of every category, the largest first

    @property
    def rows(self) -> list[int]:
        return [row for category in self.categories for row in category.shown] + self.alone

    @property
    def groups(self) -> int:
        return int((self.sizes > 1).sum())

    @property
    def singles(self) -> int:
        return len(self.sizes) - self.groups


def sample_categories(gallery: Gallery, max_categories: int, quota: int) -> CategorySample:
    """`quota` images of each of the largest categories. Single images together count as one."""
    numbers, starts, sizes = np.unique(np.sort(gallery.categories), return_index=True, return_counts=True)
    by_category = np.argsort(gallery.categories, kind="stable")
    largest = np.argsort(-sizes, kind="stable")
    kept = largest[sizes[largest] > 1][:max_categories]
    alone = by_category[starts[sizes == 1]]
    categories = []
    for position in kept:
        members = by_category[starts[position] : starts[position] + sizes[position]]
        shown = _spread(most_typical_first(gallery.x_category.__getitem__, members), quota)
        names = names_of([gallery.pictures[row] for row in members])
        categories.append(Category(int(numbers[position]), len(members), shown, names))
    return CategorySample(categories, _spread(alone, quota), sizes[largest])


def names_of(pictures: Sequence[Picture]) -> list[tuple[str, float]]:
    labels = Counter(picture.label for picture in pictures if picture.label is not None)
    shares = [(label, count / labels.total()) for label, count in labels.most_common(_LABELS_NAMED)]
    return [(name, share) for name, share in shares or _folder(pictures) if share >= _SMALLEST_SHARE]


def _folder(pictures: Sequence[Picture]) -> list[tuple[str, float]]:
    """The deepest folder that holds most of the pictures, or else the one that holds the most, if any."""
    held: Counter[str] = Counter()
    for folder, count in Counter(posixpath.dirname(picture.name) for picture in pictures).items():
        parts = folder.split("/")
        held.update({"/".join(parts[: depth + 1]): count for depth in range(len(parts)) if parts[depth]})
        held[""] += 0 if folder else count
    majority = [folder for folder, count in held.items() if 2 * count > len(pictures)]
    folder = max(majority, key=len) if majority else held.most_common(1)[0][0]
    return [(f"{folder}/", held[folder] / len(pictures))] if folder else []


def _spread(rows: Ids, count: int) -> list[int]:
    """`count` rows from first to last, denser at the start. The best alone would hide a bad category."""
    count = min(count, len(rows))
    skipped = (len(rows) - count) * np.linspace(0, 1, count) ** 3
    return rows[np.arange(count) + skipped.astype(int)].tolist()
