"""Measured values (12-bit, 16-bit, float, multiband) and how they become an 8-bit picture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, blocks
from pictier.stages.extract.loading.settings_and_limits import ValueRange

_CHUNK_PIXELS = 1 << 20


@dataclass(frozen=True)
class Raster:
    values: Array  # (H, W, 1 or 3), of the file's type
    full_scale: ValueRange  # black and white by the file's own account
    nodata: float | None = None
    alpha: Array | None = None  # (H, W), of the same type; 0 is transparent
    premultiplied: bool = False
    min_is_white: bool = False
    to_srgb: Callable[[Array], Array] | None = None  # from shades in the file's colours to three of sRGB

    @property
    def deep(self) -> bool:
        return self.values.itemsize > 1

    def extremes(self, outer_share: float = 0.001) -> ValueRange:
        """The least and greatest visible values, less a few hot and dead pixels. NaN if none is visible."""
        visible = self._visible_sample()
        if not visible.size:
            return np.nan, np.nan
        spared = min(max(8 * self.values.shape[2], int(visible.size * outer_share)), visible.size // 16)
        visible.partition([spared, -1 - spared])
        return float(visible[spared]), float(visible[-1 - spared])

    def bits_shown(self, value_range: ValueRange) -> float:
        """The entropy of its 256 grey levels over that range."""
        counts, _ = np.histogram(
            np.clip(self._visible_sample().astype(float), *value_range), 256, value_range
        )
        shares = counts[counts > 0] / counts.sum()
        return float(-(shares * np.log2(shares)).sum())

    def picture(self, value_range: ValueRange) -> PIL.Image.Image:
        """Mode L, LA, RGB or RGBA, with `value_range` spread over 0..255 and missing pixels transparent."""
        height, width, bands = self.values.shape
        may_hide = self.alpha is not None or self.nodata is not None or self.values.dtype.kind == "f"
        pixels = np.empty((height, width, (3 if self.to_srgb else bands) + may_hide), np.uint8)
        for rows in row_chunks(self.values):
            shades = self._shades(rows, *value_range)
            if may_hide:
                opacity = self._opacity(rows)
                if self.premultiplied:
                    shades = np.minimum(1, shades / np.maximum(opacity, 1e-9))
                shades = np.dstack([np.nan_to_num(shades), opacity])
            pixels[rows] = np.rint(255 * shades)
        return as_picture(pixels)

    def _visible_sample(self) -> Array:
        stride = sampling_stride(self.values)
        values = self.values[::stride, ::stride]
        counts = np.isfinite(values) & ~self._is_nodata(values)
        if self.alpha is not None:
            counts &= self.alpha[::stride, ::stride, None] > 0
        return values[counts]

    def _shades(self, rows: slice, low: float, high: float) -> Array:
        shades = (np.clip(self.values[rows].astype(np.float64), low, high) - low) / (high - low)
        shades = 1 - shades if self.min_is_white else shades
        return self.to_srgb(shades) if self.to_srgb else shades

    def _opacity(self, rows: slice) -> Array:
        values = self.values[rows]
        present = np.asarray(np.isfinite(values).all(axis=2) & ~self._is_nodata(values).all(axis=2))
        if self.alpha is None:
            return present[..., None]
        return (present * np.clip(np.nan_to_num(self.alpha[rows]) / self.full_scale[1], 0, 1))[..., None]

    def _is_nodata(self, values: Array) -> Array:
        with np.errstate(over="ignore"):  # a value beyond the type matches nothing
            return values == (np.nan if self.nodata is None else float(self.nodata))


def from_samples(
    samples: Array, full_scale: ValueRange, nodata: float | None = None, premultiplied: bool = False
) -> PIL.Image.Image | Raster:
    """Grey or RGB, with or without alpha. `nodata` bears only on samples of more than 8 bits."""
    if samples.dtype == np.uint8 and full_scale == (0, 255) and not premultiplied:
        return as_picture(samples)
    values, alpha = split_alpha(samples)
    return Raster(values, full_scale, nodata if values.itemsize > 1 else None, alpha, premultiplied)


def split_alpha(samples: Array) -> tuple[Array, Array | None]:
    """(H, W) or (H, W, channels) -> (H, W, 1 or 3) colour, and the (H, W) alpha of two or four channels."""
    samples = np.atleast_3d(samples)
    return (samples[..., :-1], samples[..., -1]) if samples.shape[2] in (2, 4) else (samples[..., :3], None)


def as_picture(pixels: Array) -> PIL.Image.Image:
    colour, alpha = split_alpha(pixels)
    if alpha is not None:
        return PIL.Image.fromarray(pixels)
    return PIL.Image.fromarray(colour if colour.shape[2] == 3 else colour[..., 0])


def type_range(dtype: np.dtype, bits: int) -> ValueRange:
    if dtype.kind == "f":
        return 0.0, 1.0
    low = -(2.0 ** (bits - 1)) if dtype.kind == "i" else 0.0
    return low, low + 2.0**bits - 1


def row_chunks(values: Array) -> list[slice]:
    """Few enough rows at a time that working on them as floats takes little memory."""
    return blocks(len(values), max(1, _CHUNK_PIXELS // values.shape[1]))


def sampling_stride(values: Array) -> int:
    return max(1, round((values.shape[0] * values.shape[1] / _CHUNK_PIXELS) ** 0.5))
