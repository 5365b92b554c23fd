"""Keypoints vote for the earlier images that have one with nearly their code.

Each hash table keys the codes by some of their bits. The keys grow with the number of codes, and a bucket
is read only so far, so the work for an image stays about the same.
"""

from functools import partial

import numpy as np

from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.explore.copies.signature import KEYPOINTS
from pictier.stages.jit import compiled
from pictier.stages.threads import in_slices

_TABLES = 16  # more find more of the near codes, in proportionally more time
_FEWEST_BITS, _FEWER_BITS_THAN_CODES = 14, 1  # of a key: so a bucket holds about two codes
_MOST_IN_A_BUCKET = 128  # bounds the work for a code that many images share
_FARTHEST = 28  # bits
_NEIGHBOURS = 4  # of a keypoint
_CANDIDATES, _FEWEST_VOTES = 6, 2  # earlier images for each image, and the keypoints that each needs
_IMAGES_A_TABLE = 2**17  # bounds the memory
_IMAGES_A_TASK = 256


def voted_pairs(codes: Array, counts: Ids, rows: Ids) -> Ids:
    """(M, 3): an earlier row, one of the `rows`, which ascend, and whether they mirror each other."""
    found = [np.empty((0, 3), np.int64)]
    for some in (rows[part] for part in blocks(len(rows), _IMAGES_A_TABLE)):
        queries, query_counts = np.ascontiguousarray(codes[some]), counts[some]
        # For each keypoint, 2 · row + mirrored of its nearest ones, and their distances.
        voted = np.full((len(some), KEYPOINTS, _NEIGHBOURS), -1, np.int32)
        distances = np.full(voted.shape, _FARTHEST + 1, np.uint8)
        for part in blocks(int(some[-1]), _IMAGES_A_TABLE):
            stored, stored_counts = np.ascontiguousarray(codes[part]), counts[part].copy()
            length = max(_FEWEST_BITS, int(stored_counts.sum()).bit_length() - _FEWER_BITS_THAN_CODES)
            for table in range(_TABLES):
                bits = np.random.default_rng(table).permutation(128)[:length]
                masks = np.packbits(np.isin(np.arange(128), bits)).view("<u8")
                buckets = _buckets(stored, stored_counts, part.start, masks, length)
                look_up = partial(_look_up, queries, query_counts, some, masks, length, *buckets)
                in_slices(
                    lambda own: look_up(voted, distances, own.start, own.stop),  # noqa: B023 - called at once
                    len(some),
                    _IMAGES_A_TASK,
                )
        found += map(_tally, some, voted, distances)
    return np.vstack(found)


def _tally(row: int, voted: Array, distances: Array) -> Ids:
    cast = voted >= 0
    choices, places, counts = np.unique(voted[cast], return_inverse=True, return_counts=True)
    weights = np.bincount(places, _FARTHEST + 4.0 - distances[cast], len(choices)) * (counts >= _FEWEST_VOTES)
    best = np.argsort(-weights, kind="stable")[: min(_CANDIDATES, np.count_nonzero(weights))]
    return np.column_stack([choices[best] // 2, np.full(len(best), row), choices[best] % 2])


@compiled()
def _key(even: np.uint64, odd: np.uint64, masks: Array, length: int) -> np.int64:
    mixed = (even & masks[0]) * np.uint64(0x9E3779B97F4A7C15) ^ (odd & masks[1])
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(64 - length))


@compiled()
def ones_in(word: np.uint64) -> np.int64:
    """LLVM knows this idiom, and uses the processor's instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@compiled()
def _buckets(codes: Array, counts: Ids, first_row: int, masks: Array, length: int) -> tuple[Array, Array]:
    """A counting sort: where each key starts, and entries of both words and the row, with rows ascending."""
    starts = np.zeros(2**length + 2, np.int32)
    for row in range(len(codes)):
        for point in range(counts[row]):
            starts[_key(codes[row, point, 0], codes[row, point, 1], masks, length) + 2] += 1
    for key in range(2**length + 1):
        starts[key + 1] += starts[key]
    entries = np.zeros((starts[-1] + 1, 3), np.uint64)  # the last buckets may be empty, and start at the end
    for row in range(len(codes)):
        for point in range(counts[row]):
            even, odd = codes[row, point, 0], codes[row, point, 1]
            key = _key(even, odd, masks, length) + 1
            entries[starts[key], 0], entries[starts[key], 1] = even, odd
            entries[starts[key], 2] = first_row + row
            starts[key] += 1
    return starts, entries


@compiled()
def _look_up(
    codes: Array,
    counts: Ids,
    rows: Ids,
    masks: Array,
    length: int,
    starts: Array,
    entries: Array,
    voted: Array,
    distances: Array,
    start: int,
    stop: int,
) -> None:
    firsts, ends = np.empty(2 * KEYPOINTS, np.int64), np.empty(2 * KEYPOINTS, np.int64)
    for query in range(start, stop):
        # Nearly every bucket misses the processor's cache. Loops without branches wait for many at once.
        for n in range(2 * counts[query]):
            key = _key(codes[query, n // 2, 0], codes[query, n // 2, 1] ^ np.uint64(-(n % 2)), masks, length)
            firsts[n], ends[n] = starts[key], min(starts[key + 1], starts[key] + _MOST_IN_A_BUCKET)
        for n in range(2 * counts[query]):
            ends[n] *= np.int64(entries[firsts[n], 2]) < rows[query]
        for n in range(2 * counts[query]):
            point, mirrored = n // 2, n % 2
            even, odd = codes[query, point, 0], codes[query, point, 1] ^ np.uint64(-mirrored)
            for entry in range(firsts[n], ends[n]):
                row = np.int64(entries[entry, 2])
                if row >= rows[query]:
                    break
                distance = ones_in(even ^ entries[entry, 0]) + ones_in(odd ^ entries[entry, 1])
                if distance <= _FARTHEST:
                    _offer(voted[query, point], distances[query, point], 2 * row + mirrored, distance)


@compiled()
def _offer(voted: Array, distances: Array, choice: int, distance: int) -> None:
    """It takes its own place, or else the worst."""
    place = 0
    for other in range(_NEIGHBOURS):
        if voted[other] == choice:
            place = other
            break
        if distances[other] > distances[place]:
            place = other
    if distance < distances[place]:
        voted[place], distances[place] = choice, distance
