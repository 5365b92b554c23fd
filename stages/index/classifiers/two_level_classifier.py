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
    labels: Array  # (Q,) None where no neighbour has a label
    confidences: Array  # (Q,) from 0 to 1
    categories: Ids  # (Q,) in the default tier


class _Fit(NamedTuple):
    """A classifier of the featureless images, or of the others."""

    classifier: IndexClassifier
    rows: Ids  # its examples, in the index
    diameters: list[float] | None  # that set featureless images apart, if it is theirs

    def vectors(self, images: Embeddings) -> Pair:
        return images.set_apart(self.diameters) if self.diameters else images.pair


class TwoLevelClassifier(Estimator):
    """A scikit-learn classifier: by default, the vote of a query's nearest images inside its categories.

    Parameters
    ----------
    category, object : transformers that make each level's vectors from X. They are descriptors if X holds
        images. With None, a level's vectors are X itself.
    rule, engine, probes, ranking, blend : those of `TwoLevelIndex`.
    k : how many neighbours vote.
    classifier : `Vote()` by default, `Discriminant()`, or any scikit-learn classifier.
    max_examples : the most images that a classifier learns from. Each class gets an equal share.
    seed : of the shuffle in which rows are inserted. Rows that are sorted by class would otherwise leak
        their labels into the radius rule's categories.

    After `fit`, `classes_` holds the labels, `categories_` each row's category and `index_` the index.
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
        """Fits the transformers, the index and the classifier on N samples and their labels (N,)."""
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
        """The label (Q,) of each of Q samples."""
        self._require_fitted("index_")
        return self._named(self.predict_codes(self._embed(X)).labels)

    def classify(self, X: Any) -> Classification:
        """The label of each of Q samples, with its confidence and its category."""
        self._require_fitted("index_")
        found = self.predict_codes(queries := self._embed(X))
        categories = self.index_.labels_[self.index_.category_neighbours(queries)]
        return Classification(self._named(found.labels), found.confidences, categories)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the samples that get their label `y`."""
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
