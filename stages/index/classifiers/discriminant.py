"""A classifier inside the categories, with a calibrated confidence."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real

import numpy as np
from xxhash import xxh3_128_digest

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.codebook import Pca
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.evaluate import Concatenation
from pictier.stages.index.category_level import AUTO_PROBE_NEIGHBOURS
from pictier.stages.index.classifiers.calibration import (
    best_chances,
    fit_temperature,
    likeliest,
    untuned_temperature,
)
from pictier.stages.index.classifiers.gaussians import ClassGaussians
from pictier.stages.index.classifiers.spreading import Spreading
from pictier.stages.index.engines.exact.exact_index import ExactIndex
from pictier.stages.index.engines.vectors import as_vectors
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
        candidates: Array | None = None,
    ) -> Verdicts:
        """`candidates` (Q, labels) bool limits each query's answer to some of the labels.

        The confidence is still the chance of being right among all classes.
        """
        self.check()
        classes = np.unique(examples.labels[examples.labels >= 0])
        count = len(queries.x_object)
        if not len(classes) or not count:
            return Verdicts(np.full(count, -1), np.zeros(count))
        codes = np.where(examples.labels >= 0, np.searchsorted(classes, examples.labels), -1)
        space = LabelledSpace(examples._replace(labels=codes))
        shrinkage, temperature = self._tuned(space, validation)

        coverage, model = space.fitted(np.empty(0, np.int64))
        if temperature is None:
            sample = np.arange(0, len(codes), -(-len(codes) // _MOST_CHECKED))
            temperature = untuned_temperature(model.log_odds(space.x[sample], None, shrinkage))
            coverage = coverage * (1 - 1 / (np.count_nonzero(codes >= 0) + 1))  # so few prove little
        shortlists, confidences = np.empty((count, SHORTLIST), np.int64), np.empty(count)
        for rows in blocks(count, _QUERIES_AT_ONCE):
            near = space.nearest(queries.x_category[rows])
            log_odds = model.log_odds(
                space.features(queries.x_category[rows], queries.x_object[rows]),
                examples.categories[near],
                shrinkage,
            )
            # Among images that labels hardly reach, a query may well be of none of the classes.
            known = coverage[near].mean(axis=1)
            allowed = (
                log_odds if candidates is None else np.where(candidates[rows][:, classes], log_odds, -np.inf)
            )
            shortlists[rows] = np.append(classes, -1)[likeliest(allowed)]
            chances = best_chances(log_odds, temperature) * np.exp(
                (allowed.max(axis=1) - log_odds.max(axis=1)) / temperature
            )
            confidences[rows] = known * chances + (1 - known) / (len(classes) + 1)
        return Verdicts(shortlists[:, 0], confidences, shortlists)

    def _tuned(self, space: "LabelledSpace", validation: Sequence[Ids]) -> tuple[float, float | None]:
        """The shrinkage and temperature under which the hidden labels are likeliest."""
        trials = []
        for hidden in map(space.without_last_examples, validation):
            if len(checked := hidden[:: -(-len(hidden) // _MOST_CHECKED) or 1]):
                trials.append((space.fitted(hidden)[1], checked, space.categories_near(checked)))
        truth = space.examples.labels[[row for _, checked, _ in trials for row in checked]]
        shrinkage = self.shrinkage or _UNTUNED_SHRINKAGE
        if len(truth) < _FEWEST_TO_CALIBRATE:
            return shrinkage, None

        def calibrated(shrinkage: float) -> tuple[float, float]:
            log_odds = [model.log_odds(space.x[rows], near, shrinkage) for model, rows, near in trials]
            return fit_temperature(np.concatenate(log_odds), truth)

        is_tuned = self.shrinkage is None and len(truth) >= _FEWEST_TO_TUNE
        fits = {value: calibrated(value) for value in (_SHRINKAGES if is_tuned else [shrinkage])}
        shrinkage = min(fits, key=lambda value: fits[value][1])
        return shrinkage, fits[shrinkage][0]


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
        self._index = ExactIndex().adopt(as_vectors(examples.x_category))

    def features(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._reduced(self._joined(x_category, x_object))

    def _joined(self, x_category: Vectors, x_object: Vectors) -> Vectors:
        return self._joining.transform(x_category, x_object) if self._joining else x_object

    def _reduced(self, x: Vectors) -> Vectors:
        return self._pca.transform(x) if self._pca else x - self._centre

    def nearest(self, x_category: Vectors) -> Ids:
        # Among few examples, that many neighbours would reach across whole categories.
        return self._index.search(x_category, min(AUTO_PROBE_NEIGHBOURS, len(self.x) // 4 + 1))[1]

    def categories_near(self, rows: Ids) -> Array:
        return self.examples.categories[self.nearest(self.examples.x_category[rows])]

    def without_last_examples(self, rows: Ids) -> Ids:
        """The labelled rows among these that can be hidden while their classes keep an example."""
        labels = self.examples.labels
        return rows[(labels[rows] >= 0) & np.isin(labels[rows], np.delete(labels, rows))]

    def fitted(self, hidden: Ids) -> tuple[Array, ClassGaussians]:
        """How well the labels cover each example, and the model of them once they have spread."""
        labels, coverage = self.examples.labels.copy(), np.ones(len(self.x))
        is_partial = (labels < 0).any()
        labels[hidden] = -1
        if is_partial:
            # Hidden rows then count as any unlabelled row does, whose guessed label flatters its own answer.
            labels, coverage = self._spreading(labels)
        known = labels >= 0
        return coverage, ClassGaussians(self.x[known], labels[known], self.examples.categories[known])

    @cached_property
    def _spreading(self) -> Spreading:
        return Spreading(self.x)
