"""Keeps the memory of a large job to what its current step needs, and quick to allocate."""

import ctypes
import mmap
import platform
import tempfile
import weakref
from pathlib import Path

import numpy as np

from pictier.stages.arrays import Array, Ids

_LARGE_BYTES = 2**26
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def on_disk(x: Array, folder: Path) -> Array:
    """A large array as a read-only map of a nameless file, which takes memory only while it is read."""
    if x.nbytes < _LARGE_BYTES:
        return x
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(np.ascontiguousarray(x).data)
        file.flush()
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return np.frombuffer(mapped, x.dtype).reshape(x.shape)


def release_memory(*arrays: Array) -> None:
    """If these are large, gives back the maps' pages, and what glibc keeps of freed memory."""
    if sum(x.nbytes for x in arrays) >= _LARGE_BYTES and platform.libc_ver()[0] == "glibc":
        for mapped in _maps:
            mapped.madvise(mmap.MADV_DONTNEED)
        trim_heap()


def copy_of_rows(x: Array, rows: Ids) -> Array:
    """Even a few scattered rows bring most of a map into memory, so no other is there meanwhile."""
    release_memory(x)
    copy = x[rows]
    release_memory(x)
    return copy


def reuse_freed_memory() -> None:
    """glibc gives each freed image back to the system, and pays page faults for the next.

    It stops once it has freed a larger block than those, of up to 32 MB.
    """
    np.empty(31 << 20, np.uint8)


def trim_heap() -> None:
    """Gives back what glibc keeps of freed memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
