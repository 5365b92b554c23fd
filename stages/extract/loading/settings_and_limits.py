"""Which files and arrays count as images, and the settings and limits that every reader shares."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.errors import PictierError

MAX_PIXELS = 200_000_000
TRUNCATED = "damaged or truncated: the data ends before the picture does"
NO_MEMORY = "not enough memory to read it; free some, or shrink or tile it"

_READABLE = """
    .jpg .jpeg .jpe .jfif .jfi .jif .pjpeg .pjp .mpo .jps .insp .thm .png .apng .tif .tiff .btf .tf8
    .webp .gif .bmp .avif .avifs .heic .heics .heif .heifs .hif .jxl .jp2 .j2k .j2c .jpc .jpf .jpx
    .pbm .pgm .ppm .pnm
"""
_RAW = """
    .3fr .ari .arq .arw .bay .cr2 .cr3 .crw .cs1 .dc2 .dcr .dcs .dng .drf .eip .erf .fff .gpr .iiq .k25 .kc2
    .kdc .lfp .lfr .lri .mdc .mef .mos .mrw .nef .nefx .nrw .orf .ori .pef .ptx .pxn .qtk .raf .raw .rdc .rw2
    .rwl .rwz .sr2 .srf .srw .sti .x3f .x3i
"""
_OTHER = """
    .bpg .czi .dcm .dds .dib .dpx .eps .exr .fit .fits .fpx .hdp .hdr .ico .jls .jxr .lif .nd2 .ndpi .pcd .pcx
    .pam .pfm .psb .psd .qoi .svg .svs .tga .wdp .xcf
"""
RAW_SUFFIXES = frozenset(_RAW.split())
UNREADABLE_SUFFIXES = RAW_SUFFIXES | frozenset(_OTHER.split())
# With the formats that can't be read, so that such files are reported rather than passed over.
IMAGE_SUFFIXES = UNREADABLE_SUFFIXES | frozenset(_READABLE.split())

Box = tuple[int, int, int, int]  # left, top, right, bottom in the upright image; zero-based, end exclusive
Size = tuple[int, int]  # width, height
ValueRange = tuple[float, float]  # the values that become black and white


class FittedRange(NamedTuple):
    """A range that was fitted to some images, rather than set by the user. It clips no image away."""

    low: float
    high: float


class UnreadableImage(PictierError):
    """An image can't be read. The message gives the reason, but not the file's path."""


class TemporarilyUnreadable(UnreadableImage):
    """The cause is not the file's content but, for instance, a lack of memory, so another try may work."""


@dataclass(frozen=True)
class Loading:
    """The settings with which all images of a data set are read.

    Parameters
    ----------
    size : int, optional
        Resizes each image to a square of this side.
    bands : tuple of int, optional
        Which one or three bands of a TIFF to use, counted from 0.
    nodata : float, optional
        The value that marks missing pixels in TIFFs and 16-bit images. By default the file declares it.
    value_range : tuple of float, optional
        The values that become black and white in images deeper than 8 bits. By default it is the range of
        the file's data type. `fit_value_range` chooses one from the images.
    range_is_fitted : bool
        Whether the range is only a fit, which must not clip any image away. A range from `fit_value_range`
        sets this by itself.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.extract import Loading, load_image
    >>> load_image(np.zeros((30, 40), np.uint8), Loading(size=16)).shape
    (16, 16, 3)
    """

    size: int | None = None
    bands: tuple[int, ...] | None = None
    nodata: float | None = None
    value_range: ValueRange | None = None
    range_is_fitted: bool = False

    def __post_init__(self) -> None:
        if self.size is not None and not 1 <= self.size <= math.isqrt(MAX_PIXELS):
            raise PictierError(f"size={self.size} must be from 1 to {math.isqrt(MAX_PIXELS)}")
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 0):
            raise PictierError(f"bands={list(self.bands)} must be one or three band numbers, counted from 0")
        span = self.value_range
        if span is not None and not (len(span) == 2 and -math.inf < span[0] < span[1] < math.inf):
            raise PictierError(f"value_range={list(span)} must be two finite numbers, the lower one first")
        if isinstance(span, FittedRange):
            object.__setattr__(self, "value_range", tuple(span))
            object.__setattr__(self, "range_is_fitted", True)

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        """From its `vars`, as JSON keeps them. A range counts as fitted unless they say otherwise."""
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        return cls(**{"range_is_fitted": True, **values})

    @property
    def clips(self) -> bool:
        """Whether the user set the range, so that it holds for every image."""
        return self.value_range is not None and not self.range_is_fitted


AS_STORED = Loading()


def unsupported(suffix: str) -> UnreadableImage:
    return UnreadableImage(f"{suffix} files can't be read; convert it to JPEG, PNG or TIFF")


def check_suffix(path: Path) -> None:
    """Most raw files are TIFFs whose first page is a small preview, so their content would pass."""
    if path.suffix.lower() in RAW_SUFFIXES:
        raise unsupported(path.suffix.lower())


def too_large() -> UnreadableImage:
    return UnreadableImage(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; shrink or tile it")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large()
    if width * height == 0:
        raise UnreadableImage("the image has no pixels")


def as_rgb(image: Array) -> Image:
    """uint8 (H, W) or (H, W, 3) -> (H, W, 3), contiguous and writable, as the compiled kernels expect."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise UnreadableImage(f"an image must be uint8, (H, W) or (H, W, 3), not {image.dtype} {image.shape}")
    if image.ndim == 2:
        return np.repeat(image[:, :, None], 3, axis=2)
    return image if image.flags.carray else image.copy()
