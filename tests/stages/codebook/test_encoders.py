import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pictier.stages.codebook import GaussianMixture, KMeans, bag_of_words, fisher, vlad
from pictier.stages.codebook.encoders import fisher_gradients


@pytest.fixture(scope="module")
def vlfeat(reference):
    return dict(np.load(reference / "encoders.npz"))


@pytest.fixture
def words(vlfeat):
    return KMeans(6).set_state({"centres_": vlfeat["means"]})


@pytest.fixture
def mixture(vlfeat):
    state = {"centres_": vlfeat["means"], "variances_": vlfeat["variances"], "weights_": vlfeat["weights"]}
    return GaussianMixture(6).set_state(state)


def test_vlad_matches_vlfeat(vlfeat, words):
    x = vlfeat["descriptors"]
    np.testing.assert_allclose(vlad(x, words), vlfeat["vlad"], rtol=0, atol=1e-5)
    intra = vlad(x, words, signed_root=True, word_l2=True)
    np.testing.assert_allclose(intra, vlfeat["vlad_sqrt_intra"], rtol=0, atol=1e-5)


def test_fisher_matches_vlfeat(vlfeat, mixture):
    x, plain = vlfeat["descriptors"], vlfeat["fisher"]
    np.testing.assert_allclose(fisher_gradients(x, mixture).ravel(), plain, rtol=0, atol=1e-5)
    np.testing.assert_allclose(fisher(x, mixture), plain / np.linalg.norm(plain), rtol=0, atol=1e-5)
    improved = fisher(x, mixture, signed_root=True)
    np.testing.assert_allclose(improved, vlfeat["fisher_improved"], rtol=0, atol=1e-5)


def test_bag_of_words_counts_nearest_words(vlfeat, words):
    nearest = cdist(vlfeat["descriptors"], vlfeat["means"]).argmin(axis=1).tolist()
    assert bag_of_words(vlfeat["descriptors"], words).tolist() == [nearest.count(word) for word in range(6)]


def test_no_descriptors_give_zeros(words, mixture):
    none = np.empty((0, 8), np.float32)
    for codebook in (words, mixture):
        assert bag_of_words(none, codebook).tolist() == [0] * 6
        assert vlad(none, codebook, signed_root=True, word_l2=True).tolist() == [0] * 48
    assert fisher(none, mixture, signed_root=True, word_l2=True).tolist() == [0] * 96


def test_descriptors_on_their_centres_are_told_apart(words):
    first, second = vlad(words.centres_[:2], words), vlad(words.centres_[2:], words)
    np.testing.assert_allclose([first @ first, second @ second, first @ second], [1, 1, 0], atol=1e-6)
