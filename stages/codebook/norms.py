"""Normalisations along the last axis. Each leaves a zero vector zero."""

import numpy as np

from pictier.stages.arrays import Array


def unit_length(x: Array) -> Array:
    return _divide(x, np.sqrt(np.square(x).sum(axis=-1, keepdims=True)))


def signed_sqrt(x: Array) -> Array:
    return np.copysign(np.sqrt(np.abs(x)), x)


def hellinger(counts: Array) -> Array:
    """L1, then the square root: Euclidean distance becomes the Hellinger distance of two histograms."""
    return signed_sqrt(_divide(counts, np.abs(counts).sum(axis=-1, keepdims=True)))


def _divide(x: Array, norms: Array) -> Array:
    return x / np.where(norms > 0, norms, 1)
