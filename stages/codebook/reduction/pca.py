"""Principal component analysis."""

from typing import Self

import numpy as np

from pictier.stages.arrays import Vectors
from pictier.stages.checks import check_count
from pictier.stages.codebook.reduction.product import project_rows
from pictier.stages.codebook.reduction.spectrum import POWER_STEPS, singular_directions
from pictier.stages.errors import SettingTooLarge
from pictier.stages.estimator import Estimator

_SHORTER_SIDE = 4096
# Whitening raises no direction by more than 100 times the first: the weakest hold only noise.
_LEAST_SPREAD = 0.01


class Pca(Estimator):
    """(N, D) -> (N, n): `mean_` is (D,) and `components_` (D, n), with any whitening folded in.

    Columns beyond the data's rank are zero. Very many long rows are sampled, to bound memory.
    """

    version = 1
    power_steps = POWER_STEPS
    lsa_sizes = ("n",)  # as a semantic map

    def __init__(self, n: int, whiten: bool = False, seed: int = 0) -> None:
        self.n = n
        self.whiten = whiten
        self.seed = seed

    def check(self) -> None:
        check_count("n", self.n)

    def fit(self, x: Vectors) -> Self:
        self.check()
        rows, width = x.shape
        if min(rows, width) > _SHORTER_SIDE:
            rows = min(rows, max(_SHORTER_SIDE, self.n + 1))
            x = x[np.sort(np.random.default_rng(self.seed).choice(len(x), rows, replace=False))]
        largest = max(min(rows - 1, width), 1)
        if self.n > largest:
            raise SettingTooLarge("n", self.n, largest, f"PCA is fitted on {rows} vectors of {width} values")
        mean = x.mean(axis=0, dtype=np.float64)
        values, directions = singular_directions(
            x, centre=mean, count=self.n, seed=self.seed, steps=self.power_steps
        )
        if self.whiten:
            directions *= np.sqrt(rows - 1) / np.maximum(values, _LEAST_SPREAD * values.max(initial=0))
        self.mean_ = mean.astype(np.float32)
        self.components_ = np.zeros((width, self.n), np.float32)
        self.components_[:, : len(values)] = directions
        return self

    def transform(self, x: Vectors) -> Vectors:
        return project_rows(x, self.mean_, self.components_)
