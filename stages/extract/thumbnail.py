"""A small picture for a page."""

import io

import PIL.Image

from pictier.stages.arrays import Image

THUMBNAIL_VERSION = 2


def thumbnail(pixels: Image, side: int, quality: int = 60) -> bytes:
    """WebP, with at most side² pixels."""
    image = PIL.Image.fromarray(pixels)
    longer = round(side * min(max(image.size) / min(image.size), 4) ** 0.5)
    image.thumbnail((longer, longer), PIL.Image.Resampling.HAMMING)
    encoded = io.BytesIO()
    # Compression would smear the few pixels of a tiny image, which the page enlarges.
    image.save(encoded, "WEBP", quality=quality, method=0, lossless=max(image.size) <= 32)
    return encoded.getvalue()
