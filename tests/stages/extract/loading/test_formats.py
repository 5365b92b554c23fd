"""Files as cameras and other programs write them, each against the picture that it holds."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from image_files import SAMPLES, png_chunk, write_heif, write_png
from PIL import Image, ImageCms
from scenes import as_stored, difference, save, scene

from pictier.stages.extract import (
    IMAGE_SUFFIXES,
    Loading,
    UnreadableImage,
    fit_value_range,
    inspect_image,
    load_image,
)

PICTURE = scene()
GREY = PICTURE[..., 1]
TWIN = np.asarray(Image.open(SAMPLES / "twin.png"))


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("camera.HIF", 4),
        ("jpeg2000_inside.tif", 0),
        ("jpeg_inside.tif", 4),
        ("large_profile.png", 0),
        ("no_end_marker.jpg", 4),
        ("plain.jxl", 0),
        ("sixteen_bit.jp2", 0),
    ],
)
def test_samples_show_their_twin(name, tolerance):
    assert (SAMPLES / name).suffix.lower() in IMAGE_SUFFIXES
    assert difference(load_image(SAMPLES / name), TWIN) <= tolerance


def test_a_twelve_bit_pgm_shows_its_twin_beside_16_bit_files():
    paths = SAMPLES / "twelve_bit.pgm", SAMPLES / "sixteen_bit.jp2"
    for value_range in (None, (0, 4095), fit_value_range(np.stack([inspect_image(path) for path in paths]))):
        image = load_image(paths[0], Loading(value_range=value_range))
        assert np.abs(image[..., 0] - np.asarray(Image.open(SAMPLES / "twin_grey.png"), int)).max() <= 1


def netpbm(values, bits):
    header = f"P{6 if values.ndim == 3 else 5} 64 48 {2**bits - 1}\n"
    return header.encode() + values.astype(">u2").tobytes()


DEEP_WRITERS = {
    "a.pnm": netpbm,
    "a.jp2": lambda values, bits: imagecodecs.jpeg2k_encode(values, bitspersample=bits, codecformat="jp2"),
    "a.j2k": lambda values, bits: imagecodecs.jpeg2k_encode(values, bitspersample=bits, codecformat="j2k"),
    "a.jxl": lambda values, bits: imagecodecs.jpegxl_encode(values, bitspersample=bits, lossless=True),
}


@pytest.mark.parametrize("name", DEEP_WRITERS)
@pytest.mark.parametrize("pixels", [PICTURE, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(("top", "bits"), [(1023, 10), (4095, 12), (4095, 16), (16383, 14), (65535, 16)])
def test_deep_formats_give_their_stored_values(tmp_path, name, pixels, top, bits):
    path = written(tmp_path / name, DEEP_WRITERS[name](np.rint(pixels * (top / 255)).astype("u2"), bits))
    for value_range in ((0, top), fit_value_range(inspect_image(path)[None])):
        assert np.array_equal(load_image(path, Loading(value_range=value_range)), load_image(pixels))


@pytest.mark.parametrize("pixels", [PICTURE[:, :61], GREY[:, :61]], ids=["colour", "grey"])
def test_deep_avif_and_heif_are_photos_that_no_range_bears_on(tmp_path, pixels):
    avif = imagecodecs.avif_encode(np.rint(pixels * (4095 / 255)).astype("u2"), bitspersample=12, speed=10)
    for path in (written(tmp_path / "a.avif", avif), write_heif(tmp_path / "a.hif", pixels * np.uint16(257))):
        assert difference(load_image(path, Loading(value_range=(0, 50))), load_image(pixels)) < 1.5


def test_plain_and_packed_netpbm(tmp_path):
    for data, expected in (
        (b"P1\n# by hand\n3 2\n101\n0 1 0\n", [[0, 255, 0], [255, 0, 255]]),
        (b"P4 3 2\n\xa0\x40", [[0, 255, 0], [255, 0, 255]]),
        (b"P2\r\n3 1\r\n15\r\n0 5 # a remark\r\n15\r\n", [[0, 85, 255]]),
        (b"P3 1 1 1000 200 0 0", [[51]]),
        (b"P5\n#" + b"x" * 100_000 + b"\n\n# more\n2 1 255\n\n ", [[10, 32]]),
    ):
        assert load_image(written(tmp_path / "a.pnm", data))[..., 0].tolist() == expected
    with pytest.raises(UnreadableImage, match="truncated"):
        load_image(written(tmp_path / "a.pnm", b"P2 3 1 15 0 5"))


JPEG_KINDS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
}


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("kind", JPEG_KINDS)
def test_a_jpeg_without_its_end_marker_is_read_only_if_whole(tmp_path, kind, mode):
    whole = tmp_path / "whole.jpg"
    Image.fromarray(scene(0, 32, 32, detail=12)).convert(mode).save(whole, **JPEG_KINDS[kind])
    data, expected = whole.read_bytes()[:-2], load_image(whole)
    for trailer in (b"", b"\xff", bytes(500), np.random.default_rng(0).bytes(5000)):
        assert np.array_equal(load_image(written(tmp_path / "a.jpg", data + trailer)), expected)
    scans = data.index(b"\xff\xda")
    at_markers = [place for place in range(scans, len(data) - 4) if data[place] == 0xFF]
    for length in {*at_markers, *range(scans, len(data) - 4, 7)}:
        with pytest.raises(UnreadableImage, match="damaged"):
            load_image(written(tmp_path / "a.jpg", data[:length]))


def test_jpegs_with_more_after_the_first_picture(tmp_path):
    expected = load_image(save(tmp_path / "a.jpg", PICTURE))
    save(tmp_path / "a.mpo", PICTURE, save_all=True, append_images=[Image.fromarray(scene(1))])
    written(tmp_path / "a.insp", (tmp_path / "a.jpg").read_bytes() + np.random.default_rng(0).bytes(9000))
    assert all(np.array_equal(load_image(tmp_path / name), expected) for name in ("a.mpo", "a.insp"))


def test_large_metadata(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    stored, large = np.ascontiguousarray(PICTURE[..., ::-1]), swapped + bytes(10 << 20)
    text = zlib.compress(bytes(80 << 20), 1)
    chunks = (b"zTXt", b"Comment\0\0" + text), (b"iCCP", b"large\0\0" + zlib.compress(large, 1))
    assert difference(load_image(write_png(tmp_path / "a.png", stored, *chunks)), PICTURE) < 0.5
    for suffix in (".jpg", ".tif", ".webp"):
        path = save(tmp_path / f"a{suffix}", stored, icc_profile=large)
        assert difference(load_image(path), PICTURE) < 8


def test_a_pngs_orientation_in_its_text(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    as_hex = f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}\n".encode()
    for chunk in (
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(as_hex)),
        (b"iTXt", b'XML:com.adobe.xmp\0\0\0\0\0<rdf:Description tiff:Orientation="6"/>'),
    ):
        path = write_png(tmp_path / "a.png", as_stored(PICTURE, 6), chunk)
        assert np.array_equal(load_image(path), PICTURE)


def test_a_png_needs_all_its_rows_but_not_its_ending(tmp_path):
    data = imagecodecs.png_encode(PICTURE)
    assert np.array_equal(load_image(written(tmp_path / "a.png", data[:-12])), PICTURE)
    half = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in PICTURE[:24])))
    with pytest.raises(UnreadableImage, match="damaged"):
        load_image(written(tmp_path / "a.png", data[:33] + half + data[-12:]))


@pytest.mark.parametrize("name", ["profile.jxl", "from_rotated_jpeg.jxl", "animated.jxl"])
def test_lossy_jpeg_xl_from_cjxl(name):
    """Made from `scene()`: with red and blue swapped under a profile, on its side, and as a first frame."""
    assert difference(load_image(SAMPLES / name), PICTURE) < 3


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("shape", [(48, 64), (40, 40), (37, 601), (1, 1)])
def test_jpeg_xl_of_any_shape_is_read_but_never_in_part(tmp_path, shape, container):
    pixels = np.dstack([scene(0, *shape), np.full(shape, 255, np.uint8)])
    data = imagecodecs.jpegxl_encode(pixels, lossless=True, usecontainer=container, effort=1)
    assert np.array_equal(load_image(written(tmp_path / "a.jxl", data)), pixels[..., :3])
    for length in (3, len(data) // 2, len(data) - 2):
        with pytest.raises(UnreadableImage, match="damaged"):
            load_image(written(tmp_path / "a.jxl", data[:length]))


def test_too_many_pixels_are_refused_from_any_header(tmp_path):
    side = 15_000
    square_jxl = (2 << 1 | (side - 1) << 3 | 1 << 21 | 1 << 24).to_bytes(4, "little")
    for data in (
        b"\xff\x0a" + square_jxl,
        b"\xff\x4f\xff\x51" + struct.pack(">HH8IH3B", 41, 0, side, side, 0, 0, side, side, 0, 0, 1, 7, 1, 1),
        b"P5 %d %d 255\n" % (side, side),
    ):
        with pytest.raises(UnreadableImage, match="200 megapixels"):
            load_image(written(tmp_path / "a.png", data))


@pytest.fixture
def tiff(tmp_path):
    def write(values, **options):
        tifffile.imwrite(tmp_path / "a.tif", values, **options)
        return tmp_path / "a.tif"

    return write


@pytest.mark.parametrize(
    "compression", ["jpeg", "jpeg2000", "jpegxl", "jpegxr", "png", "webp", "lerc", "lzma"]
)
def test_tiff_compressions_take_bands(tiff, compression):
    path = tiff(TWIN, compression=compression)
    assert difference(load_image(path), TWIN) < 5
    assert np.array_equal(load_image(path, Loading(bands=(2, 1, 0))), load_image(path)[..., ::-1])


def test_nodata_in_a_jpeg_tiff(tiff):
    pixels = PICTURE.copy()
    pixels[:32] = 0
    image = load_image(tiff(pixels, compression="jpeg"), Loading(nodata=0))
    assert (image[:28] == 255).all() and difference(image[36:], PICTURE[36:]) < 5


@pytest.mark.parametrize("options", [{}, {"bigtiff": True, "byteorder": ">", "compression": "zstd"}])
def test_tiff_colour_models(tiff, options):
    def shown(values, photometric, loading=None, **more):
        return load_image(tiff(values, photometric=photometric, **options, **more), loading or Loading())

    palette = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
    colormap = palette.T * np.uint16(257)
    assert np.array_equal(shown(GREY, "palette", colormap=colormap), palette[GREY])
    reversed_with_a_hole = np.where(GREY[..., None] == 100, 255, palette[GREY][..., ::-1])
    settings = Loading(bands=(2, 1, 0), nodata=100)
    assert np.array_equal(shown(GREY, "palette", settings, colormap=colormap), reversed_with_a_hole)
    assert np.array_equal(shown(GREY > 128, "miniswhite")[..., 0], 255 * (GREY <= 128))

    inks = np.dstack([255 - PICTURE, 0 * GREY, np.where(GREY > 128, 255, 0).astype(np.uint8)])
    cut_out = np.where(GREY[..., None] > 128, PICTURE, 255)
    assert np.array_equal(shown(inks, "separated", extrasamples=["unassalpha"]), cut_out)

    picture = Image.fromarray(PICTURE)
    assert difference(shown(np.asarray(picture.convert("YCbCr")), "ycbcr"), PICTURE) < 2
    lab = cv2.cvtColor(PICTURE.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    for scale, dtype in ((1, "u1"), (256, "u2")):
        values = np.rint(lab * [2.55, 1, 1] * scale).astype(int).astype(dtype)
        assert difference(shown(values, "cielab"), PICTURE) < 5


def test_a_tiff_with_subsampled_colour(tiff):
    """Each 2x2 block holds four values of brightness, then Cb and Cr."""
    brightness = GREY.reshape(24, 2, 32, 2).transpose(0, 2, 1, 3).reshape(-1, 4)
    blocks = np.hstack([brightness, np.full((len(brightness), 2), 128, np.uint8)])
    path = tiff(
        iter([zlib.compress(blocks.tobytes())]),
        shape=PICTURE.shape,
        dtype="u1",
        photometric="ycbcr",
        compression="zlib",
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
    assert difference(load_image(path), load_image(GREY)) < 1


@pytest.mark.parametrize(("bits", "options"), [(12, {"level": 98}), (16, {"lossless": True})])
def test_deep_jpegs(tmp_path, bits, options):
    grey = scene()[..., 0]
    values = np.rint(grey / 255 * (2**bits - 1)).astype(np.uint16)
    encoded = imagecodecs.jpeg8_encode(values, bitspersample=bits, **options)
    (path := tmp_path / "deep.jpg").write_bytes(encoded)
    assert difference(load_image(path)[..., 0], grey) < 0.5
    path.write_bytes(encoded[: len(encoded) // 2])
    with pytest.raises(UnreadableImage, match="truncated"):
        load_image(path)


def test_an_imagej_stack_that_lists_only_its_first_page(tmp_path):
    planes = scene().transpose(2, 0, 1).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "stack.tif", planes, imagej=True, truncate=True, metadata={"axes": "CYX"})
    assert difference(load_image(tmp_path / "stack.tif"), scene()) == 0


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_tiff_that_starts_with_its_preview(tmp_path, subifds):
    with tifffile.TiffWriter(tmp_path / "scan.tif") as tiff:
        tiff.write(scene()[::8, ::8], subfiletype=1, subifds=subifds, metadata=None)
        tiff.write(scene(), metadata=None)
    assert difference(load_image(tmp_path / "scan.tif"), scene()) == 0
