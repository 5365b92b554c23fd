import imagecodecs
import numpy as np
import pytest
import tifffile
from scenes import as_stored, difference, save, scene

from pictier.stages.extract import (
    Loading,
    UnreadableImage,
    fit_value_range,
    has_deep_values,
    inspect_image,
    load_image,
)

PICTURE = scene()
GREY = PICTURE[..., 1]
BANDS = np.dstack([PICTURE, scene(1)])


def counts(pixels, top=65535, dtype=np.uint16):
    scaled = pixels * (top / 255)
    return (scaled if np.dtype(dtype).kind == "f" else np.rint(scaled)).astype(dtype)


@pytest.fixture
def tiff(tmp_path):
    def write(values, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tif"
        tifffile.imwrite(path, values, **options)
        return path

    return write


def fitted_range(*paths, **settings):
    return fit_value_range(np.stack([inspect_image(path, Loading(**settings)) for path in paths]))


def shows(path, pixels, **settings):
    return np.array_equal(load_image(path, Loading(**settings)), load_image(pixels))


@pytest.mark.parametrize("pixels", [PICTURE, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("top", "dtype"),
    [(4095, "u2"), (65535, ">u2"), (1, "f2"), (1, "f4"), (255, "f8"), (4095, "i2"), (4095, "u4")],
)
def test_deep_tiffs_equal_their_png(tiff, pixels, top, dtype):
    path = tiff(counts(pixels, top, dtype), photometric="rgb" if pixels.ndim == 3 else None)
    assert fitted_range(path) == (0, top)
    assert shows(path, pixels, value_range=(0, top))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_all_its_bits(tmp_path, channels):
    pixels = PICTURE if channels > 2 else GREY
    values, expected = counts(pixels, 4095), pixels.copy()
    if channels % 2 == 0:
        values = np.dstack([values, np.full(GREY.shape, 65535, np.uint16)])
        values[:5], values[:5, :, -1], expected[:5] = 60_000, 0, 255
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    assert fitted_range(tmp_path / "a.png") == (0, 4095)
    assert shows(tmp_path / "a.png", expected, value_range=(0, 4095))


def test_other_16_bit_files(tmp_path):
    for suffix in (".png", ".pgm", ".jp2"):
        assert shows(save(tmp_path / f"a{suffix}", counts(GREY)), GREY)
    path = save(tmp_path / "b.png", counts(GREY), 6, transparency=257 * 100)
    assert shows(path, np.where(GREY == 100, 255, GREY))


def test_without_a_range_the_types_own_is_used(tiff):
    assert shows(tiff(counts(PICTURE)), PICTURE)
    assert shows(tiff(counts(GREY, 1, "f4")), GREY)
    assert shows(tiff((counts(GREY, dtype=int) - 32768).astype("i2")), GREY)
    assert shows(tiff((GREY.astype(int) - 128).astype("i1")), GREY)
    assert shows(tiff(counts(GREY, 4095), bitspersample=12), GREY)


@pytest.mark.parametrize("top", [255, 65535])
def test_layouts(tiff, top):
    colour, grey = (counts(pixels, top, np.min_scalar_type(top)) for pixels in (PICTURE, GREY))
    planes = colour.transpose(2, 0, 1)
    assert shows(tiff(planes, photometric="rgb", planarconfig="separate"), PICTURE)
    assert shows(tiff(colour, tile=(16, 16), compression="lzw", predictor=True), PICTURE)
    assert shows(tiff(colour, bigtiff=True, byteorder=">", compression="zstd"), PICTURE)
    assert shows(tiff(top - grey, photometric="miniswhite"), GREY)
    assert shows(tiff(np.stack([grey, top - grey])), GREY)  # the first of two pages
    assert shows(tiff(np.dstack([top - colour, 0 * grey]), photometric="separated"), PICTURE)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_rotated_deep_tiff(tiff, orientation):
    path = tiff(counts(as_stored(PICTURE, orientation)), extratags=[(274, "H", 1, orientation)])
    assert shows(path, PICTURE)


@pytest.mark.parametrize("top", [255, 65535])
def test_bands_however_they_are_stored(tiff, top):
    values = counts(BANDS, top, np.min_scalar_type(top))
    planes = values.transpose(2, 0, 1)
    for path in (
        tiff(values, photometric="minisblack", planarconfig="contig"),
        tiff(planes, photometric="minisblack", planarconfig="separate"),
        tiff(values),
        tiff(np.stack([planes, top - planes]), imagej=True, metadata={"axes": "ZCYX"}),
        tiff(np.stack([planes, top - planes], axis=1), ome=True, metadata={"axes": "CZYX"}),
    ):
        assert shows(path, PICTURE)
        assert shows(path, BANDS[..., [5, 0, 3]], bands=(5, 0, 3))
        assert shows(path, BANDS[..., 4], bands=(4,))
        with pytest.raises(UnreadableImage, match="band 6, but the file has 6"):
            inspect_image(path, Loading(bands=(0, 1, 6)))
    assert shows(tiff(planes), BANDS[..., 4], bands=(4,))


def test_two_and_four_bands(tiff):
    assert shows(tiff(BANDS[..., :2], planarconfig="contig"), BANDS[..., [0, 1, 0]])
    assert shows(tiff(BANDS[..., :4], photometric="rgb", extrasamples=["unspecified"]), PICTURE)
    assert shows(tiff(BANDS[..., :4], photometric="rgb"), BANDS[..., [3, 0, 1]], bands=(3, 0, 1))
    infrared_marked_as_alpha = tiff(counts(BANDS[..., :4], 4095), photometric="rgb")
    assert shows(infrared_marked_as_alpha, PICTURE, value_range=(0, 4095))


def test_deep_alpha(tiff):
    alpha = BANDS[..., 3:4].copy()
    alpha[:4] = 255
    covered = PICTURE * (alpha / 255)
    for kind, colour in (("unassalpha", PICTURE), ("assocalpha", covered)):
        path = tiff(counts(np.dstack([colour, alpha])), photometric="rgb", extrasamples=[kind])
        assert np.abs(load_image(path) - (covered + 255 - alpha)).max() <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hole", [np.nan, np.inf, -9999, -3.4028235e38])
def test_missing_values_are_white_and_not_in_the_range(tiff, hole):
    values, expected = counts(PICTURE, 1, "f4"), PICTURE.copy()
    values[:9], expected[:9] = hole, 255
    settings = {"nodata": hole} if np.isfinite(hole) else {}
    for path, chosen in (
        (tiff(values, photometric="rgb"), settings),
        (tiff(values, photometric="rgb", extratags=[(42113, "s", 0, str(hole))]), {}),
    ):
        assert fitted_range(path, **chosen) == (0, 1)
        assert shows(path, expected, **chosen)
    assert fitted_range(tiff(np.full((4, 4), hole, "f4")), **settings) is None


def test_one_range_serves_a_data_set_so_dim_images_stay_dim(tiff, tmp_path):
    paths = [tiff(counts(GREY, 4095)), tiff(counts(GREY, 800)), save(tmp_path / "a.png", GREY)]
    assert has_deep_values(np.stack([inspect_image(path) for path in paths])).tolist() == [True, True, False]
    assert fitted_range(*paths) == (0, 4095)
    assert fitted_range(paths[2]) is None
    assert load_image(paths[1], Loading(value_range=(0, 4095))).max() <= 50
    assert shows(paths[2], GREY, value_range=(0, 4095))


def test_unit_floats_among_counts_are_not_black(tiff):
    paths = tiff(counts(GREY, 4095)), tiff(counts(GREY, 1, "f4"))
    assert all(shows(path, GREY, value_range=fitted_range(*paths)) for path in paths)


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(100, 700, "u2"), (30_000, 31_000, "u2"), (-1000, 2000, "i2"), (0, 1e-6, "f4")]
)
def test_other_data_fills_the_range_despite_hot_pixels(tiff, low, high, dtype):
    stretched = (GREY - GREY.min()) / np.ptp(GREY)
    values = (low + (high - low) * stretched).astype(dtype)
    values[5, 10:15] = np.iinfo(dtype).max if dtype != "f4" else 1e9
    path = tiff(values)
    image = load_image(path, Loading(value_range=fitted_range(path)))
    assert difference(image[..., 0], 255 * stretched) < 5


def test_one_overexposed_image_does_not_darken_fifty(tiff):
    assert fitted_range(*[tiff(counts(GREY, 4095))] * 50, tiff(counts(GREY))) == (0, 4095)


@pytest.mark.parametrize("value", [0, -7, 3000, 1e30])
def test_a_constant_image_has_a_range(tiff, value):
    low, high = fitted_range(tiff(np.full((3, 3), value, "f4")))
    assert low <= value <= high and low < high


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
def test_truncated_deep_tiffs(tiff, compression, capfd):
    path = tiff(counts(PICTURE), compression=compression)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableImage, match="truncated"):
        inspect_image(path)
    assert capfd.readouterr().err == ""


def test_tiffs_that_are_refused(tiff):
    with pytest.raises(UnreadableImage, match="complex64"):
        load_image(tiff(GREY.astype("c8")))
    path = tiff(counts(GREY))
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(15_000)
    with pytest.raises(UnreadableImage, match="200 megapixels"):
        load_image(path)
