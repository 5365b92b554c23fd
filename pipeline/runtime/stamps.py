"""Whether a file still holds what it did, mostly without reading it."""

import sys
from pathlib import Path

from xxhash import xxh3_64_intdigest

from pictier.pipeline.runtime.filesystem import Status, member_at, open_file, status_of
from pictier.pipeline.runtime.filesystem.contents import Member
from pictier.pipeline.runtime.filesystem.streams import version_on_disk
from pictier.pipeline.runtime.hashing import content_digest
from pictier.stages.extract import UnreadableImage

_SAMPLED_BYTES = 4096


def version_of(status: Status) -> str:
    """What a stamp is made of, as far as that needs no reading."""
    return f"{status.st_size} {status.version}" if isinstance(status, Member) else version_on_disk(status)


def stamp_of(path: str, status: Status) -> int:
    """Any write changes it, even one that keeps the size and sets the time back.

    Windows gives the time of creation as `st_ctime`. The file's id, and samples of its bytes, stand in there.
    """
    if isinstance(status, Member) or sys.platform != "win32":
        return xxh3_64_intdigest(version_of(status).encode()) >> 1
    parts = [f"{status.st_size} {status.st_mtime_ns} {status.st_ino}".encode()]
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        for start in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
            file.seek(start)
            parts.append(file.read(_SAMPLED_BYTES))
    return xxh3_64_intdigest(b"".join(parts)) >> 1


def digest_of(path: str | Path) -> str:
    """The hash of a file's or a member's content."""
    if (member := member_at(path)) and member.digest:
        return member.digest
    with open_file(path) as file:
        return content_digest(file)


def holds(path: str, digest: str, stamp: int | None = None, unstamped_until: int = 0) -> bool | None:
    """None if it can't be read. Without a stamp, a file is taken on trust if it is older than that time."""
    try:
        status = status_of(path)
        if (
            stamp is None
            and not isinstance(status, Member)
            and max(status.st_mtime_ns, status.st_ctime_ns) < unstamped_until
        ):
            return True
        return stamp == stamp_of(path, status) or digest_of(path) == digest
    except (OSError, UnreadableImage):
        return None
