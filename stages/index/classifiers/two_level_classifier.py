"""The two-level index with a classifier over it, as experiments, collections and saved models use it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import check_count
from pictier.stages.estimator import Estimator
from pictier.stages.index.classifiers.base import IndexClassifier, learns, places_in_classes, unfitted
from pictier.stages.index.classifiers.vote import Vote
from pictier.stages.index.embeddings import Embeddings, Pair
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.probed_search import Probes
from pictier.stages.index.two_level import Ranking, TwoLevelIndex
from pictier.stages.protocols import SHORTLIST, Classifier, Examples, Predictions, Queries, Rule

_FEWEST_UNLABELLED = 2000  # in a sample of the examples, to show the classes that have no labels
# A classifier gets the tier whose categories have enough images to learn a metric in. Chosen on the mix.
CATEGORY_SIZE = 100


class Classification(NamedTuple):
    """The answers of `TwoLevelClassifier.classify`, with one entry for each query.

    Attributes
    ----------
    labels : ndarray of shape (n_queries,)
        The predicted labels. A vote gives None if no neighbour has a label.
    confidences : ndarray of shape (n_queries,)
        The confidence in each label, from 0 to 1.
    categories : ndarray of shape (n_queries,)
        Each query's category, in the default tier.
    """

    labels: Array
    confidences: Array
    categories: Ids


class _Fit(NamedTuple):
    """A classifier of the featureless images, or of the others."""

    classifier: IndexClassifier
    rows: Ids  # its examples, in the index
    diameters: list[float] | None  # that set featureless images apart, if it is theirs

    def vectors(self, images: Embeddings) -> Pair:
        return images.set_apart(self.diameters) if self.diameters else images.pair


class TwoLevelClassifier(Estimator):
    """A scikit-learn classifier that works on a two-level index.

    By default, a query gets the commonest label among its nearest images inside its nearest categories.

    Parameters
    ----------
    category : transformer, optional
        Makes the category vectors from X. It is a descriptor if X holds images. By default X itself is used.
    object : transformer, optional
        Makes the object vectors in the same way.
    rule : Rule, optional
        Forms the categories. The default is `GraphRule()`.
    engine : Engine, optional
        Finds the nearest vectors. The default is `ExactIndex()`.
    probes : int or "auto", optional
        How many categories a search looks in, as in `TwoLevelIndex`.
    ranking : {"probed", "fused"}
        Whether a search ranks the images of the nearest categories or all images, as in `TwoLevelIndex`.
    blend : bool or float
        Whether the rule also sees the object vectors. A number sets their weight.
    k : int
        How many neighbours vote.
    classifier : IndexClassifier or scikit-learn classifier, optional
        Gives the labels. The default is `Vote()`, and collections use `Discriminant()`.
    max_examples : int, optional
        The most images that the classifier learns from. Each class gets an equal share.
    seed : int
        Seeds the order in which the samples are indexed. They are shuffled because samples that are sorted
        by class would leak their labels into the radius rule's categories.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    categories_ : ndarray of shape (n_samples,)
        The category of each training sample.
    index_ : TwoLevelIndex
        The index of the training samples, in their shuffled order.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from pictier.stages.index import TwoLevelClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = TwoLevelClassifier(k=3).fit(X[:90], y[:90])
    >>> model.predict(X[100:103])
    array([4, 0, 5])
    """

    _fits: dict[bool, _Fit]  # by whether they are of the featureless images

    def __init__(
        self,
        category: Any = None,
        object: Any = None,
        *,
        rule: Rule | None = None,
        engine: Engine | None = None,
        probes: Probes | None = None,
        ranking: Ranking = "probed",
        blend: bool | float = False,
        k: int = 5,
        classifier: Classifier | IndexClassifier | None = None,
        max_examples: int | None = None,
        seed: int = 0,
    ) -> None:
        self.category = category
        self.object = object
        self.rule = rule
        self.engine = engine
        self.probes = probes
        self.ranking = ranking
        self.blend = blend
        self.k = k
        self.classifier = classifier
        self.max_examples = max_examples
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the transformers, the index and the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or sequence of images
            The training samples, in the form that `category` and `object` take.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        TwoLevelClassifier
            This classifier.
        """
        # Imported here, as that takes longer than a collection's whole search.
        from sklearn.base import clone
        from sklearn.utils.multiclass import check_classification_targets
        from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

        check_count("k", self.k)
        (index := self.make_index()).check()
        y = column_or_1d(validate_data(self, y=y), warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.category_, self.object_ = (
            None if level is None else clone(level).fit(X, y) for level in (self.category, self.object)
        )
        order = np.random.default_rng(self.seed).permutation(len(y))
        images = self._embed(X, fitting=True).take(order)
        self.fit_index(index.fit_images(images), codes[order])
        self.categories_ = index.labels_[order.argsort()]
        return self

    def predict(self, X: Any) -> Array:
        """Predict the label of each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), or sequence of images
            The queries, in the same form as the training samples.

        Returns
        -------
        ndarray of shape (n_queries,)
            The labels.
        """
        self._require_fitted("index_")
        return self._named(self.predict_codes(self._embed(X)).labels)

    def classify(self, X: Any) -> Classification:
        """Predict the label of each query, with its confidence and its category.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), or sequence of images
            The queries, in the same form as the training samples.

        Returns
        -------
        Classification
            The labels, the confidences and the categories.
        """
        self._require_fitted("index_")
        found = self.predict_codes(queries := self._embed(X))
        categories = self.index_.labels_[self.index_.category_neighbours(queries)]
        return Classification(self._named(found.labels), found.confidences, categories)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy on labelled samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or sequence of images
            The test samples.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each sample.

        Returns
        -------
        float
            The share of the samples that get their true label.
        """
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    def make_index(self) -> TwoLevelIndex:
        """An empty index with this classifier's settings."""
        return TwoLevelIndex(
            rule=self.rule, engine=self.engine, probes=self.probes, ranking=self.ranking, blend=self.blend
        )

    def fit_index(
        self, index: TwoLevelIndex, labels: Ids, *, rows: Ids | None = None, validation: Array | None = None
    ) -> Self:
        """Fits only the classifier, over an index that already holds the images.

        `labels` (N,) are codes from 0, or -1 for none. A classifier that learns sees only the `rows`, in
        their order, and may tune itself on those that `validation` (N,) marks.
        """
        self.index_, self._labels, self._fits = index, labels, {}
        for is_featureless, chosen in self._example_rows(np.arange(len(labels)) if rows is None else rows):
            fit, examples = self._prepare(is_featureless, chosen)
            held_out = None if validation is None else np.flatnonzero(validation[chosen])
            fit.classifier.fit(examples._replace(validation=held_out))
        return self

    def predict_codes(
        self, queries: Embeddings, neighbours: Ids | None = None, candidates: Array | None = None
    ) -> Predictions:
        """`neighbours` (Q, k or more) spare the index its search. For `candidates`, see `Queries`."""
        if not self._learns:
            if neighbours is None:
                neighbours = self.index_.search_each([self.index_.labels_], queries, self.k)[0].ids
            return self._fits[False].classifier.predict(Queries(*queries.pair, neighbours[:, : self.k]))
        count, mask = queries.size, queries.featureless.mask
        labels, confidences, shortlists = np.full(count, -1), np.zeros(count), np.full((count, SHORTLIST), -1)
        for is_featureless in np.unique(mask).tolist() if self._fits else ():
            # With no examples of its own kind, an image gets the others' best guess and no confidence.
            fit, rows = (
                self._fits.get(is_featureless) or self._fits[not is_featureless],
                mask == is_featureless,
            )
            asked = Queries(*fit.vectors(queries if rows.all() else queries.take(rows)))
            found = fit.classifier.predict(
                asked if candidates is None else asked._replace(candidates=candidates[rows])
            )
            labels[rows], confidences[rows] = found.labels, found.confidences * (is_featureless in self._fits)
            shortlists[rows] = found.labels[:, None] if found.shortlists is None else found.shortlists
        return Predictions(labels, confidences, shortlists)

    def tuned_settings(self) -> dict[str, float]:
        """The values that the classifier chose for settings that were left open."""
        return self._fits[False].classifier.tuned_settings() if False in self._fits else {}

    def classifier_state(self) -> dict[str, Array]:
        """What `fit_index` learned, as plain arrays."""
        return {
            f"{int(is_featureless)}.{name}": value
            for is_featureless, fit in self._fits.items()
            for name, value in {"rows": fit.rows, **fit.classifier.get_state()}.items()
        }

    def restore_index(self, index: TwoLevelIndex, labels: Ids, state: Mapping[str, Array]) -> Self:
        """In place of `fit_index`, given the `classifier_state` that it led to."""
        self.index_, self._labels, self._fits = index, labels, {}
        for is_featureless in (False, True):
            prefix = f"{int(is_featureless)}."
            if arrays := {
                name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)
            }:
                fit, examples = self._prepare(is_featureless, arrays.pop("rows"))
                fit.classifier.restore(examples, arrays)
        return self

    def get_state(self) -> dict[str, Array]:
        """The index, its labels and the classifier. The transformers and `classes_` are not included."""
        return {
            "labels": self._labels,
            **{f"index.{name}": value for name, value in self.index_.get_state().items()},
            **self.classifier_state(),
        }

    def set_state(self, state: Mapping[str, Array]) -> Self:
        of_index = {name.removeprefix("index."): state[name] for name in state if name.startswith("index.")}
        return self.restore_index(self.make_index().set_state(of_index), state["labels"], state)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = (
            "classifier",
            ClassifierTags(),
            True,
        )
        return tags

    @property
    def _learns(self) -> bool:
        return self.classifier is not None and learns(self.classifier)

    def _example_rows(self, rows: Ids) -> Iterator[tuple[bool, Ids]]:
        """Featureless images learn from each other alone, and teach the others nothing."""
        if not self._learns:
            yield False, np.empty(0, np.int64)
            return
        mask = self.index_.embeddings_.featureless.mask[rows]
        for is_featureless in (False, True):
            if (self._labels[alike := rows[mask == is_featureless]] >= 0).any():
                yield is_featureless, alike[_balanced_sample(self._labels[alike], self.max_examples)]

    def _prepare(self, is_featureless: bool, rows: Ids) -> tuple[_Fit, Examples]:
        images, labels = self.index_.embeddings_, self._labels
        categories = self.index_.tiers_.finest_of_size(CATEGORY_SIZE)
        if self._learns and (images.is_lazy or not np.array_equal(rows, np.arange(images.size))):
            images, categories, labels = images.take(rows), categories[rows], labels[rows]
        classifier = unfitted(Vote() if self.classifier is None else self.classifier)
        fit = self._fits[is_featureless] = _Fit(
            classifier, rows, images.diameters() if is_featureless else None
        )
        return fit, Examples(*fit.vectors(images), categories, labels)

    def _named(self, codes: Ids) -> Array:
        return self.classes_[codes] if (codes >= 0).all() else np.array([*self.classes_, None], object)[codes]

    def _embed(self, X: Any, fitting: bool = False) -> Embeddings:
        from sklearn.utils.validation import check_array, validate_data

        levels = (self.category_, self.object_)
        rows = validate_data(self, X, reset=fitting, dtype=np.float32) if None in levels else None
        xs: list[Any] = [
            rows if level is None else check_array(level.transform(X), dtype=np.float32) for level in levels
        ]
        return Embeddings.of(xs[0], xs[1])


def _balanced_sample(labels: Ids, most: int | None) -> Ids | slice:
    """The classes take turns, and so keep their rare members. The unlabelled rows count as one of them."""
    if most is None or len(labels) <= most:
        return slice(None)
    in_turn = np.argsort(places_in_classes(labels), kind="stable")
    unlabelled = in_turn[labels[in_turn] < 0]
    return np.union1d(in_turn[: max(most, labels.max() + 2)], unlabelled[:_FEWEST_UNLABELLED])
