"""Labels that are probably wrong, by what a discriminant that has not seen them makes of their images."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.classifiers.class_gaussians import ClassGaussians
from pictier.stages.index.classifiers.discriminant import Discriminant, LabelledSpace
from pictier.stages.protocols import Examples
from pictier.stages.threads import blas_threads_as_pool

LABEL_ERRORS_VERSION = (1, Discriminant.version)
_FOLDS = 10
_PRIOR = 0.03  # that a label is wrong
_SHRINKAGES = (0.15, 0.35, 0.7)
_TEMPERATURES = 2.0 ** np.arange(0, 10, 0.5)
_FEWEST_TO_JUDGE = 3  # other images of the label


class LabelErrors(NamedTuple):
    chances: Array  # that each label is wrong
    suggestions: Ids  # the likeliest other label


def find_label_errors(examples: Examples) -> LabelErrors:
    """All have labels, from 0 with no gaps. A second round learns without the first one's suspects."""
    labels, classes = examples.labels, examples.labels.max() + 1
    judged = np.bincount(labels)[labels] > _FEWEST_TO_JUDGE
    if classes < 2 or not judged.any():
        return LabelErrors(np.zeros(len(labels)), labels)
    space, rows = LabelledSpace(examples), np.arange(len(labels))
    near = space.categories_near(rows)
    folds = np.where(judged, np.argsort(np.lexsort((np.random.default_rng(0).random(len(rows)), labels))), -1)
    folds[judged] %= _FOLDS

    def held_out(trusted: Array, shrinkages: tuple[float, ...]) -> Array:
        log_odds = np.zeros((len(shrinkages), len(rows), classes), np.float32)

        def test(fold: int) -> None:
            tested, seen = folds == fold, (folds != fold) & trusted
            seen |= (folds != fold) & ~np.isin(labels, labels[seen])  # every class keeps an example
            model = ClassGaussians(space.x[seen], labels[seen], examples.categories[seen])
            log_odds[:, tested] = model.log_odds_by_shrinkage(space.x[tested], near[tested], shrinkages)

        with blas_threads_as_pool() as spread:
            list(spread(test, np.unique(folds[judged])))
        return log_odds[:, judged]

    fits = [_judge(log_odds, labels[judged]) for log_odds in held_out(np.ones(len(rows), bool), _SHRINKAGES)]
    best = int(np.argmax([likelihood for likelihood, _ in fits]))
    found = LabelErrors(np.zeros(len(labels)), labels.copy())
    found.chances[judged] = fits[best][1].chances
    second = _judge(held_out(found.chances < 0.5, _SHRINKAGES[best : best + 1])[0], labels[judged])[1]
    found.chances[judged], found.suggestions[judged] = second
    return found


def _judge(log_odds: Array, labels: Ids) -> tuple[float, LabelErrors]:
    """At the temperature under which the labels are likeliest, given that a few were drawn at random."""
    rows, log_odds = np.arange(len(labels)), log_odds - log_odds.max(axis=1, keepdims=True)
    fits = []
    for temperature in _TEMPERATURES.tolist():
        odds = np.exp(log_odds / temperature)
        right = odds[rows, labels].astype(np.float64) / odds.sum(axis=1)
        wrong = (1 - right) * _PRIOR / (log_odds.shape[1] - 1)
        either = wrong + right * (1 - _PRIOR)
        fits.append((float(np.log(either).sum()), wrong / either))
    likelihood, chances = max(fits, key=lambda fit: fit[0])
    log_odds[rows, labels] = -np.inf
    return likelihood, LabelErrors(chances, log_odds.argmax(axis=1))
