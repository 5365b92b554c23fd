"""Names for the kinds of array that pass between stages, and slices to work through them by."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]  # (height, width, 3) uint8 RGB
Vectors: TypeAlias = NDArray[Any]  # (N, D) float32
Ids: TypeAlias = NDArray[Any]  # int64 row numbers or category numbers; -1 is "none"
Load: TypeAlias = Callable[[int], Image]  # gives an image, which need have no more than this shorter side


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    waiting = iter(items)
    while batch := list(islice(waiting, size)):
        yield batch


def places_in_groups(groups: Ids) -> Ids:
    """Each item's place among those of its group."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
