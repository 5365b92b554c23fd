"""A short sketch of each vector, which bounds its distance from any query from below.

A vector's point p is its coordinates on the first principal axes, then the length of the rest. The sketch
holds p', which is p with 8-bit coordinates, and e = |p - p'|. For a query q with the point r,

    |x - q|  ≥  |p - r|  ≥  |p' - r| - e.

That holds for any vector, so axes that suit later ones badly cost only time.
"""

from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Vectors, blocks
from pictier.stages.index.engines.vectors import LEAST_SQUARE

_FEWEST_AXES, _MOST_AXES = 64, 256
_LOST_SHARE = 0.05  # of the variance, that the axes may leave out
_LARGEST_CODE = 127
_ROOM = 1.25  # for vectors beyond the sample's range
_SLACK = 1e-4  # more than rounding can add to a bound, or take from a distance
_ROWS_AT_ONCE = 512  # as floats, they fit in the processor's cache


class Sketcher(NamedTuple):
    centre: Array  # (D,)
    scale: Array  # () brings the values near 1
    axes: Array  # (M, D) orthonormal
    steps: Array  # (M,) of the codes

    @classmethod
    def fit(cls, sample: Vectors) -> Self:
        # Imported here, as every command on a collection loads its sketchers, and few fit one.
        from pictier.stages.index.engines.distance import unit_scale
        from pictier.stages.index.engines.exact.pca_bounds import principal_axes

        centre = sample.mean(axis=0, dtype=np.float64)
        scale = unit_scale(sample - centre)
        z = ((sample - centre) * scale).astype(np.float32)
        rough = principal_axes(z, min(z.shape[1], _MOST_AXES), np.random.default_rng(0))
        axes = np.linalg.qr(rough.T.astype(np.float64))[0].T
        y = z @ axes.T
        needed = np.searchsorted(np.square(y).sum(axis=0).cumsum(), (1 - _LOST_SHARE) * _squares(z).sum()) + 1
        axes = axes[: max(needed, _FEWEST_AXES)]
        peaks = np.abs(y[:, : len(axes)]).max(axis=0)
        steps = _ROOM * np.maximum(peaks, peaks.max() / _LARGEST_CODE or 1) / _LARGEST_CODE
        return cls(centre, np.asarray(scale), axes, steps)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(
            [("codes", "i1", (len(self.axes),)), *((n, "<f4") for n in ("rest", "square", "error"))]
        )

    def sketch(self, x: Vectors) -> Array:
        """(N,) of `dtype`."""
        sketches = np.empty(len(x), self.dtype)
        for rows in blocks(len(x), _ROWS_AT_ONCE):
            y, rest = self._coordinates(x[rows])
            codes = np.rint(y / self.steps).clip(-_LARGEST_CODE, _LARGEST_CODE)
            own, rounded = sketches[rows], codes * self.steps
            with np.errstate(over="ignore"):
                own["codes"], own["rest"], own["square"] = codes, rest, _squares(rounded) + rest**2
                own["error"] = np.sqrt(_squares(y - rounded)) * (1 + _SLACK) + _SLACK * rest
        return sketches

    def points(self, x: Vectors) -> Array:
        """(N, M + 1) float32."""
        with np.errstate(over="ignore"):
            return np.column_stack(self._coordinates(x)).astype(np.float32)

    def sketched_points(self, sketches: Array) -> Array:
        return np.column_stack([sketches["codes"] * self.steps.astype(np.float32), sketches["rest"]])

    def lower_bounds(self, sketches: Array, queries: Vectors) -> Array:
        """(Q, N). They also bound sums of absolute differences, which are never the smaller."""
        points, codes = self.points(queries), sketches["codes"]
        products = np.empty((len(sketches), len(points)), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            weights = (points[:, :-1] * self.steps).T.astype(np.float32)
            for rows in blocks(len(sketches), _ROWS_AT_ONCE):
                np.matmul(codes[rows].astype(np.float32), weights, out=products[rows])
            squares = (1 - _SLACK) * (sketches["square"] + _squares(points)[:, None]) - LEAST_SQUARE
            squares -= 2 * (products.T + points[:, -1:] * sketches["rest"])
            bounds = (np.sqrt(squares) - sketches["error"]) * np.float32((1 - _SLACK) / self.scale)
        return np.where(np.isfinite(bounds), np.maximum(bounds, 0), np.float32(0))

    def _coordinates(self, x: Vectors) -> tuple[Array, Array]:
        z = (x - self.centre) * self.scale
        y = z @ self.axes.T
        return y, np.sqrt(np.maximum(_squares(z) - _squares(y), 0))


def _squares(x: Array) -> Array:
    return np.einsum("ij,ij->i", x, x)
