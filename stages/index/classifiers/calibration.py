"""From log-odds to the chance of being right, by temperature scaling (Guo et al., 2017)."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.protocols import SHORTLIST

_TEMPERATURES = 2.0 ** np.arange(-1, 16, 0.25)
_UNTUNED_ODDS = 2
_SURE, _UNPROVEN = 0.9, 0.85  # people accept suggestions from the first; the second needs no evidence


def likeliest(log_odds: Array) -> Ids:
    """(Q, classes) -> each row's shortlist of columns, padded with -1."""
    best = np.argsort(-log_odds, axis=1, kind="stable")[:, :SHORTLIST]
    return np.pad(best, ((0, 0), (0, SHORTLIST - best.shape[1])), constant_values=-1)


def best_chances(log_odds: Array, temperature: float) -> Array:
    """Of each row's likeliest class, whose log-odds are the greatest."""
    return 1 / np.exp((log_odds - log_odds.max(axis=1, keepdims=True)) / temperature).sum(axis=1)


def fit_temperature(log_odds: Array, truth: Ids) -> tuple[float, float]:
    """The temperature under which the truth is likeliest, and its loss there."""
    log_odds = log_odds - log_odds.max(axis=1, keepdims=True)
    of_truth = log_odds[np.arange(len(truth)), truth]
    # One more row that is as clear as most, and wrong: a few right answers don't prove that all will be.
    margin = _usual_margin(log_odds)
    losses = [
        np.logaddexp(0, margin / temperature) / 2
        - (of_truth / temperature + np.log(best_chances(log_odds, temperature))).sum()
        for temperature in _TEMPERATURES
    ]
    return float(_TEMPERATURES[np.argmin(losses)]), float(min(losses))


def untuned_temperature(log_odds: Array) -> float:
    """With no answer to check, a usual row gets modest odds against its runner-up."""
    return _usual_margin(log_odds) / np.log(_UNTUNED_ODDS) or 1.0


def proven_confidence(chances: Array, is_right: Array) -> float:
    """The highest confidence that held-out answers bear out, by the share of the sure ones that are right.

    A temperature is fitted to the many usual rows, and overrates a weak classifier's few clearest answers.
    """
    sure = is_right[chances >= _SURE]
    return max(float(sure.sum() + 0.5) / (len(sure) + 1), _UNPROVEN)


def _usual_margin(log_odds: Array) -> float:
    """By how much the likeliest class leads the next."""
    best = np.sort(log_odds, axis=1)[:, -2:]
    return float(np.median(best[:, -1] - best[:, 0]))
