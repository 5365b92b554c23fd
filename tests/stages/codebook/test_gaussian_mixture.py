import numpy as np
import sklearn.mixture
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from pictier.stages.codebook import GaussianMixture


def overlapping_groups(rows):
    random = np.random.default_rng(0)
    means, spreads = random.normal(100, 1.5, (4, 6)), random.uniform(0.5, 2, (4, 6))
    groups = random.choice(4, rows, p=[0.1, 0.2, 0.3, 0.4])
    return random.normal(means[groups], spreads[groups]).astype(np.float32)


def plain_log_densities(mixture, x):
    each = norm.logpdf(x[:, None].astype(np.float64), mixture.centres_, np.sqrt(mixture.variances_))
    return np.log(mixture.weights_) + each.sum(axis=2)


def test_em_reaches_scikit_learns_mixture():
    x = overlapping_groups(3000)
    ours = GaussianMixture(4, tolerance=1e-7, iterations=300).fit(x)
    theirs = sklearn.mixture.GaussianMixture(4, covariance_type="diag", tol=1e-7, random_state=0)
    theirs.fit(x.astype(np.float64))
    mine, other = np.argsort(ours.weights_), np.argsort(theirs.weights_)
    np.testing.assert_allclose(ours.weights_[mine], theirs.weights_[other], atol=0.005)
    np.testing.assert_allclose(ours.centres_[mine], theirs.means_[other], atol=0.02)
    np.testing.assert_allclose(ours.variances_[mine], theirs.covariances_[other], rtol=0.02)


def test_moments_and_words_follow_the_plain_posteriors():
    x = overlapping_groups(2500)
    mixture = GaussianMixture(7).fit(x)
    log_densities = plain_log_densities(mixture, x)
    q, y = softmax(log_densities, axis=1), x - mixture.origin
    expected = q.sum(axis=0), q.T @ y, q.T @ y**2, logsumexp(log_densities, axis=1).sum()
    for found, plain in zip(mixture.moments(x), expected, strict=True):
        np.testing.assert_allclose(found, plain, rtol=1e-4, atol=1e-2)
    np.testing.assert_array_equal(mixture.predict(x), log_densities.argmax(axis=1))


def test_copies_and_constant_columns_stop_at_the_variance_floor():
    x = overlapping_groups(600)
    x[:300], x[:, 0] = 0, 0
    mixture = GaussianMixture(5, variance_floor=0.01).fit(x)
    np.testing.assert_allclose(mixture.variances_.min(), 0.01 * x.var(axis=0).mean(), rtol=1e-4)
    np.testing.assert_allclose(mixture.weights_.max(), 0.5, rtol=1e-4)


def test_the_number_of_threads_changes_nothing():
    x, fits = overlapping_groups(20_000), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            fits.append(GaussianMixture(10).fit(x).get_state())
    np.testing.assert_equal(*fits)
