"""Whether a file still holds what it did, mostly without reading it."""

import os
import stat
from pathlib import Path

from xxhash import xxh3_64_intdigest

from pictier.pipeline.runtime.files import file_digest


def stamp_of(status: os.stat_result) -> int:
    """Any write changes it, even one that keeps the size and sets the time back."""
    return xxh3_64_intdigest(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()) >> 1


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
        return stamp == stamp_of(status) or file_digest(Path(path)) == digest
    except OSError:
        return None
