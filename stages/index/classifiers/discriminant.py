"""A classifier inside the categories, with a calibrated confidence."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.codebook import Pca
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.classifiers.calibration import (
    best_chances,
    fit_temperature,
    likeliest,
    untuned_temperature,
)
from pictier.stages.index.classifiers.gaussians import ClassGaussians
from pictier.stages.index.classifiers.known_classes import KnownClasses
from pictier.stages.index.classifiers.neighbourhoods import Neighbourhoods
from pictier.stages.index.classifiers.spreading import Reach, Spreading
from pictier.stages.protocols import SHORTLIST, Examples, Queries, Verdicts

_SHRINKAGES = (0.1, 0.2, 0.35, 0.6)
_UNTUNED_SHRINKAGE = 0.3
_FEWEST_TO_CALIBRATE, _FEWEST_TO_TUNE = 10, 50
_MOST_VALUES = 512
_MOST_CHECKED = 2000  # of one set of validation rows
_QUERIES_AT_ONCE = 8192
_KEPT_PCAS = 6

_recent_pcas: dict[object, Pca] = {}


class Discriminant(Estimator):
    """A query's nearest category vectors weigh the categories, and each one's model weighs the classes.

    The models see both levels' vectors, at equal weight.
    The labels first spread to any unlabelled examples. `shrinkage` is from above 0 to 1; None tunes it.
    """

    learns = True
    version = 2

    def __init__(self, shrinkage: float | None = None) -> None:
        self.shrinkage = shrinkage

    def uses(self) -> list[type]:
        return [Concatenation, Pca]

    def check(self) -> None:
        if self.shrinkage is not None and not (isinstance(self.shrinkage, Real) and 0 < self.shrinkage <= 1):
            raise PictierError(f"shrinkage={self.shrinkage} must be above 0, and 1 at most")

    def classify(
        self,
        examples: Examples,
        queries: Queries,
        validation: Sequence[Ids] = (),
        *,
        open_set: bool = False,
        candidates: Array | None = None,
    ) -> Verdicts:
        """A confidence is the chance that the label is right.

        With `open_set`, or if any example has no label, it allows for a query of a class that has no labels.
        `candidates` (Q, labels) bool limits each query's answer to some of the labels.
        """
        self.check()
        classes = np.unique(examples.labels[examples.labels >= 0])
        count = len(queries.x_object)
        if not len(classes) or not count:
            return Verdicts(np.full(count, -1), np.zeros(count))
        codes = np.where(examples.labels >= 0, np.searchsorted(classes, examples.labels), -1)
        space, open_set = LabelledSpace(examples._replace(labels=codes)), open_set or (codes < 0).any()
        folds = [fold for rows in validation if (fold := space.fold(rows, hides_copies=open_set))]
        shrinkage, temperature, held_out = self._tuned(space, folds)

        nothing = np.empty(0, np.int64)
        (reach, model), trust, known = space.fitted(nothing), 1.0, None
        if temperature is None:
            temperature = untuned_temperature(model.log_odds(_thinned(space.x), None, shrinkage))
            trust = 1 - 1 / (np.count_nonzero(codes >= 0) + 2)  # so few prove little
        if open_set:
            turns = [(fold.checked, fold.reach) for fold in folds] or [(nothing, reach)]
            known = KnownClasses(space.neighbourhoods, codes, turns, held_out)

        shortlists, confidences = np.empty((count, SHORTLIST), np.int64), np.empty(count)
        for rows in blocks(count, _QUERIES_AT_ONCE):
            pair = queries.x_category[rows], queries.x_object[rows]
            found = space.neighbourhoods.around(*pair) if known else None
            near = found.ids if found else space.neighbourhoods.nearest(pair[0])
            allowed = log_odds = model.log_odds(space.features(*pair), examples.categories[near], shrinkage)
            if candidates is not None:
                allowed = np.where(candidates[rows][:, classes], log_odds, -np.inf)
            shortlists[rows] = np.append(classes, -1)[likeliest(allowed)]
            behind = log_odds.max(axis=1) - allowed.max(axis=1)
            confidences[rows] = trust * best_chances(log_odds, temperature) * np.exp(-behind / temperature)
            if known and found:
                confidences[rows] *= known.chances(found, log_odds)
        return Verdicts(shortlists[:, 0], confidences, shortlists)

    def _tuned(self, space: "LabelledSpace", folds: list["Fold"]) -> tuple[float, float | None, Array | None]:
        """The shrinkage and temperature under which the hidden labels are likeliest, and their log-odds."""
        truth = space.examples.labels[[row for fold in folds for row in fold.checked]]
        shrinkage = self.shrinkage or _UNTUNED_SHRINKAGE
        if len(truth) < _FEWEST_TO_CALIBRATE:
            return shrinkage, None, None
        trials = [(fold.model, space.x[fold.checked], space.categories_near(fold.checked)) for fold in folds]

        def calibrated(shrinkage: float) -> tuple[float, float, float, Array]:
            log_odds = np.concatenate([model.log_odds(x, near, shrinkage) for model, x, near in trials])
            temperature, loss = fit_temperature(log_odds, truth)
            return loss, shrinkage, temperature, log_odds

        is_tuned = self.shrinkage is None and len(truth) >= _FEWEST_TO_TUNE
        return min(map(calibrated, _SHRINKAGES if is_tuned else [shrinkage]), key=lambda fit: fit[0])[1:]


def _thinned(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _MOST_CHECKED) or 1]


class Fold(NamedTuple):
    """What is learned while some labels are hidden."""

    checked: Ids  # hidden rows, whose labels the model is tested on
    reach: Reach
    model: ClassGaussians


class _RoughPca(Pca):
    """A discriminant needs the space that the directions span, and not each of them."""

    power_steps = 1


def _fitted_pca(x: Vectors) -> Pca:
    """A sweep fits many classifiers on the same vectors, and this would be most of their work."""
    key = (x.shape, xxh3_128_digest(np.ascontiguousarray(x).data))
    found = _recent_pcas.pop(key, None) or _RoughPca(max(min(_MOST_VALUES, len(x) - 1), 1)).fit(x)
    _recent_pcas[key] = found
    for old in list(_recent_pcas)[:-_KEPT_PCAS]:
        _recent_pcas.pop(old, None)
    return found


class LabelledSpace:
    """What every fit to some of the examples shares. Their labels count from 0, with no gaps."""

    def __init__(self, examples: Examples) -> None:
        self.examples, pair = examples, (examples.x_category, examples.x_object)
        self._joining = None if pair[0] is pair[1] else Concatenation(balanced=True).fit(*pair)
        x = self._joined(*pair)
        wide = x.shape[1] > _MOST_VALUES
        self._pca = _fitted_pca(x) if wide else None
        self._centre = x.mean(axis=0)
        self.x = self._reduced(x)
        self.neighbourhoods = Neighbourhoods(examples, self._joining.scales_ if self._joining else None)

    def features(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._reduced(self._joined(x_category, x_object))

    def _joined(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._joining.transform(x_category, x_object) if self._joining else x_object

    def _reduced(self, x: Vectors) -> Vectors:
        return self._pca.transform(x) if self._pca else x - self._centre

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
        return Fold(checked, *self.fitted(hidden))

    def _without_last_examples(self, rows: Ids) -> Ids:
        """The labelled rows among these that can be hidden while their classes keep an example."""
        labels = self.examples.labels
        return rows[(labels[rows] >= 0) & np.isin(labels[rows], np.delete(labels, rows))]

    def fitted(self, hidden: Ids) -> tuple[Reach, ClassGaussians]:
        """What the other labels reach, and the model of them once they have spread."""
        labels = self.examples.labels.copy()
        is_partial = (labels < 0).any()
        labels[hidden] = -1
        # Hidden rows then count as any unlabelled row does, whose guessed label flatters its own answer.
        reach = self._spreading(labels) if is_partial else Reach(labels, np.ones(len(labels)))
        labels = np.where(labels >= 0, labels, reach.classes)
        known = labels >= 0
        return reach, ClassGaussians(self.x[known], labels[known], self.examples.categories[known])

    @cached_property
    def _spreading(self) -> Spreading:
        return Spreading(self.x)
