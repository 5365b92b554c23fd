"""What the collection page finds: typical images, near-duplicates, outliers and the map."""

import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pictier.pipeline.report.categories import sample_categories
from pictier.stages.explore.image_map import map_positions
from pictier.stages.explore.landmarks import surroundings
from pictier.stages.explore.near_duplicates import (
    Twins,
    copies_and_lookalikes,
    find_twins,
    linked_sets,
)
from pictier.stages.explore.outliers import outliers
from pictier.stages.extract import Gist, load_image
from pictier.stages.index import ExactIndex


def near_duplicates(x):
    return linked_sets(find_twins(x, surroundings(x)))


def noise(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=80), st.integers(6, 60), st.integers(1, 5))
def test_a_sample_is_bounded_and_runs_from_most_to_least_typical(make_gallery, numbers, images, categories):
    gallery = make_gallery(len(numbers), categories=np.array(numbers))
    sample = sample_categories(gallery, images, categories)
    assert len(set(sample.rows)) == len(sample.rows) <= images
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


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("count", [40, 3000])
def test_planted_copies_and_nothing_else_are_found_at_any_scale(make_gallery, count, scale):
    x = make_gallery(count).x_object
    x = np.concatenate([x, x[:1], x[1:20] + 0.05 * noise(19, x.shape[1])]) * np.float32(scale)
    found = near_duplicates(x)
    assert sorted(found) == [[row, count + row] for row in range(20)]
    assert found[0] == [0, count]


def test_a_much_copied_image_is_one_set():
    x = noise(100, 24)
    x[:30] = x[0] + 0.005 * noise(30, 24, seed=2)
    assert near_duplicates(x) == [list(range(30))]


def test_resized_and_recompressed_photos_are_found(real_data):
    paths = sorted((real_data / "five_domains").rglob("*.jpg"))[::20]
    photos = [load_image(path) for path in paths]
    copies = []
    for photo in photos[::10]:
        PIL.Image.fromarray(photo).reduce(2).save(encoded := io.BytesIO(), "JPEG", quality=70)
        copies.append(np.asarray(PIL.Image.open(encoded)))
    found = near_duplicates(Gist().transform(photos + copies))
    planted = [[10 * n, len(photos) + n] for n in range(len(copies))]
    assert sum(pair in found for pair in planted) >= 0.9 * len(planted)
    assert sum(rows not in planted for rows in found) <= 3


def test_outliers_are_the_farthest_from_their_neighbours(make_gallery):
    x = make_gallery(1500).x_object
    x[[7, 700, 1400]] += 3 * noise(3, x.shape[1])
    index = ExactIndex()
    index.add(x)
    remoteness = np.sort(cdist(x, x), axis=1)[:, 1:4].mean(axis=1)
    assert outliers(index, x, surroundings(x), 3) == np.argsort(-remoteness)[:3].tolist()


def test_only_images_that_stand_out_are_outliers():
    steps = np.cumsum(np.linspace(1, 2, 40))
    for far, expected in ([], []), ([200], [40]):
        x = np.append(steps, far).astype(np.float32)[:, None]
        x[[0, 39]] = x[[1, 38]]  # an end of the line has neighbours on one side only
        index = ExactIndex()
        index.add(x)
        assert outliers(index, x, surroundings(x), 4) == expected


def test_copies_are_told_from_lookalikes():
    twins = [Twins(0.0, 0, 1), Twins(0.1, 2, 3), Twins(0.8, 3, 4), Twins(0.9, 5, 6), Twins(0.9, 0, 1)]
    found = copies_and_lookalikes(twins, lambda pairs: [pair in {(2, 3), (5, 6)} for pair in pairs])
    assert found == ([[2, 3], [5, 6]], [[0, 1], [2, 3, 4]])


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
    assert sample_categories(make_gallery(4, [None], names), 4, 1).categories[0].names == expected


def test_labels_too_rare_to_show_are_dropped(make_gallery):
    gallery = make_gallery(300, [str(n) for n in range(300)], categories=np.zeros(300, int))
    assert sample_categories(gallery, 4, 1).categories[0].names == []


def test_the_map_keeps_more_groups_apart_than_a_plane_could(make_gallery):
    gallery = make_gallery(600, labels=[str(n) for n in range(30)])
    positions = map_positions(gallery.x_category)
    nearest = np.argsort(cdist(positions, positions), axis=1)[:, 1]
    assert (gallery.categories[nearest] == gallery.categories).mean() > 0.98
    assert np.array_equal(positions, map_positions(gallery.x_category))


@pytest.mark.parametrize("x", [noise(1, 5), noise(2, 5), noise(9, 1), np.zeros((20, 5), np.float32)])
def test_the_map_of_degenerate_vectors_stays_in_bounds(x):
    positions = map_positions(x)
    assert positions.shape == (len(x), 2)
    assert ((positions >= 0) & (positions <= 1)).all()
