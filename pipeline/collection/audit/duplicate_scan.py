"""Finds a collection's duplicates: measures its new pictures, and compares them with the others."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.listing import unchanged_entries
from pictier.pipeline.collection.storage.inspections import Inspected, Inspections, with_inspections
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import LostImage, ReadingPlan, Source, read_ahead, with_bytes
from pictier.pipeline.model.copy_sets import compare_pairs
from pictier.pipeline.model.measurements import measure, measurements_key, unpacked
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Image
from pictier.stages.errors import PictierError
from pictier.stages.explore.copies import poses
from pictier.stages.explore.copies.candidate_pairs import by_pair, proposals
from pictier.stages.explore.copies.change_detection import Change
from pictier.stages.explore.copies.copy_sets import Compared, CopySet, Pair, SetFinder
from pictier.stages.explore.copies.fixed_scene_search import close_up_of, crowds, likely_copies
from pictier.stages.explore.copies.overlays import Flaw
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness
from pictier.stages.explore.copies.quick_comparison import COMPARED_SIDE
from pictier.stages.explore.copies.signature import SIGNED_SIDE
from pictier.stages.explore.quality import QUALITY
from pictier.stages.extract import Loading, UnreadableImage
from pictier.stages.extract.image_stats import inspect_and_load

MAX_SCANNED_FILES = 1_000_000  # files; each picture's signature is held at once
_QUIET_PICTURES = 200  # up to this many, no progress is shown
_SAME_FRAMING = 0.02  # the share of a side by which the corners of a mirrored or turned copy may be off


class ScannedPicture(NamedTuple):
    """A picture, with those of its files that can be reached."""

    picture: PictureRow
    files: list[FileRow]
    bytes: int

    @property
    def source(self) -> Source:
        return _source(self.files[0], self.picture.digest)

    @property
    def modified(self) -> float:
        """When its oldest file was written. Infinite if that is unknown."""
        return min(filesystem.modified_at(file.path) for file in self.files)


class DuplicateScan(NamedTuple):
    """The scan's result. A picture is known by its number among the stored `Inspections`."""

    pictures: dict[int, ScannedPicture]
    qualities: Array  # by number
    copy_sets: list[CopySet]
    compared: Compared

    def pairs(self, likeness: Likeness) -> list[Pair]:
        return [pair for pair, found in self.compared.items() if found.likeness == likeness]

    @property
    def file_count(self) -> int:
        return sum(len(picture.files) for picture in self.pictures.values())


def scan_duplicates(snapshot: Snapshot) -> DuplicateScan:
    """Only files that can be reached count, so that a deleted file is never the one to keep."""
    if (count := snapshot.catalogue.files.count()) > MAX_SCANNED_FILES:
        raise PictierError(
            f"copies, check and pick can handle {MAX_SCANNED_FILES:,} images at most, and this collection "
            f"has {count:,}."
        )
    reachable: dict[str, ScannedPicture] = {}
    away = []
    for file, picture in unchanged_entries(snapshot):
        try:
            size = filesystem.size_of(file.path)
            reachable.setdefault(picture.digest, ScannedPicture(picture, [], size)).files.append(file)
        except OSError:
            away.append(file.path)
    if away:
        say(
            f"Left out {counted(len(away), 'image')} whose files are unavailable. If they moved, add their "
            "new folder:",
            away,
        )
    digests = snapshot.catalogue.pictures.digests_with_vectors()
    return with_inspections(
        snapshot, lambda stored: _Scanner(stored, snapshot.loading, reachable).run(digests)
    )


class _Scanner:
    def __init__(self, stored: Inspections, loading: Loading, reachable: dict[str, ScannedPicture]) -> None:
        self._stored, self._loading, self._reachable = stored, _unresized(loading), reachable
        self._pictures: dict[int, ScannedPicture] = {}
        self._rows: dict[int, Inspected] = {}

    def run(self, digests: set[str]) -> DuplicateScan:
        rows = self._stored.keep_only(digests)
        if self._measure_new({row.digest for row in rows}):
            rows = self._stored.measured()
        self._pictures = pictures = {
            r.id: self._reachable[r.digest] for r in rows if r.digest in self._reachable
        }
        self._rows = {row.id: row for row in rows}
        self._search(rows)
        qualities = np.zeros(max(self._rows, default=-1) + 1, QUALITY)
        qualities[list(self._rows)] = np.frombuffer(b"".join(row.quality for row in rows), QUALITY)

        pixels = qualities["size"].prod(axis=1, dtype=np.int64).tolist()
        compared = {p: found for p, found in self._stored.compared().items() if pictures.keys() >= {*p}}
        derived = {
            self._derived(pair, found)
            for pair, found in compared.items()
            if found.likeness == Likeness.COPY and pixels[pair[0]] == pixels[pair[1]]
        }

        def rank(number: int) -> tuple[int, int, bool, int, str]:
            picture, camera_signs = pictures[number], self._rows[number].camera_signs
            return -pixels[number], -camera_signs, number in derived, -picture.bytes, picture.files[0].path

        finder = SetFinder(
            compared, lambda rough: self._compare({p: [rough[p]] for p in rough}, Likeness.NONE), rank
        )
        return DuplicateScan(pictures, qualities, finder.sets(), finder.compared)

    def _derived(self, pair: Pair, found: Comparison) -> int | None:
        """The newer of two copies of one size, if it only mirrors, turns or converts the older.

        Its further bytes then hold no further detail. Age decides nothing else, as copying a folder resets
        the files' times, and a heavily compressed copy might then replace its original.
        """
        times = {number: self._pictures[number].modified for number in pair}
        older, newer = sorted(pair, key=times.__getitem__)
        if not times[older] < times[newer] < math.inf:
            return None
        if poses.turn_near(found.pose, _SAME_FRAMING) not in (None, 0):  # 0 leaves it as it is
            return newer
        return newer if self._is_inflated(self._pictures[newer], self._pictures[older]) else None

    def _is_inflated(self, copy: ScannedPicture, original: ScannedPicture) -> bool:
        """Whether it has the very same pixels in a bulkier format, as a PNG that was saved from a JPEG."""
        both = copy, original
        if copy.bytes <= original.bytes or len({Path(each.files[0].path).suffix for each in both}) == 1:
            return False

        def compare() -> dict[str, bool]:
            first, second = (each.source.load(self._loading, None) for each in both)
            return {"equal": np.array_equal(first, second)}

        inputs = [measurements_key(self._loading), *(each.picture.digest for each in both)]
        with suppress(LostImage):
            return bool(Runner(user_cache()).once("equal_pixels", inputs, compare).arrays["equal"])
        return False

    def _measure_new(self, measured: set[str]) -> bool:
        """Returns whether there were any."""
        if not (digests := [digest for digest in self._reachable if digest not in measured]):
            return False
        cached = user_cache().get_rows(measurements_key(self._loading), digests)
        new = [(d, row or self._reachable[d].source) for d, row in zip(digests, cached, strict=True)]
        runner, ready, place = Runner(show_progress=len(new) > _QUIET_PICTURES), {}, 0
        # In their order, so that the result does not depend on the threads.
        largest = ReadingPlan.of(each for _, each in new if isinstance(each, Source)).largest_shard
        work = partial(_measure_shard, self._loading)
        for part, found in runner.spread("Inspecting", work, new, largest_shard=largest, pack=with_bytes):
            ready[part.start] = part.stop, found
            while place in ready:
                place, found = ready.pop(place)
                self._stored.add([(digest, *unpacked(row)) for digest, row in found])
        return True

    def _search(self, rows: list[Inspected]) -> None:
        waiting = [
            place for place, row in enumerate(rows) if not row.is_searched and row.id in self._pictures
        ]
        if not waiting:
            return
        proposed = by_pair(proposals(self._stored.signatures(), np.array(waiting)))
        guesses = {(rows[a].id, rows[b].id): rough for (a, b), rough in proposed.items()}
        new = {rows[place].id for place in waiting}
        unfinished = self._compare_new(guesses)
        unfinished |= self._compare_new({pair: [np.eye(3)] for pair in self._likely_copies_in_crowds(new)})
        self._stored.add_comparisons({}, [self._rows[number] for number in sorted(new - unfinished)])

    def _compare_new(self, guesses: Mapping[Pair, list[Array]]) -> set[int]:
        """Returns the later picture of each pair that could not be read."""
        known = self._stored.compared()
        guesses = {(a, b): rough for (a, b), rough in guesses.items() if not {(a, b), (b, a)} & known.keys()}
        return {later for _, later in guesses.keys() - self._compare(guesses, Likeness.SIMILAR).keys()}

    def _likely_copies_in_crowds(self, new: set[int]) -> Iterator[Pair]:
        alike = [pair for pair, found in self._stored.compared().items() if found.likeness]
        joined = [
            crowd.tolist()
            for crowd in crowds(max(self._rows) + 1, np.array(alike))
            if not new.isdisjoint(crowd)
        ]
        members = [number for crowd in joined for number in crowd if number in self._pictures]
        close_ups = self._stored.close_ups(members)
        missing = [number for number in members if number not in close_ups]
        runner, work = (
            Runner(show_progress=len(missing) > _QUIET_PICTURES),
            partial(_close_up_shard, self._loading),
        )
        for part, found in runner.spread("Looking closer", work, [self._pictures[n] for n in missing]):
            shard = {
                number: pixels
                for number, pixels in zip(missing[part], found, strict=True)
                if pixels is not None
            }
            self._stored.add_close_ups(shard)
            close_ups |= shard
        for crowd in joined:
            if seen := [number for number in crowd if number in close_ups]:
                pairs = likely_copies(np.array([close_ups[number] for number in seen]))
                yield from ((seen[a], seen[b]) for a, b in pairs if seen[b] in new)

    def _compare(self, guesses: Mapping[Pair, list[Array]], least_stored: Likeness) -> Compared:
        """Compares the pairs whose files can both be read, and stores those at least that alike."""
        pairs = [pair for pair in guesses if self._pictures.keys() >= {*pair}]
        tasks = [(self._pictures[a].source, self._pictures[b].source, guesses[a, b]) for a, b in pairs]
        runner, compared = Runner(show_progress=len(pairs) > _QUIET_PICTURES), dict[Pair, Comparison]()
        for part, found in compare_pairs(runner, self._loading, tasks):
            shard = {
                pair: self._with_traits(pair, comparison)
                for pair, comparison in zip(pairs[part], found, strict=True)
                if not isinstance(comparison, LostImage)
            }
            self._stored.add_comparisons(
                {
                    pair: comparison
                    for pair, comparison in shard.items()
                    if comparison.likeness >= least_stored
                }
            )
            compared |= shard
        return compared

    def _with_traits(self, pair: Pair, found: Comparison) -> Comparison:
        """Corrects a comparison of the first frames' pixels by the files' metadata."""
        a, b = (self._rows[number] for number in pair)
        if found.likeness == Likeness.COPY and (a.has_more or b.has_more):
            return found._replace(likeness=Likeness.VARIANT, change=Change.FRAMES)
        # A soft photo has no more detail than its smaller copy, but a camera's file is no enlargement.
        flaws = [
            flaw & ~Flaw.ENLARGED if row.camera_signs > other.camera_signs else flaw
            for flaw, row, other in zip(found.flaws, (a, b), (b, a), strict=True)
        ]
        return found._replace(flaws=(flaws[0], flaws[1]))


def load_unchanged(loading: Loading, file: FileRow, digest: str, side: int) -> Image:
    """The file's image, not resized for the descriptors. It must still have this digest."""
    try:
        return _source(file, digest).load(_unresized(loading), side)
    except LostImage as error:
        raise UnreadableImage("it is gone or has changed") from error


def _source(file: FileRow, digest: str) -> Source:
    return Source.of_file(file.path, file.stamp).with_digest(digest)


def _unresized(loading: Loading) -> Loading:
    return replace(loading, size=None)


def _measure_shard(
    loading: Loading, pictures: Sequence[tuple[str, Source | bytes]]
) -> list[tuple[str, bytes]]:
    """Each readable picture's digest and measurements. Some bring those from the cache, for a source."""
    found, sources = [], read_ahead(each for _, each in pictures if isinstance(each, Source))
    for digest, cached in pictures:
        if isinstance(cached, bytes):
            found.append((digest, cached))
            continue
        # After a failure, the next scan tries again.
        with suppress(UnreadableImage, LostImage, OSError):
            with next(sources).open() as (_, content):
                stats, image = inspect_and_load(content, loading, SIGNED_SIDE)
                row = measure(image, stats, content)
            found.append((digest, row))
    return found


def _close_up_shard(loading: Loading, pictures: Sequence[ScannedPicture]) -> list[Array | None]:
    def close_up(source: Source) -> Array | None:
        with suppress(LostImage):
            return close_up_of(source.load(loading, COMPARED_SIDE))
        return None

    return list(map(close_up, read_ahead(picture.source for picture in pictures)))
