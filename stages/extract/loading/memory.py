"""Keeps the threads of one process from decoding too many large images at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held = 0
        self._released = threading.Condition()
        self._queue = threading.Lock()  # else a stream of small images would keep a large one waiting

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        """Waits until `size` bytes are free. More than the limit are granted when no others are held."""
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
