"""The database of what `copies` and `check` have measured, so that they look only at new pictures.

All of it is derived from the images, so it lies beside the catalogue, and is made again if it is damaged.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from pictier.pipeline.collection.storage.database import CATALOGUE, CheckedTable
from pictier.pipeline.collection.storage.directory import INSPECTIONS, INSPECTIONS_LOCK, locked
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import pixel_settings_of
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.files import DamagedFile, disk_errors
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array
from pictier.stages.explore.copies import COPIES_VERSION
from pictier.stages.explore.copies.change_detection import Change
from pictier.stages.explore.copies.copy_sets import Compared, Pair
from pictier.stages.explore.copies.overlays import Flaw
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness
from pictier.stages.explore.copies.signature import SIGNATURE
from pictier.stages.explore.quality import QUALITY_VERSION

T = TypeVar("T")

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS measured (
    id INTEGER PRIMARY KEY, digest TEXT, quality BLOB, has_more INTEGER, camera_signs INTEGER,
    is_searched INTEGER, seal INTEGER
);
CREATE TABLE IF NOT EXISTS signatures (id INTEGER PRIMARY KEY, signature BLOB, seal INTEGER);
CREATE TABLE IF NOT EXISTS close_ups (id INTEGER PRIMARY KEY, pixels BLOB, seal INTEGER);
CREATE TABLE IF NOT EXISTS pairs (ids TEXT PRIMARY KEY, comparison TEXT, seal INTEGER);
"""


class Inspected(NamedTuple):
    id: int
    digest: str
    quality: bytes
    has_more: int  # this and the next are its `FileTraits`
    camera_signs: int
    is_searched: int = 0  # for copies, among the earlier ones


class _SignatureRow(NamedTuple):
    id: int
    signature: bytes


class _CloseUpRow(NamedTuple):
    id: int
    pixels: bytes


class _PairRow(NamedTuple):
    ids: str
    comparison: str


class Inspections:
    """Each change is committed at once, so that an interrupted command resumes."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._measured = CheckedTable(database, "measured", Inspected)
        self._signatures = CheckedTable(database, "signatures", _SignatureRow)
        self._close_ups = CheckedTable(database, "close_ups", _CloseUpRow)
        self._pairs = CheckedTable(database, "pairs", _PairRow)

    def measured(self) -> list[Inspected]:
        return list(self._measured.select("ORDER BY id"))

    def signatures(self) -> Array:
        """A row for each of the `measured`."""
        signatures, count = np.empty(self._measured.count(), SIGNATURE), 0
        for count, row in enumerate(self._signatures.select(f"ORDER BY id LIMIT {len(signatures)}"), 1):
            signatures[count - 1] = np.frombuffer(row.signature, SIGNATURE)[0]
        if count < len(signatures):
            raise DamagedFile("a signature is missing")
        return signatures

    def close_ups(self, numbers: Sequence[int]) -> dict[int, Array]:
        """The stored close-ups of these pictures. Only those in a large group of similar ones have one."""
        return {row.id: np.frombuffer(row.pixels, np.uint8) for row in self._close_ups.among("id", numbers)}

    def add_close_ups(self, close_ups: Mapping[int, Array]) -> None:
        with self._database:
            self._close_ups.put(_CloseUpRow(number, pixels.tobytes()) for number, pixels in close_ups.items())

    def compared(self) -> dict[Pair, Comparison]:
        found = {}
        for row in self._pairs.select():
            (a, b), (likeness, pose, (first, second), brighter, recoloured, change) = map(json.loads, row)
            flaws = Flaw(first), Flaw(second)
            found[a, b] = Comparison(
                Likeness(likeness), np.array(pose), flaws, brighter, recoloured, Change(change)
            )
        return found

    def add(self, pictures: Sequence[tuple[str, Array, tuple[bool, int], Array]]) -> None:
        """Stores each picture's digest, quality, `FileTraits` and signature."""
        first = 1 + next((row.id for row in self._measured.select("ORDER BY id DESC LIMIT 1")), -1)
        with self._database:
            for number, (digest, quality, traits, signature) in enumerate(pictures, first):
                self._measured.put([Inspected(number, digest, quality.tobytes(), *map(int, traits))])
                self._signatures.put([_SignatureRow(number, signature.tobytes())])

    def add_comparisons(self, compared: Compared, searched: Sequence[Inspected] = ()) -> None:
        """Stores comparisons, and marks the pictures whose search for duplicates is complete."""
        with self._database:
            self._pairs.put(
                _PairRow(json.dumps(pair), json.dumps([found.likeness, found.pose.tolist(), *found[2:]]))
                for pair, found in compared.items()
            )
            self._measured.change((row._replace(is_searched=1) for row in searched), "is_searched")

    def keep_only(self, digests: Container[str]) -> list[Inspected]:
        """Forgets all other pictures, and returns what is then `measured`.

        Their duplicates are searched again, as they may have lost a link.
        """
        rows: Mapping[int, Inspected] = {row.id: row for row in self.measured()}
        if not (gone := {number for number, row in rows.items() if row.digest not in digests}):
            return list(rows.values())
        pairs = [row for row in self._pairs.select() if gone.intersection(json.loads(row.ids))]
        partners = {number for row in pairs for number in json.loads(row.ids)} & rows.keys() - gone
        with self._database:
            self._pairs.drop(pairs)
            self._measured.drop(rows[number] for number in gone)
            self._close_ups.drop(_CloseUpRow(number, b"") for number in gone)
            self._signatures.drop(_SignatureRow(number, b"") for number in gone)
            self._measured.change(
                (rows[number]._replace(is_searched=0) for number in partners), "is_searched"
            )
        return self.measured()


def with_inspections(snapshot: Snapshot, use: Callable[[Inspections], T]) -> T:
    """The result of `use`, which starts again on an empty database if this one is damaged or outdated."""
    inputs = [COPIES_VERSION, QUALITY_VERSION, pixel_settings_of(snapshot.loading), vars(snapshot.loading)]
    version = int(fingerprint(inputs)[:7], 16)

    def attempt(path: Path | str) -> T:
        with disk_errors(Path(path)), closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] not in (0, version):
                raise DamagedFile("it is of another version")
            database.executescript(f"{_SCHEMA} PRAGMA user_version = {version}")
            return use(Inspections(database))

    with _locked_file(snapshot.folder) as path:
        try:
            return attempt(path or "")
        except (DamagedFile, sqlite3.DatabaseError, UnicodeDecodeError):
            if path:
                path.unlink()
            return attempt(path or "")


@contextmanager
def _locked_file(folder: Path) -> Iterator[Path | None]:
    """The database's file. It is in the user's cache if the collection is read-only or of format 1."""
    if os.access(folder, os.W_OK) and os.access(folder / CATALOGUE, os.W_OK):
        with locked(folder / INSPECTIONS_LOCK, folder):
            yield folder / INSPECTIONS
    else:
        with user_cache().entry("extract", fingerprint("inspections", str(folder))) as entry:
            yield entry.folder / INSPECTIONS if entry else None
