"""Labels, names and corrections, under the default settings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from stored import GIST, labels_of, page_data, save
from synthetic import write_families

from pictier.pipeline import Collection
from pictier.stages.extract import Gist, load_image


def members(collection, category):
    return {member.path for member in collection.groups() if category in (member.category, member.name)}


def work_in(collection):
    return collection.table().drop(columns="digest").sort_values("path").to_dict("records")


def is_nested(collection):
    tiers = collection.table().filter(like="tier_")
    return all(
        (tiers.groupby(f"tier_{n + 1}")[f"tier_{n}"].nunique() == 1).all() for n in range(tiers.shape[1] - 1)
    )


def test_a_person_outranks_a_table_and_that_a_folder(default, photos, pictier):
    a, b, c, d = (str(photos / f"{name}.png") for name in ("dots/000", "dots/001", "dots/002", "waves/000"))
    pictier("label", "saved", "=mine", a)
    pictier("label", "saved", "--clear", d)
    Path("fixes.csv").write_text(f"path,label\n{a},fixed\ndots/001.png,fixed\n")
    assert (
        "Kept the label that you gave 1 image" in pictier("add", "saved", photos, "--labels", "fixes.csv").err
    )
    pictier("add", "saved", photos)
    rows = {row.pop("path"): tuple(row.values()) for row in pictier("labels", "saved").rows}
    assert [rows[path] for path in (a, b, c)] == [
        ("'=mine", "user", ""),
        ("fixed", "csv", ""),
        ("dots", "folder", ""),
    ]
    assert rows[d][:2] == ("waves", "suggested") and 0.5 < float(rows[d][2]) <= 1
    assert "Labelled 2 images" in pictier("label", "saved", "--from", "fixes.csv").err
    assert labels_of(default)[a] == "fixed"


def test_one_label_a_kind_suggests_all_the_others(photos, pictier):
    pictier("build", photos, "saved", "dataset.label_depth=0")
    assert "none can be suggested" in pictier("labels", "saved").err
    for folder in photos.iterdir():
        pictier("label", "saved", folder.name, folder / "000.png")
    rows = pictier("labels", "saved").rows
    assert [row["label"] for row in rows] == [Path(row["path"]).parent.name for row in rows]
    assert [row["source"] for row in rows].count("suggested") == 33


def test_a_table_may_label_two_copies_differently(default, photos):
    original, copy = photos / "dots/000.png", shutil.copy(photos / "dots/000.png", photos / "waves/copy.png")
    default.sync()
    before = labels_of(default)
    Path("two.csv").write_text(f"path,label\n{original},one\n{copy},other\n")
    default.label_from("two.csv")
    assert labels_of(default) == before | {str(original): "one", str(copy): "other"}
    default.label("both", copy)
    assert labels_of(default) == before | dict.fromkeys([str(original), str(copy)], "both")
    default.undo(), default.undo()
    assert labels_of(default) == before


@pytest.mark.parametrize(
    "event", ["add", "regroup", "replace", "edit", "move", "leave and return", "break and mend"]
)
def test_labels_names_and_corrections_survive(default, photos, event):
    odd, category_of = photos / "dots/000.png", dict(default.groups())
    bricks, waves = (
        {category_of[str(path)] for path in (photos / kind).iterdir()} for kind in ("bricks", "waves")
    )
    default.category.rename(default.category.merge(*bricks, *waves), "lines")
    default.category.move("lines", odd)
    default.label("odd one", odd)
    if event == "add":
        default.add([photos, save("more/a.png", 1, 90)])
    elif event == "regroup":
        default.regroup(categories=6)
    elif event == "replace":
        Collection.build(photos, "saved", GIST, replace=True)
    elif event == "edit":
        Image.open(odd).rotate(90).save(odd)
    elif event == "move":
        odd = odd.rename(photos / "dots/moved.png")
    elif event == "leave and return":
        odd.rename("away.png")
        assert default.sync().deleted == 1
        default.regroup()
        Path("away.png").rename(odd)
    else:
        edited = Image.open(odd).rotate(180)
        odd.write_text("half written")
        assert len(default.sync().skipped) == 1
        edited.save(odd)
    default.sync()
    assert members(default, "lines") == {str(odd), *map(str, photos.glob("[bw]*/*"))}
    assert labels_of(default)[str(odd)] == "odd one" and is_nested(default)


def test_each_change_is_undone_in_turn_and_the_tiers_stay_nested(tmp_path, pictier):
    paths = write_families(tmp_path / "families")
    collection = Collection.build("families", "saved")
    assert len(collection.tiers) > 1
    Path("fixes.csv").write_text(f"path,label\n{paths[0]},fixed\n")
    commands = [
        ["label", "x", "--category", 1],
        ["add", "families", "--labels", "fixes.csv"],
        ["category", "rename", 0, "first"],
        ["category", "split", "first", 3],
        ["category", "move", "new", *paths[:2]],
        ["category", "merge", 2, 1],
        ["category", "move", 0, paths[-1], paths[3]],
        ["regroup", "--categories", 30],
        ["label", "--clear", paths[0].parent],
    ]
    states = []
    for name, *arguments in commands:
        states.append(work_in(collection))
        pictier(name, "saved", *arguments)
        assert work_in(collection) != states[-1] and is_nested(collection)
    for state in reversed(states):
        assert "Undid" in pictier("undo", "saved").err
        assert work_in(collection) == state
    assert "no change" in pictier("undo", "saved", fails=True).err


def test_a_split_outlasts_a_regroup_and_later_images_follow_its_undoing(photos):
    collection = Collection.build(photos, "saved", ["index.categories=1"])
    parts = collection.category.split(0, 3)
    before = collection.groups()
    assert sorted(len(members(collection, part)) for part in parts) == [12, 12, 12]
    collection.regroup()
    assert collection.groups() == before
    collection.add([save(f"more/{kind}.png", kind, 90) for kind in range(3)])
    assert collection.undo() == "splitting category 0" and len(members(collection, 0)) == 39


def test_regroup_learns_again_only_with_every_file_at_hand(tmp_path, monkeypatch, pictier):
    monkeypatch.setattr("pictier.pipeline.collection.sync._SMALL", 0)
    for seed in range(36):
        save(f"first/{seed}.png", seed % 2, seed)
    collection = Collection.build("first", "saved")
    collection.add([save(f"more/{seed}.png", 2 + seed % 2, seed) for seed in range(40)])
    old = collection.vectors("category")
    Path("first").rename("away")
    assert (
        "not learned again" in pictier("regroup", "saved").err
        and (collection.vectors("category") == old).all()
    )
    Path("away").rename("first")
    assert "Learning the codebooks again" in pictier("regroup", "saved").err
    assert not np.array_equal(collection.vectors("category"), old)
    assert "Learning" not in pictier("regroup", "saved").err
    Image.open("more/0.png").save("twin.bmp")
    assert collection.search("twin.bmp")[0].distance < 1e-3


def test_names_and_labels_are_listed_and_exported_as_text(default, photos, pictier):
    labels = ["../up", "a/b", "a_b", "Cat", "cat", "CON", ".hidden", "_unlabelled", "é" * 300]
    for number, label in enumerate(labels):
        default.label(label, photos / f"dots/00{number}.png")
    default.label(images=photos / "waves", clear=True)
    pictier("category", "saved", "rename", 0, "<b>../x")
    assert list(pictier("groups", "saved").rows[0].items())[1:3] == [("category", "0"), ("name", "<b>../x")]
    assert pictier("category", "saved").rows[0] == {
        "category": "0",
        "name": "<b>../x",
        "images": str(len(members(default, 0))),
    }
    assert "<b>../x" in [category["name"] for category in page_data(default)["summary"]["categories"]]

    pictier("export", "saved", "out/labels", "--by", "label")
    pictier("export", "saved", "out/categories")
    sizes = {
        folder.name.casefold(): len(list(folder.glob("*.png"))) for folder in Path("out/labels").glob("*/")
    }
    assert len(sizes) == len(labels) + 3 and (sizes["bricks"], sizes["dots"], sizes["_unlabelled"]) == (
        12,
        3,
        12,
    )
    assert (
        len(list(Path("out").glob("*/[!.]*/*.png"))) == 72
        and Path("out/categories/category_000__b_.._x").is_dir()
    )
    default.label("other", photos / "bricks/000.png")
    assert "Removed 1 file" in pictier("export", "saved", "out/labels", "--by", "label").err
    assert set(labels_of(Collection.build("out/labels", "again")).values()) == {
        *labels,
        "bricks",
        "dots",
        "other",
        None,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["label", "x"], "Give images or --category"),
        (["label", "photos/dots/000.png", "photos/dots/001.png"], "Write the label first"),
        (["label", " ", "photos"], "Give a label"),
        (["label", "x", "photos", "other.png"], "other.png is not in the collection"),
        (["label", "x", "--category", 99], "no category 99"),
        (["category", "rename", 0, 7], "can't be a name"),
        (["category", "merge", 0, 0], "two categories or more"),
        (["category", "split", 0, 99], "can't be split"),
        (["category", "move", 0], "Write rename"),
        (["regroup", "--categories", 99], "too few different images"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(of_photos, pictier, arguments, message):
    before = work_in(collection := of_photos(GIST))
    assert message in pictier(arguments[0], "saved", *arguments[1:], fails=True).err
    assert work_in(collection) == before


def test_the_table_and_the_vectors_match_row_by_row(default, photos):
    shutil.copy(photos / "dots/000.png", photos / "copy.png")
    default.remove(photos / "bricks")
    default.sync()
    table = default.table()
    assert dict(zip(table.path, table.category, strict=True)) == dict(default.groups())
    assert table.digest.nunique() == len(table) - 1 == 24
    assert np.allclose(
        default.vectors("object"), Gist().transform([load_image(Path(path)) for path in table.path])
    )
