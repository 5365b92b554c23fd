"""The kinds of array that pass between stages, and small shared operations: slicing, grouping, normalising.

Each normalisation works along the last axis, and leaves a zero vector zero.
"""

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

LAYOUT_VALUES = 48  # in an image's colour layout, by which featureless images are told apart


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


def members_of(groups: Ids) -> list[Ids]:
    """The items of each group, which are numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def component_labels(count: int, pairs: Ids) -> Ids:
    """(count,) numbers from 0, by first row, that are equal for the rows that (M, 2) pairs connect."""
    # Not by SciPy, whose import would make `copies` take a third longer.
    roots, ends = np.arange(count), np.asarray(pairs, np.int64).reshape(-1, 2)
    while len(ends := ends[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(further := roots[roots], roots):
            roots = further
        ends = roots[ends]
    return np.unique(roots, return_inverse=True)[1]


def median(x: Array) -> Array:
    """Along the last axis. For a few hundred values, `np.median` spends most of its time on its options."""
    ordered, length = np.sort(x), x.shape[-1]
    return (ordered[..., (length - 1) // 2] + ordered[..., length // 2]) / 2


def unit_length(x: Array) -> Array:
    return _divide(x, np.sqrt(np.square(x).sum(axis=-1, keepdims=True)))


def signed_sqrt(x: Array) -> Array:
    return np.copysign(np.sqrt(np.abs(x)), x)


def hellinger(counts: Array) -> Array:
    """L1, then the square root: Euclidean distance becomes the Hellinger distance of two histograms."""
    return signed_sqrt(_divide(counts, np.abs(counts).sum(axis=-1, keepdims=True)))


def _divide(x: Array, norms: Array) -> Array:
    return x / np.where(norms > 0, norms, 1)
