"""GIF and BMP, and what the other readers that use Pillow share."""

import warnings
from typing import IO

import PIL.Image
from PIL import ExifTags

from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.settings_and_limits import MAX_PIXELS

# Pillow has these settings only for the whole process. Its limit is raised to ours, and its warnings, about
# size or damaged metadata, name no file.
if PIL.Image.MAX_IMAGE_PIXELS is not None:
    PIL.Image.MAX_IMAGE_PIXELS = max(PIL.Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")


def read(file: IO[bytes], request: Request, formats: tuple[str, ...] = ("GIF", "BMP")) -> Decoded:
    picture = PIL.Image.open(file, formats=formats)
    request.admit(picture.size, bytes_per_pixel=8)
    picture.load()
    return as_decoded(picture)


def as_decoded(picture: PIL.Image.Image) -> Decoded:
    return Decoded(picture, picture.size, orientation_of(picture), picture.info.get("icc_profile"))


def orientation_of(picture: PIL.Image.Image) -> int:
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata does not make the pixels unreadable
        return 1
