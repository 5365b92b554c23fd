"""What the pages are given to show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pictier.stages.arrays import Array, Ids, Image, Vectors
from pictier.stages.index.ranking import rank
from pictier.stages.index.rules.tiers import Tiers


class Picture(NamedTuple):
    name: str
    label: str | None
    load: Callable[[int], Image]  # given the least side that is needed; called from several threads


@dataclass
class Gallery:
    """Indexed images; the arrays have one row per image."""

    pictures: Sequence[Picture]
    tiers: Tiers
    x_category: Vectors
    x_object: Vectors
    l1: bool = False
    names: Mapping[int, str] = field(default_factory=dict)  # that a person gave categories

    @property
    def categories(self) -> Ids:
        return self.tiers.labels

    def nearest(self, rows: list[int], k: int, among: list[int] | None = None) -> tuple[Array, Ids]:
        """As a collection's search ranks them. With `among`, ids are places in it."""
        images = (
            (self.x_category, self.x_object)
            if among is None
            else (self.x_category[among], self.x_object[among])
        )
        return rank(images, (self.x_category[rows], self.x_object[rows]), k, self.l1)


@dataclass
class BestSetting:
    """What the result row `key` made of the training images and of Q queries. Q may be 0."""

    key: str
    gallery: Gallery
    queries: Sequence[Picture]
    predicted: Sequence[str | None]
    neighbours: Ids  # (Q, k) rows of the gallery, padded with -1
    distances: Array  # (Q, k)
