"""A collection's vectors on disk, as the index searches them. A key is a slot, and an id a picture's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.segments import SEGMENT_ROWS, Segments
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.runtime import files
from pictier.stages.arrays import LAYOUT_VALUES, Array, Ids, Vectors, batched, blocks
from pictier.stages.index.embeddings import Embeddings, Featureless
from pictier.stages.index.engines.vectors import LazyVectors
from pictier.stages.threads import thread_count

if TYPE_CHECKING:
    from pictier.stages.index import HnswIndex
    from pictier.stages.index.category_metric import CategoryMetric

_MOST_THREADS = 8  # each holds a segment's sketches
_MOST_BYTES_CHECKED = 2**29  # of a graph, by a query; checking more would cost more than the graph saves
_FEWEST_OUTSIDE_GRAPHS = 1024


class SegmentStore:
    """Sketches bound each distance. With `index.engine=hnsw`, a saved graph of them proposes neighbours."""

    def __init__(self, folder: Path, catalogue: Catalogue, state: State, segments: Segments) -> None:
        self._folder, self._catalogue, self._state, self._segments = folder, catalogue, state, segments

    def __len__(self) -> int:
        return len(self._segments)

    @property
    def diameters(self) -> Sequence[float]:
        return self._state.reaches

    @property
    def l1(self) -> bool:
        return self._state.settings.index.l1

    @property
    def has_featureless(self) -> bool:
        return len(self._colours[0]) > 0

    @property
    def metric(self) -> CategoryMetric | None:
        return self._segments.metric

    def keys(self) -> Ids:
        return self._segments.all_slots()

    def read(self, level: int, keys: Ids) -> tuple[Ids, Vectors]:
        return self._segments.read(level, keys)

    def embeddings(self, slots: Ids) -> tuple[Ids, Embeddings]:
        """The slots' pictures, and their vectors."""
        read = [self.read(level, slots) for level in self._segments.levels]
        return read[0][0], Embeddings.from_levels([x for _, x in read], self.featureless(slots))

    def lazy_embeddings(self, slots: Ids) -> Embeddings:
        def vectors(level: int, some: Ids) -> Vectors:
            return self.read(level, some)[1]

        widths = enumerate(self._state.widths)
        levels = [LazyVectors(slots, width, partial(vectors, level)) for level, width in widths]
        return Embeddings.from_levels(levels, self.featureless(slots))

    def featureless(self, keys: Ids) -> Featureless:
        slots, colours = self._colours
        mask = np.isin(keys, slots)
        return Featureless.where(mask, colours[np.searchsorted(slots, keys[mask])])

    def forget_featureless(self) -> None:
        """After a change to the pictures' slots."""
        vars(self).pop("_colours", None)

    def lower_bounds(
        self, queries: Mapping[int, Vectors], first_key: int
    ) -> Iterator[tuple[Ids, list[Array]]]:
        """For a few segments at a time, each on its own core."""
        segments = self._segments
        if not segments.sketchers:  # as in a collection of format 1, so nothing can be ruled out
            slots = segments.all_slots()
            for block in (slots[part] for part in blocks(len(slots), SEGMENT_ROWS)):
                yield block, [np.zeros((len(x), len(block)), np.float32) for x in queries.values()]
            return

        def of_segment(segment: int) -> tuple[Ids, list[Array]]:
            slots = segments.live_slots(segment)
            slots = slots[slots >= first_key]
            bounds = (
                segments.sketchers[level].lower_bounds(segments.sketches(segment, level), x)
                for level, x in queries.items()
            )
            return slots, [each[:, slots % SEGMENT_ROWS] for each in bounds]

        wanted = [segment for segment in segments.rows if segment >= first_key // SEGMENT_ROWS]
        with ThreadPoolExecutor(threads := min(thread_count(), _MOST_THREADS)) as pool:
            for some in batched(wanted, threads):
                yield from (found for found in pool.map(of_segment, some) if len(found[0]))

    def propose(self, queries: Mapping[int, Vectors], k: int) -> tuple[Ids, int]:
        state, segments = self._state, self._segments
        if not state.graphs:
            return np.empty(0, np.int64), 0
        proposed = [
            self._engine.search_saved(self._checked_graph(level), segments.sketchers[level].points(x), 2 * k)
            for level, x in queries.items()
        ]
        slots = np.unique(np.concatenate(proposed))
        # Some may have been removed since the graph was made.
        holding = segments.rows.keys() & set((slots // SEGMENT_ROWS).tolist())
        live = np.concatenate([slots[:0], *map(segments.live_slots, holding)])
        return slots[np.isin(slots, live)], state.graphs_end

    def renew_graphs(self) -> None:
        """Until they are a fifth of all, later pictures are searched exactly, so an add stays small."""
        state, segments = self._state, self._segments
        outside = np.count_nonzero(segments.all_slots() >= state.graphs_end)
        if not state.graphs or outside > max(_FEWEST_OUTSIDE_GRAPHS, len(segments) / 5):
            state.graphs, last = (
                list(map(self._write_graph, segments.sketched_levels)),
                segments.rows[max(segments.rows)],
            )
            state.graphs_end = last.id * SEGMENT_ROWS + last.length

    def _write_graph(self, level: int) -> str:
        segments, sketcher = self._segments, self._segments.sketchers[level]

        def points(segment: int) -> tuple[Ids, Vectors]:
            slots = segments.live_slots(segment)
            return slots, sketcher.sketched_points(segments.sketches(segment, level)[slots % SEGMENT_ROWS])

        sample = sketcher.points(segments.to_sketch(segments.sample(SEGMENT_ROWS // 8))[level])
        graph = self._engine.saved_graph(sample, map(points, segments.rows))
        return files.write_checked(self._folder, graph.data, ".hnsw").name

    def _checked_graph(self, level: int) -> Path:
        path = self._folder / self._state.graphs[level]
        if not (size := path.stat().st_size):
            raise files.DamagedFile(f"{path.name} is empty")
        if size <= _MOST_BYTES_CHECKED and not files.is_whole(path):
            raise files.DamagedFile(f"{path.name} does not match its checksum")
        return path

    @property
    def _engine(self) -> HnswIndex:
        from pictier.stages.index import HnswIndex

        return HnswIndex(**self._state.settings.index.engine_arguments)

    @cached_property
    def _colours(self) -> tuple[Ids, Array]:
        """The slots of the featureless pictures, in their order, and their colours."""
        pictures = self._catalogue.pictures.featureless()
        colours = np.frombuffer(b"".join(picture.colours or b"" for picture in pictures), "<f4")
        return np.array([picture.slot for picture in pictures], np.int64), colours.reshape(-1, LAYOUT_VALUES)
