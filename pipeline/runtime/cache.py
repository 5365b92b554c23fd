"""The cache on disk, and a small one in memory.

On disk, an entry is a folder `<stage>/<key>`. It holds a stage's whole output as `<checksum>.npz`, or a row
for each image in `rows.sqlite`, where a few can be looked up among millions. Anything
damaged counts as absent.
"""

import errno
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache, cachedmethod
from xxhash import xxh3_64_digest, xxh3_128_digest

from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array, batched
from pictier.stages.user_cache import CONVERTED_MODELS, LOCK, user_cache_folder

STAGES = ("extract", "codebook", "semantic_map", "index", CONVERTED_MODELS)
_UNWRITABLE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOENT}
_ROWS_FILE = "rows.sqlite"
_KEYS_IN_A_QUERY = 900  # older SQLite takes 999 parameters
_PREPARE_ROWS = """
PRAGMA page_size = 32768;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS rows (key BLOB UNIQUE, checksum BLOB, value BLOB);
"""

T = TypeVar("T")


class CacheEntry:
    """One stage's output for one key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> dict[str, Array] | None:
        for path in sorted(self.folder.glob("*.npz")):
            try:
                return files.unpack_arrays(files.read_checked(path))
            except files.DamagedFile:
                _discard(path)
        return None

    def write(self, arrays: Mapping[str, Array]) -> None:
        # The checksum shows what a power cut has damaged.
        files.write_checked(self.folder, files.pack_arrays(arrays), ".npz", durable=False)


class Usage(NamedTuple):
    stage: str
    entries: int
    size: int


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._told_unwritable = False

    @contextmanager
    def entry(self, stage: str, key: str) -> Iterator[CacheEntry | None]:
        """Holds the entry's lock, so that parallel jobs wait for one result instead of each computing it.

        None where the cache can't be written, as for a user without a home.
        """
        folder = self.folder / stage / key
        if not self._make_writable(folder):
            yield None
            return
        with _lock_of(folder, is_singleton=True):  # so that its holder may take it again
            os.utime(folder)  # pruning goes by last use
            for leftover in folder.glob(f"*{files.PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            yield CacheEntry(folder)

    def get_rows(self, key: str, ids: Sequence[str]) -> list[bytes | None]:
        """`key` must be a hash of all that a row depends on, but for its id."""
        row_keys = [_row_key(key, id_) for id_ in ids]

        def read(database: sqlite3.Connection) -> dict[bytes, bytes]:
            query = "SELECT key, checksum, value FROM rows WHERE key IN ({})"
            return {
                row_key: value
                for some in batched(row_keys, _KEYS_IN_A_QUERY)
                for row_key, checksum, value in database.execute(
                    query.format(",".join("?" * len(some))), some
                )
                if type(value) is bytes and checksum == xxh3_64_digest(row_key + value)
            }

        return list(map(self._with_rows(key, read).get, row_keys))

    def put_rows(self, key: str, values: Mapping[str, bytes]) -> None:
        keyed = ((_row_key(key, id_), value) for id_, value in values.items())
        rows = [(row_key, xxh3_64_digest(row_key + value), value) for row_key, value in keyed]

        def write(database: sqlite3.Connection) -> None:
            with database:
                database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)

        self._with_rows(key, write)

    def usage(self) -> list[Usage]:
        entries = {stage: self._entries(stage) for stage in STAGES}
        return [Usage(stage, len(found), sum(map(_size, found))) for stage, found in entries.items()]

    def prune(self, unused_days: float = 0) -> int:
        """Deletes the entries not used for that long, except any in use now. Returns the bytes freed."""
        freed = 0
        for folder in (folder for stage in STAGES for folder in self._entries(stage)):
            if folder.stat().st_mtime <= time.time() - unused_days * 86400:
                with suppress(TimeoutError):
                    freed += _delete(folder)
        return freed

    def _with_rows(self, key: str, work: Callable[[sqlite3.Connection], T]) -> T:
        with self.entry("extract", key) as entry:
            if entry is None:
                return work(self._nameless)
            path = entry.folder / _ROWS_FILE
            try:
                return _in_file(path, work)
            except sqlite3.DatabaseError:
                _discard(path)
                return _in_file(path, work)

    @cached_property
    def _nameless(self) -> sqlite3.Connection:
        """Where the cache can't be written, a nameless file keeps the rows while this object lives."""
        database = sqlite3.connect("")
        database.executescript(_PREPARE_ROWS)
        return database

    def _make_writable(self, folder: Path) -> bool:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if error.errno not in _UNWRITABLE:
                raise
        writable = os.access(folder, os.W_OK)
        if not writable and not self._told_unwritable:
            self._told_unwritable = True
            say(f"{self.folder} can't be written, so nothing is cached.")
        return writable

    def _entries(self, stage: str) -> list[Path]:
        # Only folders named as keys are ours, whatever folder the user pointed at.
        return [path for path in (self.folder / stage).glob("[0-9a-f]" * 32) if path.is_dir()]


class MemoryCache:
    """Keeps the last `size` results. Threads that want the same result wait for the one that computes it."""

    def __init__(self, size: int) -> None:
        self._results: LRUCache[str, Any] = LRUCache(size)
        self._computed = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return MemoryCache, (self._results.maxsize,)  # another process starts with none

    @cachedmethod(
        lambda self: self._results,
        key=lambda _self, inputs, _compute: fingerprint(inputs),
        condition=lambda self: self._computed,
    )
    def get(self, inputs: Any, compute: Callable[[], T]) -> T:
        """`inputs` are JSON-like values, which may hold arrays."""
        with self._computed:
            if 0 < self._results.maxsize <= len(self._results):
                self._results.popitem()  # before computing, as a result may be large
        return compute()


def experiments_cache(runs_dir: str | Path) -> Cache:
    return Cache(files.absolute(runs_dir) / "cache")


def user_cache() -> Cache:
    """The collections' cache."""
    return Cache(user_cache_folder())


def _lock_of(folder: Path, **options: Any) -> AbstractContextManager[Any]:
    from filelock import FileLock  # it imports asyncio, and most commands take no lock

    return FileLock(folder / LOCK, **options)


def _in_file(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    with files.disk_errors(path), closing(sqlite3.connect(path)) as database:
        database.executescript(_PREPARE_ROWS)
        return work(database)


def _row_key(key: str, row_id: str) -> bytes:
    return xxh3_128_digest((key + row_id).encode(errors="surrogatepass"))


def _discard(path: Path) -> None:
    say(f"A damaged cache file will be computed again: {path}")
    path.unlink()


def _delete(folder: Path) -> int:
    with _lock_of(folder, timeout=0):
        size = _size(folder)
        for path in _data_files(folder):
            path.unlink()
        shutil.rmtree(folder, ignore_errors=True)
        lock_is_left = folder.exists()  # Windows deletes no open file
    if lock_is_left:
        shutil.rmtree(folder, ignore_errors=True)
    return size


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in _data_files(folder))


def _data_files(folder: Path) -> list[Path]:
    return [*folder.glob("*.npz"), *folder.glob("*.sqlite*")]
