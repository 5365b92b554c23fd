import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.semantic_map import MAX_TERMS, Lsa, RandomMerge, SemanticMap


def counts(images, terms, seed=0):
    return np.random.default_rng(seed).poisson(3, (images, terms)).astype(np.float32)


@pytest.mark.parametrize("shape", [(300, 40), (25, 90), (120_000, 40)])
def test_lsa_is_the_uncentred_svd_of_terms_by_images(shape):
    x = counts(*shape)
    u, values, _ = np.linalg.svd(x.T.astype(np.float64), full_matrices=False)
    lsa = Lsa().fit(x)
    np.testing.assert_allclose(lsa.singular_values_, values, rtol=1e-9)
    np.testing.assert_allclose(np.abs(lsa.term_vectors_.T @ u), np.eye(min(shape)), atol=1e-5)


def test_synonyms_become_one_word():
    random, topic_of_term = np.random.default_rng(0), np.arange(60) % 4
    x = random.poisson(50 * random.random((200, 4))[:, topic_of_term]).astype(np.float32)
    assert adjusted_rand_score(topic_of_term, SemanticMap(k=4, n=4).fit(x).word_of_term_) == 1


def test_one_svd_serves_every_k():
    x = counts(80, 50)
    lsa = Lsa().set_state(Lsa().fit(x).get_state())
    for k in (1, 5, 50):
        shared = SemanticMap(k, 10).fit_from_basis(lsa).word_of_term_
        np.testing.assert_array_equal(shared, SemanticMap(k, 10).fit(x).word_of_term_)
        assert len(np.unique(shared)) == 10


@given(st.integers(1, 30), st.integers(0, 5), st.booleans())
def test_a_word_sums_its_terms_whatever_the_batch(n, seed, semantic):
    x = counts(12, 30, seed) / np.float32(7)
    merge = (SemanticMap(3, n, seed) if semantic else RandomMerge(n, seed)).fit(x)
    merged = merge.transform(x)
    np.testing.assert_allclose(merged, x @ np.eye(n)[merge.word_of_term_], rtol=1e-6)
    np.testing.assert_array_equal(merged, [merge.transform(row[None])[0] for row in x])


def test_random_words_are_even_and_seeded():
    first, again, other = (RandomMerge(7, seed).fit(counts(2, 100)).word_of_term_ for seed in (0, 0, 1))
    assert set(np.bincount(first)) == {14, 15}
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize("images", [20, 500])
def test_k_is_limited_by_the_numerical_rank(images):
    random = np.random.default_rng(0)
    x = (random.random((images, 6)) @ random.random((6, 40))).astype(np.float32)
    with pytest.raises(SettingTooLarge, match=r"k=7.*rank 6.*works is 6"):
        SemanticMap(7, 5).fit(x)
    assert SemanticMap(6, 5).fit(x).transform(x).shape == (images, 5)


@pytest.mark.parametrize("merge", [SemanticMap(2, 31), RandomMerge(31)], ids=repr)
def test_n_is_limited_by_the_terms_even_if_they_repeat(merge):
    x = np.tile(counts(20, 10), 3)
    with pytest.raises(SettingTooLarge, match=r"n=31.*works is 30"):
        merge.fit(x)
    merged = merge.set_params(n=30).fit(x).transform(x)
    assert merged.shape == (20, 30)
    np.testing.assert_array_equal(merged.sum(axis=1), x.sum(axis=1))


@pytest.mark.parametrize(
    ("x", "k", "message"),
    [
        (np.zeros((3, 9)), 1, "is zero"),
        (np.ones((3, MAX_TERMS + 1)), 1, "at most"),
        (np.ones((3, 9)), 0, "k=0"),
    ],
)
def test_impossible_maps_are_refused(x, k, message):
    with pytest.raises(PictierError, match=message):
        SemanticMap(k, 2).fit(x)
