"""What the pages are given to show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pictier.stages.arrays import Array, Ids, Image, Vectors


class Picture(NamedTuple):
    name: str
    label: str | None
    load: Callable[[], Image]  # called from several threads, and only if the picture is shown


@dataclass
class Gallery:
    """Indexed images; every field has one row per image."""

    pictures: Sequence[Picture]
    categories: Ids
    x_category: Vectors
    x_object: Vectors


@dataclass
class BestSetting:
    """What the result row `key` made of the training images and of Q queries. Q may be 0."""

    key: str
    gallery: Gallery
    queries: Sequence[Picture]
    predicted: Sequence[str | None]
    neighbours: Ids  # (Q, k) rows of the gallery, padded with -1
    distances: Array  # (Q, k)
