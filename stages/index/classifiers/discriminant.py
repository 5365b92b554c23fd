"""A classifier inside the categories, with a calibrated confidence."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
from cachetools import LRUCache, cached
from xxhash import xxh3_128_digest

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.codebook import Pca
from pictier.stages.errors import PictierError
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.classifiers.base import IndexClassifier, JoinedLevels, places_in_classes
from pictier.stages.index.classifiers.calibration import (
    best_chances,
    fit_temperature,
    likeliest,
    proven_confidence,
    untuned_temperature,
)
from pictier.stages.index.classifiers.class_gaussians import ClassGaussians, Moments
from pictier.stages.index.classifiers.label_spreading import LabelSpreading, SpreadLabels
from pictier.stages.index.classifiers.neighbourhoods import Neighbourhoods
from pictier.stages.index.classifiers.open_set import OpenSetModel
from pictier.stages.index.engines.vectors import LazyVectors
from pictier.stages.protocols import SHORTLIST, Examples, Predictions, Queries

_SHRINKAGES = (0.1, 0.2, 0.35, 0.6)
_UNTUNED_SHRINKAGE = 0.3
_FEWEST_TO_CALIBRATE, _FEWEST_TO_TUNE = 10, 50  # hidden labels
_FOLDS = 5
_ENOUGH_FOR_ONE_FOLD = 1500  # labels
_MOST_VALUES = 512  # longer vectors are reduced by PCA
_MOST_CHECKED = 2000  # of one set of validation rows
_QUERIES_AT_ONCE = 8192
_KEPT_PCAS = 6


class Discriminant(IndexClassifier):
    """A linear discriminant for each category, with a calibrated confidence.

    A query's nearest category vectors weigh the categories, and each category's model weighs the classes.
    The models see both levels' vectors at equal weight. If some examples have no label, the labels first
    spread to them over the neighbour graph. The confidence estimates the chance that the label is right.

    Parameters
    ----------
    shrinkage : float, optional
        How far the covariance is shrunk towards a sphere. It is above 0, and 1 at most. By default it is
        tuned, if there are enough labels to hold some out.
    open_set : bool
        Whether the confidence allows for a query whose class has no labels. The tuning is then done by
        cross-validation, and not on the validation images. The confidence always allows for such a query
        if any example lacks a label.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from pictier.stages.index import Discriminant, TwoLevelClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = TwoLevelClassifier(classifier=Discriminant()).fit(X[:90], y[:90])
    >>> model.predict(X[100:103])
    array([4, 0, 5])
    """

    version = 5

    def __init__(self, shrinkage: float | None = None, open_set: bool = False) -> None:
        self.shrinkage = shrinkage
        self.open_set = open_set

    def uses(self) -> list[type]:
        return [Concatenation, Pca]

    def check(self) -> None:
        if self.shrinkage is not None and not (isinstance(self.shrinkage, Real) and 0 < self.shrinkage <= 1):
            raise PictierError(f"shrinkage={self.shrinkage} must be above 0, and 1 at most")

    def fit(self, examples: Examples) -> Self:
        """Some example must have a label."""
        self.check()
        space = self._space = LabelledSpace(self._coded(examples))
        codes, nothing = space.examples.labels, np.empty(0, np.int64)
        open_set = self.open_set or bool((codes < 0).any())
        held_out_rows = [nothing if examples.validation is None else examples.validation]
        if self.open_set:
            held_out_rows = _cross_validation_folds(codes)
        folds = [fold for rows in held_out_rows if (fold := space.fold(rows, hides_copies=open_set))]
        self._shrinkage, temperature, proven, error_rate = self._tuned(space, folds)

        spread, self._taught = space.spread(nothing)
        self._model, self._trust, self._open_set = space.model(self._taught), 1.0, None
        if temperature is None:
            temperature = untuned_temperature(self._model.log_odds(_thinned(space.x), None, self._shrinkage))
            self._trust = 1 - 1 / (np.count_nonzero(codes >= 0) + 2)  # so few prove little
        self._temperature = temperature
        if open_set:
            turns = [(fold.checked, fold.spread) for fold in folds] or [(nothing, spread)]
            self._open_set = OpenSetModel.fit(
                space.neighbourhoods, codes, self._taught, turns, proven, error_rate
            )
        return self

    def predict(self, queries: Queries) -> Predictions:
        space, temperature, count = self._space, self._temperature, len(queries.x_object)
        shortlists, confidences = np.empty((count, SHORTLIST), np.int64), np.empty(count)
        for rows in blocks(count, _QUERIES_AT_ONCE):
            pair = queries.x_category[rows], queries.x_object[rows]
            found = space.neighbourhoods.around(*pair) if self._open_set else None
            near = space.examples.categories[found.ids if found else space.neighbourhoods.nearest(pair[0])]
            allowed = log_odds = self._model.log_odds(space.features(*pair), near, self._shrinkage)
            if queries.candidates is not None:
                allowed = np.where(queries.candidates[rows][:, self._classes], log_odds, -np.inf)
            shortlists[rows] = np.append(self._classes, -1)[likeliest(allowed)]
            behind = log_odds.max(axis=1) - allowed.max(axis=1)
            chances = self._trust * best_chances(log_odds, temperature) * np.exp(-behind / temperature)
            if self._open_set and found:
                chances = chances.clip(max=self._open_set.ceiling) * self._open_set.chances(
                    space.neighbourhoods, self._taught, space.joined(*pair), found, log_odds.argmax(axis=1)
                )
            confidences[rows] = chances
        return Predictions(shortlists[:, 0], confidences, shortlists)

    def tuned_settings(self) -> dict[str, float]:
        return {"shrinkage": self._shrinkage}

    def get_state(self) -> dict[str, Array]:
        calibration = np.array([self._shrinkage, self._temperature, self._trust])
        state = {"taught": self._taught, "calibration": calibration} | self._model.moments._asdict()
        if (scales := self._space.joined.scales) is not None:
            state["scales"] = scales
        if self._open_set:
            state |= self._open_set.get_state()
        return state | (self._space.pca.get_state() if self._space.pca else {})

    def restore(self, examples: Examples, state: Mapping[str, Array]) -> Self:
        pca = None
        if "components_" in state:
            pca = Pca(state["components_"].shape[1]).set_state(
                {n: state[n] for n in ("mean_", "components_")}
            )
        # Earlier models stored neither scales nor moments.
        self._space = LabelledSpace(self._coded(examples), pca, state.get("scales"))
        moments = Moments._make(state[name] for name in Moments._fields) if "means" in state else None
        self._taught, self._open_set = state["taught"], None
        self._model = self._space.model(self._taught, moments)
        self._shrinkage, self._temperature, self._trust = state["calibration"].tolist()
        if OpenSetModel._fields[1] in state:
            self._open_set = OpenSetModel.restore(state)
        return self

    def _coded(self, examples: Examples) -> Examples:
        """With labels from 0 and no gaps."""
        labels = examples.labels
        self._classes = np.unique(labels[labels >= 0])
        return examples._replace(labels=np.where(labels >= 0, np.searchsorted(self._classes, labels), -1))

    def _tuned(self, space: "LabelledSpace", folds: list["Fold"]) -> tuple[float, float | None, float, float]:
        """The best shrinkage and temperature, the confidence that hidden labels prove, and their error."""
        truth = space.examples.labels[[row for fold in folds for row in fold.checked]]
        shrinkage = self.shrinkage or _UNTUNED_SHRINKAGE
        if len(truth) < _FEWEST_TO_CALIBRATE:
            return shrinkage, None, proven_confidence(np.empty(0), np.empty(0)), 0
        trials = [(fold.model, space.x[fold.checked], space.categories_near(fold.checked)) for fold in folds]

        def calibrated(shrinkage: float) -> tuple[float, float, float, float, float]:
            log_odds = np.concatenate([model.log_odds(x, near, shrinkage) for model, x, near in trials])
            temperature, loss = fit_temperature(log_odds, truth)
            is_right = log_odds.argmax(axis=1) == truth
            proven = proven_confidence(best_chances(log_odds, temperature), is_right)
            return loss, shrinkage, temperature, proven, 1 - is_right.mean()

        is_tuned = self.shrinkage is None and len(truth) >= _FEWEST_TO_TUNE
        return min(map(calibrated, _SHRINKAGES if is_tuned else [shrinkage]), key=lambda fit: fit[0])[1:]


def _cross_validation_folds(labels: Ids) -> list[Ids]:
    folds = np.where(labels >= 0, (places_in_classes(labels) + labels) % _FOLDS, -1)
    count = 1 if np.count_nonzero(labels >= 0) >= _ENOUGH_FOR_ONE_FOLD else _FOLDS
    return [np.flatnonzero(folds == fold) for fold in range(count)]


def _thinned(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _MOST_CHECKED) or 1]


class Fold(NamedTuple):
    """What is learned while some labels are hidden."""

    checked: Ids  # hidden rows, whose labels the model is tested on
    spread: SpreadLabels
    model: ClassGaussians


class _RoughPca(Pca):
    """A discriminant needs the space that the directions span, and not each of them."""

    power_steps = 1


# A sweep fits many classifiers on the same vectors, and this would be most of their work.
@cached(LRUCache(_KEPT_PCAS), lambda x: (x.shape, xxh3_128_digest(np.ascontiguousarray(x).data)), Lock())
def _fitted_pca(x: Vectors) -> Pca:
    return _RoughPca(max(min(_MOST_VALUES, len(x) - 1), 1)).fit(x)


class LabelledSpace:
    """What every fit to some of the examples shares. Their labels count from 0, with no gaps."""

    def __init__(self, examples: Examples, pca: Pca | None = None, scales: Array | None = None) -> None:
        """`pca` and `scales` are those of an earlier fit to the same examples."""
        self.examples, self.joined, self.pca = examples, JoinedLevels(examples, scales), pca
        if pca is None:
            x = self.joined(examples.x_category, examples.x_object)
            self.pca = _fitted_pca(x) if x.shape[1] > _MOST_VALUES else None
            self._centre = x.mean(axis=0)
        self.neighbourhoods = Neighbourhoods(examples, self.joined)

    @cached_property
    def x(self) -> Vectors:
        """The `features` of all examples."""
        return self.features(self.examples.x_category, self.examples.x_object)

    def features(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._reduced(self.joined(x_category, x_object))

    def _features_of(self, rows: Ids) -> Vectors:
        return self._reduced(self.neighbourhoods.joined(rows))

    def _reduced(self, x: Vectors) -> Vectors:
        return self.pca.transform(x) if self.pca else x - self._centre

    def categories_near(self, rows: Ids) -> Array:
        return self.examples.categories[self.neighbourhoods.nearest(self.examples.x_category[rows])]

    def fold(self, rows: Ids, hides_copies: bool) -> Fold | None:
        """Hides the labels of these rows, if any can be. Their copies' labels would vouch for them."""
        hidden = self._without_last_examples(rows)
        if not len(checked := _thinned(hidden)):
            return None
        if hides_copies:
            with_copies = np.union1d(hidden, self.neighbourhoods.with_copies(checked))
            hidden = np.union1d(hidden, self._without_last_examples(with_copies))
        spread, labels = self.spread(hidden)
        return Fold(checked, spread, self.model(labels))

    def _without_last_examples(self, rows: Ids) -> Ids:
        """The labelled rows among these that can be hidden while their classes keep an example."""
        labels = self.examples.labels
        return rows[(labels[rows] >= 0) & np.isin(labels[rows], np.delete(labels, rows))]

    def spread(self, hidden: Ids) -> tuple[SpreadLabels, Ids]:
        """Where the other labels spread to, and each example's label after that."""
        labels = self.examples.labels.copy()
        is_partial = (labels < 0).any()
        labels[hidden] = -1
        # Hidden rows then count as any unlabelled row does, whose guessed label flatters its own answer.
        spread = self._spreading(labels) if is_partial else SpreadLabels(labels, np.ones(len(labels)))
        return spread, np.where(labels >= 0, labels, spread.classes)

    def model(self, labels: Ids, moments: Moments | None = None) -> ClassGaussians:
        known = np.flatnonzero(labels >= 0)
        x = LazyVectors(known, moments.means.shape[1], self._features_of) if moments else self.x[known]
        return ClassGaussians(x, labels[known], self.examples.categories[known], moments)

    @cached_property
    def _spreading(self) -> LabelSpreading:
        return LabelSpreading(self.x)
