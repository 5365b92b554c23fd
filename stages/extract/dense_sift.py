"""Upright SIFT on a grid, from gradient maps that all patches share.

A pixel's weight in a cell is a Gaussian over the patch times a tent around the cell's centre. Both are
products of a factor for the row and one for the column, so the histograms are two passes of 1-D filters over
maps of the gradient by orientation. Each pixel's gradient is found once, not once for every patch over it.
"""

from functools import cache

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.jit import compiled
from pictier.stages.simd import LANES, inlined, load, multiply_add, spread, store

CELLS, BINS = 4, 8
LENGTH = CELLS * CELLS * BINS

_BLUR = (1.6**2 - 0.5**2) ** 0.5  # Lowe's base scale, less the blur that a camera is taken to have
_CLIP = np.float32(0.2)
# Below this gradient, in grey levels a pixel, a descriptor shrinks with the contrast instead of having
# unit length. Otherwise JPEG noise in a clear sky would look like texture.
_FULL_CONTRAST = 0.25
_NO_CONTRAST = np.float32(1e-3)  # as a share of that: rounding noise
# atan(t) in bins, as t times a polynomial in t² for 0 <= t <= 1; within 2e-5 of a bin.
_ATAN = tuple(np.float32(c * 4 / np.pi) for c in (0.9998660, -0.3302995, 0.1801410, -0.0851330, 0.0208351))
SLACK = 4 * LANES  # values that `sum_runs` may read and write beyond the end of a run

_kernel = compiled(fastmath={"contract", "reassoc", "nnan", "nsz"}, error_model="numpy")


def grid(side: int, patch: int, step: int) -> Array:
    """The centres of the patches that fit along one side, with the spare pixels shared by both ends."""
    return np.arange((side - patch) % step // 2, side - patch + 1, step) + patch // 2


def dense_sift(channels: Array, patch: int, step: int) -> Vectors:
    """(H, W, C) float32 in grey levels -> (patches, 128 C), by rows of the grid."""
    import cv2

    height, width, count = channels.shape
    blurred = cv2.GaussianBlur(channels, (0, 0), _BLUR).reshape(height, width * count)
    weights = _cell_weights(patch)
    # A ramp of slope g has central differences 2g, all in one bin of each cell.
    full_norm = 2 * _FULL_CONTRAST * float((weights.sum(axis=1) ** 2).sum())
    rows, columns = grid(height, patch, step), grid(width, patch, step)
    descriptors = _histograms(blurred, count, rows, columns, weights)
    clip_and_normalise(descriptors.reshape(-1, LENGTH), np.float32(full_norm))
    return descriptors


@cache
def _cell_weights(patch: int) -> Array:
    """(4, 2 reach + 1): each cell's weight along one axis, for the pixels around the patch's centre."""
    cell = patch / CELLS
    reach = int(np.ceil((CELLS + 1) / 2 * cell)) - 1
    offsets = np.arange(-reach, reach + 1) / cell
    centres = np.arange(CELLS)[:, None] - (CELLS - 1) / 2
    return (np.maximum(0, 1 - np.abs(offsets - centres)) * np.exp(-(offsets**2) / 8)).astype(np.float32)


@_kernel
def row_gradients(blurred: Array, y: int, count: int, magnitudes: Array, angles: Array) -> None:
    """Of row y without its two end pixels. Angles are in bins, from 0 to 8, anticlockwise on the screen."""
    left, right = blurred[y], blurred[y, 2 * count :]
    above, below = blurred[y - 1, count:], blurred[y + 1, count:]
    for k in range(len(magnitudes)):
        dx, dy = right[k] - left[k], above[k] - below[k]
        magnitudes[k] = np.sqrt(dx * dx + dy * dy)
        t = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(1e-20))
        s = t * t
        angle = t * (_ATAN[0] + s * (_ATAN[1] + s * (_ATAN[2] + s * (_ATAN[3] + s * _ATAN[4]))))
        angle = np.float32(2) - angle if abs(dy) > abs(dx) else angle
        angle = np.float32(4) - angle if dx < 0 else angle
        angles[k] = np.float32(8) - angle if dy < 0 else angle


@_kernel
def _histograms(blurred: Array, count: int, rows: Array, columns: Array, weights: Array) -> Vectors:
    """(H, W C) -> (patches, 128 C), by channel, cell row, cell column and orientation."""
    height, width = blurred.shape[0], blurred.shape[1] // count
    span = weights.shape[1]
    reach, pixel = span // 2, count * BINS
    out = np.empty((len(rows), len(columns), count, CELLS, CELLS, BINS), np.float32)
    magnitudes = np.empty((width - 2) * count, np.float32)
    angles = np.empty_like(magnitudes)
    maps = np.empty((span, width * pixel + SLACK), np.float32)  # the latest rows of the maps, as a ring
    strip = np.zeros((width + span) * pixel + SLACK, np.float32)  # with zeros beyond both ends of the row
    cell = np.empty(pixel + SLACK, np.float32)
    offsets, taps = np.empty(span, np.int64), np.empty(span, np.float32)
    mapped = 1
    for i, row in enumerate(rows):
        top, bottom = max(1, row - reach), min(height - 1, row + reach + 1)
        for y in range(max(mapped, top), bottom):
            row_gradients(blurred, y, count, magnitudes, angles)
            _map_by_orientation(magnitudes, angles, maps[y % span], pixel)
        mapped = bottom
        for cell_row in range(CELLS):
            used = 0
            for y in range(top, bottom):
                offsets[used], taps[used] = y % span * maps.shape[1], weights[cell_row, y - row + reach]
                used += taps[used] > 0
            sum_runs(maps, 0, offsets, taps, used, strip, reach * pixel, width * pixel)
            for cell_column in range(CELLS):
                used = 0
                for x in range(span):
                    offsets[used], taps[used] = x * pixel, weights[cell_column, x]
                    used += taps[used] > 0
                for j, column in enumerate(columns):
                    sum_runs(strip, column * pixel, offsets, taps, used, cell, 0, pixel)
                    for channel in range(count):
                        for k in range(BINS):
                            out[i, j, channel, cell_row, cell_column, k] = cell[channel * BINS + k]
    return out.reshape(len(rows) * len(columns), count * LENGTH)


@inlined
def sum_runs(
    source: Array, first: int, offsets: Ids, weights: Array, count: int, out: Array, start: int, length: int
) -> None:
    """out[start + k] = Σ weights[n] source[first + offsets[n] + k] for k < length, over n < count in turn."""
    for k in range(0, length, SLACK):
        a = b = c = d = spread(np.float32(0))
        for n in range(count):
            weight, at = spread(weights[n]), first + offsets[n] + k
            a = multiply_add(weight, load(source, at), a)
            b = multiply_add(weight, load(source, at + LANES), b)
            c = multiply_add(weight, load(source, at + 2 * LANES), c)
            d = multiply_add(weight, load(source, at + 3 * LANES), d)
        store(out, start + k, a)
        store(out, start + k + LANES, b)
        store(out, start + k + 2 * LANES, c)
        store(out, start + k + 3 * LANES, d)


@_kernel
def _map_by_orientation(magnitudes: Array, angles: Array, line: Array, start: int) -> None:
    """Shares each gradient between two of its eight bins, which lie in `line` from `start` on."""
    for k in range(len(line)):
        line[k] = 0
    for k in range(len(angles)):
        whole = np.int32(angles[k])
        upper = magnitudes[k] * (angles[k] - np.float32(whole))
        line[np.uint64(start + k * BINS + (whole & 7))] = magnitudes[k] - upper
        line[np.uint64(start + k * BINS + ((whole + 1) & 7))] = upper


@_kernel
def clip_and_normalise(histograms: Array, full_norm: np.float32) -> None:
    """In place: clips each row at 0.2 of its length, then gives it the length min(1, length / full_norm)."""
    for n in range(len(histograms)):
        histogram = histograms[n]
        squares = clipped_squares = np.float32(0)
        for k in range(len(histogram)):
            squares += histogram[k] * histogram[k]
        norm = np.sqrt(squares)
        for k in range(len(histogram)):
            histogram[k] = min(histogram[k], _CLIP * norm)
            clipped_squares += histogram[k] * histogram[k]
        length = min(np.float32(1), norm / full_norm)
        scale = length / np.sqrt(clipped_squares) if length > _NO_CONTRAST else np.float32(0)
        for k in range(len(histogram)):
            histogram[k] *= scale
