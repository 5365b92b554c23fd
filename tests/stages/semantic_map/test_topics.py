"""The topic models, on documents that were drawn from known topics."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, lsq_linear, minimize
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.decomposition import LatentDirichletAllocation

from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.semantic_map import Lda, Nmf, Plsa

KINDS = [Nmf, Plsa, Lda]
_random = np.random.default_rng(0)
TOPICS = _random.dirichlet(np.full(40, 0.1), 4)
MIXTURES = _random.dirichlet(np.full(4, 0.3), 150)
COUNTS = _random.multinomial(500, MIXTURES @ TOPICS).astype(np.float32)
TRAIN, NEW = COUNTS[:120], COUNTS[120:]


@pytest.fixture(scope="module")
def fitted():
    return {kind: kind(4, seed=1).fit(TRAIN) for kind in KINDS}  # from seed 0, LDA ends in a local optimum


@pytest.mark.parametrize("kind", KINDS)
def test_it_recovers_the_topics_and_the_mixtures_of_new_documents(fitted, kind):
    distances = cdist(TOPICS, fitted[kind].topics_, "cityblock")
    true, found = linear_sum_assignment(distances)
    assert distances[true, found].max() < 0.1  # of at most 2
    weights = fitted[kind].transform(NEW)[:, found]
    assert np.abs(weights / weights.sum(axis=1, keepdims=True) - MIXTURES[120:]).mean() < 0.03


def test_nmf_weights_are_the_bounded_least_squares_fit(fitted):
    topics = fitted[Nmf].topics_.T.astype(float)
    expected = [lsq_linear(topics, row, (0, np.inf), "bvls").x for row in NEW.astype(float)]
    np.testing.assert_allclose(fitted[Nmf].transform(NEW), expected, atol=0.01)


def test_plsa_weights_are_the_likeliest_mixture(fitted):
    topics = fitted[Plsa].topics_.astype(float)
    for row, weights in zip(NEW[:8], fitted[Plsa].transform(NEW), strict=False):
        best = minimize(lambda z, row=row: -row @ np.log(softmax(z) @ topics + 1e-12), np.zeros(4))
        np.testing.assert_allclose(weights, softmax(best.x), atol=0.002)


def test_lda_gives_scikit_learns_values(fitted):
    theirs = LatentDirichletAllocation(4, max_iter=20, random_state=1).fit(TRAIN.astype(float))
    np.testing.assert_allclose(fitted[Lda].transform(NEW), theirs.transform(NEW.astype(float)), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_vector_is_the_same_alone_in_a_batch_and_after_storing(fitted, kind):
    x = np.vstack([NEW, 1000 * NEW[:1], np.zeros_like(NEW[:1])])
    together = fitted[kind].transform(x)
    restored = kind(4).set_state(state := fitted[kind].get_state())
    assert not any(array.dtype.hasobject for array in state.values())
    np.testing.assert_array_equal(np.vstack([restored.transform(row[None]) for row in x]), together)
    assert not together[-1].any()


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides_the_fit(kind):
    first, again, other = (kind(8, iterations=2, seed=seed).fit(TRAIN).topics_ for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("kind", KINDS)
def test_more_topics_than_the_data_holds_and_unseen_terms_give_finite_weights(kind):
    repeated = np.tile(np.eye(3, 30, dtype=np.float32), (8, 1))
    weights = kind(20).fit(repeated).transform(np.eye(30, dtype=np.float32))
    assert np.isfinite(weights).all() and weights.min() >= 0
    assert len(np.unique(weights[:3], axis=0)) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_it_refuses_what_it_cannot_model(fitted, kind):
    for call in (kind(4).fit, fitted[kind].transform):
        with pytest.raises(PictierError, match=r"Negative values.* one is -1\. Use a descriptor such as"):
            call(TRAIN - 1)
    with pytest.raises(PictierError, match="every descriptor is zero"):
        kind(4).fit(0 * TRAIN)
    with pytest.raises(SettingTooLarge, match="largest value that works is 40"):
        kind(41).fit(TRAIN)
