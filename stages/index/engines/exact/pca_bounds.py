"""Coordinates in which a few leading values bound a distance from below.

With z a vector less the centre, y its first m coordinates on orthonormal axes, and t the length of the rest,

    |z - z'|² = |z|² + |z'|² - 2 z·z'  ≥  |z|² + |z'|² - 2 (y·y' + t t').

A row of coordinates is -|z|²/2, then t for each stage's m, then y. Rounding must never raise the bound,
so |z|² is stored a little too small and t a little too large. A row x can then be within T of
a query q only if

    -|z_x|²/2 + y_q·y_x + t_q t_x  ≥  (|z_q|² - T²) / 2.

The left side, the pair's score, is a matrix product. The right side is the query's floor.
"""

import math
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.engines.distance import LEAST_DISTANCE, rounding_slack, unit_scale
from pictier.stages.index.engines.exact.int8_products import LARGEST_SIGNED, relative_speed
from pictier.stages.index.engines.exact.tiled_matmul import TILE, multiply, pack, round_up
from pictier.stages.index.engines.vectors import LEAST_SQUARE
from pictier.stages.simd import LANES, inlined, kernel, load, multiply_add, spread, total
from pictier.stages.threads import in_slices

_STAGES = (16, 32, 64, 96, 128, 192, 256)
_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**24
_TRIAL_QUERIES = 32
FEWEST_FOR_AXES = 6000
# Tiles mostly stop at the stage that leaves this share of the pairs.
_FEW_SURVIVORS = 0.1
_MEASURING_COST = 5  # of a value, against one in the product
# Products of longer vectors might overflow, and those of shorter ones underflow.
_GREATEST_SQUARE = 1e30
_ROWS_AT_ONCE = 8 * TILE
_SLAB_ROWS, _SLAB_VALUES = 2**15, 2**24


class Basis(NamedTuple):
    centre: Array  # (D,)
    scale: float  # a power of two that brings the values near 1
    axes: Array  # principal axes as panels; with none, y is z itself
    ends: Ids  # (stages + 1,) the column at which y starts, then those at which each stage ends
    slack: float

    @property
    def rotates(self) -> bool:
        return len(self.axes) > 0


def fit_basis(x: Vectors) -> Basis:
    """Principal axes from a sample of x, or none where 8-bit codes would be faster, as in noise."""
    dimensions = x.shape[1]
    size = min(len(x), _SAMPLE_ROWS, max(_SAMPLE_VALUES // dimensions, 2 * _STAGES[-1]))
    random = np.random.default_rng(0)
    sample = x[random.choice(len(x), size, replace=False)]
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    sample -= centre
    scale = unit_scale(sample)
    sample *= np.float32(scale)

    width = min(dimensions, _STAGES[-1])
    trial, sample = sample[: size // 8], sample[size // 8 :]
    axes, stages = np.empty((0, dimensions, LANES), np.float32), [dimensions]
    # With few rows, finding the axes would cost more than a product of codes with all of them.
    if len(x) >= max(8 * width, FEWEST_FOR_AXES) and len(trial) >= _TRIAL_QUERIES:
        # On matrices this small, BLAS's threads gain nothing, and on a busy machine they cost seconds.
        with threadpool_limits(1, "blas"):
            principal = principal_axes(sample, width, random)
            staged = [*(stage for stage in _STAGES if stage < width), width]
            if _axes_beat_codes(trial, principal, staged):
                axes, stages = pack(principal, np.arange(width)), staged
    return Basis(centre, scale, axes, 1 + len(stages) + np.array([0, *stages]), rounding_slack(dimensions))


def principal_axes(sample: Vectors, width: int, random: np.random.Generator) -> Array:
    """Randomised PCA. Any orthonormal axes (width, D) give true bounds, so rough ones will do."""
    mixtures = random.standard_normal((width, len(sample)), np.float32) @ sample
    basis = np.linalg.qr(((mixtures @ sample.T) @ sample).T.astype(np.float64))[0]
    projected = (sample @ basis.astype(np.float32)).astype(np.float64)
    turn = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return np.ascontiguousarray((basis @ turn).T, np.float32)


def _axes_beat_codes(rows: Vectors, axes: Array, stages: list[int]) -> bool:
    """By the work of each for a pair of these rows: its product, then measuring the pairs that it leaves."""
    queries, others = slice(_TRIAL_QUERIES // 2), slice(_TRIAL_QUERIES // 2, None)
    squares, y, dimensions = np.square(rows).sum(axis=1), rows @ axes.T, rows.shape[1]
    products = rows[queries] @ rows[others].T
    best = (2 * products - squares[others]).max(axis=1, keepdims=True)

    def survivors(bounds: Array) -> float:
        return float((2 * bounds - squares[others] >= best).mean())

    def after(stage: int) -> float:
        tails = np.sqrt(np.maximum(squares - np.square(y[:, :stage]).sum(axis=1), 0))
        return survivors(y[queries, :stage] @ y[others, :stage].T + np.outer(tails[queries], tails[others]))

    stop = next((stage for stage in stages if after(stage) <= _FEW_SURVIVORS), stages[-1])
    missed = np.abs(rows).max(axis=1) / LARGEST_SIGNED * math.sqrt(dimensions / 12)
    after_codes = survivors(products + 2 * np.outer(missed[queries], np.sqrt(squares[others])))
    measuring = _MEASURING_COST * dimensions
    return stop + measuring * after(stages[-1]) <= dimensions / relative_speed() + measuring * after_codes


@inlined
def _sum_of_squares(values: Array, start: int, stop: int) -> float:
    sums = spread(0)
    while start + LANES <= stop:
        sums = multiply_add(load(values, start), load(values, start), sums)
        start += LANES
    result = np.float64(total(sums))
    for c in range(start, stop):
        result += np.float64(values[c]) ** 2
    return result


@kernel
def _project(basis: Basis, x: Vectors, rows: Ids, z: Array, y: Array, out: Array) -> None:
    ends, scale = basis.ends, np.float32(basis.scale)
    for first in range(0, len(rows), len(z)):
        count = min(len(z), len(rows) - first)
        for i in range(count):
            source, centred = x[rows[first + i]], z[i]
            for c in range(len(source)):
                centred[c] = (source[c] - basis.centre[c]) * scale
        multiply(z, basis.axes, y)
        for i in range(count):
            row, values = out[first + i], y[i] if len(basis.axes) else z[i]
            square = _sum_of_squares(z[i], 0, z.shape[1])
            if not square < _GREATEST_SQUARE:
                # So far out that it gets no bound, and is measured against everything.
                row[:] = 0
                row[0] = np.inf
                continue
            row[0] = -square * (1 - 2 * basis.slack) / 2
            rest = square
            for stage in range(1, len(ends)):
                rest -= _sum_of_squares(values, ends[stage - 1] - ends[0], ends[stage] - ends[0])
                row[stage] = math.sqrt(max(rest, 0) + basis.slack * square + LEAST_SQUARE)
            leading = row[ends[0] :]
            for c in range(len(leading)):
                leading[c] = values[c]


def project(basis: Basis, x: Vectors, rows: Ids) -> Array:
    """The coordinates of these rows of x."""
    out = np.empty((len(rows), basis.ends[-1]), np.float32)

    def work(part: slice) -> None:
        height = min(_ROWS_AT_ONCE, round_up(part.stop - part.start, TILE))
        z = np.zeros((height, x.shape[1]), np.float32)
        y = np.empty((height, len(basis.axes) * LANES), np.float32)
        _project(basis, x, rows[part], z, y, out[part])

    in_slices(work, len(rows), 5 * _ROWS_AT_ONCE)
    return out


@inlined
def floor(basis: Basis, coordinates: Array, distance: float) -> np.float32:
    """The least score that a row within this distance of the query can have."""
    reach = (distance + LEAST_DISTANCE) * basis.scale
    return np.float32(-coordinates[0] - reach * reach * (1 + basis.slack) / 2 - LEAST_SQUARE)


def leading_values(basis: Basis, coordinates: Array) -> Array:
    """The first LANES values of y, which say roughly where each row lies."""
    leading = np.zeros((len(coordinates), LANES), np.float32)
    values = coordinates[:, basis.ends[0] :][:, :LANES]
    leading[:, : values.shape[1]] = values
    return leading


def slabs(basis: Basis, rows: Ids) -> list[Ids]:
    """The rows in runs whose coordinates take a bounded amount of memory."""
    most = min(_SLAB_ROWS, max(_SLAB_VALUES // basis.ends[-1], LANES))
    return np.array_split(rows, -(-len(rows) // most))
