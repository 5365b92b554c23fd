"""Cached rows of single images. Unlike shards, a few can be looked up among millions."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from xxhash import xxh3_64_digest, xxh3_128_digest

from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.files import disk_errors, fingerprint

T = TypeVar("T")
_FILE = "rows.sqlite"
_PREPARE = """
PRAGMA page_size = 32768;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS rows (key BLOB UNIQUE, checksum BLOB, value BLOB);
"""


class RowCache:
    """`inputs` must hold all that a row depends on, but for its id. A damaged row counts as absent.

    Where the cache can't be written, a nameless file keeps the rows while this object lives.
    """

    def __init__(self, cache: Cache, inputs: Any) -> None:
        self._cache, self._key = cache, fingerprint("rows", inputs)

    def get(self, ids: Sequence[str]) -> list[bytes | None]:
        def value_of(database: sqlite3.Connection, key: bytes) -> bytes | None:
            row = database.execute("SELECT checksum, value FROM rows WHERE key = ?", [key]).fetchone()
            return (
                row[1] if row and type(row[1]) is bytes and row[0] == xxh3_64_digest(key + row[1]) else None
            )

        return self._use(lambda database: [value_of(database, _key_of(row_id)) for row_id in ids])

    def put(self, values: Mapping[str, bytes]) -> None:
        keyed = zip(map(_key_of, values), values.values(), strict=True)
        rows = [(key, xxh3_64_digest(key + value), value) for key, value in keyed]

        def write(database: sqlite3.Connection) -> None:
            with database:
                database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)

        self._use(write)

    @cached_property
    def _nameless(self) -> sqlite3.Connection:
        database = sqlite3.connect("")
        database.executescript(_PREPARE)
        return database

    def _use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._cache.entry("extract", self._key) as entry:
            if entry is None:
                return work(self._nameless)
            path = entry.folder / _FILE
            try:
                return _in_file(path, work)
            except sqlite3.DatabaseError:
                say(f"A damaged cache file will be computed again: {path}")
                path.unlink()
                return _in_file(path, work)


def _in_file(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    with disk_errors(path), closing(sqlite3.connect(path)) as database:
        database.executescript(_PREPARE)
        return work(database)


def _key_of(row_id: str) -> bytes:
    return xxh3_128_digest(row_id.encode(errors="surrogatepass"))
