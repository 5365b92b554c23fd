"""What `copies` and `check` measure in each picture: its quality, its file's traits and its signature.

Decoding a large file costs more than measuring it. So a collection measures such a file, and makes its
thumbnail for `report`, while it has the pixels for the descriptors. Any other file waits for those commands.
"""

import io

import numpy as np

from pictier.pipeline.datasets.images import pixel_settings_of
from pictier.pipeline.model.file_metadata import FileTraits, traits_of
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array, Image
from pictier.stages.explore.copies import COPIES_VERSION
from pictier.stages.explore.copies.signature import SIGNATURE, SIGNED_SIDE, signature_of
from pictier.stages.explore.quality import QUALITY, QUALITY_VERSION, quality_of
from pictier.stages.extract import Loading, has_deep_values, image_sizes
from pictier.stages.extract.loading.decoding import OpenFile
from pictier.stages.extract.loading.loader import decodes_alike
from pictier.stages.extract.thumbnail import THUMBNAIL_VERSION, thumbnail

_MEASUREMENTS = np.dtype([("quality", QUALITY), ("traits", "u1", 2), ("signature", SIGNATURE)])
# From this size on, decoding a file again would take about twice as long as measuring it. Chosen on a mosaic
# of 12 megapixels, saved as JPEGs of several qualities.
_LARGE_FILE_BYTES = 2**21
THUMBNAIL_SIDE = 128


def measure(image: Image, stats: Array, content: OpenFile | Array) -> bytes:
    """One row, for `unpacked`. `image` and `stats` are what `inspect_and_load` gives at `SIGNED_SIDE`."""
    traits = traits_of(content.content) if isinstance(content, OpenFile) else FileTraits()
    return quality_of(image, stats).tobytes() + bytes(traits) + signature_of(image).tobytes()


def unpacked(row: bytes) -> tuple[Array, FileTraits, Array]:
    """The quality, the traits and the signature."""
    quality, (has_more, camera_signs), signature = np.frombuffer(row, _MEASUREMENTS)[0]
    return quality, FileTraits(bool(has_more), int(camera_signs)), signature


def early_rows(image: Image, stats: Array, content: OpenFile | Array, loading: Loading) -> dict[str, bytes]:
    """What later commands would decode the file again for, by the keys under which they look for it."""
    return {
        measurements_key(loading): measure(image, stats, content),
        thumbnails_key(loading, THUMBNAIL_SIDE): thumbnail(image, THUMBNAIL_SIDE),
    }


def is_measured_early(content: OpenFile | Array, stats: Array, loading: Loading, side: int | None) -> bool:
    """Whether the file is large, and decoding it at this side gives the very pixels that are measured."""
    if not isinstance(content, OpenFile) or content.content.seek(0, io.SEEK_END) < _LARGE_FILE_BYTES:
        return False
    # A deep image's pixels depend on a value range that may not be fitted yet.
    if loading.size or has_deep_values(stats[None])[0]:
        return False
    return decodes_alike(content, int(image_sizes(stats[None]).min()), loading, side, SIGNED_SIDE)


def measurements_key(loading: Loading) -> str:
    """Of the cached rows, whose ids are digests."""
    return fingerprint("measurements", COPIES_VERSION, QUALITY_VERSION, pixel_settings_of(loading))


def thumbnails_key(loading: Loading, side: int) -> str:
    """Likewise."""
    return fingerprint("thumbnails", THUMBNAIL_VERSION, side, pixel_settings_of(loading), vars(loading))
