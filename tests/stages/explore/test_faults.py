"""Bad images, outliers, doubtful labels and picks."""

import numpy as np
import pytest
from edits import photograph
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter
from scipy.ndimage import gaussian_filter

from pictier.stages.explore.label_errors import find_label_errors
from pictier.stages.explore.outliers import outlier_scores
from pictier.stages.explore.quality import quality_of, quality_scores
from pictier.stages.explore.representatives import representatives
from pictier.stages.extract import inspect_image
from pictier.stages.protocols import Examples


def qualities(pictures):
    return np.array([quality_of(image, inspect_image(image)) for image in map(np.asarray, pictures)])


def findings(pictures):
    return {
        row: kind for kind, own in quality_scores(qualities(pictures)).items() for row in np.flatnonzero(own)
    }


def blobs(classes, each, spread=1.0, seed=0):
    random, labels = np.random.default_rng(seed), np.arange(classes * each) % classes
    x = 2 * random.standard_normal((classes, 24))[labels] + spread * random.standard_normal((len(labels), 24))
    return x.astype(np.float32), labels


def test_each_bad_image_gets_its_one_finding():
    good = list(map(photograph, range(30)))
    bad = {
        "blank": Image.new("RGB", (256, 192)),
        "dark": ImageEnhance.Brightness(good[0].filter(ImageFilter.GaussianBlur(3))).enhance(0.15),
        "bright": ImageEnhance.Brightness(good[1]).enhance(5),
        "blurred": good[2].filter(ImageFilter.GaussianBlur(3)),
        "tiny": good[3].resize((24, 18)),
    }
    assert findings([*bad.values(), *good]) == dict(enumerate(bad))


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: ImageEnhance.Brightness(picture).enhance(0.15),
        lambda picture: picture.resize((24, 18)),
        lambda picture: picture.filter(ImageFilter.GaussianBlur(3)),
        lambda picture: picture.resize((1, 1)),
    ],
)
def test_what_all_images_share_is_no_fault(change):
    assert findings([change(photograph(seed)) for seed in range(12)]) == {}


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("contrast", [80, 250])
def test_an_edges_width_is_that_of_its_blur(width, contrast):
    edge = gaussian_filter(np.tile((np.arange(200) > 99) * float(contrast), (150, 1)), width)
    measured = qualities([np.rint(edge).astype(np.uint8)[..., None].repeat(3, axis=2)])["edge_width"][0]
    assert measured == pytest.approx(width, rel=0.25)


def test_only_images_that_stand_out_are_outliers():
    distances = np.random.default_rng(0).uniform(1, 2, (300, 5))
    assert not outlier_scores(distances).any() and not outlier_scores(0 * distances).any()
    distances[[7, 70]] *= [[3], [5]]
    scores = outlier_scores(distances)
    assert np.flatnonzero(scores).tolist() == [7, 70] and 0.5 < scores[7] < scores[70] < 1


def test_swapped_labels_are_doubted_and_mended_and_a_rare_class_is_left_alone():
    x, truth = blobs(6, 30)
    labels = truth.copy()
    labels[[0, 7, 50]], labels[99] = [3, 2, 0], 6
    found = find_label_errors(Examples(x, x, np.zeros(len(x), int), labels))
    assert np.flatnonzero(found.chances > 0.5).tolist() == [0, 7, 50]
    assert (found.suggestions == truth)[[0, 7, 50]].all()


def test_labels_that_the_vectors_know_nothing_of_are_not_doubted():
    x, labels = blobs(6, 30, spread=100)
    assert (find_label_errors(Examples(x, x, np.zeros(len(x), int), labels)).chances < 0.5).all()


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=60), st.integers(1, 70))
def test_picks_are_distinct_unknown_and_cover_the_categories(rows, count):
    categories, known = map(np.array, zip(*rows, strict=True))
    picked = [row for row, _ in representatives(blobs(1, len(rows))[0].round(), categories, count, known)]
    assert len(set(picked)) == len(picked) == min(count, (~known).sum()) and not known[picked].any()
    wanted = set(categories) - set(categories[known])
    assert len(wanted & set(categories[picked])) == min(count, len(wanted))


def test_picks_find_every_kind_and_pass_over_those_with_a_label():
    x, kinds = blobs(12, 25, spread=0.5)
    none, one = np.zeros(len(x), bool), np.zeros(len(x), int)
    assert sorted(kinds[[row for row, _ in representatives(x, one, 12, none)]]) == list(range(12))
    known = np.arange(len(x)) < 8
    assert sorted(kinds[[row for row, _ in representatives(x, one, 4, known)]]) == [8, 9, 10, 11]
