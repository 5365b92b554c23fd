import json

import numpy as np
import pytest
import tifffile
from scenes import scene

from pictier.stages.extract import Loading, fit_value_range, inspect_image, load_image

GREY = scene()[..., 1]
SHADES = (GREY - GREY.min()) / np.ptp(GREY)


@pytest.fixture
def tiff(tmp_path):
    def write(low, high, dtype="u2"):
        path = tmp_path / f"{low}-{high}.tif"
        tifffile.imwrite(path, (low + (high - low) * SHADES).astype(dtype))
        return path

    return write


def fitted_on(*paths):
    return Loading(value_range=fit_value_range(np.stack([inspect_image(path) for path in paths])))


def shows_the_scene(image):
    return np.ptp(image) > 80 and np.corrcoef(image[..., 0].ravel(), SHADES.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("fitted", "other", "dtype"),
    [
        ((100, 700), (1000, 4000), "u2"),
        ((100, 700), (400, 1000), "u2"),
        ((100, 700), (30_000, 31_000), "u2"),
        ((100, 700), (5, 90), "u2"),
        ((0, 4095), (0, 65535), "u2"),
        ((0, 65535), (100, 700), "u2"),
        ((0, 1), (20, 300), "f4"),
        ((0, 1), (-9, -2), "f4"),
        ((0, 1), (0, 1e-6), "f4"),
    ],
)
def test_a_fitted_range_loses_no_image(tiff, fitted, other, dtype):
    loading = fitted_on(tiff(*fitted, dtype))
    assert shows_the_scene(load_image(tiff(*other, dtype), loading))


@pytest.mark.parametrize(("span", "dtype"), [((100, 700), "u2"), ((0, 255), "f4"), ((0, 4095), "i4")])
def test_nor_does_the_types_range(tiff, span, dtype):
    assert shows_the_scene(load_image(tiff(*span, dtype)))


def test_flat_images_beyond_the_range_differ(tiff):
    loading = fitted_on(tiff(100, 700))
    levels = [load_image(tiff(value, value), loading)[0, 0, 0] for value in (20, 60, 1000, 4000)]
    assert len(set(levels)) == 4


@pytest.mark.parametrize("span", [(200, 600), (150, 160), (400, 400)])
def test_images_inside_a_fitted_range_share_it(tiff, span):
    loading, path = fitted_on(tiff(100, 700)), tiff(*span)
    low, high = loading.value_range
    expected = np.rint(255 * (tifffile.imread(path) - low) / (high - low))
    assert np.array_equal(load_image(path, loading)[..., 0], expected)


def test_a_dim_image_just_beyond_the_range_stays_dim(tiff):
    assert load_image(tiff(80, 200), fitted_on(tiff(100, 700))).max() < 55


def test_a_range_that_the_user_set_clips(tiff):
    loading = Loading(value_range=(100, 700))
    assert (load_image(tiff(1000, 4000), loading) == 255).all()
    assert (load_image(tiff(5, 90), loading) == 0).all()


def test_a_stored_range_stays_fitted_or_set(tiff):
    for loading in (fitted_on(tiff(100, 700)), Loading(bands=(0,), value_range=(100, 700))):
        assert Loading.restore(json.loads(json.dumps(vars(loading)))) == loading
    unmarked = Loading.restore({"size": None, "bands": None, "nodata": None, "value_range": [100.0, 700.0]})
    assert shows_the_scene(load_image(tiff(1000, 4000), unmarked))


@pytest.mark.parametrize(("rows", "fill", "dtype"), [(1, 65535, "u2"), (12, -9999, "i2")])
def test_a_saturated_spot_or_a_strip_of_fill_values_leaves_the_rest_as_it_was(tiff, rows, fill, dtype):
    clean = tiff(100, 700, dtype)
    values = tifffile.imread(clean)
    values[:rows] = fill
    tifffile.imwrite(marked := clean.with_name("marked.tif"), values)
    loading = fitted_on(clean)
    np.testing.assert_array_equal(load_image(marked, loading)[rows:], load_image(clean, loading)[rows:])


def test_tiny_floats_among_counts_are_not_black(tiff):
    assert shows_the_scene(load_image(tiff(0, 1e-4, "f4"), fitted_on(tiff(100, 700))))
