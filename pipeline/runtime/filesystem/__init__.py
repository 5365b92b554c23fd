"""One tree of files, whether they lie on disk, in archives or in remote stores.

An archive is a folder, so `s3://bucket/pets.zip/cat/1.jpg` is a path like any other. These functions take
the place of those in `os`, which they try first: a file on disk costs no more than it does there.
"""

import errno
import gc
import io
import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from pictier.pipeline.runtime.filesystem import archives, stores, streams
from pictier.pipeline.runtime.filesystem.contents import Contents, Member, StoredFile
from pictier.pipeline.runtime.filesystem.locations import (
    ARCHIVE_SUFFIX,
    archive_names_in,
    is_archive_name,
    is_url,
)
from pictier.pipeline.runtime.filesystem.reading import read_member
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.pipeline.runtime.filesystem.streams import version_on_disk
from pictier.pipeline.runtime.memory import trim_heap

Status = os.stat_result | Member


class Entry(NamedTuple):
    """As `os.DirEntry`, for a folder that is not on disk."""

    name: str
    path: str
    member: Member | None

    def is_dir(self) -> bool:
        return self.member is None

    def is_file(self) -> bool:
        return self.member is not None

    def is_symlink(self) -> bool:
        return False


def refresh() -> None:
    """Forgets what the stores last said, and which archives failed. Each scan for changes starts with it."""
    stores.forget()
    archives.forget()
    recent.start_set()


def release() -> None:
    """Frees the memory that archives have taken. Their contents return from the cache if they are needed."""
    streams.release()
    if archives.release():
        gc.collect()
        trim_heap()


def status_of(path: str | Path) -> Status:
    """Of a regular file or a member. Raises `OSError`: a `SourceError` if an archive or store fails."""
    status = look_up(path)
    if status is None or (isinstance(status, os.stat_result) and not stat.S_ISREG(status.st_mode)):
        raise OSError(0, "not a regular file")  # opening a pipe would wait for ever
    return status


def look_up(path: str | Path, follow_links: bool = True) -> Status | None:
    """As `os.stat`, with None for a folder in an archive or a store."""
    try:
        return os.stat(path, follow_symlinks=follow_links)  # noqa: PTH116 - making a Path would take longer
    except OSError:
        if not is_url(path := str(path)) and not in_archive(path):
            raise
    # Outside the handler, whose error would replace the causes of a driver's own.
    if not (found := in_archive(path)) or not found[1]:
        return stores.look_up(path)
    file, name = found
    contents = archives.contents_of(file)
    if name not in contents.members and name not in contents.children:
        raise stores.not_found(path)
    return contents.member(name)


def size_of(path: str | Path) -> int:
    return status.st_size if (status := look_up(path)) else 0


def modified_at(path: str | Path) -> float:
    """When a file on disk was last written, in seconds. Infinite for any other, whose time is not kept."""
    try:
        return os.stat(path).st_mtime  # noqa: PTH116 - making a Path would take longer
    except OSError:
        return math.inf


def member_at(path: str | Path) -> Member | None:
    """None for a file on disk, which is not even asked for, and for one that is not there."""
    if is_url(path) or ARCHIVE_SUFFIX.search(str(path)):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return status if isinstance(status := look_up(path), Member) else None
    return None


def in_archive(path: str | Path) -> tuple[StoredFile, str] | None:
    """The archive that the path is or lies in, and its name there. The archive is not opened."""
    path = str(path)
    for start in archive_names_in(path):
        file = None
        with suppress(FileNotFoundError, NotADirectoryError):
            if is_url(start):
                file = (member := stores.look_up(start)) and member.file
            elif stat.S_ISREG((status := os.stat(start)).st_mode):  # noqa: PTH116
                file = StoredFile(start, status.st_size, version_on_disk(status))
        if file:
            return file, path[len(start) + 1 :].replace(os.sep, "/")
    return None


def contents_at(folder: str | Path) -> tuple[Contents, str] | None:
    """The contents that this folder is a part of, and its name in them. None for a folder on disk."""
    if found := in_archive(folder):
        return archives.contents_of(found[0]), found[1]
    return stores.list_folder(str(folder)) if is_url(folder) else None


def list_archives(paths: Iterable[Path]) -> None:
    """Lists these archives side by side, ahead of their use."""
    files: list[StoredFile] = []
    for path in paths:
        with suppress(OSError):  # its use will say why
            files += (in_archive(path) or ())[:1]
    archives.list_ahead(files)


def entries(folder: str | Path) -> Iterator[os.DirEntry[str] | Entry]:
    """As `os.scandir`."""
    if not (found := contents_at(folder)):
        with os.scandir(folder) as listing:
            yield from listing
        return
    contents, name = found
    if contents.member(name):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(folder))
    if not contents.children.get(name) and not is_archive(folder):
        raise stores.not_found(str(folder))
    for child in contents.children[name]:
        own = child.rpartition("/")[2]
        yield Entry(own, f"{folder}{os.sep}{own}", contents.member(child))


def exists(path: str | Path, follow_links: bool = False) -> bool:
    """As `os.path.lexists`. What is out of reach does not."""
    try:
        look_up(path, follow_links)
    except (OSError, ValueError):
        return False
    return True


def is_file(path: str | Path) -> bool:
    try:
        status_of(path)
    except (OSError, ValueError):
        return False
    return True


def is_archive(path: str | Path) -> bool:
    """An archive inside another is only a file."""
    with suppress(OSError, ValueError):
        return is_archive_name(str(path)) and (found := in_archive(path)) is not None and not found[1]
    return False


def is_folder(path: str | Path) -> bool:
    """An archive is one."""
    with suppress(OSError, ValueError):
        status = look_up(path)
        return (
            status is None
            or (isinstance(status, os.stat_result) and stat.S_ISDIR(status.st_mode))
            or is_archive(path)
        )
    return False


def open_file(path: str | Path) -> IO[bytes]:
    """Raises `OSError`, or `UnreadableImage` for a member that is too large or damaged."""
    return io.BytesIO(read_member(member)) if (member := member_at(path)) else Path(path).open("rb")
