"""The samples of categories that a sweep's page shows, and the map."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pictier.pipeline.report.category_samples import sample_categories
from pictier.stages.explore.map_2d import map_positions, positions_among


def noise(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=80), st.integers(1, 12), st.integers(1, 5))
def test_a_sample_is_bounded_and_runs_from_most_to_least_typical(make_gallery, numbers, images, categories):
    gallery = make_gallery(len(numbers), categories=np.array(numbers))
    sample = sample_categories(gallery, categories, images)
    assert len(set(sample.rows)) == len(sample.rows) <= images * (categories + 1)
    sizes = sorted(np.bincount(numbers), reverse=True)
    assert [category.size for category in sample.categories] == [n for n in sizes if n > 1][:categories]
    assert all(numbers.count(numbers[row]) == 1 for row in sample.alone)
    for category in sample.categories:
        members = gallery.categories == category.number
        distances = np.linalg.norm(gallery.x_category - gallery.x_category[members].mean(axis=0), axis=1)
        shown = distances[category.shown]
        assert members[category.shown].all()
        assert (np.diff(shown) >= -1e-4).all()
        assert shown[0] == pytest.approx(distances[members].min(), abs=1e-4)
        assert len(shown) == 1 or shown[-1] == pytest.approx(distances[members].max(), abs=1e-4)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cars/a/1", "cars/b/2", "cars/c/3", "dogs/4"], [("cars/", 0.75)]),
        (["cars/a/1", "cars/a/2", "cars/a/3", "cars/4"], [("cars/a/", 0.75)]),
        (["a/1", "b/2", "b/3", "4"], [("b/", 0.5)]),
        (["1", "2", "3", "a/4"], []),
    ],
)
def test_a_category_without_labels_is_named_by_its_folder(make_gallery, names, expected):
    assert sample_categories(make_gallery(4, [None], names), 1, 4).categories[0].names == expected


def test_labels_too_rare_to_show_are_dropped(make_gallery):
    gallery = make_gallery(300, [str(n) for n in range(300)], categories=np.zeros(300, int))
    assert sample_categories(gallery, 1, 4).categories[0].names == []


def test_the_map_keeps_more_groups_apart_than_a_plane_could(make_gallery):
    gallery = make_gallery(600, labels=[str(n) for n in range(30)])
    positions = map_positions(gallery.x_category)
    nearest = np.argsort(cdist(positions, positions), axis=1)[:, 1]
    assert (gallery.categories[nearest] == gallery.categories).mean() > 0.98
    assert np.array_equal(positions, map_positions(gallery.x_category))
    later = positions_among(gallery.x_category[:300], positions[:300], gallery.x_category[300:])
    assert (
        gallery.categories[cdist(later, positions[:300]).argmin(axis=1)] == gallery.categories[300:]
    ).mean() > 0.98


@pytest.mark.parametrize("x", [noise(1, 5), noise(2, 5), noise(9, 1), np.zeros((20, 5), np.float32)])
def test_the_map_of_degenerate_vectors_stays_in_bounds(x):
    positions = map_positions(x)
    assert positions.shape == (len(x), 2)
    assert ((positions >= 0) & (positions <= 1)).all()
