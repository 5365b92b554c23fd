"""Whether a file still holds what it did, mostly without reading it."""

import os
import stat
import sys
from pathlib import Path

from xxhash import xxh3_64_intdigest

from pictier.pipeline.runtime.hashing import file_digest

_SAMPLED_BYTES = 4096


def stamp_of(path: str, status: os.stat_result) -> int:
    """Any write changes it, even one that keeps the size and sets the time back.

    Windows gives the time of creation as `st_ctime`. The file's id, and samples of its bytes, stand in there.
    """
    if sys.platform != "win32":
        return xxh3_64_intdigest(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()) >> 1
    parts = [f"{status.st_size} {status.st_mtime_ns} {status.st_ino}".encode()]
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        for start in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
            file.seek(start)
            parts.append(file.read(_SAMPLED_BYTES))
    return xxh3_64_intdigest(b"".join(parts)) >> 1


def status_of(path: str) -> os.stat_result:
    status = os.stat(path)  # noqa: PTH116 - making a Path would take longer
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "not a regular file")  # opening a pipe would wait for ever
    return status


def holds(path: str, digest: str, stamp: int | None = None, unstamped_until: int = 0) -> bool | None:
    """None if it can't be read. Without a stamp, a file is taken on trust if it is older than that time."""
    try:
        status = status_of(path)
        if stamp is None and max(status.st_mtime_ns, status.st_ctime_ns) < unstamped_until:
            return True
        return stamp == stamp_of(path, status) or file_digest(Path(path)) == digest
    except OSError:
        return None
