"""The bytes that were last inflated or downloaded, which are kept in memory and never on disk."""

import threading
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from cachetools import LRUCache

from pictier.pipeline.runtime.filesystem.contents import StoredFile
from pictier.stages.threads import core_count

SHARD_BYTES = 2**23  # of images that a thread takes from a stream in one turn
_SMALL_SET_BYTES = 2**28  # a set up to this size is kept whole; it is a seventh of a default build's peak
_ENTRY_BYTES = 200  # of a key and its place in the cache


class RecentBytes:
    """A small set stays whole, so it is read once however many stages need its images.

    Of a larger set, a stage would find nothing that the last one left. So only enough is kept for the threads
    of one stage to share a pass: a shard for each core, and two that wait.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.clear()

    def expect(self, files: Iterable[StoredFile]) -> None:
        """Counts these archives or objects as part of the set that is being read."""
        with self._lock:
            for file in files:
                if self._expected_bytes > _SMALL_SET_BYTES:
                    break
                self._expected_bytes += 0 if file in self._expected else file.size
                self._expected.add(file)

    def note_inflated(self, size: int) -> None:
        """A file that has inflated to this many bytes is no part of a small set, however well it packed."""
        with self._lock:
            if size > _SMALL_SET_BYTES:
                self._expected_bytes += size

    def start_set(self) -> None:
        with self._lock:
            self._expected, self._expected_bytes = set[StoredFile](), 0

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.get(key, (None,))[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock, suppress(ValueError):  # it is larger than the whole cache
            self._kept[key] = value, size
            is_small = 0 < self._expected_bytes <= _SMALL_SET_BYTES
            while not is_small and self._kept.currsize > self._least_room:
                self._kept.popitem()

    def clear(self) -> None:
        with self._lock:
            self._least_room = SHARD_BYTES * (core_count() + 2)
            self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(
                self._least_room + _SMALL_SET_BYTES, lambda kept: kept[1] + _ENTRY_BYTES
            )
            self.start_set()


recent = RecentBytes()
