import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

from pictier.stages.codebook import Pca, Projection
from pictier.stages.codebook.pca import project_rows
from pictier.stages.errors import SettingTooLarge


def decaying(rows, width, seed=0):
    """Rows with a common offset and a slowly falling spectrum, as encodings have."""
    x = np.random.default_rng(seed).normal(size=(rows, width)) / np.sqrt(np.arange(1, width + 1))
    return (x + 0.02).astype(np.float32)


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_equals_scikit_learns(shape, whiten):
    x, later = decaying(*shape), decaying(*shape, seed=1)
    expected = PCA(10, whiten=whiten, svd_solver="full").fit(x.astype(np.float64)).transform(later)
    np.testing.assert_allclose(Pca(10, whiten).fit(x).transform(later), expected, atol=1e-4)


def test_subspace_iteration_finds_the_leading_variance():
    x = decaying(1100, 1200)
    exact = np.linalg.eigvalsh(np.cov(x.T, bias=True))[::-1][:20]
    np.testing.assert_allclose(Pca(20).fit(x).transform(x).var(axis=0), exact, rtol=0.01)


def test_whitening_leaves_empty_directions_zero():
    x = np.tile(decaying(50, 3), 3)
    reduced = Pca(5, whiten=True).fit(x).transform(x)
    np.testing.assert_allclose(reduced.std(axis=0, ddof=1), [1, 1, 1, 0, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "setting", "shape", "largest"),
    [(Pca, "n", (8, 20), 7), (Pca, "n", (20, 8), 8), (Projection, "pca", (3, 20), 20)],
)
def test_the_largest_size_is_named_and_works(estimator, setting, shape, largest):
    x = decaying(*shape)
    with pytest.raises(SettingTooLarge) as error:
        estimator(largest + 1).fit(x)
    assert (error.value.setting, error.value.largest) == (setting, largest)
    assert np.linalg.matrix_rank(estimator(largest).fit(x).components_) == largest


@pytest.mark.parametrize("width", [3, 64, 203])
def test_the_product_is_right_and_ignores_the_batch(width):
    x, centre, matrix = decaying(150, width), decaying(1, width, 1)[0], decaying(width, 37, 2)
    together = project_rows(x, centre, matrix)
    np.testing.assert_allclose(together, (x - centre) @ matrix, atol=1e-5)
    np.testing.assert_array_equal(together, [project_rows(row[None], centre, matrix)[0] for row in x])


def test_with_many_images_the_projection_is_pca_then_l2():
    x = decaying(3000, 40)
    expected = unit(PCA(8).fit_transform(x))
    np.testing.assert_allclose(Projection(8).fit(x).transform(x), expected, atol=0.01)


def test_whitening_levels_the_strongest_directions():
    x = decaying(3000, 40)
    projection = Projection(8, whiten=True).fit(x)
    spreads = ((x - projection.mean_) @ projection.components_).std(axis=0)
    np.testing.assert_allclose(spreads, spreads[-1], rtol=1e-3)


@pytest.mark.parametrize("images", [0, 1, 2, 10])
@pytest.mark.parametrize("whiten", [False, True])
def test_few_images_keep_their_own_and_later_distances(images, whiten):
    x = unit(decaying(40, 1000))
    x[1] = unit(x[:1] + 0.05 * x[1:2])[0]
    reduced = Projection(256, whiten).fit(x[:images]).transform(x)
    np.testing.assert_allclose(pdist(reduced), pdist(x), rtol=0.2, atol=0.02)


@pytest.mark.parametrize("images", [40, 100, 300, 1000])
@pytest.mark.parametrize("whiten", [False, True])
def test_later_images_do_not_prefer_each_other(images, whiten):
    x = unit(decaying(2 * images, 1000))
    reduced = Projection(64, whiten).fit(x[:images]).transform(x)
    neighbours = np.argsort(cdist(reduced[images:], reduced), axis=1)[:, 1:6]
    assert 0.35 < np.mean(neighbours >= images) < 0.65


def test_blank_rows_stay_zero_and_teach_nothing():
    x = unit(decaying(30, 50))
    with_blanks = np.concatenate([x, np.zeros((9, 50), np.float32)])
    reduced = Projection(16).fit(with_blanks).transform(with_blanks)
    np.testing.assert_array_equal(reduced[:30], Projection(16).fit(x).transform(x))
    assert not reduced[30:].any()


def test_copies_of_one_image_do_not_vanish():
    x = np.tile(unit(decaying(1, 50)), (5, 1))
    np.testing.assert_allclose(np.linalg.norm(Projection(16, True).fit(x).transform(x), axis=1), 1, rtol=1e-5)
