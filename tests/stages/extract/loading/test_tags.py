"""Orientation and colour tags hold for every kind of PNG, JPEG and JPEG XL, and at every size."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from image_files import write_png
from PIL import Image, ImageCms
from scenes import as_stored, difference, scene

from pictier.stages.extract import Loading, UnreadableImage, has_deep_values, inspect_image, load_image
from pictier.stages.extract.loading.cicp import Cicp

PICTURE = scene()
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_BLUE = SRGB.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
WHITE, RED, GREEN, BLUE = (31270, 32900), (64000, 33000), (30000, 60000), (15000, 6000)


def gamma(value):
    return b"gAMA", struct.pack(">I", round(100_000 * value))


def chromaticities(*points):
    return b"cHRM", struct.pack(">8I", *np.ravel(points))


def profile(content):
    return b"iCCP", b"name\0\0" + zlib.compress(content)


def encoded_with(power, picture, white):
    """The samples that hold an sRGB picture's light, raised to this power."""
    signal = picture / 255
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return np.rint(white * light**power).astype("u1" if white == 255 else "u2")


@pytest.mark.parametrize("power", [1.0, 1 / 1.8, 0.35])
@pytest.mark.parametrize("white", [255, 65535])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0]], ids=["colour", "grey"])
def test_a_pngs_gamma_is_undone(tmp_path, picture, white, power):
    path = write_png(tmp_path / "a.png", encoded_with(power, picture, white), gamma(power))
    assert difference(load_image(path), load_image(picture)) < (0.6 if white == 255 else 0.01)


def test_gamma_leaves_alpha_alone_and_measurements_their_range(tmp_path):
    black = np.dstack([0 * PICTURE, np.full(PICTURE.shape[:2], 51, np.uint8)])
    for values in (black, black * np.uint16(257)):
        assert (load_image(write_png(tmp_path / "a.png", values, gamma(1))) == 204).all()
    path = write_png(tmp_path / "a.png", encoded_with(1, PICTURE, 4095), gamma(1))
    assert has_deep_values(inspect_image(path)[None])
    assert difference(load_image(path, Loading(value_range=(0, 4095))), PICTURE) < 0.01


@pytest.mark.parametrize(
    ("chunks", "swapped"),
    [
        ([(b"sRGB", b"\0"), gamma(1)], False),
        ([gamma(1), profile(SRGB)], False),
        ([gamma(1), profile(RED_FOR_BLUE)], True),
        ([(b"cICP", bytes([1, 13, 0, 1])), profile(RED_FOR_BLUE), gamma(1)], False),
        ([gamma(1 / 2.2), chromaticities(WHITE, RED, GREEN, BLUE)], False),  # as ImageMagick writes sRGB
        ([chromaticities(WHITE, BLUE, GREEN, RED)], False),
        ([gamma(0)], False),
        ([(b"gAMA", b"\1")], False),
        ([gamma(1), chromaticities(WHITE, RED, RED, RED)], False),
    ],
)
def test_tags_that_are_outranked_impossible_or_of_srgb_change_nothing(tmp_path, chunks, swapped):
    shown = load_image(write_png(tmp_path / "a.png", PICTURE, *chunks))
    assert difference(shown, PICTURE[..., ::-1] if swapped else PICTURE) <= 0.5 * swapped


def test_a_pngs_primaries_are_converted(tmp_path):
    stored = encoded_with(1 / 2.2, PICTURE[..., ::-1], 255)
    path = write_png(tmp_path / "a.png", stored, gamma(1 / 2.2), chromaticities(WHITE, BLUE, GREEN, RED))
    assert difference(load_image(path), PICTURE) < 0.5


def test_a_gamma_or_white_point_alone_calls_for_a_conversion_in_any_format():
    assert all(tags.applies(None) for tags in (Cicp(gamma=1.8), Cicp(white_point=(0.3457, 0.3585))))
    assert not any(tags.applies(None) for tags in (Cicp(), Cicp(gamma=2.2), Cicp(transfer=1)))


def write_jpeg(path, picture, bits, lossless, *segments):
    values = np.rint(picture / 255 * (2**bits - 1)).astype("u2" if bits > 8 else "u1")
    options = {"lossless": True} if lossless else {"level": 100, "subsampling": "444"}
    data = imagecodecs.jpeg8_encode(values, bitspersample=bits, **options)
    added = b"".join(struct.pack(">BBH", 0xFF, kind, 2 + len(body)) + body for kind, body in segments)
    path.write_bytes(data[:2] + added + data[2:])
    return path


@pytest.mark.parametrize("grey", [False, True])
def test_a_lossless_jpeg_is_read_whole_whatever_size_is_asked_for(tmp_path, grey):
    picture = scene(0, 520, 600)[..., 0].copy() if grey else scene(0, 520, 600)
    picture[-1, -1] = 128  # which is also what the decoder fills a cut file with
    path = write_jpeg(tmp_path / "a.jpg", picture, 8, True)
    assert np.array_equal(load_image(path, min_side=16), load_image(picture))
    assert np.array_equal(load_image(path, Loading(size=16)), load_image(picture, Loading(size=16)))


JPEG_KINDS = [(6, True), (8, True), (12, False), (12, True), (16, True)]


@pytest.mark.parametrize(("bits", "lossless"), JPEG_KINDS)
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_a_jpeg_of_any_depth_is_turned_and_converted(tmp_path, bits, lossless, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    segments = (0xE1, exif.tobytes()), (0xE2, b"ICC_PROFILE\0\1\1" + RED_FOR_BLUE)
    stored = as_stored(PICTURE[..., ::-1], orientation)
    path = write_jpeg(tmp_path / "a.jpg", stored, bits, lossless, *segments)
    assert difference(load_image(path), PICTURE) < (1.2 if bits < 8 else 0.5)


@pytest.mark.parametrize(("bits", "lossless"), JPEG_KINDS)
def test_a_jpeg_of_any_depth_may_have_a_trailer_but_not_be_cut(tmp_path, bits, lossless):
    path = write_jpeg(tmp_path / "a.jpg", PICTURE, bits, lossless)
    data, expected = path.read_bytes(), load_image(path)
    path.write_bytes(data + b"a camera's own notes")
    assert np.array_equal(load_image(path), expected)
    path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(UnreadableImage, match="truncated"):
        load_image(path)
