"""The chosen setting's images, categories and predictions, which a sweep's page is given to show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pictier.pipeline.datasets.images import ImageSet
from pictier.stages.arrays import Array, Ids, Load, Vectors
from pictier.stages.index.rules.tiers import Tiers


class Picture(NamedTuple):
    name: str
    label: str | None
    load: Load  # called from several threads


def pictures_of(images: ImageSet, rows: Iterable[int]) -> list[Picture]:
    sources = [images.sources[row] for row in rows]
    return [Picture(each.item.name, each.item.label, partial(each.load, images.loading)) for each in sources]


@dataclass
class Gallery:
    """Indexed images; the arrays have one row per image."""

    pictures: Sequence[Picture]
    tiers: Tiers
    x_category: Vectors

    @property
    def categories(self) -> Ids:
        return self.tiers.labels


@dataclass
class BestSetting:
    """What the result row `key` made of the training images and of Q queries. Q may be 0."""

    key: str
    gallery: Gallery
    queries: Sequence[Picture]
    predicted: Sequence[str | None]
    confidences: Sequence[float]
    neighbours: Ids  # (Q, k) rows of the gallery, padded with -1
    distances: Array  # (Q, k)
