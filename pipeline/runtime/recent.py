"""Keeps the last few results in memory."""

from collections.abc import Callable
from typing import Any, TypeVar

from pictier.pipeline.runtime.files import fingerprint

T = TypeVar("T")


class Recent:
    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: dict[str, Any] = {}

    def get(self, inputs: Any, compute: Callable[[], T]) -> T:
        """Room is made before `compute` is called."""
        if not self._most:
            return compute()
        key = fingerprint(inputs)
        while key not in self._kept and len(self._kept) >= self._most:
            del self._kept[next(iter(self._kept))]
        found: T = self._kept.pop(key) if key in self._kept else compute()
        self._kept[key] = found
        return found
