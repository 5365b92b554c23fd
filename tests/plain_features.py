"""Plain, readable versions of the tuned GIST and dense SIFT: the tests' reference and a benchmark's rival."""

from functools import cache

import numpy as np
from scipy import fft, ndimage


def area_resize(image):
    """(H, W, 3) -> (32, 32, 3): split every pixel in 32 along an axis, and average equal runs."""
    for _ in range(2):
        image = np.repeat(image, 32, axis=0).reshape(32, len(image), -1, 3).mean(axis=1).swapaxes(0, 1)
    return image


@cache
def gabor_gains():
    fy, fx = np.meshgrid(fft.fftfreq(32), fft.fftfreq(32), indexing="ij")
    gains = []
    for scale, count in enumerate((8, 8, 4)):
        for j in range(count):
            t = np.arctan2(fy, fx) + np.pi * j / count
            t = np.where(t > np.pi, t - 2 * np.pi, t)
            r = np.hypot(fx, fy) / (0.3 / 1.85**scale)
            gains.append(np.exp(-3.5 * (r - 1) ** 2 - 2 * np.pi * count**2 / 64 * t**2))
    gains = np.array(gains, np.float32)
    return np.where(gains < 1e-9, 0, gains)  # subnormal numbers would slow the transforms down


def gist(images):
    """(N, 32, 32, 3) -> (N, 960), in single precision."""
    frequency = fft.fftfreq(42, 1 / 42).astype(np.float32)
    low_pass_gain = 2 ** (-(frequency[:, None] ** 2 + frequency**2) / 16)

    def low_pass(x):
        return fft.ifft2(fft.fft2(x) * low_pass_gain).real

    x = np.log1p(np.asarray(images, np.float32)).transpose(0, 3, 1, 2)
    x = np.pad(x, ((0, 0), (0, 0), (5, 5), (5, 5)), "symmetric")
    x -= low_pass(x)
    x /= 0.2 + np.sqrt(np.abs(low_pass(x.mean(axis=1, keepdims=True) ** 2)))
    spectra = fft.fft2(x[..., 5:-5, 5:-5])
    moduli = np.abs(fft.ifft2(spectra[:, :, None] * gabor_gains(), overwrite_x=True))
    block_mean = np.repeat(np.eye(4, dtype=np.float32), 8, axis=1) / 8
    return (block_mean @ moduli @ block_mean.T).swapaxes(-1, -2).reshape(len(x), 960)


def upright_sift(plane, row, column, patch):
    """The 128 values of the patch of (H, W) `plane` that is centred on one pixel."""
    blurred = ndimage.gaussian_filter(plane.astype(float), (1.6**2 - 0.5**2) ** 0.5, mode="mirror")
    dx = blurred[1:-1, 2:] - blurred[1:-1, :-2]
    dy = blurred[:-2, 1:-1] - blurred[2:, 1:-1]
    magnitude, orientation = np.hypot(dx, dy), np.arctan2(dy, dx) * 8 / (2 * np.pi)
    y, x = np.indices(dx.shape) + 1
    y, x = (y - row) / (patch / 4), (x - column) / (patch / 4)  # in cells from the centre
    votes = magnitude * np.exp(-(x**2 + y**2) / (2 * 2**2))

    def tent(distance):
        return np.maximum(0, 1 - np.abs(distance))

    histogram = np.array(
        [
            (votes * tent(y - cell_y) * tent(x - cell_x) * tent((orientation - angle + 4) % 8 - 4)).sum()
            for cell_y in (-1.5, -0.5, 0.5, 1.5)
            for cell_x in (-1.5, -0.5, 0.5, 1.5)
            for angle in range(8)
        ]
    )
    histogram = np.minimum(histogram, 0.2 * np.linalg.norm(histogram))
    return histogram / np.linalg.norm(histogram)
