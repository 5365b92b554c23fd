"""Keeps a process's threads from decoding too many large images at once, and tells when memory is short."""

import errno
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# How the decoders, torch's allocators, cuBLAS, ONNX Runtime and the C++ runtime word it.
_NO_MEMORY = re.compile(
    r"(out of|insufficient|not enough|allocate) memory"
    r"|alloc(ation)?[_ ](error|failed)|MEM_ERROR|bad[_ ]alloc",
    re.IGNORECASE,
)


class OverBudget(BaseException):
    """No `Exception`, which a decoder would blame on the file."""


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.largest = math.inf  # a larger request raises `OverBudget`
        self._held = 0
        self._released = threading.Condition()
        self._queue = threading.Lock()  # else a stream of small images would keep a large one waiting

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        """Waits until `size` bytes are free. More than the limit are granted when no others are held."""
        if size > self.largest:
            raise OverBudget
        with self._queue, self._released:
            self._released.wait_for(lambda: not self._held or self._held + size <= self.limit)
            self._held += size
        try:
            yield
        finally:
            with self._released:
                self._held -= size
                self._released.notify()


DECODING_BUDGET = MemoryBudget(2 << 30)


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return bool(_NO_MEMORY.search(str(error)))


def can_allocate(size: int) -> bool:
    """The bytes are never touched, so asking costs nothing."""
    try:
        np.empty(size, np.uint8)
    except MemoryError:
        return False
    return True
