"""Vectors in files that are only appended to. The catalogue says how much of each file counts.

A slot is a segment's number times 2¹⁶, plus a row in it. Rows are read, not mapped, so that each is checked,
and so that memory and address space stay small.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from pictier.pipeline.collection.storage.schema import SegmentRow
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.cache import MemoryCache
from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.index.embeddings import Embeddings, Featureless, diameter_of
from pictier.stages.index.quantised_bounds import Sketcher

if TYPE_CHECKING:
    from pictier.stages.index.category_metric import CategoryMetric

SEGMENT_ROWS = 2**16
_SAMPLE_ROWS = 4096  # that a sketcher learns from
_ROWS_AT_ONCE = 8192
_ROWS_READ_AT_ONCE = 512  # so that their buffers are used again, as fresh memory costs more than reading
_LARGEST_GAP = 4  # rows that are read rather than skipped
_UNPACKED = MemoryCache(1)


class Segments:
    def __init__(self, folder: Path, state: State, rows: Sequence[SegmentRow]) -> None:
        self._folder, self._state = folder, state
        self.rows = {row.id: row for row in rows}
        self._rows_at_start = dict(self.rows)

    def __len__(self) -> int:
        return sum(row.length - len(row.dead) // 2 for row in self.rows.values())

    @property
    def levels(self) -> range:
        return range(len(self._state.widths))

    @property
    def sketched_levels(self) -> range:
        """The learned metric's vectors are not stored, but are sketched as one more level."""
        return range(len(self.levels) + (self.metric is not None))

    @cached_property
    def metric(self) -> CategoryMetric | None:
        from pictier.stages.index.category_metric import CategoryMetric

        return CategoryMetric.from_state(self._learned)

    @cached_property
    def sketchers(self) -> list[Sketcher]:
        """Of each sketched level, or none before the first `sketch`."""
        return _sketchers_in(self._learned)

    @cached_property
    def _learned(self) -> dict[str, Array]:
        return _learned_in(self._folder, self._state.sketchers)

    def live_slots(self, segment: int) -> Ids:
        row = self.rows[segment]
        return segment * SEGMENT_ROWS + np.delete(np.arange(row.length), np.frombuffer(row.dead, "<u2"))

    def all_slots(self) -> Ids:
        return np.concatenate([np.empty(0, np.int64), *map(self.live_slots, self.rows)])

    def sample(self, count: int) -> Ids:
        """Live slots in their order: all of them, or a seeded draw."""
        slots = self.all_slots()
        return slots[
            np.sort(np.random.default_rng(0).choice(len(slots), min(count, len(slots)), replace=False))
        ]

    def read(self, level: int, slots: Ids) -> tuple[Ids, Vectors]:
        """The slots' pictures, and their vectors."""
        pictures = np.empty(len(slots), np.int64)
        x = np.empty((len(slots), self._state.widths[level]), np.float32)
        order = np.argsort(slots, kind="stable")
        for segment, places in _by_segment(slots[order]):
            for rows in (order[places][part] for part in blocks(len(places), _ROWS_READ_AT_ONCE)):
                records = self._records(segment, level, slots[rows] % SEGMENT_ROWS)
                pictures[rows], x[rows] = records["picture"], records["vector"]
        return pictures, x

    def to_sketch(self, slots: Ids) -> list[Vectors]:
        """The slots' vectors at each sketched level."""
        return self._with_learned([self.read(level, slots)[1] for level in self.levels])

    def sketches(self, segment: int, level: int) -> Array:
        """Of all its rows, live or dead."""
        path, row, dtype = self._sketch_file(segment, level), self.rows[segment], self.sketchers[level].dtype
        content = np.fromfile(path, np.uint8, row.length * dtype.itemsize)
        if xxh3_64_hexdigest(content.data) != row.checksums.split()[level]:
            raise files.DamagedFile(f"{path.name} does not match its checksum")
        return content.view(dtype)

    def append(self, pictures: Ids, xs: Sequence[Vectors]) -> Ids:
        """The slots of these pictures' vectors, which are given for each level."""
        state = self._state
        state.widths = state.widths or [x.shape[1] for x in xs]
        state.reaches = np.maximum(state.reaches or 0, [diameter_of(x) for x in xs]).tolist()
        slots: list[int] = []
        while len(slots) < len(pictures):
            row = self._open_segment()
            part = slice(len(slots), len(slots) + SEGMENT_ROWS - row.length)
            slots += self._append_to(row, pictures[part], [x[part] for x in xs])
        return np.array(slots, np.int64)

    def discard(self, slots: Ids) -> None:
        ordered = np.sort(slots)
        for segment, places in _by_segment(ordered):
            row = self.rows[segment]
            dead = np.union1d(np.frombuffer(row.dead, "<u2"), ordered[places] % SEGMENT_ROWS)
            self.rows[segment] = row._replace(dead=dead.astype("<u2").tobytes())

    def clear(self) -> None:
        self.rows = {}
        self._state.widths, self._state.reaches, self._state.sketchers = [], [], ""
        self.metric, self.sketchers = None, []

    def compact(self) -> Iterator[tuple[Ids, Ids]]:
        """Empties each segment of which a quarter is dead. Yields the pictures that move, and their slots."""
        wasteful = [row.id for row in self.rows.values() if 4 * (len(row.dead) // 2) >= row.length]
        if self._state.next_segment - 1 in wasteful:
            self._state.next_segment += 1  # so that nothing more goes into it
        for segment in wasteful:
            live = self.live_slots(segment)
            for part in blocks(len(live), _ROWS_AT_ONCE):
                read = [self.read(level, live[part]) for level in self.levels]
                yield read[0][0], self.append(read[0][0], [x for _, x in read])
            del self.rows[segment]

    @property
    def has_outgrown_sketchers(self) -> bool:
        if self._state.sketchers and self.rows == self._rows_at_start:  # the last change saw to it
            return False
        if self.metric:
            return self.metric.is_outgrown_by(len(self))
        learned_from = self._state.sketchers_from
        return not self._state.sketchers or (learned_from < _SAMPLE_ROWS and len(self) > 2 * learned_from)

    def sketch(self, metric: CategoryMetric | None) -> None:
        """Takes up the metric, learns the sketchers anew, and sketches every row."""
        self.metric = metric
        self.sketchers = list(map(Sketcher.fit, self.to_sketch(self.sample(_SAMPLE_ROWS))))
        arrays = {
            f"{n}.{name}": v for n, each in enumerate(self.sketchers) for name, v in each._asdict().items()
        }
        arrays |= metric.get_state() if metric else {}
        name = files.write_checked(self._folder, files.pack_arrays(arrays), ".npz").name
        self._state.sketchers_from = len(self)
        if name == self._state.sketchers:
            return
        self._state.sketchers = name
        for row in self.rows.values():
            slots = row.id * SEGMENT_ROWS + np.arange(row.length)
            parts = [
                self._sketched(self.to_sketch(slots[part])) for part in blocks(len(slots), _ROWS_AT_ONCE)
            ]
            sketches = list(map(np.concatenate, zip(*parts, strict=True)))
            self.rows[row.id] = row._replace(checksums=self._write_sketches(row.id, 0, sketches))

    def sizes(self) -> dict[str, int]:
        """The least size of each file in use."""
        sizes = {self._state.sketchers: 1}
        for row in self.rows.values():
            for level in self.levels:
                sizes[self._vector_file(row.id, level).name] = row.length * self._dtype(level).itemsize
            for level, size in enumerate(_sketch_bytes(self._folder, self._state.sketchers)):
                sizes[self._sketch_file(row.id, level).name] = row.length * size
        return sizes

    def verify(self) -> None:
        """Reads every row."""
        for row in self.rows.values():
            for level in range(len(self.sketchers)):
                self.sketches(row.id, level)
            for level, part in product(self.levels, blocks(row.length, _ROWS_AT_ONCE)):
                self._records(row.id, level, np.arange(part.start, part.stop))

    def _open_segment(self) -> SegmentRow:
        last = self.rows.get(self._state.next_segment - 1)
        if last is None or last.length == SEGMENT_ROWS:
            last = SegmentRow(self._state.next_segment)
            self._state.next_segment += 1
        return last

    def _append_to(self, row: SegmentRow, pictures: Ids, xs: Sequence[Vectors]) -> range:
        first = row.id * SEGMENT_ROWS + row.length
        slots, sketches = range(first, first + len(pictures)), []
        for level, x in enumerate(xs):
            records = np.zeros(len(x), self._dtype(level))
            records["picture"], records["vector"] = pictures, x
            records["checksum"] = _checksums(records, slots)
            _write_from(self._vector_file(row.id, level), row.length, records)
        for level, new in enumerate(self._sketched(self._with_learned(xs)) if self.sketchers else ()):
            sketches.append(np.concatenate([self.sketches(row.id, level), new]) if row.length else new)
        checksums = self._write_sketches(row.id, row.length, sketches)
        self.rows[row.id] = row._replace(length=row.length + len(slots), checksums=checksums)
        return slots

    def _with_learned(self, xs: Sequence[Vectors]) -> list[Vectors]:
        # A featureless image is in truth farther than this, so its bounds hold.
        images = Embeddings.from_levels(xs, Featureless.none(len(xs[0])))
        return [*xs, self.metric.transform(images)] if self.metric else list(xs)

    def _sketched(self, xs: Sequence[Vectors]) -> list[Array]:
        return [sketcher.sketch(x) for sketcher, x in zip(self.sketchers, xs, strict=True)]

    def _write_sketches(self, segment: int, start: int, sketches: Sequence[Array]) -> str:
        """Those of each level, from the row `start` on. Returns their checksums."""
        for level, rows in enumerate(sketches):
            _write_from(self._sketch_file(segment, level), start, rows[start:])
        return " ".join(xxh3_64_hexdigest(rows.view(np.uint8).data) for rows in sketches)

    def _records(self, segment: int, level: int, places: Ids) -> Array:
        """`places` ascend."""
        path, dtype = self._vector_file(segment, level), self._dtype(level)
        gaps = np.diff(places, prepend=-_LARGEST_GAP - 2)
        starts = gaps > _LARGEST_GAP + 1
        positions = np.cumsum(np.where(starts, 1, gaps)) - 1
        spans = np.zeros(positions[-1] + 1, dtype)
        bounds = (np.append(positions[starts], len(spans)) * dtype.itemsize).tolist()
        content = memoryview(spans.view(np.uint8).data)
        _read_into(
            path, (places[starts] * dtype.itemsize).tolist(), [content[a:b] for a, b in pairwise(bounds)]
        )
        records = spans if (gaps[1:] == 1).all() else spans[positions]
        if (records["checksum"] != _checksums(records, (segment * SEGMENT_ROWS + places).tolist())).any():
            raise files.DamagedFile(f"a row of {path.name} does not match its checksum")
        return records

    def _dtype(self, level: int) -> np.dtype:
        return np.dtype(
            [("checksum", "<u8"), ("picture", "<i8"), ("vector", "<f4", (self._state.widths[level],))]
        )

    def _vector_file(self, segment: int, level: int) -> Path:
        return self._folder / f"{segment:06d}-{level}.vectors"

    def _sketch_file(self, segment: int, level: int) -> Path:
        return self._folder / f"{segment:06d}-{level}-{self._state.sketchers[:16]}.sketches"


def _learned_in(folder: Path, name: str) -> dict[str, Array]:
    """Checked every time, as that is quick. The file is named by its content, so it is unpacked once."""
    if not name:
        return {}
    return _UNPACKED.get(name, partial(files.unpack_arrays, files.read_checked(folder / name)))


def _sketchers_in(learned: dict[str, Array]) -> list[Sketcher]:
    levels = range(sum(name.endswith(".axes") for name in learned))
    return [Sketcher(*(learned[f"{level}.{name}"] for name in Sketcher._fields)) for level in levels]


@lru_cache(16)  # every change asks, and the file is named by its content
def _sketch_bytes(folder: Path, name: str) -> list[int]:
    """The size of a sketch at each level."""
    return [sketcher.dtype.itemsize for sketcher in _sketchers_in(_learned_in(folder, name))]


def _by_segment(slots: Ids) -> Iterator[tuple[int, Ids]]:
    """Each segment, with the indexes of its slots among these, which must ascend."""
    segments, starts = np.unique(slots // SEGMENT_ROWS, return_index=True)
    return zip(segments.tolist(), np.split(np.arange(len(slots)), starts)[1:], strict=True)


def _checksums(records: Array, slots: Sequence[int]) -> Array:
    """Of each record but its checksum field. The slot seeds it, so a row in a wrong place fails too."""
    content, size = memoryview(records.view(np.uint8).data), records.itemsize
    sums = (xxh3_64_intdigest(content[n * size + 8 : (n + 1) * size], slot) for n, slot in enumerate(slots))
    return np.fromiter(sums, np.uint64, len(records))


def _read_into(path: Path, offsets: list[int], buffers: list[memoryview]) -> None:
    with path.open("rb", buffering=0) as file:
        if len(offsets) > 1 and hasattr(os, "posix_fadvise"):  # so that the disk works on all at once
            for offset, buffer in zip(offsets, buffers, strict=True):
                os.posix_fadvise(file.fileno(), offset, len(buffer), os.POSIX_FADV_WILLNEED)
        for offset, buffer in zip(offsets, buffers, strict=True):
            file.seek(offset)
            while buffer and (count := file.readinto(buffer)):
                buffer = buffer[count:]


def _write_from(path: Path, start: int, records: Array) -> None:
    """Overwrites anything that an interrupted change has left there."""
    with path.open("r+b" if start else "wb") as file:
        file.seek(start * records.itemsize)
        file.write(records.view(np.uint8).data)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
