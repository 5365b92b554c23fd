"""Error bars for scores from repeated splits or folds."""

import numpy as np
from numpy.typing import ArrayLike


def mean_interval(values: ArrayLike, test_share: float) -> tuple[float, float, float]:
    """Compute the mean of repeated scores and its 95% confidence interval.

    The interval is mean ± t(0.975, n − 1) · s · √(1/n + test_share).

    Parameters
    ----------
    values : array-like of shape (n_repeats,)
        The scores. NaN values are left out.
    test_share : float
        The number of test images divided by the number of training images. This is Nadeau and Bengio's
        correction for splits that share training images. 0 gives the plain t interval.

    Returns
    -------
    mean : float
        The mean score.
    low : float
        The lower end of the interval, or NaN if there are fewer than two scores.
    high : float
        The upper end.

    Examples
    --------
    >>> from pictier.stages.evaluate import mean_interval
    >>> [round(value, 2) for value in mean_interval([0.80, 0.82, 0.84], test_share=0.25)]
    [0.82, 0.75, 0.89]
    """
    from scipy.special import stdtrit

    scores = np.asarray(values, np.float64)
    scores = scores[~np.isnan(scores)]
    count = len(scores)
    mean = float(scores.mean()) if count else np.nan
    if count < 2:
        return mean, np.nan, np.nan
    half = float(stdtrit(count - 1, 0.975) * scores.std(ddof=1) * np.sqrt(1 / count + test_share))
    return mean, mean - half, mean + half
