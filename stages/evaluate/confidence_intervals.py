"""Error bars for scores from repeated splits or folds."""

import numpy as np
from numpy.typing import ArrayLike


def mean_interval(values: ArrayLike, test_share: float) -> tuple[float, float, float]:
    """The mean and its 95% interval: mean ± t(0.975, n − 1) · s · √(1/n + test_share).

    `test_share` is n_test / n_train. It is Nadeau and Bengio's correction for splits that share
    training images; 0 gives the plain t interval. NaN values are left out, and one value has NaN bounds.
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
