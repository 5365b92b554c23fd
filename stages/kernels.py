"""How a kernel that Python calls is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, releasing the GIL, and cached on disk where numba has a folder that it can write."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # A read-only install, and no home. Not the temporary folder: a cache is code that
            # we run, and another user could put one there.
            return njit(nogil=True, **options)(function)

    return decorate
