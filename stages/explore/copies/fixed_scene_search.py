"""Copies among many pictures of one scene or layout, which thumbnails and keypoints can't tell apart."""

from collections.abc import Iterator

import numpy as np

from pictier.stages.arrays import Array, Ids, Image, blocks, component_labels
from pictier.stages.explore.copies.signature import resized
from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.top_k import empty_top_k

CLOSE_UP_SIDE = 96  # enough for one digit on a page to show
_SMALLEST_CROWD = 5  # among fewer pictures, the first search has tried every pair
_CANDIDATES = 2  # of each picture
# In grey levels, between the close-ups of a drawn receipt and its copy: what resampling mostly changes, and
# the most that compression does.
_RESAMPLING_LEVELS, _FARTHEST_LEVELS = 2, 24
_SKETCH_LENGTH = 512  # divides a close-up's pixels
_ROWS_AT_ONCE = 1024


def crowds(count: int, alike: Ids) -> list[Ids]:
    """The rows of each large set that the (M, 2) pairs connect, ascending."""
    numbers = component_labels(count, alike)
    rows = np.flatnonzero(np.bincount(numbers)[numbers] >= _SMALLEST_CROWD)
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1) if len(rows) else []


def close_up_of(image: Image) -> Array:
    """(CLOSE_UP_SIDE²,) uint8 brightness, smoothed so that it hardly depends on the image's size."""
    import cv2

    grey = resized(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 2 * CLOSE_UP_SIDE, 2 * CLOSE_UP_SIDE)
    return cv2.pyrDown(grey).ravel()


def likely_copies(close_ups: Array) -> Iterator[tuple[int, int]]:
    """Pairs of an earlier and a later row of one crowd.

    They are compared by where they depart from the crowd's median. Slight departures are left out, or all
    the files of one size would be nearer to each other than to their originals.
    """
    median = np.median(close_ups[:: len(close_ups) // _ROWS_AT_ONCE + 1], axis=0).astype(np.float32)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), len(median))
    x = np.empty((len(close_ups), _SKETCH_LENGTH), np.float32)
    for part in blocks(len(x), _ROWS_AT_ONCE):
        departures = close_ups[part] - median
        departures -= departures.clip(-_RESAMPLING_LEVELS, _RESAMPLING_LEVELS)
        # A count sketch, which keeps distances.
        x[part] = (departures * signs).reshape(len(departures), -1, _SKETCH_LENGTH).sum(axis=1)
    nearest = ExactIndex().adopt(x).fill(empty_top_k(x, _CANDIDATES, before=np.arange(len(x))))[1]
    for later, candidates in enumerate(nearest.tolist()):
        for earlier in (row for row in candidates if row >= 0):
            if np.abs(close_ups[earlier].astype(np.int16) - close_ups[later]).max() <= _FARTHEST_LEVELS:
                yield earlier, later
