import os
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms
from scenes import difference, save, scene
from synthetic import draw

from pictier.stages.errors import PictierError
from pictier.stages.extract import (
    IMAGE_SUFFIXES,
    Gist,
    Loading,
    UnreadableImage,
    image_sizes,
    inspect_image,
    load_image,
)

PICTURE = scene()
GREY = PICTURE[..., 1]
LOSSLESS = (".png", ".tif", ".bmp", ".ppm", ".jp2")
LOSSY = (".JPG", ".JPEG", ".webp", ".avif", ".gif")


def reason(path, **options):
    """Why both ways of reading refuse a file."""
    reasons = []
    for read in (load_image, inspect_image):
        with pytest.raises(UnreadableImage) as caught:
            read(path, **options)
        reasons.append(str(caught.value))
    assert reasons[0] == reasons[1]
    assert "\n" not in reasons[0] and str(path) not in reasons[0]
    return reasons[0]


@pytest.mark.parametrize("suffix", LOSSLESS + LOSSY)
@pytest.mark.parametrize("pixels", [PICTURE, GREY], ids=["colour", "grey"])
def test_formats(tmp_path, suffix, pixels):
    image = load_image(save(tmp_path / f"a{suffix}", pixels))
    assert image.dtype == np.uint8 and suffix.lower() in IMAGE_SUFFIXES
    assert difference(image, load_image(pixels)) <= (0 if suffix in LOSSLESS else 8)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("CMYK", ".jpg"), ("CMYK", ".tif"), ("P", ".png"), ("P", ".tif"), ("LAB", ".tif")]
)
def test_colour_models(tmp_path, mode, suffix):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"a{suffix}")
    assert difference(load_image(tmp_path / f"a{suffix}"), PICTURE) < 8


def test_bilevel_and_animated(tmp_path):
    assert (load_image(save(tmp_path / "a.tif", GREY > 128))[..., 0] == 255 * (GREY > 128)).all()
    save(tmp_path / "a.png", PICTURE, save_all=True, append_images=[Image.fromarray(scene(1))])
    assert (load_image(tmp_path / "a.png") == PICTURE).all()


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
def test_rotated_twin(tmp_path, suffix, orientation):
    path = save(tmp_path / f"a{suffix}", PICTURE, orientation)
    assert difference(load_image(path), PICTURE) <= (0 if suffix in LOSSLESS else 8)
    assert image_sizes(inspect_image(path)[None]).tolist() == [[64, 48]]


def test_damaged_metadata_is_ignored(tmp_path):
    path = save(tmp_path / "a.png", PICTURE, exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")
    assert (load_image(path) == PICTURE).all()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("pixels", [PICTURE, GREY[..., None]], ids=["colour", "grey"])
def test_alpha_is_composited_on_white(tmp_path, suffix, pixels):
    alpha = scene(1)[..., :1]
    path = save(tmp_path / f"a{suffix}", np.dstack([pixels, alpha]), lossless=True)
    assert np.abs(load_image(path) - (pixels * (alpha / 255) + (255 - alpha))).max() <= 1


@pytest.mark.parametrize(
    ("mode", "suffix", "key"),
    [("P", ".png", 0), ("P", ".gif", 0), ("L", ".png", 0), ("RGB", ".png", (0, 0, 0))],
)
def test_a_transparent_colour_is_white(tmp_path, mode, suffix, key):
    pixels = np.zeros((8, 8), np.uint8)
    pixels[:4] = 90
    picture = Image.fromarray(pixels).convert(mode)
    picture.save(tmp_path / f"a{suffix}", transparency=key)
    image = load_image(tmp_path / f"a{suffix}")
    assert (image[4:] == 255).all() and (image[:4] == 90).all()


def test_an_icc_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert (load_image(save(tmp_path / "a.png", PICTURE, icc_profile=srgb)) == PICTURE).all()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    path = save(tmp_path / "b.png", PICTURE[..., ::-1], icc_profile=swapped)
    assert difference(load_image(path), PICTURE) < 0.5
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    path = save(tmp_path / "c.png", np.full((4, 4), 55, np.uint8), icc_profile=linear)
    assert load_image(path) == pytest.approx(128, abs=1)  # sRGB's 128 is 21.6% of white


@pytest.mark.parametrize("kept", [0.002, 0.3, 0.9])
@pytest.mark.parametrize("suffix", LOSSLESS + LOSSY)
def test_a_truncated_file_is_never_half_read(tmp_path, suffix, kept, capfd):
    path = save(tmp_path / f"a{suffix}", scene(0, 240, 320, detail=60))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "damaged" in reason(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_unfinished_download_is_refused(tmp_path, suffix, progressive):
    path = save(tmp_path / f"a{suffix}", scene(0, 240, 320, detail=60), progressive=progressive)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3].ljust(len(data), b"\0"))
    assert "damaged" in reason(path)


@pytest.mark.parametrize("min_side", [None, 32])
def test_a_cut_jpeg_with_an_end_marker_is_told_from_one_that_ends_in_grey(tmp_path, min_side):
    picture = scene(0, 520, 600, detail=60)
    picture[300:] = 128
    path = save(tmp_path / "a.jpg", picture)
    assert (load_image(path, min_side=min_side)[-1] == 128).all()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] + b"\xff\xd9")
    with pytest.raises(UnreadableImage, match="truncated"):
        load_image(path, min_side=min_side)


def test_files_that_are_not_images(tmp_path):
    for name, content, expected in (
        ("empty.jpg", b"", "empty"),
        ("text.jpg", b"404 Not Found", "not an image"),
        ("a.HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "damaged"),
        ("a.PSD", b"8BPS\0\1", ".psd files can't be read"),
        ("program.png", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n%%EndComments\n", "not an image"),
    ):
        (tmp_path / name).write_bytes(content)
        assert expected in reason(tmp_path / name)
    assert ".nef files can't be read" in reason(save(tmp_path / "preview.nef", PICTURE, format="TIFF"))
    assert "No such file" in reason(tmp_path / "missing.jpg")


def test_heic_is_read_upright_and_never_in_part(reference, tmp_path):
    path = reference.parent / "fixtures" / "rotated.heic"  # the picture below, stored on its side
    assert np.abs(load_image(path).astype(int) - draw(0, 0, (64, 96))).mean() < 12
    (tmp_path / "cut.heic").write_bytes(path.read_bytes()[:4000])
    assert "damaged" in reason(tmp_path / "cut.heic")


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [14_200, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png_header(side, side))
    assert "200 megapixels" in reason(tmp_path / "a.png")


def test_200_megapixels_are_read_without_a_warning(tmp_path, recwarn):
    Image.new("L", (20_000, 10_000), 90).save(tmp_path / "a.jpg")
    assert (load_image(tmp_path / "a.jpg", Loading(size=8)) == 90).all()
    assert not recwarn


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_name_that_is_not_utf8(tmp_path, suffix):
    assert (
        load_image(save(tmp_path / os.fsdecode(b"caf\xe9 [1],'" + suffix.encode()), PICTURE)) == PICTURE
    ).all()


def test_a_box_is_in_the_upright_image_and_clipped_to_it(tmp_path):
    path = save(tmp_path / "a.png", PICTURE, 6)
    assert np.array_equal(load_image(path, box=(-5, 10, 30, 999)), PICTURE[10:, :30])
    assert image_sizes(inspect_image(path, box=(-5, 10, 30, 999))[None]).tolist() == [[30, 38]]
    assert "64x48" in reason(path, box=(64, 0, 70, 10))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_reduced_decoding_keeps_the_picture(tmp_path, orientation):
    path = save(tmp_path / "a.jpg", scene(0, 1101, 1301, detail=30), orientation, quality=95, subsampling=0)
    full, reduced = load_image(path), load_image(path, min_side=32)
    assert reduced.shape == (275, 325, 3)
    x = Gist().transform([full, reduced, full[::-1]])
    assert np.linalg.norm(x[0] - x[1]) < 0.02 * np.linalg.norm(x[0] - x[2])
    for box in (None, (101, 203, 803, 901), (40, 50, 60, 90)):
        small = load_image(path, Loading(size=40), box=box)
        assert difference(small, load_image(full, Loading(size=40), box=box)) < 1
    assert load_image(path, min_side=600).shape == full.shape


def test_arrays():
    assert (load_image(GREY) == GREY[..., None]).all()
    assert load_image(PICTURE[:1, :1], Loading(size=5)).tolist() == [[PICTURE[0, 0].tolist()] * 5] * 5
    for bad in (PICTURE / 255, PICTURE[..., :2], PICTURE[:0]):
        with pytest.raises(UnreadableImage, match="must be uint8"):
            load_image(bad)


@pytest.mark.parametrize(
    "setting",
    [{"size": 0}, {"bands": (0, 1)}, {"bands": (-1,)}, {"value_range": (5, 5)}, {"value_range": (1,)}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(PictierError, match=f"^{next(iter(setting))}="):
        Loading(**setting)
