"""The chance that an image is of any class that has labels, which a discriminant takes for granted.

There are two ways not to be. The image may be of a kind that the unlabelled examples hold, which
`positive_unlabelled` finds. Or it may be atypical of all the examples: farther from its neighbours than they
are from theirs, and less clearly of one class than the labelled images are.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.classifiers.calibration import margins
from pictier.stages.index.classifiers.label_spreading import SpreadLabels
from pictier.stages.index.classifiers.neighbourhoods import Neighbourhoods, Neighbours
from pictier.stages.index.classifiers.positive_unlabelled import chances_of_a_known_class

# The log-odds of a known class, for an image of average typicality, and what each standard deviation adds.
# A new image gets 0.9 at 1.3 below the average, as a tenth of the known classes' images are. An example gets
# it at 2.1 below, since the other examples have their say. Chosen on subsets of five_domains.
_LOG_ODDS_OF_NEW, _LOG_ODDS_OF_EXAMPLE, _LOG_ODDS_A_DEVIATION = 5.5, 7.5, 2.5
_DEVIATION_OF_BOTH = 1.55  # of the sum of the two standard scores, which correlate a little
_LEAST_FACTOR_DEVIATION = 0.02  # about half of that among photos
_LEAST_MARGIN_DEVIATION = 0.2  # of the usual margin; a smaller shortfall says nothing, however even the rest
_IMAGES_A_CLASS = 5  # with this many, a class's own mean margin counts as much as that of all
_SAMPLE = 300  # examples that show the usual outlier factor


class OpenSetModel(NamedTuple):
    is_labelled: Array  # (N,) bool
    example_chances: Array  # (N,) that each example is of a class that has labels
    usual_factor: float  # of the local outlier factor
    factor_deviation: float
    usual_margins: Array  # of each class over the runner-up; empty if no label could be checked
    margin_deviation: float

    @classmethod
    def fit(
        cls,
        neighbourhoods: Neighbourhoods,
        labels: Ids,
        turns: Sequence[tuple[Ids, SpreadLabels]],
        held_out: Array | None,
    ) -> Self:
        """Each of the `turns` is some hidden labelled rows and where the other labels spread to.

        `held_out` has log-odds (rows, classes) of labelled rows from models that had not seen them, if any.
        """
        chances = np.ones(len(labels))
        if len(unlabelled := np.flatnonzero(labels < 0)):
            chances[unlabelled] = chances_of_a_known_class(unlabelled, turns)
        sample = np.random.default_rng(0).permutation(len(labels))[:_SAMPLE]
        factor, factor_deviation = _centre_and_deviation(neighbourhoods.own_outlier_factors(sample))
        usual, deviation = np.empty(0), _LEAST_MARGIN_DEVIATION
        if held_out is not None and held_out.shape[1] > 1:
            leads, classes = margins(held_out), held_out.argmax(axis=1)
            sums, counts = (np.bincount(classes, weights, held_out.shape[1]) for weights in (leads, None))
            usual = (sums + _IMAGES_A_CLASS * (leads.mean() or 1)) / (counts + _IMAGES_A_CLASS)
            deviation = max((leads / usual[classes]).std(), deviation)
        return cls(labels >= 0, chances, factor, factor_deviation, usual, deviation)

    def chances(self, neighbourhoods: Neighbourhoods, found: Neighbours, log_odds: Array) -> Array:
        """For images with these neighbours and log-odds. A copy of an example is judged as that example."""
        is_example = found.is_copy.any(axis=1)
        places = np.where(found.is_copy, found.distances, np.inf).argmin(axis=1)
        examples = found.ids[is_example, places[is_example]]

        factors = neighbourhoods.outlier_factors(found)
        factors[is_example] = neighbourhoods.own_outlier_factors(examples)
        prior = np.where(is_example, _LOG_ODDS_OF_EXAMPLE, _LOG_ODDS_OF_NEW)
        evidence = _LOG_ODDS_A_DEVIATION * self._typicality(factors, log_odds)
        typical = np.exp(-np.logaddexp(0, -prior - evidence))

        # Where kinds overlap, one image's own chance is noisy, so its neighbours' must be high too.
        gaps = found.distances.max(axis=1, keepdims=True) - found.distances
        chances = np.average(self.example_chances[found.ids], axis=1, weights=gaps * ~found.is_copy + 1e-12)
        chances[is_example] = np.minimum(chances[is_example], self.example_chances[examples])
        has_labelled_copy = (found.is_copy & self.is_labelled[found.ids]).any(axis=1)
        return np.where(has_labelled_copy, 1, typical * chances)

    def _typicality(self, factors: Array, log_odds: Array) -> Array:
        """As a standard score."""
        nearness = (self.usual_factor - factors) / self.factor_deviation
        if not len(self.usual_margins):
            return nearness
        shares = margins(log_odds) / self.usual_margins[log_odds.argmax(axis=1)]
        clearness = (shares - 1) / self.margin_deviation
        return (nearness + clearness) / _DEVIATION_OF_BOTH


def _centre_and_deviation(factors: Array) -> tuple[float, float]:
    """From quantiles, so that a few outliers among the examples do not hide all later ones."""
    low, centre, high = np.percentile(factors, [16, 50, 84])
    return centre, max(high - centre, centre - low, _LEAST_FACTOR_DEVIATION)
