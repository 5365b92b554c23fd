"""The two-level index and a classifier, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from pictier.stages.arrays import Array, Vectors
from pictier.stages.errors import check_count
from pictier.stages.index.category_level import Probes
from pictier.stages.index.classifiers.voting import Vote
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.two_level import TwoLevelIndex
from pictier.stages.protocols import Classifier, Examples, Queries, Rule


class TwoLevelClassifier(ClassifierMixin, BaseEstimator):
    """The vote of a query's `k` nearest object vectors inside its nearest categories, or any `classifier`.

    `category` and `object` are transformers that make each level's vectors from X: descriptors if X holds
    images, or a choice of columns. With None, a level's vectors are X itself.
    `rule`, `engine` and `probes` are those of `TwoLevelIndex`. Rows are inserted in a shuffle by `seed`,
    as rows sorted by class would leak their labels into the radius rule's categories.
    """

    def __init__(
        self,
        category: Any = None,
        object: Any = None,
        *,
        rule: Rule | None = None,
        engine: Engine | None = None,
        probes: Probes | None = None,
        k: int = 5,
        classifier: Classifier | None = None,
        seed: int = 0,
    ) -> None:
        self.category = category
        self.object = object
        self.rule = rule
        self.engine = engine
        self.probes = probes
        self.k = k
        self.classifier = classifier
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        check_count("k", self.k)
        y = column_or_1d(validate_data(self, y=y), warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.category_, self.object_ = (
            None if level is None else clone(level).fit(X, y) for level in (self.category, self.object)
        )
        order = np.random.default_rng(self.seed).permutation(len(y))
        x_category, x_object = self._vectors(X, fitting=True)
        shuffled = x_category[order]
        self.index_ = TwoLevelIndex(rule=self.rule, engine=self.engine, probes=self.probes)
        objects = shuffled if x_object is x_category else x_object[order]
        self.index_.fit(shuffled, objects)
        self.categories_ = self.index_.labels_[order.argsort()]
        self._examples = Examples(shuffled, objects, self.index_.labels_, codes[order])
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        pair = self._vectors(X)
        queries = Queries(*pair, self.index_.search(*pair, k=self.k)[1])
        return self.classes_[(self.classifier or Vote()).classify(self._examples, queries).labels]

    def _vectors(self, X: Any, fitting: bool = False) -> tuple[Vectors, Vectors]:
        levels = (self.category_, self.object_)
        rows = validate_data(self, X, reset=fitting, dtype=np.float32) if None in levels else None
        x_category, x_object = (
            rows if level is None else check_array(level.transform(X), dtype=np.float32) for level in levels
        )
        return x_category, x_object  # type: ignore[return-value]
