"""The stored pictures nearest to queries. Sketches rule most of them out unread."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pictier.pipeline.collection.storage.saved_graphs import proposed_slots
from pictier.pipeline.collection.storage.segments import SEGMENT_ROWS
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.stages.arrays import Array, Ids, Vectors, batched, blocks
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import rank
from pictier.stages.threads import thread_count

# More queries would together need most of the vectors, and are faster with all at hand.
_MOST_SKETCHED_QUERIES = 32
_VALUES_AT_ONCE = 2**25
_ROWS_BETWEEN_LIMITS = 4096
_SPARE_SEEDS = 16
_MOST_THREADS = 8  # each holds a segment's sketches
_MOST_WAITING_BOUNDS = 2**24


def nearest_pictures(
    snapshot: Snapshot, queries: Embeddings, k: int, level: int | None = None
) -> tuple[Array, Ids]:
    """Distances and pictures (Q, k), in (distance, picture) order, by both levels or by one."""
    levels = list(snapshot.segments.levels) if level is None else [level]
    has_featureless = len(snapshot.colours[0]) > 0 or queries.featureless.mask.any()
    xs = [queries.by_level[own] for own in levels]
    search = _Search(
        snapshot,
        levels,
        xs,
        queries.featureless if has_featureless else None,
        k,
        snapshot.state.settings.index.l1,
    )
    return search.run(by_graphs=bool(snapshot.state.graphs) and not queries.featureless.mask.any())


def nearest_to_words(snapshot: Snapshot, words: Vectors, k: int, level: int) -> tuple[Array, Ids]:
    """Words lie far from all pictures, where a graph of those would lose its way."""
    return _Search(snapshot, [level], [words], None, k, l1=False).run(by_graphs=False)


class _Search:
    """With `featureless`, that of the queries, such images are set apart."""

    def __init__(
        self,
        snapshot: Snapshot,
        levels: list[int],
        queries: list[Vectors],
        featureless: Featureless | None,
        k: int,
        l1: bool,
    ) -> None:
        self.snapshot, self.segments, self.levels = snapshot, snapshot.segments, levels
        self.queries, self.featureless, self.l1 = queries, featureless, l1
        self.reaches = [snapshot.state.reaches[level] for level in levels]
        self.k = min(k, len(self.segments))
        self.distances = np.full((len(queries[0]), self.k), np.inf, np.float32)
        self.pictures = np.full(self.distances.shape, -1)
        self.measured_queries = self._apart(queries, featureless)

    def run(self, by_graphs: bool) -> tuple[Array, Ids]:
        if len(self.distances) > _MOST_SKETCHED_QUERIES or not self.segments.sketchers:
            slots, width = self.segments.all_slots(), sum(x.shape[1] for x in self.queries)
            for part in blocks(len(slots), max(1, _VALUES_AT_ONCE // width)):
                self._measure(slots[part])
        elif by_graphs and len(proposed := self._proposed()) >= self.k:
            self._measure(proposed)
            self._scan(self.snapshot.state.graphs_end)
        else:
            self._scan(0)
        return self.distances, self.pictures

    def _proposed(self) -> Ids:
        state = self.snapshot.state
        count = max(state.settings.index.engine_arguments["search_effort"], 2 * self.k)
        proposed = [
            proposed_slots(
                self.snapshot.folder / state.graphs[level], self.segments.sketchers[level].points(x), count
            )
            for level, x in zip(self.levels, self.queries, strict=True)
        ]
        slots = np.unique(np.concatenate(proposed))
        own = self.segments.rows.keys() & set((slots // SEGMENT_ROWS).tolist())
        return slots[np.isin(slots, np.concatenate([slots[:0], *map(self.segments.live_slots, own)]))]

    def _scan(self, first_slot: int) -> None:
        """Each segment's likeliest rows are measured at once. The others wait, as the limits only fall."""
        waiting: list[tuple[Ids, Array]] = []
        for slots, bounds in self._bounds(first_slot):
            seeds = np.zeros(len(slots), bool)
            seeds[
                bounds.argpartition(depth := min(self.k + _SPARE_SEEDS, len(slots)) - 1)[:, : depth + 1]
            ] = True
            self._measure(slots[seeds & self._may_win(bounds)])
            rest = ~seeds & self._may_win(bounds)
            waiting.append((slots[rest], bounds[:, rest]))
            if sum(bounds.size for _, bounds in waiting) > _MOST_WAITING_BOUNDS:
                self._settle(waiting)
        self._settle(waiting)

    def _settle(self, waiting: list[tuple[Ids, Array]]) -> None:
        while waiting:
            slots, bounds = waiting.pop()
            for part in blocks(len(slots), _ROWS_BETWEEN_LIMITS):
                self._measure(slots[part][self._may_win(bounds[:, part])])

    def _bounds(self, first_slot: int) -> Iterator[tuple[Ids, Array]]:
        """For a few segments at a time, each on its own core."""
        segments = [segment for segment in self.segments.rows if segment >= first_slot // SEGMENT_ROWS]
        featureless = self.snapshot.colours[0]

        def of_segment(segment: int) -> tuple[Ids, Array]:
            slots = self.segments.live_slots(segment)
            slots, by_level = slots[slots >= first_slot], []
            for level, x, reach in zip(self.levels, self.queries, self.reaches, strict=True):
                bounds = self.segments.sketchers[level].lower_bounds(
                    self.segments.sketches(segment, level), x
                )
                by_level.append(bounds[:, slots % SEGMENT_ROWS])
                if self.featureless is not None:
                    unlike = self.featureless.mask[:, None] != np.isin(slots, featureless)
                    by_level[-1] = np.maximum(by_level[-1], unlike * np.float32(0.999 * reach))
            return slots, np.sqrt(by_level[0]) * np.sqrt(by_level[-1])

        with ThreadPoolExecutor(threads := min(thread_count(), _MOST_THREADS)) as pool:
            for some in batched(segments, threads):
                yield from (found for found in pool.map(of_segment, some) if len(found[0]))

    def _may_win(self, bounds: Array) -> Array:
        return np.asarray((bounds <= self.distances[:, -1:]).any(axis=0))

    def _measure(self, slots: Ids) -> None:
        if not len(slots):
            return
        read = [self.segments.read(level, slots) for level in self.levels]
        pictures, xs = read[0][0], [x for _, x in read]
        xs = self._apart(xs, None if self.featureless is None else self.snapshot.featureless(slots))
        if (np.diff(pictures) < 0).any():  # ties go to the earlier row
            order = pictures.argsort()
            pictures, xs = pictures[order], [x[order] for x in xs]
        queries = self.measured_queries
        distances, rows = rank((xs[0], xs[-1]), (queries[0], queries[-1]), min(self.k, len(slots)), self.l1)
        distances, pictures = (
            np.hstack([self.distances, distances]),
            np.hstack([self.pictures, pictures[rows]]),
        )
        best = np.lexsort((pictures, distances))[:, : self.k]
        self.distances, self.pictures = (np.take_along_axis(each, best, 1) for each in (distances, pictures))

    def _apart(self, xs: list[Vectors], featureless: Featureless | None) -> list[Vectors]:
        return xs if featureless is None else list(map(featureless.set_apart, xs, self.reaches))
