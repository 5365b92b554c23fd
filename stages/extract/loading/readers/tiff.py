"""TIFF, by tifffile: pictures in any colour model, and measurements in any number of bands."""

import logging
from typing import IO, Any

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array
from pictier.stages.extract.loading.colour_conversion import as_shown
from pictier.stages.extract.loading.raster import Raster, as_picture, type_range
from pictier.stages.extract.loading.readers import pillow
from pictier.stages.extract.loading.readers.base import Decoded, Request
from pictier.stages.extract.loading.settings_and_limits import TRUNCATED, Loading, UnreadableImage, check_size

_MAX_BYTES = 4 << 30
_MIN_IS_WHITE, _PALETTE, _CMYK, _YCBCR, _CIELAB, _ICCLAB = 0, 3, 5, 6, 8, 9
_MODES = {_CMYK: "CMYK", _YCBCR: "YCbCr", _CIELAB: "LAB", _ICCLAB: "LAB"}
_OLD_JPEG, _JPEG_COMPRESSIONS = 6, (7, 33007, 34892)
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_ORIENTATION, _ICC_PROFILE, _GDAL_NODATA = 274, 34675, 42113

# Without a handler, its remarks on odd tags would go to standard error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(file: IO[bytes], request: Request) -> Decoded:
    """The file's first image that is not a preview."""
    import tifffile

    loading = request.loading
    with tifffile.TiffFile(file, name="image.tif", _multifile=False) as tiff:
        page = tiff.pages.first
        if is_preview := page.is_reduced:
            page = _full_size_page(tiff)
        check_size(page.imagewidth, page.imagelength)
        _check_whole(page, tiff.filehandle.size)
        if _needs_libtiff(page):
            return pillow.read(file, request, ("TIFF",))
        may_stack = page.samplesperpixel == 1 and page.photometric != _PALETTE and not is_preview
        stacked = _stacked_bands(tiff.series[0], request) if may_stack else None
        values = _samples(page, request) if stacked is None else stacked
        if values.dtype.kind not in "buif":
            raise UnreadableImage(f"its samples are {values.dtype}; save them as integers or floats")
        nodata = loading.nodata
        if nodata is None and _GDAL_NODATA in page.tags:
            nodata = float(page.tags.valueof(_GDAL_NODATA))
        profile = page.tags.valueof(_ICC_PROFILE) if loading.bands is None else None
        values = values.view(np.uint8) if values.dtype == bool else values
        pixels: PIL.Image.Image | Raster
        if _is_coded(page, values, loading):
            pixels, profile = _coded_picture(page, values, nodata, profile, loading), None
        else:
            pixels = _band_picture(page, values, nodata, loading)
        size = values.shape[1], values.shape[0]
        return Decoded(pixels, size, int(page.tags.valueof(_ORIENTATION, 1)), profile)


def _full_size_page(tiff: Any) -> Any:
    """It comes after the preview, or under it."""
    pages = (series.keyframe for series in tiff.series)
    return next((page for page in pages if not page.is_reduced), tiff.pages.first)


def _needs_libtiff(page: Any) -> bool:
    """tifffile lacks subsampled colour outside JPEG, which ffmpeg writes, and much of old-style JPEG."""
    if page.photometric == _YCBCR and page.is_subsampled and page.compression not in _JPEG_COMPRESSIONS:
        return True
    return page.compression == _OLD_JPEG


def _band_picture(
    page: Any, values: Array, nodata: float | None, loading: Loading
) -> PIL.Image.Image | Raster:
    alpha_band = _alpha_band(page, values) if loading.bands is None else None
    bands = _chosen_bands(values.shape[2], alpha_band, loading)
    raster = Raster(
        values if bands == list(range(values.shape[2])) else values[..., bands],
        type_range(values.dtype, _bits(page, values)),
        nodata,
        alpha=None if alpha_band is None else values[..., alpha_band],
        premultiplied=_PREMULTIPLIED_ALPHA in page.extrasamples,
        min_is_white=page.photometric == _MIN_IS_WHITE,
    )
    is_plain = raster.full_scale == (0, 255) and nodata is None and alpha_band is None
    return as_picture(raster.values) if is_plain and not raster.min_is_white else raster


def _is_coded(page: Any, values: Array, loading: Loading) -> bool:
    """Whether the samples are a palette's index or another colour model's, rather than bands to show."""
    if page.photometric == _PALETTE:
        return page.colormap is not None
    if page.photometric == _YCBCR:  # JPEG's decoder converts it, unless each plane is a JPEG of its own
        converted = page.compression in _JPEG_COMPRESSIONS and page.planarconfig == 1
        return values.shape[2] >= 3 and not converted
    channels = 4 if page.photometric == _CMYK else 3
    return page.photometric in _MODES and values.shape[2] >= channels and loading.bands is None


def _coded_picture(
    page: Any, values: Array, nodata: float | None, profile: bytes | None, loading: Loading
) -> PIL.Image.Image:
    bits = _bits(page, values)
    if page.photometric == _PALETTE:
        coded = values[..., :1]
        # The entries should have 16 bits, but some writers store 8.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        picture = PIL.Image.fromarray(palette[coded[..., 0]])
    else:
        coded = values[..., : 4 if page.photometric == _CMYK else 3]
        samples = _top_bytes(coded, bits)
        if page.photometric == _ICCLAB:  # its a and b have an offset, not a sign
            samples ^= np.array([0, 128, 128], np.uint8)
        picture = PIL.Image.frombytes(_MODES[page.photometric], coded.shape[1::-1], samples.tobytes())
    picture = as_shown(picture, profile)
    if loading.bands is not None:
        picture = as_picture(np.asarray(picture)[..., _chosen_bands(3, None, loading)])

    alpha_band = _alpha_band(page, values) if loading.bands is None else None
    if alpha_band is not None or nodata is not None:
        alpha = np.uint8(255) if alpha_band is None else _top_bytes(values[..., alpha_band], bits)
        picture.putalpha(PIL.Image.fromarray(alpha * (coded != nodata).any(axis=2)))
    return picture


def _top_bytes(values: Array, bits: int) -> Array:
    if values.dtype.kind == "f":
        return np.rint(255 * np.nan_to_num(values).clip(0, 1)).astype(np.uint8)
    return (values >> (bits - 8) if bits >= 8 else values * (255 // (2**bits - 1))).astype(np.uint8)


def _bits(page: Any, values: Array) -> int:
    """tifffile widens samples of unequal depth, such as RGB 565, to their type's."""
    return page.bitspersample if isinstance(page.bitspersample, int) else 8 * values.itemsize


def _check_whole(page: Any, file_size: int) -> None:
    # Some codecs fill in what is missing.
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
        raise UnreadableImage(TRUNCATED)


def _admit(request: Request, width: int, height: int, stored_bytes: int) -> None:
    check_size(width, height)
    if stored_bytes > _MAX_BYTES:
        raise UnreadableImage(f"its bands take more than the limit of {_MAX_BYTES >> 30} GB; tile it")
    request.admit((width, height), bytes_per_pixel=2 * stored_bytes / (width * height))


def _samples(page: Any, request: Request) -> Array:
    """(H, W, samples), whether they are stored by pixel or by plane."""
    _admit(request, page.imagewidth, page.imagelength, page.nbytes)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples by pixel)
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _stacked_bands(series: Any, request: Request) -> Array | None:
    """(H, W, bands) where the pages together are one image; None where each is an image of its own."""
    axes, shape = series.axes, series.shape
    if len(shape) < 3:
        return None
    # tifffile, and so scikit-image, saves an (H, W, bands) array as H pages of W x bands.
    if axes in ("QYX", "IYX") and shape[2] < min(*shape[:2], 32):
        _admit(request, shape[1], shape[0], series.nbytes)
        return series.asarray(maxworkers=1)
    if "C" not in axes and request.loading.bands is None:
        return None
    # The first page of each band: the first slice and moment, where there are several.
    axis = axes.index("C") if "C" in axes else len(shape) - 3
    stride = int(np.prod(shape[axis + 1 : -2]))
    _admit(request, shape[-1], shape[-2], series.keyframe.nbytes * shape[axis])
    if series.is_truncated:  # ImageJ lists only the first page of a large stack, and the others follow it
        return np.stack([_plane_at(series, band * stride) for band in range(shape[axis])], axis=2)
    pages = [series[band * stride] for band in range(shape[axis])]
    for page in pages:
        _check_whole(page, series.parent.filehandle.size)
    return np.stack([page.asarray(maxworkers=1) for page in pages], axis=2)


def _plane_at(series: Any, position: int) -> Array:
    page, file = series.keyframe, series.parent.filehandle
    file.seek(series.dataoffset + position * page.nbytes)
    return file.read_array(series.parent.byteorder + page.dtype.char, page.size).reshape(page.shape)


def _alpha_band(page: Any, values: Array) -> int | None:
    """Writers mark any fourth band as alpha, infrared too. A deep one counts if it is opaque in places."""
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, first_extra):
        if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA):
            opaque = np.count_nonzero(values[..., band] == type_range(values.dtype, page.bitspersample)[1])
            if page.bitspersample <= 8 or 100 * opaque >= np.count_nonzero(values[..., band]):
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
