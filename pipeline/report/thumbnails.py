"""Pictures small enough to embed in a page."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pictier.pipeline.report.page import image_uri
from pictier.stages.arrays import Load
from pictier.stages.errors import PictierError
from pictier.stages.extract.thumbnail import thumbnail

_THREADS = 4  # each may hold a full-size image


def thumbnails(loaders: Sequence[Load], side: int) -> list[str | None]:
    """Data URIs of pictures with at most side² pixels each; None where the file can no longer be read."""
    return [image_uri(each, "webp") if each else None for each in encoded_thumbnails(loaders, side)]


def encoded_thumbnails(loaders: Sequence[Load], side: int) -> list[bytes | None]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda load: _encoded(load, side), loaders))


def _encoded(load: Load, side: int) -> bytes | None:
    try:
        return thumbnail(load(side), side)
    except (PictierError, OSError):
        return None
