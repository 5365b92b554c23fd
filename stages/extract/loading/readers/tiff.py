"""TIFFs that hold measurements rather than an ordinary picture."""

import logging
from typing import IO, Any, NamedTuple

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.extract.loading.formats import TRUNCATED, Loading, UnreadableImage, check_size
from pictier.stages.extract.loading.raster import Raster, type_range

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MAX_BYTES = 4 << 30
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = 0, 1, 2
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_ORIENTATION, _ICC_PROFILE, _GDAL_NODATA = 274, 34675, 42113

# Without a handler, its remarks on odd tags would go to standard error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(NamedTuple):
    raster: Raster
    orientation: int
    profile: bytes | None


def read_tiff(file: IO[bytes], loading: Loading) -> Tiff | None:
    """The file's first image, or None if that is an ordinary picture, which Pillow reads."""
    import tifffile

    with tifffile.TiffFile(file, name="image.tif", _multifile=False) as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.imagelength)
        _check_whole(page, tiff.filehandle.size)
        if page.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB) or page.bitspersample < 8:
            return None
        nodata = loading.nodata
        if nodata is None and _GDAL_NODATA in page.tags:
            nodata = float(page.tags.valueof(_GDAL_NODATA))
        stacked = _stacked_bands(tiff.series[0], loading) if page.samplesperpixel == 1 else None
        if stacked is None and nodata is None and loading.bands is None and _is_ordinary(page):
            return None
        values = _samples(page) if stacked is None else stacked
        if values.dtype.kind not in "uif":
            raise UnreadableImage(f"its samples are {values.dtype}; save them as integers or floats")
        alpha_band = _alpha_band(page, values) if loading.bands is None else None
        raster = Raster(
            values[..., _chosen_bands(values.shape[2], alpha_band, loading)],
            page.bitspersample,
            nodata,
            alpha=None if alpha_band is None else values[..., alpha_band],
            premultiplied=_PREMULTIPLIED_ALPHA in page.extrasamples,
            min_is_white=page.photometric == _MIN_IS_WHITE,
        )
        profile = page.tags.valueof(_ICC_PROFILE) if loading.bands is None else None
        return Tiff(raster, int(page.tags.valueof(_ORIENTATION, 1)), profile)


def _check_whole(page: Any, file_size: int) -> None:
    # Some codecs fill in what is missing.
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
        raise UnreadableImage(TRUNCATED)


def _check_bytes(count: int) -> None:
    if count > _MAX_BYTES:
        raise UnreadableImage(f"its bands take more than the limit of {_MAX_BYTES >> 30} GB; tile it")


def _is_ordinary(page: Any) -> bool:
    """8-bit grey or RGB, with no other band, which Pillow might drop. It can't open every BigTIFF."""
    colours = 3 if page.photometric == _RGB else 1
    return page.dtype == np.uint8 and page.samplesperpixel == colours and not page.parent.is_bigtiff


def _samples(page: Any) -> Array:
    """(H, W, samples), whether they are stored by pixel or by plane."""
    _check_bytes(page.nbytes)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples by pixel)
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _stacked_bands(series: Any, loading: Loading) -> Array | None:
    """(H, W, bands) where the pages together are one image; None where each is an image of its own."""
    axes, shape = series.axes, series.shape
    if len(shape) < 3:
        return None
    # tifffile, and so scikit-image, saves an (H, W, bands) array as H pages of W x bands.
    if axes in ("QYX", "IYX") and shape[2] < min(*shape[:2], 32):
        check_size(shape[1], shape[0])
        _check_bytes(series.nbytes)
        return series.asarray(maxworkers=1)
    if "C" not in axes and loading.bands is None:
        return None
    # The first page of each band: the first slice and moment, where there are several.
    axis = axes.index("C") if "C" in axes else len(shape) - 3
    stride = int(np.prod(shape[axis + 1 : -2]))
    _check_bytes(series.keyframe.nbytes * shape[axis])
    pages = [series[band * stride] for band in range(shape[axis])]
    for page in pages:
        _check_whole(page, series.parent.filehandle.size)
    return np.stack([page.asarray(maxworkers=1) for page in pages], axis=2)


def _alpha_band(page: Any, values: Array) -> int | None:
    """Writers mark any fourth band as alpha, infrared too. A deep one counts if it is opaque in places."""
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, first_extra):
        if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA):
            opaque = np.count_nonzero(values[..., band] == type_range(values.dtype, page.bitspersample)[1])
            if page.bitspersample == 8 or 100 * opaque >= np.count_nonzero(values[..., band]):
                return band
    return None


def _chosen_bands(count: int, alpha_band: int | None, loading: Loading) -> list[int]:
    if loading.bands is None:
        bands = [band for band in range(count) if band != alpha_band][:3]
        return [*bands, bands[0]] if len(bands) == 2 else bands  # two show as magenta and green
    if max(loading.bands) >= count:
        raise UnreadableImage(
            f"bands={list(loading.bands)} asks for band {max(loading.bands)}, "
            f"but the file has {count}, counted from 0"
        )
    return list(loading.bands)
