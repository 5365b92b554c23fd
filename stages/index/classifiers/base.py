"""What a classifier over the index offers, and the adapter that makes one of any scikit-learn classifier."""

from collections.abc import Mapping
from copy import deepcopy
from typing import ClassVar, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, places_in_groups
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.classifiers.calibration import likeliest
from pictier.stages.protocols import Classifier, Examples, Predictions, Queries

_HELD_OUT_ONE_IN = 5


class IndexClassifier(Estimator):
    """The base of classifiers that see each level's vectors, the categories and the index's neighbours.

    A subclass implements `fit` and `predict`. A classifier that needs only vectors and labels can be a
    plain scikit-learn classifier instead.

    Attributes
    ----------
    learns : bool
        True, the default, means that the classifier learns from the examples' vectors, so a query must not
        be among them. Set it to False if it only reads the labels of each query's neighbours. The queries
        then come with their `neighbours`.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.stages.index import IndexClassifier, RadiusRule, TwoLevelClassifier
    >>> from pictier.stages.protocols import Predictions
    >>> class Nearest(IndexClassifier):
    ...     learns = False
    ...
    ...     def fit(self, examples):
    ...         self.labels = examples.labels
    ...         return self
    ...
    ...     def predict(self, queries):
    ...         labels = self.labels[queries.neighbours[:, 0]]
    ...         return Predictions(labels, confidences=np.ones(len(labels)))
    >>> model = TwoLevelClassifier(rule=RadiusRule(10), classifier=Nearest())
    >>> print(model.fit([[0], [1], [3]], ["cat", "cat", "dog"]).predict([[2.9]]))
    ['dog']
    """

    # True if it learns from the examples' vectors, so that a query must not be among them.
    # False if it only reads the labels of each query's `neighbours`.
    learns: ClassVar[bool] = True

    def fit(self, examples: Examples) -> Self:
        """Learn from the indexed images.

        Parameters
        ----------
        examples : Examples
            The images' vectors, categories and labels.

        Returns
        -------
        IndexClassifier
            This classifier.
        """
        raise NotImplementedError

    def predict(self, queries: Queries) -> Predictions:
        """Predict a label for each query.

        Parameters
        ----------
        queries : Queries
            The queries' vectors, and their neighbours if `learns` is False.

        Returns
        -------
        Predictions
            A label's code and a confidence for each query.
        """
        raise NotImplementedError

    def get_state(self) -> dict[str, Array]:
        """Any arrays that let `restore` spare the work of `fit`."""
        return {}

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> Self:
        """As it was after `fit` on the same examples."""
        return self.fit(examples)

    def tuned_settings(self) -> dict[str, float]:
        """The values that `fit` chose for settings that were left open."""
        return {}


class JoinedLevels:
    """Both levels' vectors side by side, each scaled to the same spread. Equal levels count once."""

    def __init__(self, examples: Examples, scales: Array | None = None) -> None:
        """`scales` are those of an earlier fit to the same examples."""
        pair = examples.x_category, examples.x_object
        self._joining = None if pair[0] is pair[1] else Concatenation(balanced=True)
        if self._joining:
            self._joining.scales_ = self._joining.fit(*pair).scales_ if scales is None else scales

    @property
    def scales(self) -> Array | None:
        return self._joining.scales_ if self._joining else None

    def __call__(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._joining.transform(x_category, x_object) if self._joining else x_object


class _Adapter(IndexClassifier):
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def fit(self, examples: Examples) -> Self:
        self._joined, known = JoinedLevels(examples), examples.labels >= 0
        self._classes = np.unique(examples.labels[known])
        x, y = self._joined(*examples[:2])[known], examples.labels[known]
        if len(self._classes) > 1:  # most classifiers refuse a single class
            if not hasattr(self.classifier, "predict_proba"):
                self._accuracy = self._held_out_accuracy(x, y)
            self.classifier.fit(x, y)
        return self

    def _held_out_accuracy(self, x: Vectors, y: Ids) -> float:
        """The confidence of a classifier that gives none, by Laplace's rule so that few rows prove little."""
        held_out = places_in_classes(y) % _HELD_OUT_ONE_IN == 1  # so that each class keeps an example
        if not held_out.any():
            return 0.5
        (other := deepcopy(self.classifier)).fit(x[~held_out], y[~held_out])
        return float((np.sum(other.predict(x[held_out]) == y[held_out]) + 1) / (held_out.sum() + 2))

    def predict(self, queries: Queries) -> Predictions:
        x = self._joined(*queries[:2])
        if len(self._classes) < 2:
            return Predictions(np.full(len(x), self._classes.max(initial=-1)), np.ones(len(x)))
        labels = np.asarray(self.classifier.predict(x))
        if labels.shape != (len(x),) or not np.isin(labels, self._classes).all():
            name = type(self.classifier).__name__
            raise PictierError(f"{name}.predict must give each row one of the labels that it was fitted on.")
        if not hasattr(self.classifier, "predict_proba"):
            return Predictions(labels.astype(np.int64), np.full(len(x), self._accuracy))
        chances = np.asarray(self.classifier.predict_proba(x))
        confidences = chances[np.arange(len(x)), np.searchsorted(self._classes, labels)]
        return Predictions(
            labels.astype(np.int64), confidences, np.append(self._classes, -1)[likeliest(chances)]
        )


def unfitted(classifier: Classifier | IndexClassifier) -> IndexClassifier:
    """A copy to fit, which leaves the caller's as it was."""
    copy = deepcopy(classifier)
    return copy if isinstance(copy, IndexClassifier) else _Adapter(copy)


def learns(classifier: object) -> bool:
    return classifier.learns if isinstance(classifier, IndexClassifier) else True


def places_in_classes(labels: Ids) -> Ids:
    """Each row's place among those of its class, in a fixed shuffle."""
    shuffled = np.random.default_rng(0).permutation(len(labels)).argsort()
    places = np.empty(len(labels), np.int64)
    places[shuffled] = places_in_groups(labels[shuffled])
    return places
