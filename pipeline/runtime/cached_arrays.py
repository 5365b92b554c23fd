"""Keeps slow results, as of a collection's vectors, in the user's cache for the next command that asks."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array
from pictier.stages.user_cache import user_cache_folder


def cached_arrays(inputs: Sequence[Any], compute: Callable[[], Sequence[Array]]) -> list[Array]:
    """The arrays that `compute` gives, or gave for the same inputs.

    `inputs` name the work and its version, and hold the very arrays that it reads. So nothing that happens
    to a collection can leave a result stale.
    """

    def named() -> dict[str, Array]:
        return {f"result_{place}": array for place, array in enumerate(compute())}

    arrays = _runner(user_cache_folder()).once("index", inputs, named).arrays
    return [arrays[f"result_{place}"] for place in range(len(arrays))]


@cache
def _runner(folder: Path) -> Runner:
    """One for all calls, so that it says only once that the cache can't be written."""
    return Runner(Cache(folder))
