import imagecodecs
import numpy as np
import pytest
from image_files import SAMPLES, hlg_signal, in_nits, pq_signal, write_heif, write_png
from PIL import Image
from scenes import difference, save, scene

from pictier.stages.extract import Loading, load_image

PICTURE = scene()
BT2020, PQ, HLG = 9, 16, 18


def test_samples_are_near_their_twins():
    assert difference(load_image(SAMPLES / "hdr.avif"), load_image(SAMPLES / "twin.png")) < 2.5
    for name in ("pq.jxl", "hlg.jxl"):  # `scene()`, by cjxl at distance 0.5
        assert difference(load_image(SAMPLES / name), PICTURE) < 3


@pytest.mark.parametrize(("transfer", "curve"), [(PQ, pq_signal), (HLG, hlg_signal)])
def test_hdr_in_each_format(tmp_path, transfer, curve):
    signal = curve(in_nits(PICTURE))
    values = np.rint(65535 * signal).astype("u2")
    paths = [
        write_png(tmp_path / "a.png", values, (b"cICP", bytes([BT2020, transfer, 0, 1]))),
        write_heif(tmp_path / "a.heic", values, color_primaries=BT2020, transfer_characteristics=transfer),
    ]
    for bits in (10, 12):
        values = np.rint((2**bits - 1) * signal).astype("u2")
        paths.append(tmp_path / f"{bits}.avif")
        paths[-1].write_bytes(
            imagecodecs.avif_encode(
                values, 99, speed=10, bitspersample=bits, primaries=BT2020, transfer=transfer
            )
        )
    for path in paths:
        assert difference(load_image(path, Loading(value_range=(0, 100))), PICTURE) < 1.5, path.name


@pytest.mark.parametrize(
    "options",
    [{"orientation": 6}, {"save_all": True, "append_images": [Image.new("RGB", (64, 48))]}],
    ids=["rotated", "animated"],
)
def test_other_hdr_avifs(tmp_path, options):
    grey = PICTURE[..., [1, 1, 1]]
    signal = np.rint(255 * pq_signal(in_nits(grey))).astype(np.uint8)
    path = save(tmp_path / "a.avif", signal, quality=95, **options)
    path.write_bytes(path.read_bytes().replace(b"nclx\0\1\0\x0d", b"nclx" + bytes([0, BT2020, 0, PQ])))
    assert difference(load_image(path), grey) < 2


def test_highlights_above_white_keep_their_order(tmp_path):
    nits = np.array([0, 20, 203, 400, 1000, 4000.0]).repeat(16)[None].repeat(8, axis=0)
    values = np.rint(65535 * pq_signal(nits)).astype("u2")
    levels = load_image(write_png(tmp_path / "a.png", values, (b"cICP", bytes([BT2020, PQ, 0, 1]))))[
        0, ::16, 0
    ]
    assert levels[[0, 1, -1]].tolist() == [0, 88, 255]  # 20 of 203 cd/m² is 88 in sRGB
    assert (np.diff(levels.astype(int)) > 0).all()


def test_display_p3_without_a_profile(tmp_path):
    srgb_red_in_p3 = np.full((4, 4, 3), [234, 51, 35], np.uint8)
    image = load_image(write_png(tmp_path / "a.png", srgb_red_in_p3, (b"cICP", bytes([12, 13, 0, 1]))))
    assert np.abs(image - np.array([255, 0, 0])).max() <= 3
