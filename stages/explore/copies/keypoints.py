"""The strongest SIFT keypoints of a small image (Lowe, 2004), with their descriptors.

The values are OpenCV's, but for rounding. It gives every keypoint an orientation before it drops the weak
ones, and finds a pixel's gradient anew for each keypoint near it, which takes several times as long.
"""

import math
from typing import Any

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.extract.dense_sift import (
    BINS,
    CELLS,
    LENGTH,
    SLACK,
    clip_and_normalise,
    row_gradients,
    sum_runs,
)
from pictier.stages.jit import compiled
from pictier.stages.simd import (
    LANES,
    absolute,
    at_least,
    inlined,
    load,
    lowest_bit,
    multiply_add,
    spread,
    store,
)

# These are Lowe's and OpenCV's numbers.
_SIGMA, _LAYERS = 1.6, 3  # the blur of an octave's first layer, and the steps in which that doubles
_BORDER = 5  # pixels of an octave in which no keypoint may lie
_STEPS = 5  # the most times that an extremum moves to a neighbouring sample
_EDGE_RATIO = 10  # the most that a keypoint's two curvatures may differ by
_DIRECTIONS, _PEAK_SHARE = 36, 0.8  # bins of orientation, and how high a further peak among them must be
_WINDOW_SCALES, _CELL_SCALES = 1.5, 3  # the orientation's Gaussian and a descriptor's cell, in scales
# A smaller difference of Gaussians is what rounding leaves in a plain area.
_ROUNDING_LEVELS = np.float32(0.01)
# What each layer adds to the blur of the one before. The doubled image is taken to have a blur of 1.
_BLURS = np.sqrt(np.diff((_SIGMA * 2 ** (np.arange(_LAYERS + 3) / _LAYERS)) ** 2, prepend=1))
# (2, 16): where a keypoint lies, seen from each cell's centre, in cells down and across.
_CELL_PLACES = ((CELLS - 1) / 2 - np.indices((CELLS, CELLS))).reshape(2, LANES).astype(np.float32)
_BANKS = 4  # copies of a descriptor's sums, which neighbouring pixels use in turn

_kernel = compiled(fastmath={"contract", "reassoc", "nnan", "nsz"}, error_model="numpy")


def strongest_keypoints(grey: Image, count: int, least_contrast: float) -> tuple[Array, Vectors]:
    """Finds and describes the keypoints of the most contrast.

    Parameters
    ----------
    grey
        (H, W) uint8, with more than five pixels on each side.
    count
        The most keypoints. A place with two orientations counts twice.
    least_contrast
        What OpenCV calls `contrastThreshold`.

    Returns
    -------
    (n, 2) x and y in pixels, and (n, 128) descriptors of unit length, the strongest first.
    """
    octaves = _scale_space(grey)
    found = [_extrema(layers, least_contrast * 255 / _LAYERS) for layers in octaves]
    places, levels = np.vstack(found), np.repeat(np.arange(len(found)), list(map(len, found)))
    order = np.lexsort(places.T[::-1])[::-1]
    is_first = np.diff(places[order], axis=0, prepend=np.inf).any(axis=1)  # two extrema may move to one place
    places, levels = (each[order[is_first][:count]] for each in (places, levels))
    ranks, sums = [], []
    for level, layers in enumerate(octaves):
        own = np.flatnonzero(levels == level)
        rows, described = _described(layers, places[own])
        ranks.append(own[rows])
        sums.append(described)
    order = np.argsort(all_ranks := np.concatenate(ranks), kind="stable")[:count]
    kept, descriptors = all_ranks[order], np.vstack(sums)[order]
    clip_and_normalise(descriptors, _ROUNDING_LEVELS)
    return places[kept, 1:3] * 2.0 ** (levels[kept, None] - 1), descriptors


def _scale_space(grey: Image) -> list[Array]:
    """Each octave's (6, H, W) layers of growing blur. The first octave has twice the image's size."""
    import cv2

    first, octaves = cv2.resize(grey.astype(np.float32), None, fx=2, fy=2), list[Array]()
    while min(first.shape) > 2 * _BORDER:
        size = len(_BLURS) * first.size
        layers = np.empty(size + SLACK, np.float32)[:size].reshape(-1, *first.shape)
        # A later octave starts with a layer of the one before, which has its blur already.
        layers[0 if octaves else -1] = first
        for layer in range(1 if octaves else 0, len(layers)):
            _blur(layers[layer - 1], _BLURS[layer], layers[layer])
        octaves.append(layers)
        first = layers[_LAYERS, :-1:2, :-1:2]
    return octaves


@_kernel
def _blur(plane: Array, sigma: float, out: Array) -> None:
    """A Gaussian that mirrors the borders. Both arrays must have `SLACK` values after their ends."""
    (height, width), reach = plane.shape, round(8 * sigma + 1) // 2
    weights = _gaussian(reach, sigma)
    weights /= weights.sum()
    rows, columns = np.empty(height + 2 * reach, np.int64), np.arange(len(weights))
    for y in range(len(rows)):
        rows[y] = _mirrored(y - reach, height) * width
    line = np.zeros(width + 2 * reach + SLACK, np.float32)
    for y in range(height):
        sum_runs(plane, 0, rows[y:], weights, len(weights), line, reach, width)
        for k in range(1, reach + 1):
            line[reach - k] = line[reach + _mirrored(-k, width)]
            line[reach + width - 1 + k] = line[reach + _mirrored(width - 1 + k, width)]
        sum_runs(line, 0, columns, weights, len(weights), out, y * width, width)


@inlined
def _mirrored(place: int, length: int) -> int:
    """For a place less than two lengths outside."""
    return abs(length - 1 - abs(length - 1 - abs(place)))


@_kernel
def _extrema(layers: Array, least_contrast: float) -> Array:
    """(n, 4): the contrast, x, y and layer of each stable extremum of the differences of Gaussians."""
    _, height, width = layers.shape
    found, count, area = np.empty((_LAYERS * height * width, 4), np.float32), 0, height * width
    for layer in range(1, _LAYERS + 1):
        for y in range(_BORDER, height - _BORDER):
            for start in range(_BORDER, width - _BORDER, LANES):
                at = layer * area + y * width + start
                own = load(layers, at + area) - load(layers, at)
                peaks, pits = (
                    at_least(own, spread(_ROUNDING_LEVELS)),
                    at_least(spread(-_ROUNDING_LEVELS), own),
                )
                for middle in (at, at - area, at + area):
                    if peaks | pits:
                        for k in range(9):
                            near = middle + (k // 3 - 1) * width + k % 3 - 1
                            other = load(layers, near + area) - load(layers, near)
                            peaks, pits = peaks & at_least(own, other), pits & at_least(other, own)
                left = peaks | pits
                while left and start + lowest_bit(left) < width - _BORDER:
                    count += (
                        _refine(layers, layer, y, start + lowest_bit(left), found[count]) >= least_contrast
                    )
                    left &= left - 1
    return found[:count]


@compiled(error_model="numpy", _nrt=False)
def _refine(layers: Array, layer: int, y: int, x: int, place: Array) -> float:
    """Fits a quadratic, and puts its peak in `place`. Returns the contrast, or 0 for no stable keypoint."""
    _, height, width = layers.shape
    for _ in range(_STEPS):
        nw, n, ne = _differences(layers, layer, y - 1, x)
        w, own, e = _differences(layers, layer, y, x)
        sw, s, se = _differences(layers, layer, y + 1, x)
        below_w, below, below_e = _differences(layers, layer - 1, y, x)
        above_w, above, above_e = _differences(layers, layer + 1, y, x)
        below_n, below_s = (
            _differences(layers, layer - 1, y - 1, x)[1],
            _differences(layers, layer - 1, y + 1, x)[1],
        )
        above_n, above_s = (
            _differences(layers, layer + 1, y - 1, x)[1],
            _differences(layers, layer + 1, y + 1, x)[1],
        )
        dx, dy, ds = (e - w) / 2, (s - n) / 2, (above - below) / 2
        xx, yy, ss = e + w - 2 * own, s + n - 2 * own, above + below - 2 * own
        xy = (se - sw - ne + nw) / 4
        xs, ys = (above_e - above_w - below_e + below_w) / 4, (above_s - above_n - below_s + below_n) / 4
        # The Hessian's cofactors, for Cramer's rule.
        of_xx, of_yy, of_ss = yy * ss - ys * ys, xx * ss - xs * xs, xx * yy - xy * xy
        of_xy, of_xs, of_ys = xs * ys - xy * ss, xy * ys - xs * yy, xy * xs - xx * ys
        determinant = xx * of_xx + xy * of_xy + xs * of_xs
        factor = -1 / determinant if determinant else 0.0
        across = factor * (of_xx * dx + of_xy * dy + of_xs * ds)
        down = factor * (of_xy * dx + of_yy * dy + of_ys * ds)
        up = factor * (of_xs * dx + of_ys * dy + of_ss * ds)
        farthest = max(abs(across), abs(down), abs(up))
        if farthest < 0.5:
            contrast = abs(own + (dx * across + dy * down + ds * up) / 2)
            place[0], place[1], place[2], place[3] = contrast, x + across, y + down, layer + up
            is_edge = (xx + yy) ** 2 * _EDGE_RATIO >= (_EDGE_RATIO + 1) ** 2 * of_ss
            return 0.0 if is_edge else contrast
        if farthest > width + height:
            break
        x, y, layer = x + int(np.rint(across)), y + int(np.rint(down)), layer + int(np.rint(up))
        if not (1 <= layer <= _LAYERS and _BORDER <= x < width - _BORDER and _BORDER <= y < height - _BORDER):
            break
    return 0.0


@inlined
def _differences(layers: Array, layer: int, y: int, x: int) -> tuple[float, float, float]:
    """The next layer less this one, at a pixel and on both sides of it."""
    a, b = layers[layer, y], layers[layer + 1, y]
    return b[x - 1] - a[x - 1], b[x] - a[x], b[x + 1] - a[x + 1]


@_kernel
def _described(layers: Array, places: Array) -> tuple[Array, Vectors]:
    """For each orientation of each of an octave's `places`: the place's row, and 128 raw sums."""
    _, height, width = layers.shape
    most = len(places) * _DIRECTIONS // 2
    rows, sums, count = np.empty(most, np.int64), np.empty((most, LENGTH), np.float32), 0
    magnitudes, angles = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for layer in range(1, _LAYERS + 1):
        for y in range(1, height - 1):
            row_gradients(layers[layer], y, 1, magnitudes[y, 1:-1], angles[y, 1:-1])
        for row in range(len(places)):
            if round(places[row, 3]) != layer:
                continue
            x, y, scale = (
                round(places[row, 1]),
                round(places[row, 2]),
                _SIGMA * 2 ** (places[row, 3] / _LAYERS),
            )
            votes = _direction_votes(magnitudes, angles, x, y, _WINDOW_SCALES * scale)
            least = _PEAK_SHARE * votes.max()
            for k in range(_DIRECTIONS):
                before, own, after = votes[k - 1], votes[k], votes[(k + 1) % _DIRECTIONS]
                if own > max(before, after) and own >= least:
                    turns = (k + (before - after) / (2 * (before - 2 * own + after))) / _DIRECTIONS
                    _sum_cells(magnitudes, angles, x, y, _CELL_SCALES * scale, turns, sums[count])
                    rows[count] = row
                    count += 1
    return rows[:count], sums[:count]


@_kernel
def _gaussian(reach: int, sigma: float) -> Array:
    weights = np.empty(2 * reach + 1, np.float32)
    for k in range(reach + 1):
        weights[reach - k] = weights[reach + k] = math.exp(-k * k / (2 * sigma * sigma))
    return weights


@_kernel
def _direction_votes(magnitudes: Array, angles: Array, x: int, y: int, sigma: float) -> Array:
    """The smoothed histogram of the gradients' directions around a pixel."""
    (height, width), reach = magnitudes.shape, round(3 * sigma)
    weights, votes = _gaussian(reach, sigma), np.zeros(_DIRECTIONS + 1, np.float32)
    left, right = max(1, x - reach), min(width - 1, x + reach + 1)
    across = weights[left - x + reach :]
    for i in range(max(1, y - reach), min(height - 1, y + reach + 1)):
        weight, magnitude, angle = weights[i - y + reach], magnitudes[i, left:right], angles[i, left:right]
        for j in range(len(angle)):
            direction = np.uint32(angle[j] * np.float32(_DIRECTIONS / BINS) + np.float32(0.5))
            votes[direction] += weight * across[j] * magnitude[j]
    votes[0] += votes[_DIRECTIONS]
    votes, smoothed = votes[:_DIRECTIONS], np.empty(_DIRECTIONS, np.float32)
    for k in range(_DIRECTIONS):
        smoothed[k - 2] = votes[k - 4] + 4 * votes[k - 3] + 6 * votes[k - 2] + 4 * votes[k - 1] + votes[k]
    return smoothed


@_kernel
def _sum_cells(
    magnitudes: Array, angles: Array, x: int, y: int, cell: float, turns: float, out: Array
) -> None:
    """Shares each gradient among its nearest cells, which are the lanes, and its two nearest directions."""
    (height, width), reach = magnitudes.shape, round(cell * 2**0.5 * (CELLS + 1) / 2)
    weights, turn = _gaussian(reach, cell * CELLS / 2), np.float32(BINS * (2 - turns))
    cos, sin = (
        np.float32(math.cos(2 * math.pi * turns) / cell),
        np.float32(math.sin(2 * math.pi * turns) / cell),
    )
    # Neighbours mostly have one direction. Each would wait for the other's addition, if they shared sums.
    sums = np.zeros((_BANKS, BINS + 1, LANES), np.float32)
    for i in range(max(1, y - reach), min(height - 1, y + reach + 1)):
        down, across = np.float32(i - y) * cos, np.float32(y - i) * sin
        (a, b), (c, d) = _within_cells(down, sin), _within_cells(across, cos)
        left, right = max(1, x + int(max(a, c, -reach))), min(width - 1, x + int(min(b, d, reach)) + 1)
        rows = load(_CELL_PLACES, 0) + spread(down + np.float32(left - x) * sin)
        columns = load(_CELL_PLACES, LANES) + spread(across + np.float32(left - x) * cos)
        for j in range(left, right):
            value = weights[i - y + reach] * weights[np.uint64(j - x + reach)] * magnitudes[i, np.uint64(j)]
            direction, shares = angles[i, np.uint64(j)] + turn, _tent(rows) * _tent(columns)
            further = value * (direction - np.float32(np.int32(direction)))
            at = ((j & (_BANKS - 1)) * (BINS + 1) + (np.int32(direction) & (BINS - 1))) * LANES
            store(sums, at, multiply_add(shares, spread(value - further), load(sums, at)))
            store(sums, at + LANES, multiply_add(shares, spread(further), load(sums, at + LANES)))
            rows, columns = rows + spread(sin), columns + spread(cos)
    for k in range(LENGTH):
        out[k] = 0
    for bank in range(_BANKS):
        for direction in range(BINS + 1):
            for lane in range(LANES):
                out[lane * BINS + direction % BINS] += sums[bank, direction, lane]


@inlined
def _within_cells(start: float, slope: float) -> tuple[float, float]:
    """The range of steps at which start + slope · step is near enough to some cell."""
    slope = math.copysign(max(abs(slope), 1e-6), slope)
    middle, half = -start / slope, (CELLS + 1) / 2 / abs(slope)
    return middle - half, middle + half


@inlined
def _tent(distances: Any) -> Any:
    """2 max(0, 1 - |distance|)."""
    nearness = spread(np.float32(1)) - absolute(distances)
    return nearness + absolute(nearness)
