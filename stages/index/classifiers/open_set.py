"""The chance that an image is of any class that has labels, which a discriminant takes for granted.

There are two ways not to be. The image may be of a kind that the unlabelled examples hold, which
`positive_unlabelled` finds. Or it may be atypical of all the examples: its `membership` of its likeliest
class is weaker than that of the class's own images.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.classifiers.label_spreading import SpreadLabels
from pictier.stages.index.classifiers.membership import Membership
from pictier.stages.index.classifiers.neighbourhoods import Neighbourhoods, Neighbours
from pictier.stages.index.classifiers.positive_unlabelled import chances_of_a_known_class

# The log-odds of a known class, for an image of average typicality, and what each standard deviation adds.
# A new image gets 0.9 at 0.8 below the average, as a fifth of the known classes' images are. An example gets
# it at 2.1 below, since the other examples have their say. Chosen on subsets of five_domains, and ucmerced.
_LOG_ODDS_OF_NEW, _LOG_ODDS_OF_EXAMPLE, _LOG_ODDS_A_DEVIATION = 4.3, 7.5, 2.5
_LEAST_DEVIATION = 0.15  # of the usual membership; a smaller shortfall says nothing, however even the rest
_IMAGES_A_CLASS = 5  # with this many, a class's own mean membership counts as much as that of all
# Times the squared error rate, the share of other classes' images that pass for a clear one of a known class.
# The form and the factor were chosen on ucmerced, under GIST and DINOv2.
_PASSING = 2.5
_SAMPLE = 2000  # examples that show the usual membership


class OpenSetModel(NamedTuple):
    membership: Membership
    is_labelled: Array  # (N,) bool
    example_chances: Array  # (N,) that each example is of a class that has labels
    usual_memberships: Array  # (classes,)
    deviation: float  # of memberships, as shares of the usual ones
    ceiling: float  # of the chance that a label is right, given that the class is a known one
    error_rate: float = 0  # on hidden labels; earlier models did not store it

    @classmethod
    def fit(
        cls,
        neighbourhoods: Neighbourhoods,
        labels: Ids,
        taught: Ids,
        turns: Sequence[tuple[Ids, SpreadLabels]],
        ceiling: float,
        error_rate: float,
    ) -> Self:
        """`taught` are the `labels` once they have spread to the unlabelled examples.

        Each of the `turns` is some hidden labelled rows and where the other labels spread to.
        """
        chances = np.ones(len(labels))
        if len(unlabelled := np.flatnonzero(labels < 0)):
            chances[unlabelled] = chances_of_a_known_class(unlabelled, turns)
        membership = Membership.fit(neighbourhoods.joined, taught)
        sample = np.random.default_rng(0).permutation(np.flatnonzero(taught >= 0))[:_SAMPLE]
        copies = neighbourhoods.around_examples(sample).copies
        scores = membership.scores(neighbourhoods.joined(sample), neighbourhoods.joined, taught, copies)
        best, classes = scores.max(axis=1).clip(0), scores.argmax(axis=1)
        sums, counts = (np.bincount(classes, weights, scores.shape[1]) for weights in (best, None))
        usual = (sums + _IMAGES_A_CLASS * (best.mean() or 1)) / (counts + _IMAGES_A_CLASS)
        deviation = max((best / usual[classes]).std(), _LEAST_DEVIATION)
        return cls(membership, labels >= 0, chances, usual, deviation, ceiling, error_rate)

    def chances(
        self, neighbourhoods: Neighbourhoods, taught: Ids, x: Vectors, found: Neighbours, classes: Ids
    ) -> Array:
        """For images with these joined vectors, neighbours and likeliest classes.

        A copy of an example is judged as that example, and neither vouches for the other.
        """
        is_example = found.is_copy.any(axis=1)
        places = np.where(found.is_copy, found.distances, np.inf).argmin(axis=1)
        examples = found.ids[is_example, places[is_example]]

        scores = self.membership.scores(x, neighbourhoods.joined, taught, found.copies)
        shares = scores[np.arange(len(x)), classes] / self.usual_memberships[classes]
        prior = np.where(is_example, _LOG_ODDS_OF_EXAMPLE, _LOG_ODDS_OF_NEW)
        evidence = _LOG_ODDS_A_DEVIATION * (shares - 1) / self.deviation
        typical = np.exp(-np.logaddexp(0, -prior - evidence))

        # Where kinds overlap, one image's own chance is noisy, so its neighbours' must be high too.
        gaps = found.distances.max(axis=1, keepdims=True) - found.distances
        chances = np.average(self.example_chances[found.ids], axis=1, weights=gaps * ~found.is_copy + 1e-12)
        chances[is_example] = np.minimum(chances[is_example], self.example_chances[examples])
        has_labelled_copy = (found.is_copy & self.is_labelled[found.ids]).any(axis=1)
        return np.where(has_labelled_copy, 1, np.minimum(typical * chances, self.highest_chance))

    @property
    def highest_chance(self) -> float:
        """The share of known classes among the images that pass for one.

        The more the known classes pass for each other, the more other classes pass for them. So where the
        descriptors are weak and many examples seem to be of other classes, even the clearest image may be.
        """
        chances = self.example_chances[~self.is_labelled]
        passing = _PASSING * self.error_rate**2 * (1 - chances).sum()
        return float(chances.sum() / (chances.sum() + passing)) if passing else 1.0

    def get_state(self) -> dict[str, Array]:
        own = zip(self._fields[1:], self[1:], strict=True)
        return {name: np.asarray(value) for name, value in (*self.membership._asdict().items(), *own)}

    @classmethod
    def restore(cls, state: Mapping[str, Array]) -> Self:
        membership = Membership._make(state[name][()] for name in Membership._fields)
        own: dict[str, Any] = {name: state[name][()] for name in cls._fields[1:] if name in state}
        return cls(membership, **own)
