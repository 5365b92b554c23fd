"""Keeps the last few results in memory."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pictier.pipeline.runtime.files import fingerprint

T = TypeVar("T")


class Recent:
    """Threads that want the same result wait for the one that makes it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: dict[str, tuple[threading.Lock, list[Any]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Recent, (self._most,)  # another process starts with none

    def get(self, inputs: Any, compute: Callable[[], T]) -> T:
        """Room is made before `compute` is called."""
        if not self._most:
            return compute()
        key = fingerprint(inputs)
        with self._lock:
            while key not in self._kept and len(self._kept) >= self._most:
                del self._kept[next(iter(self._kept))]
            making, made = self._kept[key] = self._kept.pop(key, (threading.Lock(), []))
        with making:
            if not made:
                made.append(compute())
        found: T = made[0]
        return found
