"""Which values of a deep image become black and white."""

import math

import numpy as np

from pictier.stages.extract.loading.raster import Raster
from pictier.stages.extract.loading.settings_and_limits import Loading, ValueRange

_FULL_SCALES = (1.0, 255.0, 4095.0, 65535.0)
_MOST_WIDENING = 2
_LEAST_GAIN_BITS = 1
_NEAR_BLACK = 1 / 64


def range_around(low: float, high: float) -> ValueRange:
    """The usual full scale that data from `low` to `high` fills a quarter of, or else just that interval."""
    for top in _FULL_SCALES:
        if low >= 0 and high <= top and (high - low >= top / 4 or high == low):
            return 0.0, top
    return (low, high) if low < high else (low - max(1, abs(low)), high + max(1, abs(high)))


def range_for(raster: Raster, loading: Loading) -> ValueRange:
    """The data set's range, unless we chose it and it would lose this image."""
    if not raster.deep:
        return raster.full_scale
    shared = loading.value_range or raster.full_scale
    is_float = raster.values.dtype.kind == "f"
    if loading.clips and not is_float:
        return shared
    low, high = raster.extremes()
    if is_float and shared[1] >= 255 and low >= 0 and high <= 1:  # fractions, in a data set of counts
        return range_around(low, high) if not loading.clips and _is_lost(raster, low, (0, 1)) else (0.0, 1.0)
    if loading.clips or math.isnan(low):
        return shared
    if _declares_its_scale(raster, shared):
        return raster.full_scale
    widened = min(shared[0], low), max(shared[1], high)
    overlaps = low <= shared[1] and high >= shared[0]
    if overlaps and _width(widened) <= _MOST_WIDENING * _width(shared) and not _is_lost(raster, low, shared):
        return widened
    measured = range_around(low, high)
    # A saturated spot, or a strip of fill values, must not squeeze the rest into a few grey levels.
    return shared if raster.bits_shown(shared) > raster.bits_shown(measured) + _LEAST_GAIN_BITS else measured


def _declares_its_scale(raster: Raster, shared: ValueRange) -> bool:
    """As a 12-bit PGM does. The scale counts where the data set's range fills a quarter of it, or more."""
    dtype = raster.values.dtype
    narrower_than_type = dtype.kind != "f" and raster.full_scale[1] < np.iinfo(dtype).max
    return narrower_than_type and _width(shared) >= _width(raster.full_scale) / 4


def _is_lost(raster: Raster, low: float, shared: ValueRange) -> bool:
    """Whether all its detail would lie in the darkest few grey levels. A few bright spots do show."""
    dark = _NEAR_BLACK * shared[1]
    if not 0 <= low < dark:
        return False
    darkest, brightest = raster.extremes(outer_share=0)
    return darkest < brightest < dark


def _width(span: ValueRange) -> float:
    return span[1] - span[0]
