"""Pictures small enough to embed in a page."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import PIL.Image

from pictier.pipeline.report.page import image_uri
from pictier.stages.arrays import Image, Load
from pictier.stages.errors import PictierError

_THREADS = 4  # each may hold a full-size image


def thumbnails(loaders: Sequence[Load], side: int) -> list[str | None]:
    """Data URIs of pictures with at most side² pixels each; None where the file can no longer be read."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda load: _data_uri(load, side), loaders))


def _data_uri(load: Load, side: int) -> str | None:
    try:
        return image_uri(thumbnail(load(side), side), "webp")
    except (PictierError, OSError):
        return None


def thumbnail(pixels: Image, side: int, quality: int = 60) -> bytes:
    """WebP, with at most side² pixels."""
    image = PIL.Image.fromarray(pixels)
    longer = round(side * min(max(image.size) / min(image.size), 4) ** 0.5)
    image.thumbnail((longer, longer))
    encoded = io.BytesIO()
    # Compression would smear the few pixels of a tiny image, which the page enlarges.
    image.save(encoded, "WEBP", quality=quality, method=1, lossless=max(image.size) <= 32)
    return encoded.getvalue()
