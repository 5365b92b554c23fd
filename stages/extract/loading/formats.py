"""Which files count as images, and the settings and limits that every reader shares."""

import math
from dataclasses import dataclass

from pictier.stages.errors import PictierError

MAX_PIXELS = 200_000_000
TRUNCATED = "damaged or truncated: the data ends before the picture does"

# Pillow's names. The list is closed because some of its other plug-ins, such as EPS, run outside programs.
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "HEIF", "JPEG2000", "PPM")

_READABLE = (
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .gif .bmp .avif .heic .heif .jp2 .j2k .pbm .pgm .ppm .pnm"
)
_RAW = ".arw .cr2 .cr3 .crw .dng .nef .nrw .orf .pef .raf .rw2 .srw"
_OTHER = ".dcm .eps .exr .fits .hdr .ico .jxl .psd .svg .tga"
RAW_SUFFIXES = frozenset(_RAW.split())
UNREADABLE_SUFFIXES = RAW_SUFFIXES | frozenset(_OTHER.split())
# With the formats that can't be read, so that such files are reported rather than passed over.
IMAGE_SUFFIXES = UNREADABLE_SUFFIXES | frozenset(_READABLE.split())

Box = tuple[int, int, int, int]  # left, top, right, bottom in the upright image; zero-based, end exclusive
ValueRange = tuple[float, float]  # the values that become black and white


class UnreadableImage(PictierError):
    """The message is the reason alone: the caller knows the path."""


@dataclass(frozen=True)
class Loading:
    """How a whole data set is loaded."""

    size: int | None = None  # resize to size x size
    bands: tuple[int, ...] | None = None  # 1 or 3 zero-based bands of TIFFs
    nodata: float | None = None  # in TIFFs and 16-bit images; None: what the file declares
    value_range: ValueRange | None = None  # of images deeper than 8 bits; None: the type's own

    def __post_init__(self) -> None:
        if self.size is not None and not 1 <= self.size <= math.isqrt(MAX_PIXELS):
            raise PictierError(f"size={self.size} must be from 1 to {math.isqrt(MAX_PIXELS)}")
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 0):
            raise PictierError(f"bands={list(self.bands)} must be one or three band numbers, counted from 0")
        span = self.value_range
        if span is not None and not (len(span) == 2 and -math.inf < span[0] < span[1] < math.inf):
            raise PictierError(f"value_range={list(span)} must be two finite numbers, the lower one first")


AS_STORED = Loading()


def too_large() -> UnreadableImage:
    return UnreadableImage(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; shrink or tile it")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large()
    if width * height == 0:
        raise UnreadableImage("the image has no pixels")
