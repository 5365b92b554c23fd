"""Colour GIST (Oliva and Torralba), with the values of LEAR's program."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.estimator import FixedDescriptor
from pictier.stages.extract.fft32 import AREA, SIDE, inverse_dft_transposed
from pictier.stages.extract.loading.settings_and_limits import as_rgb
from pictier.stages.jit import compiled

_PAD = 5
_ORIENTATIONS = (8, 8, 4)  # by scale
_BLOCKS, _BLOCK_SIDE = 4, 8
_PER_CHANNEL = sum(_ORIENTATIONS) * _BLOCKS**2
_CHUNK = 16  # images whose intermediate arrays fit in the processor's cache


class Gist(FixedDescriptor):
    """Colour GIST, a descriptor of an image's overall layout and texture (Oliva and Torralba).

    Each image is resized to 32 by 32 pixels, and the values match those of LEAR's program. The descriptor
    has no settings and learns nothing, so `fit` is optional.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import Gist
    >>> Gist().transform(load_sample_images().images).shape
    (2, 960)
    """

    version = 1
    min_side = SIDE
    sees_only_contrast = True
    dimensions = 3 * _PER_CHANNEL

    def transform(self, images: Sequence[Image]) -> Vectors:
        """Describe each image by one vector.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. They may differ in size.

        Returns
        -------
        ndarray of shape (n_images, 960)
            The vectors, as float32. The values are ordered by channel, filter, block column and block row.
        """
        vectors = np.empty((len(images), 3, _PER_CHANNEL), np.float32)
        for start in range(0, len(images), _CHUNK):
            small = np.stack([_area_resize(as_rgb(image)) for image in images[start : start + _CHUNK]])
            grey = (small[:, :1] == small[:, 1:]).all(axis=(1, 2, 3))
            # The three channels of a grey image give the same values, so one is enough.
            for rows, channels in ((np.flatnonzero(grey), 1), (np.flatnonzero(~grey), 3)):
                if len(rows):
                    planes = _normalise_contrast(small[rows, :channels]).reshape(-1, AREA)
                    energies = _filter_energies(planes, _gabor_gains())
                    vectors[start + rows] = energies.reshape(len(rows), channels, _PER_CHANNEL)
        return vectors.reshape(len(images), self.dimensions)


@compiled()
def _area_resize(image: Image) -> Array:
    """(H, W, 3) -> (3, 32, 32) float32; each pixel is the mean over the area that it covers.

    Means are not rounded: the logarithm would turn the least change to a dark area into a large step.
    On an axis of n pixels, counted in 32nds of one, input i spans [32i, 32i + 32) and output j [nj, nj + n).
    """
    height, width, _ = image.shape
    lines = image.reshape(height, 3 * width)
    small = np.empty((3, SIDE, SIDE), np.float32)
    sums = np.empty(3 * width, np.float32)
    scale = 1 / (height * width)
    for y in range(SIDE):
        sums[:] = 0
        for i in range(y * height // SIDE, ((y + 1) * height - 1) // SIDE + 1):
            weight = np.float32(min(SIDE * (i + 1), height * (y + 1)) - max(SIDE * i, height * y))
            line = lines[i]
            for k in range(3 * width):
                sums[k] += weight * np.float32(line[k])
        for x in range(SIDE):
            red = green = blue = 0.0
            for i in range(x * width // SIDE, ((x + 1) * width - 1) // SIDE + 1):
                overlap = float(min(SIDE * (i + 1), width * (x + 1)) - max(SIDE * i, width * x))
                red += overlap * sums[3 * i]
                green += overlap * sums[3 * i + 1]
                blue += overlap * sums[3 * i + 2]
            small[0, y, x] = red * scale
            small[1, y, x] = green * scale
            small[2, y, x] = blue * scale
    return small


@cache
def _low_pass() -> tuple[Array, Array, Array]:
    """The circular low-pass with gain 2^(-(u²+v²)/16) is separable: L(x) = C x Cᵀ on the padded grid.

    Returns P, which pads by mirroring; C P, which pads and smooths; and the rows of C that drop the padding.
    """
    size = SIDE + 2 * _PAD
    kernel = np.fft.ifft(2 ** (-(np.fft.fftfreq(size, 1 / size) ** 2) / 16)).real
    smooth = kernel[np.subtract.outer(np.arange(size), np.arange(size)) % size]
    pad = np.pad(np.eye(SIDE), ((_PAD, _PAD), (0, 0)), "symmetric")
    return pad.astype(np.float32), (smooth @ pad).astype(np.float32), smooth[_PAD:-_PAD].astype(np.float32)


def _normalise_contrast(small: Array) -> Array:
    """(N, channels, 32, 32): d / (0.2 + √|L(m²)|); x = log(1 + value), d = x - L(x), m is d's mean."""
    pad, pad_and_smooth, smooth_and_crop = _low_pass()
    logs = np.log(1 + small)
    logs -= logs[:, :, :1, :1].copy()  # L keeps constants; without them a flat image gives exact zeros
    smoothed = pad_and_smooth @ logs @ pad_and_smooth.T
    mean = pad @ logs.mean(axis=1) @ pad.T - smoothed.mean(axis=1)
    contrast = np.sqrt(np.abs(smooth_and_crop @ (mean * mean) @ smooth_and_crop.T))
    return (logs - smoothed[:, :, _PAD:-_PAD, _PAD:-_PAD]) / (0.2 + contrast[:, None])


@cache
def _gabor_gains() -> Array:
    """(20, 1024) gains by (fx, fy), with the inverse transform's scale and the blocks' mean folded in."""
    fx, fy = np.meshgrid(np.fft.fftfreq(SIDE), np.fft.fftfreq(SIDE), indexing="ij")
    radius, angle = np.hypot(fx, fy), np.arctan2(fy, fx)
    gains = []
    for scale, orientations in enumerate(_ORIENTATIONS):
        for orientation in range(orientations):
            turn = angle + np.pi * orientation / orientations
            turn[turn > np.pi] -= 2 * np.pi
            radial = 3.5 * (radius / (0.3 / 1.85**scale) - 1) ** 2
            gains.append(np.exp(-radial - 2 * np.pi * orientations**2 / 64 * turn**2))
    flat = np.reshape(gains, (-1, AREA))
    flat[flat < 1e-9] = 0  # these would lead to subnormal numbers, which are slow
    return (flat / (AREA * _BLOCK_SIDE**2)).astype(np.float32)


@compiled()
def _filter_energies(planes: Array, gains: Array) -> Array:
    """(N, 1024) -> (N, 20, 4, 4): each block's mean of |IDFT(gain · DFT(plane))|.

    The DFT of a real plane is the conjugate of its inverse DFT. The two transpositions cancel.
    """
    energies = np.zeros((len(planes), len(gains), _BLOCKS, _BLOCKS), np.float32)
    spectrum = np.empty(2 * AREA, np.float32)
    product = np.empty(2 * AREA, np.float32)
    response = np.empty(2 * AREA, np.float32)
    moduli = np.empty(AREA // _BLOCKS, np.float32)
    for n in range(len(planes)):
        for k in range(AREA):
            product[k], product[AREA + k] = planes[n, k], 0
        inverse_dft_transposed(product, spectrum)
        for f in range(len(gains)):
            gain = gains[f]
            for k in range(AREA):
                product[k], product[AREA + k] = gain[k] * spectrum[k], -gain[k] * spectrum[AREA + k]
            inverse_dft_transposed(product, response)
            for block_row in range(_BLOCKS):
                band = response[block_row * _BLOCK_SIDE * SIDE :]
                for k in range(_BLOCK_SIDE * SIDE):
                    moduli[k] = np.sqrt(band[k] * band[k] + band[AREA + k] * band[AREA + k])
                for x in range(SIDE):
                    column = np.float32(0)
                    for y in range(_BLOCK_SIDE):
                        column += moduli[y * SIDE + x]
                    moduli[x] = column
                for block_column in range(_BLOCKS):
                    total = np.float32(0)
                    for x in range(_BLOCK_SIDE):
                        total += moduli[block_column * _BLOCK_SIDE + x]
                    energies[n, f, block_column, block_row] = total
    return energies
