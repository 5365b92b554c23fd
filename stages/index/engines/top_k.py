"""Each query's nearest rows so far, and the plain scan that every faster search must agree with."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import measure
from pictier.stages.simd import inlined, kernel
from pictier.stages.threads import in_slices

_QUERIES_AT_ONCE = 32
_ROWS_AT_ONCE = 32


class Nearest(NamedTuple):
    """Q queries, the rows that each may find, and the k best found so far in (distance, id) order."""

    queries: Vectors  # (Q, D)
    distances: Array  # (Q, k), padded with infinity
    ids: Ids  # (Q, k), padded with -1
    before: Ids  # (Q,) only lower ids count
    skip: Ids  # (Q,) a group whose rows do not count, or -1
    groups: Ids  # (N,) each row's group; if empty, a row's group is its id
    labels: Ids  # (N,) to keep only the nearest row of each label, or empty


class Neighbours(NamedTuple):
    """The start of each query's ranking, in (distance, id) order. Padding may hide rows that come later."""

    distances: Array
    ids: Ids

    def renumbered(self, new_ids: Ids) -> "Neighbours":
        """Without the rows at a list's last distance, as one that it lacks may now come before them."""
        sure = self.distances < self.distances[:, -1:]
        distances, ids = (
            np.where(sure, self.distances, np.float32(np.inf)),
            np.where(sure, new_ids[self.ids], -1),
        )
        tied = np.flatnonzero(((distances[:, 1:] == distances[:, :-1]) & sure[:, 1:]).any(axis=1))
        ids[tied] = np.take_along_axis(ids[tied], np.lexsort((ids[tied], distances[tied])), axis=1)
        return Neighbours(distances, ids)


def empty_top_k(
    queries: Vectors,
    k: int,
    *,
    before: Ids | None = None,
    skip: Ids | None = None,
    groups: Ids | None = None,
    labels: Ids | None = None,
) -> Nearest:
    count = len(queries)
    return Nearest(
        queries,
        np.full((count, k), np.inf, np.float32),
        np.full((count, k), -1, np.int64),
        np.full(count, np.iinfo(np.int64).max) if before is None else before,
        np.full(count, -1, np.int64) if skip is None else skip,
        np.empty(0, np.int64) if groups is None else groups,
        np.empty(0, np.int64) if labels is None else labels,
    )


@inlined
def rival(nearest: Nearest, query: int, row: int) -> int:
    """The place in the query's list that the row has to win, or -1 if the row is ruled out unmeasured."""
    group = nearest.groups[row] if len(nearest.groups) else row
    if row >= nearest.before[query] or group == nearest.skip[query]:
        return -1
    place = nearest.ids.shape[1] - 1
    if len(nearest.labels):
        for earlier in range(place):
            held = nearest.ids[query, earlier]
            if held < 0 or nearest.labels[held] == nearest.labels[row]:
                place = earlier
                break
    # This keeps thousands of equal vectors cheap.
    if nearest.distances[query, place] == 0 and nearest.ids[query, place] < row:
        return -1
    return place


@kernel
def _insert(distances: Array, ids: Ids, place: int, row: int, distance: float) -> None:
    low, high = 0, place
    while low < high:
        middle = (low + high) // 2
        ahead = (distance < distances[middle]) | ((distance == distances[middle]) & (row < ids[middle]))
        low, high = (low, middle) if ahead else (middle + 1, high)
    # Unsigned indexes let each of these loops become one move of memory.
    for i in range(place, low, -1):
        distances[np.uint64(i)] = distances[np.uint64(i - 1)]
    for i in range(place, low, -1):
        ids[np.uint64(i)] = ids[np.uint64(i - 1)]
    distances[low], ids[low] = distance, row


@inlined
def offer(nearest: Nearest, query: int, place: int, row: int, distance: float) -> None:
    """Puts the row in the query's list if it beats its rival at `place`."""
    held = nearest.distances[query, place]
    if distance < held or (distance == held and row < nearest.ids[query, place]):
        _insert(nearest.distances[query], nearest.ids[query], place, row, distance)


@kernel
def _scan(
    x: Vectors, rows: Ids, starts: Ids, stops: Ids, nearest: Nearest, which: Ids, longest: int, l1: bool
) -> None:
    # A few rows meet all the queries while they are in the cache.
    for offset in range(0, longest, _ROWS_AT_ONCE):
        for i in range(len(which)):
            query = which[i]
            for span in range(starts.shape[1]):
                start = starts[i, span] + offset
                for position in range(start, min(start + _ROWS_AT_ONCE, stops[i, span])):
                    row = rows[position]
                    place = rival(nearest, query, row) if row >= 0 else -1
                    if place >= 0:
                        limit = nearest.distances[query, place]
                        offer(nearest, query, place, row, measure(nearest.queries[query], x[row], limit, l1))


def scan_spans(
    x: Vectors, rows: Ids, starts: Ids, stops: Ids, nearest: Nearest, which: Ids, l1: bool = False
) -> None:
    """Offers query which[i] rows[starts[i, j] : stops[i, j]] of x, for every j. Rows of -1 are gaps."""

    def work(part: slice) -> None:
        longest = int((stops[part] - starts[part]).max(initial=0))
        _scan(x, rows, starts[part], stops[part], nearest, which[part], longest, l1)

    # Slices of less than about a millisecond's work cost more to hand out than to do.
    values_per_query = int((stops - starts).sum()) * x.shape[1] // max(len(which), 1)
    in_slices(work, len(which), max(_QUERIES_AT_ONCE, 2**23 // max(values_per_query, 1)))


def scan(x: Vectors, rows: Ids, nearest: Nearest, which: Ids) -> None:
    """Offers the queries `which` all these rows of x."""
    starts = np.zeros((len(which), 1), np.int64)
    scan_spans(x, rows, starts, starts + len(rows), nearest, which)


def scan_candidates(x: Vectors, candidates: Ids, nearest: Nearest, which: Ids) -> None:
    """Offers query which[i] the rows candidates[i] of x."""
    starts = np.arange(len(which))[:, None] * candidates.shape[1]
    scan_spans(x, candidates.ravel(), starts, starts + candidates.shape[1], nearest, which)
