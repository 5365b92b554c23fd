"""Classification by the vote of nearest neighbours, and its F-measure."""

import numpy as np

from pictier.stages.arrays import Array, Ids


def labels_of(ids: Ids, labels: Ids) -> Ids:
    """`labels[ids]`, with -1 for the padding id -1."""
    return np.append(labels, -1).astype(np.int32)[ids]


def vote(neighbour_ids: Ids, labels: Ids) -> Ids:
    """Give each query the commonest label among its neighbours.

    Padding and unlabelled neighbours do not vote. A tie goes to the class with the nearest member.

    Parameters
    ----------
    neighbour_ids : ndarray of shape (n_queries, k)
        Each query's neighbours as positions in `labels`, nearest first and padded with -1.
    labels : ndarray of shape (n_images,)
        The class of each indexed image as a code from 0, or -1 for none.

    Returns
    -------
    ndarray of shape (n_queries,)
        The winning codes, with -1 where no neighbour votes.

    Examples
    --------
    >>> from pictier.stages.evaluate import vote
    >>> vote([[0, 1, 2], [0, 1, -1]], labels=[0, 1, 1])
    array([1, 0])
    """
    ballots = np.ascontiguousarray(labels_of(neighbour_ids, labels).T)
    winner = np.full(ballots.shape[1], -1, np.int64)
    most = np.zeros(ballots.shape[1], np.int32)
    for rank, candidate in enumerate(ballots):
        # A class is counted in full at its nearest member, and only a larger count displaces it.
        votes = (ballots[rank:] == candidate).sum(axis=0, dtype=np.int32) * (candidate >= 0)
        winner = np.where(votes > most, candidate, winner)
        most = np.maximum(votes, most)
    return winner


def classification_scores(truth: Ids, predicted: Ids) -> dict[str, float]:
    """Score predicted labels against the true ones.

    A class's F-measure is 2 TP / (images of the class + images predicted as the class).

    Parameters
    ----------
    truth : array-like of shape (n_images,)
        The true classes as codes from 0. Images marked -1 are left out.
    predicted : array-like of shape (n_images,)
        The predicted codes. A prediction of -1 is a miss.

    Returns
    -------
    dict of str to float
        `classification_f` is the mean F-measure of the classes in `truth`, and `weighted_f` weighs them by
        size. `top1_accuracy` is the share of right answers, and `class_accuracy` is its mean over the
        classes. All are NaN if no image has a label.

    Examples
    --------
    >>> from pictier.stages.evaluate import classification_scores
    >>> scores = classification_scores([0, 0, 1, 1], [0, 1, 1, 1])
    >>> scores["top1_accuracy"], round(scores["classification_f"], 2)
    (0.75, 0.73)
    """
    truth, predicted = labelled_pairs(truth, predicted)
    if not len(truth):
        return dict.fromkeys(("classification_f", "weighted_f", "top1_accuracy", "class_accuracy"), np.nan)
    sizes = np.bincount(truth)
    classes = np.flatnonzero(sizes)
    given = np.bincount(predicted[predicted >= 0], minlength=len(sizes))[classes]
    right = np.bincount(truth[truth == predicted], minlength=len(sizes))[classes]
    f = 2 * right / (sizes[classes] + given)
    return {
        "classification_f": float(f.mean()),
        "weighted_f": float(np.average(f, weights=sizes[classes])),
        "top1_accuracy": float(right.sum() / len(truth)),
        "class_accuracy": float((right / sizes[classes]).mean()),
    }


def shortlist_accuracy(truth: Ids, shortlists: Ids) -> float:
    """The share of labelled images whose label is in their row of `shortlists`."""
    truth, shortlists = labelled_pairs(truth, shortlists)
    return float((shortlists == truth[:, None]).any(axis=1).mean()) if len(truth) else np.nan


def confusion(truth: Ids, predicted: Ids, classes: int) -> Array:
    """Count how often each class gets each prediction.

    Parameters
    ----------
    truth : array-like of shape (n_images,)
        The true classes as codes from 0. Images marked -1 are left out.
    predicted : array-like of shape (n_images,)
        The predicted codes, with -1 for no answer.
    classes : int
        The number of classes.

    Returns
    -------
    ndarray of shape (classes, classes + 1)
        A row for each true class and a column for each prediction. The last column counts missing answers.

    Examples
    --------
    >>> from pictier.stages.evaluate import confusion
    >>> confusion([0, 0, 1, 1], [0, 1, 1, -1], classes=2)
    array([[1, 1, 0],
           [0, 1, 1]])
    """
    truth, predicted = labelled_pairs(truth, predicted)
    cells = truth * (classes + 1) + np.where(predicted < 0, classes, predicted)
    return np.bincount(cells, minlength=classes * (classes + 1)).reshape(classes, classes + 1)


def harmonic_mean(a: float, b: float) -> float:
    """NaN if either is."""
    return 0.0 if a + b == 0 else float(2 * a * b / (a + b))


def labelled_pairs(truth: Ids, answers: Ids) -> tuple[Ids, Ids]:
    """Both arrays in 64 bits, without the unlabelled images."""
    truth, answers = np.asarray(truth, np.int64), np.asarray(answers, np.int64)
    labelled = truth >= 0
    return truth[labelled], answers[labelled]


def calibration_error(truth: Ids, predicted: Ids, confidences: Array) -> float:
    """The mean gap between confidence and the share that is right, in ten bins of confidence."""
    labelled = truth >= 0
    gaps = (truth == predicted)[labelled] - confidences[labelled]
    bins = np.minimum(10 * confidences[labelled], 9).astype(np.int64)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(gaps)) if len(gaps) else np.nan
