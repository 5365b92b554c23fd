"""Colours of equal brightness are features too."""

import numpy as np
import pytest
import tifffile
from edits import photograph
from scenes import save, scene
from scipy.ndimage import gaussian_filter

from pictier.stages.explore.quality import quality_of, quality_scores
from pictier.stages.extract import STATS_LENGTH, Loading, inspect_image
from pictier.stages.extract.image_stats import is_flat

EQUALLY_BRIGHT = [
    ((0, 255, 255), (200, 153, 255)),
    ((60, 200, 200), (200, 121, 240)),
    ((200, 60, 60), (60, 131, 60)),
]


def test_stats_do_not_depend_on_size_or_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", scene().astype(np.uint16) * 16)
    for path in (tmp_path / "a.tif", save(tmp_path / "a.jpg", scene(0, 500, 600))):
        stats = inspect_image(path)
        assert (stats.shape, stats.dtype) == ((STATS_LENGTH,), np.float32)
        assert np.array_equal(stats, inspect_image(path, Loading(size=8, value_range=(0, 9))))


def chequerboard(colours, cell):
    board = np.uint8(colours)[(np.indices((256, 256)) // cell).sum(axis=0) % 2]
    assert np.ptp(board @ [0.299, 0.587, 0.114]) < 1
    return board


@pytest.mark.parametrize("colours", EQUALLY_BRIGHT)
@pytest.mark.parametrize("cell", [2, 8, 32])
def test_a_chequerboard_of_equal_brightness_is_not_flat(colours, cell):
    assert not is_flat(inspect_image(chequerboard(colours, cell))[None])[0]


@pytest.mark.parametrize("colour", [(128, 128, 128), (60, 200, 200)])
def test_noise_in_each_channel_is_still_flat(colour):
    noisy = np.uint8(np.random.default_rng(0).normal(colour, 6, (256, 256, 3)))
    assert is_flat(inspect_image(noisy)[None])[0]


@pytest.mark.parametrize("colours", EQUALLY_BRIGHT)
def test_edges_between_colours_are_judged_as_any_others(colours):
    sharp = chequerboard(colours, 32)
    images = [sharp, gaussian_filter(sharp, (4, 4, 0)), *(np.asarray(photograph(seed)) for seed in range(10))]
    scores = quality_scores(np.array([quality_of(image, inspect_image(image)) for image in images]))
    assert [(kind, row) for kind, own in scores.items() for row in np.flatnonzero(own)] == [("blurred", 1)]
