"""The stage cache: `<stage>/<key>/<checksum>.npz`. A damaged file counts as absent."""

import errno
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import say
from pictier.stages.arrays import Array
from pictier.stages.user_cache import CONVERTED_MODELS, LOCK, user_cache_folder

STAGES = ("extract", "codebook", "semantic_map", "index", CONVERTED_MODELS)
_UNWRITABLE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOENT}


class CacheEntry:
    """One stage's output for one key: a single file, or shards of per-image rows."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> Iterator[dict[str, Array]]:
        for path in sorted(self.folder.glob("*.npz")):
            try:
                yield files.unpack_arrays(files.read_checked(path))
            except files.DamagedFile:
                say(f"A damaged cache file will be computed again: {path}")
                path.unlink()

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
        with FileLock(folder / LOCK):
            os.utime(folder)  # pruning goes by last use
            for leftover in folder.glob(f"*{files.PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            yield CacheEntry(folder)

    def usage(self) -> list[Usage]:
        entries = {stage: self._entries(stage) for stage in STAGES}
        return [Usage(stage, len(found), sum(map(_size, found))) for stage, found in entries.items()]

    def prune(self, unused_days: float = 0) -> int:
        """Deletes the entries not used for that long, except any in use now. Returns the bytes freed."""
        freed = 0
        for folder in (folder for stage in STAGES for folder in self._entries(stage)):
            if folder.stat().st_mtime <= time.time() - unused_days * 86400:
                with suppress(Timeout):
                    freed += _delete(folder)
        return freed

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


def experiments_cache(runs_dir: str | Path) -> Cache:
    return Cache(files.absolute(runs_dir) / "cache")


def user_cache() -> Cache:
    """The collections' cache."""
    return Cache(user_cache_folder())


def _delete(folder: Path) -> int:
    with FileLock(folder / LOCK, timeout=0):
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
