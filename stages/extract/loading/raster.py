"""Measured values (12-bit, 16-bit, float, multiband) and how they become an 8-bit picture."""

from dataclasses import dataclass

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array
from pictier.stages.extract.loading.formats import ValueRange

_FULL_SCALES = (1.0, 255.0, 4095.0, 65535.0)
_CHUNK_PIXELS = 1 << 20


@dataclass(frozen=True)
class Raster:
    values: Array  # (H, W, 1 or 3), of the file's type
    bits: int
    nodata: float | None = None
    alpha: Array | None = None  # (H, W), of the same type; 0 is transparent
    premultiplied: bool = False
    min_is_white: bool = False

    @property
    def deep(self) -> bool:
        return self.bits > 8

    def extremes(self) -> ValueRange:
        """The least and greatest visible values, less a few hot and dead pixels. NaN if none is visible."""
        stride = max(1, round((self.values[..., 0].size / _CHUNK_PIXELS) ** 0.5))
        values = self.values[::stride, ::stride]
        counts = np.isfinite(values) & ~self._is_nodata(values)
        if self.alpha is not None:
            counts &= self.alpha[::stride, ::stride, None] > 0
        visible = values[counts]
        if not visible.size:
            return np.nan, np.nan
        spared = min(max(8 * values.shape[2], visible.size // 1000), visible.size // 16)
        visible.partition([spared, -1 - spared])
        return float(visible[spared]), float(visible[-1 - spared])

    def picture(self, value_range: ValueRange | None) -> PIL.Image.Image:
        """Mode L or RGB, with `value_range` spread over 0..255 and hidden pixels white."""
        low, high = self._range(value_range)
        height, width, bands = self.values.shape
        pixels = np.empty(self.values.shape, np.uint8)
        chunk = max(1, _CHUNK_PIXELS // width)
        for top in range(0, height, chunk):
            rows = slice(top, top + chunk)
            pixels[rows] = np.rint(255 * self._shades(rows, low, high))
        return PIL.Image.fromarray(pixels if bands == 3 else pixels[..., 0])

    def _range(self, value_range: ValueRange | None) -> ValueRange:
        if value_range is None or not self.deep:
            return type_range(self.values.dtype, self.bits)
        # Floats of 0..1 in a data set of counts would come out black.
        if self.values.dtype.kind == "f" and value_range[1] >= 255:
            low, high = self.extremes()
            if low >= 0 and high <= 1:
                return 0.0, 1.0
        return value_range

    def _shades(self, rows: slice, low: float, high: float) -> Array:
        values = self.values[rows]
        shades = (np.clip(values.astype(np.float64), low, high) - low) / (high - low)
        if self.min_is_white:
            shades = 1 - shades
        if self.alpha is not None:
            opaque = type_range(self.alpha.dtype, self.bits)[1]
            opacity = np.clip(np.nan_to_num(self.alpha[rows, :, None]) / opaque, 0, 1)
            shades = np.minimum(1, (shades if self.premultiplied else shades * opacity) + 1 - opacity)
        if self.nodata is not None:
            shades[self._is_nodata(values).all(axis=2)] = 1
        if values.dtype.kind == "f":
            shades[~np.isfinite(values).all(axis=2)] = 1
        return shades

    def _is_nodata(self, values: Array) -> Array:
        with np.errstate(over="ignore"):  # a value beyond the type matches nothing
            return values == (np.nan if self.nodata is None else float(self.nodata))


def type_range(dtype: np.dtype, bits: int) -> ValueRange:
    if dtype.kind == "f":
        return 0.0, 1.0
    low = -(2.0 ** (bits - 1)) if dtype.kind == "i" else 0.0
    return low, low + 2.0**bits - 1


def range_around(low: float, high: float) -> ValueRange:
    """The usual full scale that data from `low` to `high` fills a quarter of, or else just that interval."""
    for top in _FULL_SCALES:
        if low >= 0 and high <= top and (high - low >= top / 4 or high == low):
            return 0.0, top
    return (low, high) if low < high else (low - max(1, abs(low)), high + max(1, abs(high)))
