"""Each archive's contents, listed once for each version and kept in the user's cache."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.compute import Compute, LocalCompute
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.filesystem.contents import Contents, RecentAnswers, SourceError, StoredFile
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.user_cache import user_cache_folder

_VERSION = 3  # of what a listing holds
_MEMBERS_IN_MEMORY = 1_000_000  # of the archives used last, at 400 bytes each; the others come from the cache
_QUIET_BYTES = 2**28  # listing fewer takes a few seconds, and is not announced

_listed: LRUCache[StoredFile, Contents] = LRUCache(
    _MEMBERS_IN_MEMORY, lambda contents: min(_MEMBERS_IN_MEMORY, 100 + len(contents.members))
)
_lock = threading.Lock()
_failures = RecentAnswers()  # or each member of a damaged archive would list it again
_compute: ContextVar[Compute | None] = ContextVar("compute", default=None)


def forget() -> None:
    _failures.clear()


def release() -> bool:
    """Returns whether any contents were in memory."""
    with _lock:
        had_any = bool(_listed)
        _listed.clear()
    return had_any


@contextmanager
def listing_on(compute: Compute) -> Iterator[None]:
    """Inside the block, `list_ahead` uses these workers, so that a cluster's head downloads no archive."""
    token = _compute.set(compute)
    try:
        yield
    finally:
        _compute.reset(token)


def contents_of(file: StoredFile) -> Contents:
    """Raises `SourceError` if the archive can't be read."""
    recent.expect([file])
    while True:
        with _lock:
            if (contents := _listed.get(file)) is not None:
                return contents
        _failures.attempt(file, lambda: None if _recall(file) else _keep(file, _list(file)))


def list_ahead(files: Sequence[StoredFile]) -> None:
    """Lists those that are new side by side. An error waits for `contents_of`."""
    recent.expect(files)
    new = [
        file for file in files if file not in _listed and not _failures.failure(file) and not _recall(file)
    ]
    if (size := sum(file.size for file in new)) > _QUIET_BYTES:
        say(f"Listing {counted(len(new), 'archive')} of {size / 1e9:,.1f} GB.")
    for place, outcome in (_compute.get() or LocalCompute()).map(_list, new, False) if new else ():
        with suppress(SourceError):
            _failures.attempt(new[place], partial(_keep, new[place], outcome))


def _list(file: StoredFile) -> Contents | SourceError:
    # Each is imported only now, so that commands on plain folders never wait for PyArrow.
    try:
        if file.path.lower().endswith(".parquet"):
            from pictier.pipeline.runtime.filesystem.parquet_files import list_parquet

            return list_parquet(file)
        if file.path.lower().endswith(".zip"):
            from pictier.pipeline.runtime.filesystem.zip_files import list_zip

            return list_zip(file)
        from pictier.pipeline.runtime.filesystem.tar_files import list_tar

        return list_tar(file)
    except SourceError as error:
        return error
    except FileNotFoundError:
        return SourceError(f"{file.path} was deleted while it was being read. Run again.")


def _recall(file: StoredFile) -> bool:
    """Brings its contents from the cache into memory, if they are there."""
    with _cache_at(user_cache_folder()).entry("extract", _key(file)) as entry:
        arrays = entry and entry.read()
    if arrays:
        with _lock:
            _listed[file] = Contents.loads(arrays["contents"].tobytes(), file)
    return bool(arrays)


def _keep(file: StoredFile, outcome: Contents | SourceError) -> None:
    if isinstance(outcome, SourceError):
        raise outcome
    with _cache_at(user_cache_folder()).entry("extract", _key(file)) as entry:
        if entry:
            entry.write({"contents": np.frombuffer(outcome.dumps(), np.uint8)})
    with _lock:
        _listed[file] = outcome


def _key(file: StoredFile) -> str:
    return fingerprint("contents", _VERSION, file)


@cache
def _cache_at(folder: Path) -> Cache:
    """One for each folder, so that it says only once that it can't be written."""
    return Cache(folder)
