"""An export drops only what is redundant, and a split parts nothing that could leak."""

import os
from pathlib import Path

import numpy as np
import pytest
from edits import CHANGES, RESAVES, photograph, saved
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from PIL.ExifTags import Base
from running import QUICK, parse_csv

from pictier.pipeline import Collection


def put(picture, name, **options):
    (path := Path("set", name)).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **options)


def built():
    return Collection.build("set", "saved")


def exported(collection):
    """The manifest's rows, by the files' names without their suffixes."""
    collection.export("clean", by="label", without_copies=True)
    return {Path(row["path"]).stem: row for row in parse_csv(Path("clean/manifest.csv").read_text())}


def drawn_splits(runs):
    runs.run("--images", "set", *QUICK)
    (run,) = runs.logged("stage", stage="split")
    return {Path(row["path"]).stem: row["split"] for row in runs.table(run.info.run_id, "split.csv")}


def part(seed, is_scratched):
    """A washer on a rig, with the sensor's noise."""
    random, dark = np.random.default_rng(seed), (30, 30, 32)
    pen = ImageDraw.Draw(picture := Image.new("RGB", (240, 240), dark))
    pen.ellipse((20, 20, 220, 220), (170, 172, 176))
    pen.ellipse((100, 100, 140, 140), dark)
    if is_scratched:
        centre, half = (
            length * np.array([np.cos(angle), np.sin(angle)])
            for length, angle in zip((60, 15), random.uniform(0, 2 * np.pi, 2), strict=True)
        )
        pen.line([*(120 + centre - half), *(120 + centre + half)], (130, 132, 136), 2)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.8))) + random.normal(0, 2, (240, 240, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def receipt(seed):
    random, font = np.random.default_rng(seed), ImageFont.load_default(18)
    pen = ImageDraw.Draw(picture := Image.new("RGB", (300, 400), (245, 243, 235)))
    for line, item in enumerate(["Coffee", "Bagel", "Juice", "Tax", "TOTAL"]):
        pen.text((30, 80 + 40 * line), item, (40, 40, 40), font)
        pen.text((220, 80 + 40 * line), f"{random.uniform(1, 9):.2f}", (40, 40, 40), font)
    return picture


def test_parts_on_one_rig_are_all_exported_and_can_be_split(runs, no_report):
    for seed in range(16):
        put(part(seed, seed >= 6), f"{'scratched' if seed >= 6 else 'good'}/{seed}.png")
    put(part(9, True), "scratched/9 again.jpg", quality=90)
    rows = exported(built())
    assert len(rows) == 16 and {name.split()[0] for name in rows} == set(map(str, range(16)))
    assert {(row["label"], row["split"]) for row in rows.values()} >= {
        (label, split) for label in ("good", "scratched") for split in ("train", "test")
    }
    splits = drawn_splits(runs)
    assert splits["9"] == splits["9 again"] and 4 <= list(splits.values()).count("test") <= 8


def test_a_variant_stays_and_a_resaved_copy_goes_and_neither_crosses_a_split(runs, no_report):
    random, edits = np.random.default_rng(0), [*CHANGES.values(), *RESAVES.values()]
    for number, edit in enumerate(edits):
        put(picture := photograph(number), f"{'ab'[number % 2]}/{number}.png")
        put(edit(picture, random), f"{'ab'[number % 2]}/{number} edited.png")
    rows, splits = exported(collection := built()), drawn_splits(runs)
    kinds = {Path(row.path).stem: row.kind for row in collection.copies()}
    for number in range(len(edits)):
        pair = str(number), f"{number} edited"
        assert splits[pair[0]] == splits[pair[1]]
        if number < len(CHANGES):
            assert rows[pair[0]]["group"] == rows[pair[1]]["group"]
            assert kinds[pair[0]] == kinds[pair[1]] == "variant"
        else:
            assert len(rows.keys() & pair) == 1
    collection.review("discard", "set/a/0 edited.png")
    assert exported(collection).keys() == rows.keys() - {"0 edited"}


def test_a_turned_copy_stays_while_it_has_another_label():
    pen = ImageDraw.Draw(sign := Image.new("RGB", (200, 200), "white"))
    pen.ellipse((10, 10, 190, 190), (20, 70, 180))
    pen.polygon([(40, 100), (95, 55), (95, 85), (160, 85), (160, 115), (95, 115), (95, 145)], "white")
    directions = ["left", "down", "right", "up"]
    for turns, name in enumerate(directions):
        put(sign.rotate(90 * turns), f"{name}/{name}.png")
    collection = built()
    assert exported(collection).keys() == set(directions)
    collection.label("arrow", "set")
    assert len(exported(collection)) == 1


def test_files_that_share_only_their_first_frame_both_stay():
    for number, suffix in enumerate(["gif", "webp", "tif"]):
        first, *later = (photograph(3 * number + frame, (128, 96)) for frame in range(3))
        for name, frame in enumerate(later):
            put(first, f"{suffix} {name}.{suffix}", save_all=True, append_images=[frame])
    collection = built()
    assert len(exported(collection)) == 6
    assert [row.kind for row in collection.copies()] == ["variant"] * 6


@pytest.mark.parametrize("edit", [Image.Image.copy, ImageOps.mirror])
def test_the_cameras_file_is_kept_though_its_copy_has_more_bytes(edit):
    exif = Image.Exif()
    exif[Base.Make], exif[Base.Model] = "Maker", "Phone"
    put(photograph(0), "from the camera.jpg", quality=85, exif=exif)
    put(edit(saved(photograph(0), 85)), "a.png")
    assert Path("set/a.png").stat().st_size > Path("set/from the camera.jpg").stat().st_size
    assert list(exported(built())) == ["from the camera"]


@pytest.mark.parametrize(
    ("edit", "name"), [(Image.Image.copy, "a.png"), (ImageOps.mirror, "a.jpg")], ids=["converted", "mirrored"]
)
def test_the_older_file_is_kept_if_the_larger_adds_nothing(edit, name):
    put(photograph(0), "original.jpg", quality=85)
    put(edit(Image.open("set/original.jpg")), name, quality=97)
    os.utime("set/original.jpg", (1e9, 1e9))
    first, second = built().copies()
    assert (Path(first.path).stem, first.keep, second.keep) == ("original", True, False)
    assert first.bytes < second.bytes


def test_a_compressed_copy_is_not_kept_for_being_older():
    put(photograph(0), "original.png")
    put(photograph(0), "a.jpg", quality=85)
    os.utime("set/a.jpg", (1e9, 1e9))
    assert list(exported(built())) == ["original"]


def test_a_darkened_variant_comes_second_and_is_only_darker():
    put(photograph(0), "original.png")
    put(photograph(0).point(lambda value: value // 8), "a.png")
    assert [(Path(row.path).stem, row.differs) for row in built().copies()] == [
        ("original", ""),
        ("a", "darker"),
    ]


def test_receipts_of_one_layout_are_split_but_never_from_their_copies(runs, no_report):
    for seed in range(24):
        put(receipt(seed), f"{'ab'[seed % 2]}/{seed}.png")
        put(receipt(seed).resize((225, 300)), f"{'ab'[seed % 2]}/{seed} small.jpg", quality=85)
    splits = drawn_splits(runs)
    assert all(splits[str(seed)] == splits[f"{seed} small"] for seed in range(24))
    assert 12 <= list(splits.values()).count("test") <= 24
    assert sorted(int(name.split()[0]) for name in exported(built())) == list(range(24))
