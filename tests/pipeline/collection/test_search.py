"""One ranking in every command, and images without features, under the default settings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import page, scene
from scipy.spatial.distance import cdist
from stored import page_data
from synthetic import draw, write_folder

from pictier.pipeline import Collection

ICONS = sorted((Path(__file__).parents[2] / "fixtures" / "reading").glob("icon_*.png"))
COLOURS = ["black", "white", "red", "blue", "grey"]


def write_blanks(folder):
    """Flat JPEGs, and one with a sensor's noise."""
    folder.mkdir(parents=True)
    for colour in COLOURS:
        Image.new("RGB", (80, 60), colour).save(folder / f"{colour}.jpg")
    noise = np.random.default_rng(0).normal(12, 2, (60, 80, 3))
    Image.fromarray(noise.astype(np.uint8)).save(folder / "lens_cap.jpg")
    return {str(path) for path in folder.iterdir()}


@pytest.fixture
def mixed(photos):
    (photos / "scenes").mkdir()
    for seed in range(12):
        Image.fromarray(scene(seed)).save(photos / "scenes" / f"{seed}.jpg")
    return photos


def test_search_ranks_every_image_by_one_distance_and_the_gallery_agrees(mixed):
    collection = Collection.build(mixed, "saved")
    paths = list(collection.table().path)
    distances = np.sqrt(
        np.prod([cdist(x, x) for x in map(collection.vectors, ("category", "object"))], axis=0)
    )
    near = page_data(collection)["near"]
    for row, path in list(enumerate(paths))[::5]:
        everything = collection.search(path, 1000)
        assert [match.path for match in everything] == [paths[n] for n in distances[row].argsort()]
        assert [match.distance for match in everything] == pytest.approx(np.sort(distances[row]), rel=1e-4)
        assert collection.search(path, 5) == everything[:5]
        assert [paths[n] for n, _ in near[str(row)]] == [m.path for m in everything[1:7]]


@pytest.mark.parametrize("arrival", ["build", "add"])
def test_blank_images_attract_nothing(mixed, tmp_path, arrival):
    blanks = write_blanks((mixed if arrival == "build" else tmp_path / "more") / "blank")
    collection = Collection.build(mixed, "saved")
    if arrival == "add":
        collection.add("more")
    later = write_folder(tmp_path / "later", list("abcdefgh"), per_class=14)[12::14]
    assert "blank" not in {found.label for found in collection.classify(later)}
    for path in later:
        assert {match.path for match in collection.search(path, 1000)[-len(blanks) :]} == blanks

    collection.add(later)
    of_blanks = {category for path, category in collection.groups() if path in blanks}
    assert {path for path, category in collection.groups() if category in of_blanks} == blanks
    Image.new("RGB", (9, 9), "navy").save("navy.png")
    assert {match.path for match in collection.search("navy.png", len(blanks))} == blanks
    assert collection.classify("navy.png")[0].label == "blank"


def test_different_pictures_are_apart_and_no_page_calls_them_copies(mixed):
    write_blanks(folder := mixed / "different")
    for icon in ICONS:
        shutil.copy(icon, folder)
    for seed, letter in enumerate("AKOS"):
        Image.fromarray(page(seed)).save(folder / f"page_{letter}.png")
        wallpaper = Image.fromarray(scene(99, 360, 640, detail=2))
        ImageDraw.Draw(wallpaper).text((500, 300), letter, "white", font_size=24)
        wallpaper.save(folder / f"wallpaper_{letter}.png")
    Image.open(mixed / "scenes" / "0.jpg").save(mixed / "scenes" / "again.png")

    collection = Collection.build(mixed, "saved")
    assert all(match.distance > 0 for match in collection.search(folder, 2) if match.rank == 2)
    members = [member for found in page_data(collection)["copies"][0]["sets"] for member in found["members"]]
    assert {member["path"] for member in members if member["kind"] != "variant"} == {
        "photos/scenes/0.jpg",
        "photos/scenes/again.png",
    }


def test_a_fine_texture_is_not_taken_for_a_blank(pictier, photos):
    Image.fromarray(np.tile(draw(0, 0, (24, 24)), (20, 20, 1))).save(photos / "dots" / "cloth.png")
    assert "no features" not in pictier("build", photos, "saved", "descriptor@category=gist").err
