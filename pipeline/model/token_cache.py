"""Keeps a model's patch tokens in the stage cache, so that a new codebook or split needs no new pass.

They are large, at 197 kB an image for DINOv2-small, so only those of a set of limited size are written.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.compute import LocalCompute
from pictier.pipeline.runtime.runner import Runner


class TokenCache(NamedTuple):
    cache: Cache
    is_written: bool

    def get_rows(self, key: str, ids: Sequence[str]) -> list[bytes | None]:
        return self.cache.get_rows(key, ids)

    def put_rows(self, key: str, values: Mapping[str, bytes]) -> None:
        if self.is_written:
            self.cache.put_rows(key, values)


def token_cache(runner: Runner, images: int) -> TokenCache | None:
    """For an extraction from that many images. A cluster's workers can't reach the cache."""
    if runner.cache and isinstance(runner.compute, LocalCompute):
        return TokenCache(runner.cache, images <= runner.token_images)
    return None
