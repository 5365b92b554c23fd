"""Which unlabelled images are of a class that has labels, by positive-unlabelled learning.

Labels that are hidden in turn show how strongly the other labels reach a true member of their class. If all
the unlabelled images that a class reaches were members, the hidden ones would rank anywhere among them. If
they rank only near the top, the class is mixed: the images further down are of classes without a label.

In a mixed class, the chance of being a member is modelled as a logistic curve of the rank, and the odds of
having a label as proportional to that chance. The answer is the posterior mean over a grid of curves. The
classes share the slope and the chance of being mixed, so those with few labels learn from the others.
"""

from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.index.classifiers.label_spreading import SpreadLabels

# Ranks are measured as quantiles of the standard normal, which resolves the two ends finely.
_BIN_CENTRES = np.linspace(-2.4, 2.4, 32)
_MIDPOINTS = np.linspace(-2, 2, 17)
# These bound how sharply members and others part, and which share of the classes is mixed, with its prior.
# They were chosen on five_domains (default descriptors), eurosat, ucmerced, birds, DTD and digits.
_SLOPES = np.array([1.5, 3, 8])
_MIXED_SHARES, _MIXED_PRIOR = np.array([0, 0.5, 0.95]), np.array([0.55, 0.15, 0.3])
_WORTH_OF_A_LABEL = 0.8  # of an independent one, as labels that lie together raise each other's rank
_WELL_REACHED = 0.75  # of the mean strength
_RATE_STEPS = 8


def chances_of_a_known_class(unlabelled: Ids, turns: Sequence[tuple[Ids, SpreadLabels]]) -> Array:
    """For each of the `unlabelled` rows. A turn is some labelled rows, and what the other labels reach.

    With one label a class, none can be hidden. The chance then falls where labels are scarce.
    """
    if not any(len(hidden) for hidden, _ in turns):
        strengths = turns[0][1].strengths
        return np.minimum(strengths[unlabelled] / (_WELL_REACHED * strengths.mean()), 1)
    seen = [(np.append(unlabelled, hidden), reach) for hidden, reach in turns]
    classes = np.concatenate([reach.classes[rows] for rows, reach in seen])
    strengths = np.concatenate([reach.strengths[rows] for rows, reach in seen])
    has_label = np.concatenate([np.arange(len(rows)) >= len(unlabelled) for rows, _ in seen])
    weights = np.where(has_label, 1, 1 / len(turns))  # an unlabelled row is seen in every turn
    groups = np.unique(classes, return_inverse=True)[1]
    bins = _rank_bins(groups, strengths, weights)
    counts = np.zeros((2, groups.max() + 1, len(_BIN_CENTRES)))
    np.add.at(counts, (has_label.astype(int), groups, bins), weights)
    chances = np.where(classes < 0, 0, _mean_curves(counts[1], counts[0])[groups, bins])
    return chances[~has_label].reshape(len(turns), -1).mean(axis=0)


def _rank_bins(groups: Ids, strengths: Array, weights: Array) -> Ids:
    """The bin of each row's weighted rank within its group. Equal strengths share their mean rank."""
    from scipy.special import ndtri

    levels = np.unique(strengths, return_inverse=True)[1]
    places = np.unique(groups * len(levels) + levels, return_inverse=True)[1]
    masses, totals = np.bincount(places, weights), np.bincount(groups, weights)
    below = (masses.cumsum() - masses / 2)[places] - (totals.cumsum() - totals)[groups]
    return np.digitize(ndtri(below / totals[groups]), (_BIN_CENTRES[1:] + _BIN_CENTRES[:-1]) / 2)


def _mean_curves(labelled: Array, unlabelled: Array) -> Array:
    """Counts (classes, bins) -> the chance that an unlabelled image in each bin is a member.

    The subscripts are h for the mixed share, s the slope, m the midpoint, c the class and b the bin.
    """
    from scipy.special import expit, log_softmax, logsumexp, softmax

    curves = expit(_SLOPES[:, None, None] * (_BIN_CENTRES - _MIDPOINTS[:, None]))
    evidence = np.array([[_log_likelihoods(curve, labelled, unlabelled) for curve in own] for own in curves])
    evidence -= _log_likelihoods(np.ones(len(_BIN_CENTRES)), labelled, unlabelled)
    evidence *= _WORTH_OF_A_LABEL
    evidence += log_softmax(-(_MIDPOINTS**2) / 2)[:, None]  # any share of members is as likely as another
    if_mixed = np.einsum("smc,smb->scb", softmax(evidence, axis=1), curves)

    shares = _MIXED_SHARES[:, None, None]
    with np.errstate(divide="ignore"):
        mixed = np.log(shares) + logsumexp(evidence, axis=1)
    either = np.logaddexp(mixed, np.log1p(-shares))
    posterior = softmax(either.sum(axis=2) + np.log(_MIXED_PRIOR)[:, None])
    return 1 - np.einsum("hs,hsc,scb->cb", posterior, np.exp(mixed - either), 1 - if_mixed)


def _log_likelihoods(curve: Array, labelled: Array, unlabelled: Array) -> Array:
    """Of which images have a label, for each class, if the odds are `curve` times the rate that fits best."""
    both = labelled + unlabelled
    # A class may lack either sort, and its rate must stay finite.
    odds_in_all = (labelled.sum(axis=1) + 1e-6) / (unlabelled.sum(axis=1) + 1e-6)
    odds = odds_in_all[:, None] * curve
    for _ in range(_RATE_STEPS):
        without = both / (1 + odds)
        odds *= (odds_in_all * without.sum(axis=1) / (without * odds).sum(axis=1))[:, None]
    return (labelled * np.log(odds) - both * np.log1p(odds)).sum(axis=1)
