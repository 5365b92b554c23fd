import numpy as np
import pytest
import tifffile
from image_files import SAMPLES, write_heif, write_png
from PIL import Image
from scenes import difference, save

from pictier.stages.extract import load_image

Y, X = np.mgrid[-48:48, -48:48]
RADIUS = np.hypot(X, Y)
RING = (RADIUS > 28) & (RADIUS < 38)
DISC = RADIUS < 38


def cut_out(brightness, shape):
    """RGBA, with black in the hidden pixels, as many programs leave it."""
    return np.dstack([brightness * shape] * 3 + [255 * shape]).astype(np.uint8)


def test_white_icons_show_their_shapes():
    for name in ("icon_A.png", "icon_O.png"):
        opacity = np.asarray(Image.open(SAMPLES / name))[..., 3] / 255
        assert np.abs(load_image(SAMPLES / name)[..., 0] - (64 + 191 * opacity)).max() <= 1


@pytest.mark.parametrize("brightness", [255, 245])
def test_a_light_shape_shows_in_every_format(tmp_path, brightness):
    pixels = cut_out(brightness, RING)
    deep = pixels * np.uint16(257)
    tifffile.imwrite(tmp_path / "deep.tif", deep, photometric="rgb", extrasamples=["assocalpha"])
    tifffile.imwrite(tmp_path / "holes.tif", np.where(RING, brightness / 255, np.nan).astype("f4"))
    for suffix in (".png", ".gif"):
        Image.fromarray(pixels[..., 0]).convert("P").save(tmp_path / f"palette{suffix}", transparency=0)
    for suffix in (".png", ".tif", ".webp", ".avif", ".jp2"):
        save(tmp_path / f"colour{suffix}", pixels)
    save(tmp_path / "grey.png", pixels[..., 2:])
    write_png(tmp_path / "deep.png", deep)
    write_heif(tmp_path / "a.heic", pixels)
    for path in tmp_path.iterdir():
        assert difference(load_image(path)[..., 0], np.where(RING, brightness, 64)) < 2, path.name


def test_a_white_logo_with_a_dark_part_shows_both(tmp_path):
    dot = RADIUS < 12
    image = load_image(save(tmp_path / "a.png", cut_out(255 * RING, RING | dot)))
    assert np.array_equal(image[..., 0], np.select([RING, dot], [255, 0], 64))


@pytest.mark.parametrize(
    "brightness",
    [
        np.clip(255 - 0.6 * (X + 20), 0, 255),
        np.clip(215 + RADIUS, 0, 255),
        np.where(RADIUS < 35, 255, 0),
        np.full(X.shape, 220),
    ],
    ids=["shaded at one side", "shaded inside", "outlined", "grey"],
)
def test_what_shows_on_white_stays_on_white(tmp_path, brightness):
    pixels = cut_out(brightness, DISC)
    image = load_image(save(tmp_path / "a.png", pixels))
    assert np.array_equal(image[..., 0], np.where(DISC, pixels[..., 0], 255))


def test_nothing_visible_is_white(tmp_path):
    assert (
        load_image(save(tmp_path / "a.png", np.full((8, 8, 4), [255, 255, 255, 0], np.uint8))) == 255
    ).all()
