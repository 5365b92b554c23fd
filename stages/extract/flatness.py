"""Which images are flat, and the colours by which such images differ."""

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.extract.facts import contrasts_of, thumbnails_of

LAYOUT_VALUES = 48
# In grey levels: more than noise and compression leave in a thumbnail, and less than a white shoe on white.
_FLAT_DEVIATION = 3
_NOISE_DEVIATION = 5  # of single pixels


def colour_layouts(facts: Array) -> Array:
    """(N, 48): brightness and colour on a 4x4 grid. Black and white are 1 apart, and no two much more."""
    brightness, colour = thumbnails_of(facts)
    cells = brightness.reshape(-1, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(-1, 16)
    return np.hstack([cells - 127.5, colour / 4], dtype=np.float32) / np.float32(4 * 255)


def is_flat(facts: Array) -> Array:
    """(N,) bool: one colour, but for noise."""
    brightness, colour = thumbnails_of(facts)
    planes = (brightness, colour[:, 0::2] / 4, colour[:, 1::2] / 4)
    even = np.all([np.ptp(plane, axis=1) <= 2 * _FLAT_DEVIATION for plane in planes], axis=0)
    return even & (contrasts_of(facts) <= _NOISE_DEVIATION)
