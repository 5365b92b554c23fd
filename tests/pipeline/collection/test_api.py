import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from running import PICTIER, QUICK, only
from stored import GIST, kinds_by_category, save, settings_of
from synthetic import draw, write_folder

from pictier.pipeline import Collection
from pictier.stages.errors import PictierError
from pictier.stages.extract import Gist, load_image

LEARNED = ["descriptor@category=bag", "category.words=40", "lsa.category.k=5", "lsa.n=20"]
LEARNED += ["descriptor@object=vlad", "object.words=4", "object.pca=16"]


def files_in(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture
def built(of_photos):
    return of_photos(GIST)


def test_the_defaults_find_the_kinds_and_every_image_finds_itself(pictier, tmp_path):
    write_folder(photos := tmp_path / "photos", ["bricks", "dots", "waves"], per_class=50)
    before = files_in(photos)
    assert "Extracting fisher: 150 images" in pictier("build", photos, "saved").err
    kinds = kinds_by_category(Collection("saved")).values()
    assert len(kinds) <= 15 and set(map(len, kinds)) == {1}
    found = pictier("search", "saved", photos, "-k", 1).rows
    assert list(found[0]) == ["query", "rank", "path", "distance", "category"]
    assert [(row["path"], row["distance"]) for row in found] == [
        (str(path), "0.0") for path in sorted(before)
    ]
    query = save("query.png", 1, 99)
    assert only(pictier("classify", "saved", query).rows)["label"] == "dots"
    assert files_in(photos) == before


def test_search_equals_brute_force_even_past_the_categorys_size(built, photos):
    paths, query = sorted(photos.rglob("*.png")), save("query.png", 2, 99)
    x = Gist().transform([load_image(path) for path in [query, *paths]]).astype(np.float64)
    distances = np.linalg.norm(x[1:] - x[0], axis=1)
    for k in (5, 100):
        matches = built.search(query, k)
        assert [match.path for match in matches] == [str(paths[row]) for row in distances.argsort()[:k]]
        assert [match.distance for match in matches] == pytest.approx(np.sort(distances)[:k], rel=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [LEARNED, [*GIST, "index.rule=radius", "index.radii=[1.0]", "index.engine=slim", "dataset.size=40"]],
)
def test_a_reopened_collection_describes_and_answers_as_the_one_in_memory(photos, overrides):
    collection = Collection.build(photos, "saved", overrides)
    collection.add(write_folder(Path("more"), ["bricks"], per_class=14)[12:])
    # Another encoding of the same pixels: not known by its content, so it goes through the saved models.
    Image.open(photos / "dots" / "005.png").save("twin.bmp")
    queries = ["twin.bmp", save("query.png", 2, 99)]
    reopened = Collection("saved")
    assert reopened.search(queries) == collection.search(queries)
    assert reopened.classify(queries) == collection.classify(queries)
    assert reopened.groups() == collection.groups()
    assert reopened.search(queries)[0][2:4] == (str(photos / "dots" / "005.png"), 0)


def test_add_keeps_numbers_skips_what_is_in_and_starts_a_category_for_a_new_kind(built, photos):
    before = built.groups()
    for seed in range(12):
        save(f"new/stars/{seed}.png", 3, seed)
    added = built.add([photos / "dots", "new"])
    assert added[:2] == (12, 12) and 1 <= added.new_categories <= 4
    assert set(before) < set(built.groups())
    assert [kinds for number, kinds in kinds_by_category(built).items() if number > 2] == [{"stars"}] * added[
        2
    ]
    built.add(save(photos / "dots" / "late.png", 1, 99))
    assert [found.label for found in built.classify(["new/stars/0.png", photos / "dots/late.png"])] == [
        "stars",
        "dots",
    ]
    assert built.add(shutil.copytree("new", "copy"))[:3] == (0, 12, 0)

    assert built.remove(["new", "copy"]) == 24
    assert Path("new/stars/0.png").exists()
    built.add("copy")
    assert sorted(kinds_by_category(Collection("saved")))[:4] == [0, 1, 2, 3 + added.new_categories]


def test_a_changed_file_replaces_its_entry(built, photos):
    changed = save(photos / "dots" / "000.png", 2, 77)
    assert built.add(photos).added == 1
    assert len(built) == 36
    assert dict(built.groups())[str(changed)] == dict(built.groups())[str(photos / "waves" / "000.png")]


def test_removing_what_is_not_in_changes_nothing(built, photos):
    with pytest.raises(PictierError, match=r"other\.png is not in the collection"):
        built.remove([photos / "dots", photos / "other.png"])
    assert len(Collection("saved")) == 36


def test_it_survives_moving_alone_or_with_its_images(built, photos, tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    assert Collection(shutil.copytree("saved", "a/b/alone")).groups() == built.groups()
    for name in ("saved", "photos"):
        shutil.move(name, "a/b")
    moved = Collection("a/b/saved")
    assert all(Path(path).is_file() for path, _ in moved.groups())

    shutil.move("a/b/photos", "renamed")
    assert len(moved.export("out").missing) == 36
    assert moved.add("renamed").added == 0
    assert moved.export("out").written == 36


def test_labels_from_a_csv(pictier, photos):
    lines = [f"{path.relative_to(photos)};={path.parent.name}, é" for path in photos.glob("[dw]*/*.png")]
    Path("labels.csv").write_text("\r\n".join(["\ufeffPath;Label", *lines, ";"]))
    assert "labels 24 of 36" in pictier("build", photos, "saved", "--labels", "labels.csv", *GIST).err
    rows = pictier("classify", "saved", save("a.png", 0, 99), save("b.png", 1, 99)).rows
    assert rows[1]["label"] == "'=dots, é"
    assert rows[0]["label"] and float(rows[0]["confidence"]) < 0.5 < 0.8 < float(rows[1]["confidence"])


def test_odd_names_stay_text_and_export_stays_inside_its_folder(pictier, tmp_path):
    names = [
        "=1+1",
        "<img src=x onerror=alert(1)>",
        "a,'b\" é",
        "..\\..",
        os.fsdecode(b"caf\xe9"),
        "two\nlines",
    ]
    paths = [save(tmp_path / "odd" / f"x{name}" / f"x{name}.png", n % 2, n) for n, name in enumerate(names)]
    paths += [save(tmp_path / "odd" / folder / "=same.png", 0, 9) for folder in "ab"]
    pictier("build", "odd", "saved", *GIST)
    assert sorted(row["path"] for row in pictier("groups", "saved").rows) == sorted(map(str, paths))
    pictier("report", "saved", "-o", "page.html")
    assert "<img src=x" not in Path("page.html").read_text()

    before = set(tmp_path.rglob("*"))
    pictier("export", "saved", "out")
    new = set(tmp_path.rglob("*")) - before
    outside = {path for path in new if not path.is_relative_to(tmp_path / "out")}
    assert outside == set(tmp_path.glob("saved/export-*.json"))  # the collection's record of the export
    assert Counter(p.read_bytes() for p in Path("out").glob("*/*")) == Counter(p.read_bytes() for p in paths)


@pytest.mark.parametrize("link", [False, True])
def test_export_never_overwrites_and_can_be_repeated(built, link):
    (mine := Path("out/category_000/000.png")).parent.mkdir(parents=True)
    mine.write_text("mine")
    assert built.export("out", link=link) == (36, 0, [])
    assert built.export("out", link=link) == (0, 36, [])
    assert mine.read_text() == "mine"
    assert sum(path.is_symlink() for path in Path("out").rglob("*.png")) == 36 * link


def test_build_never_takes_a_folder_or_collection_unasked(built, photos):
    with pytest.raises(PictierError, match="is not a collection"):
        Collection.build(photos, photos / "dots", GIST)
    built.add(save("extra.png", 0, 50))
    assert len(Collection.build(photos, "saved", GIST)) == 37
    with pytest.raises(PictierError, match="--replace"):
        Collection.build(photos / "dots", "saved", GIST)
    assert len(Collection.build(photos / "dots", "saved", GIST, replace=True)) == 12
    assert len(list(Path("saved").glob("*.vectors"))) == 1


def test_two_images_are_enough():
    paths = [save(f"two/{kind}.png", kind, 0) for kind in range(2)]
    matches = Collection.build("two", "saved").search(save("query.png", 1, 1))
    assert [match.path for match in matches] == [str(paths[1]), str(paths[0])]


def test_two_blank_images_are_enough():
    Path("two").mkdir()
    Image.new("RGB", (1, 1)).save("two/black.png")
    Image.new("RGB", (30, 30), "red").save("two/red.png")
    Image.new("RGB", (50, 20), (230, 10, 10)).save("query.png")
    near, far = Collection.build("two", "saved").search("query.png")
    assert Path(near.path).stem == "red" and 0 < near.distance < far.distance / 3


def test_unreadable_files_are_skipped_and_listed_by_every_command(pictier, photos):
    (bad := photos / "bad.jpg").write_text("hello")
    assert "bad.jpg" in pictier("build", photos, "saved", *GIST).err
    assert list(Collection("saved").skipped) == [str(bad)]
    found = pictier("search", "saved", bad, photos / "dots" / "000.png")
    assert len(found.rows) == 5 and "Skipped 1 file" in found.err
    for command in ("search", "classify", "add"):
        assert "No readable image" in pictier(command, "saved", bad, fails=True).err
        assert "gone.jpg does not exist" in pictier(command, "saved", "gone.jpg", fails=True).err


def test_deep_images_share_one_range_from_the_first_that_arrive(built, photos):
    for name, kind in [("added.tif", 1), ("query.tif", 2)]:
        tifffile.imwrite(name, np.round(draw(kind, 0) / 255 * 4095).astype(np.uint16), photometric="rgb")
    built.add("added.tif")
    assert [match.distance for match in built.search("added.tif", 2)] == [0, 0]
    assert Collection("saved").search("query.tif")[0][2:4] == (str(photos / "waves" / "000.png"), 0)


def test_any_damaged_or_missing_file_is_named_as_damage(built):
    for path in Path("saved").glob("[!.]*"):
        whole = path.read_bytes()
        # The catalogue may end in unused space. Its flipped bits have a test of their own.
        garbled = [] if path.name == "catalogue.sqlite" else [whole[:-9] + b"7" * 9]
        for damaged in (whole[: len(whole) // 2], b"", *garbled, None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(PictierError, match="is damaged"):
                Collection("saved")
        path.write_bytes(whole)
    manifest = json.loads(Path("saved/collection.json").read_text())
    Path("saved/collection.json").write_text(json.dumps(manifest | {"format": 4}))
    with pytest.raises(PictierError, match="Upgrade"):
        Collection("saved")


def test_two_adds_at_once_lose_nothing(built):
    batches = [[save(f"{kind}/{seed}.png", kind, seed) for seed in range(6)] for kind in (3, 4)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda opened, batch: opened.add(batch), [built, Collection("saved")], batches))
    assert len(Collection("saved")) == 48


@pytest.mark.slow
def test_search_writes_nothing_and_loads_nothing_slow(photos, tmp_path):
    Collection.build(photos, "saved", ["descriptor@category=fisher"]).search(
        query := save("query.png", 0, 99)
    )
    before = files_in(tmp_path)
    command = [sys.executable, "-X", "importtime", PICTIER, "search", "saved", query]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not {"mlflow", "hydra", "sklearn", "pandas"} & {line.split()[-1] for line in imports.splitlines()}
    assert files_in(tmp_path) == before


def test_it_takes_the_settings_of_a_run(runs, no_report, pictier, photos):
    runs.run("--images", photos, *LEARNED, *QUICK[1:], "index.radii=[0.2,0.3]", "dataset.size=40")
    row = only(runs.results(), radius="0.3")
    pictier("build", photos, "taken", "--run", row["run_id"])
    typed = Collection.build(
        photos, "typed", [*LEARNED, "index.rule=radius", "index.radii=0.3", "dataset.size=40"]
    )
    query = save("query.png", 0, 99)
    taken, index = Collection("taken"), settings_of(Collection("taken"))["index"]
    assert (index["rule_arguments"], index["classifier"], index["search"]) == (
        {"radius": 0.3},
        "vote",
        "probed",
    )
    assert [match[:4] for match in taken.search(query)] == [match[:4] for match in typed.search(query)]
    assert (
        len(kinds_by_category(Collection.build(photos, "graph", ["index.rule=graph"], run=row["key"]))) == 3
    )


def test_a_rebuild_neither_reads_an_export_back_nor_mixes_into_it(built, photos, pictier):
    built.add(save("elsewhere.png", 0, 50))
    built.export(photos / "sorted")
    Path(next((photos / "sorted").rglob("elsewhere.png"))).unlink()
    said = pictier("build", photos, "saved", "--replace", *GIST, "index.categories=7").err
    assert "holds 36 images" in said and "elsewhere.png" in said
    assert "Removed" in pictier("export", "saved", photos / "sorted").err
    assert len(list((photos / "sorted").rglob("*.png"))) == 36


def test_a_linked_folder_is_removed_by_either_name(photos):
    for seed in range(2):
        save(f"far/{seed}.png", 3, seed)
    (photos / "linked").symlink_to(Path("far").absolute())
    collection = Collection.build(photos, "saved", GIST)
    assert collection.remove("far/0.png") == collection.remove(photos / "linked") == 1


def test_few_images_are_grouped_by_gist_unless_the_user_asks(pictier, photos):
    said = pictier("build", photos / "dots", "few").err
    assert "gist is used instead" in said and "Extracting fisher" not in said
    for name, asked in [("fisher", "category.words=5"), ("bow", "descriptor@category=bow")]:
        said = pictier("build", photos / "dots", name, asked).err
        assert f"Extracting {name}" in said and "gist is used instead" not in said


def test_a_descriptor_that_the_user_names_groups_alone(photos):
    def blend(name, *overrides):
        return settings_of(Collection.build(photos, name, overrides))["index"]["blend"]

    assert blend("default") == blend("asked", "descriptor@category=fisher", "index.blend=true") == 1
    assert blend("named", "descriptor@category=fisher") == 0
