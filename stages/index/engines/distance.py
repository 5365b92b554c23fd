"""The distances that every engine reports. Their order of summation is fixed, so they agree to the bit."""

import math

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.simd import LANES, absolute, inlined, kernel, load, spread, total

# Outside this range a float32 sum of squares has lost digits, or has overflowed.
_LEAST_SUM, _GREATEST_SUM = 1e-25, 1e37
# The step between the smallest float32 numbers, where errors are no longer relative.
LEAST_DISTANCE = 1.5e-45
# Matrix products add up stretches of this many terms, which bounds their rounding.
LONGEST_SUM = 1024
_STRETCH = 8 * LANES


@kernel
def manhattan(a: Array, b: Array) -> np.float32:
    """Σ |a - b|"""
    whole = len(a) - len(a) % LANES
    sums = spread(0)
    for i in range(0, whole, LANES):
        sums = sums + absolute(load(a, i) - load(b, i))
    result = total(sums)
    for i in range(whole, len(a)):
        result += abs(a[i] - b[i])
    return result


@kernel
def euclidean(a: Array, b: Array, limit: float) -> np.float32:
    """√Σ (a - b)², or infinity if a part of the sum shows that it is above `limit`."""
    give_up = max(np.float64(limit) ** 2 * (1 + 1e-6), _LEAST_SUM)
    even, odd = spread(0), spread(0)
    done = 0
    while done + _STRETCH <= len(a):
        for i in range(done, done + _STRETCH, 2 * LANES):
            first, second = load(a, i) - load(b, i), load(a, i + LANES) - load(b, i + LANES)
            even, odd = even + first * first, odd + second * second
        done += _STRETCH
        if give_up < total(even + odd) < _GREATEST_SUM:
            return np.float32(np.inf)
    while done + LANES <= len(a):
        first = load(a, done) - load(b, done)
        even = even + first * first
        done += LANES
    squares = total(even + odd)
    for i in range(done, len(a)):
        squares += (a[i] - b[i]) * (a[i] - b[i])
    if _LEAST_SUM < squares < _GREATEST_SUM:
        return np.sqrt(squares)
    if manhattan(a, b) == 0:
        return np.float32(0)
    wide = 0.0
    for i in range(len(a)):
        wide += np.float64(a[i] - b[i]) ** 2
    return np.float32(math.sqrt(wide))


@inlined
def measure(a: Array, b: Array, limit: float, l1: bool) -> np.float32:
    return manhattan(a, b) if l1 else euclidean(a, b, np.float64(limit))


def unit_scale(x: Array) -> float:
    """A power of two that brings the greatest magnitude near 1, and so rounds nothing."""
    return 2.0 ** -min(max(math.frexp(max(x.max(), -x.min()))[1], -120), 120)


def rounding_slack(dimensions: int) -> float:
    """Twice the worst relative error of a sum of this many products, made in lanes or in stretches."""
    return (min(dimensions, LONGEST_SUM) + dimensions // LANES + 128) * 2.0**-23
