"""The chosen setting's images, categories and predictions, which a sweep's page is given to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pictier.stages.arrays import Array, Ids, Load, Vectors
from pictier.stages.index.rules.tiers import Tiers


class Picture(NamedTuple):
    name: str
    label: str | None
    load: Load  # called from several threads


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
