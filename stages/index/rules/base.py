"""The base of our rules: a scikit-learn clusterer that can also take in later rows."""

from typing import Any, ClassVar, Self

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.estimator import Estimator
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.probed_search import Probes
from pictier.stages.index.rules.tiers import Tiers


class IncrementalRule(Estimator):
    """A subclass implements `extend`. `engine` finds its neighbours, and is exact search if None."""

    default_probes: ClassVar[Probes] = "auto"
    engine: Engine | None = None

    def extend(self, x: Vectors, labels: Ids) -> Ids:
        """The categories of the rows of x that come after those with `labels`."""
        raise NotImplementedError

    def find_tiers(self, x: Vectors) -> Tiers:
        return Tiers.single(self.extend(x, np.empty(0, np.int64)))

    def fit(self, x: Vectors, y: object = None) -> Self:
        """Group vectors into categories.

        This sets `labels_`, `tiers_` and `default_tier_`. The rule keeps a float32 array without copying it.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_features)
            The vectors.
        y : None
            Ignored.

        Returns
        -------
        Rule
            This rule.
        """
        self.vectors_ = self._validated(x, fitting=True)
        self.tiers_, self.default_tier_ = self.find_tiers(self.vectors_)
        self.labels_ = self.tiers_[self.default_tier_]
        return self

    def fit_predict(self, x: Vectors, y: object = None) -> Ids:
        """Group vectors into categories, and return those.

        Parameters
        ----------
        x : array-like of shape (n_samples, n_features)
            The vectors.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each vector's category in the default tier, numbered from 0.
        """
        return self.fit(x).labels_

    def predict(self, x: Vectors) -> Ids:
        """Give each new vector the category of its nearest fitted vector.

        Parameters
        ----------
        x : array-like of shape (n_queries, n_features)
            The new vectors.

        Returns
        -------
        ndarray of shape (n_queries,)
            Their categories in the default tier.
        """
        self._require_fitted("labels_")
        return nearest_labels(self.vectors_, self.labels_, self._validated(x), self.engine)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags


def nearest_labels(x: Vectors, labels: Ids, queries: Vectors, engine: Engine | None = None) -> Ids:
    return labels[engine_like(engine).adopt(as_vectors(x)).search(queries, 1)[1][:, 0]]
