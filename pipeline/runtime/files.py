"""Users' paths, and files that are whole or absent: atomic writes, checksums and packed arrays."""

import errno
import hashlib
import io
import os
import sqlite3
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pictier.stages.arrays import Array

PARTIAL_SUFFIX = ".partial"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", *WORKBOOK_SUFFIXES)
# Windows can't open a folder, and CIFS, Ceph and some FUSE file systems can't sync one.
_NO_FOLDER_SYNC = {errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
_DISK_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}


class DamagedFile(Exception):
    """A file's bytes don't match the checksum in its name."""


def user_path(path: str | Path) -> Path:
    # Path.expanduser raises on a name such as ~draft.
    return Path(os.path.expanduser(str(path)))  # noqa: PTH111


def encodable(name: str) -> str:
    """A file name that can be written as UTF-8: any byte that is not UTF-8 is spelled as \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def absolute(path: str | Path) -> Path:
    return Path(os.path.realpath(user_path(path)))


def write_atomically(path: Path, content: bytes | memoryview, durable: bool = True) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes the renames in a folder last through a power cut, where the system has a way."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _NO_FOLDER_SYNC:
            raise


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Gives SQLite's errors that are the disk's fault, and not the database's, as any file's would be."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if code := _DISK_ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            raise OSError(code, os.strerror(code), str(path)) from error
        raise


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def write_checked(folder: Path, content: bytes | memoryview, suffix: str, durable: bool = True) -> Path:
    """Writes a file that is named by its own checksum."""
    path = folder / (xxhash.xxh3_128_hexdigest(content) + suffix)
    if not is_whole(path):  # a reader may have it mapped, and then Windows lets nothing replace it
        write_atomically(path, content, durable)
    return path


def verify(path: Path, content: Any) -> None:
    if xxhash.xxh3_128_hexdigest(content) != path.stem:
        raise DamagedFile(f"{path.name} does not match its checksum")


def read_checked(path: Path) -> bytes:
    content = path.read_bytes()
    verify(path, content)
    return content


def pack_arrays(arrays: Mapping[str, Any], compress: bool = False) -> bytes:
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def with_array(packed: bytes, name: str, array: Array) -> bytes:
    """One more, uncompressed."""
    buffer = io.BytesIO(packed)
    with zipfile.ZipFile(buffer, "a") as archive, archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def unpack_arrays(content: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def is_whole(path: Path) -> bool:
    checksum: Any = xxhash.xxh3_128
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, checksum).hexdigest() == path.stem
    except FileNotFoundError:
        return False
