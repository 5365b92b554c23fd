"""Collections read folders and tables as experiments do."""

import json
import shutil
from pathlib import Path

import pytest
from stored import GIST, labels_of, save

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Folder, Manifest
from pictier.stages.errors import PictierError


def draw(*names, first_seed=0):
    return [str(save(name, seed % 3, seed)) for seed, name in enumerate(names, first_seed)]


def given(collection):
    return {Path(path).name: label for path, label in labels_of(collection).items() if label}


@pytest.mark.parametrize(
    "form", ["images/{split}/{label}", "{label}/{split}", "zip/seg_{split}/images/{label}", "zip/{label}"]
)
def test_sync_labels_new_files_as_a_fresh_build_does(form):
    def folder(split, label):
        return "p/" + form.format(split=split, label=label)

    draw(*(f"{folder(split, label)}/{split} {label}.png" for split in ("train", "val") for label in "ab"))
    collection = Collection.build("p", "saved", GIST)
    draw(
        f"{folder('train', 'train')}/new train.png", f"{folder('val', 'images')}/new images.png", first_seed=9
    )
    collection.sync()
    expected = {path.name: path.stem.split()[1] for path in Path("p").rglob("*.png")}
    assert given(collection) == expected == {Path(item.name).name: item.label for item in Folder("p").items()}


def test_a_split_in_an_added_folder_is_not_the_class_of_its_name():
    draw("p/train/1.png", "p/bus/2.png", "more/train/van/3.png", "more/test/bus/4.png", "last/train/5.png")
    collection = Collection.build("p", "saved", GIST)
    collection.add(["more", "last"])
    assert list(map(given(collection).get, ["3.png", "4.png", "5.png"])) == ["van", "bus", "train"]


def test_metadata_labels_a_build_and_a_sync():
    def describe(*labels):
        rows = ({"file_name": f"{number}.png", "label": label} for number, label in enumerate(labels))
        Path("p/train/metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))

    draw("p/train/0.png", "p/train/1.png")
    describe("cat", "dog")
    collection = Collection.build("p", "saved", GIST)
    draw("p/train/2.png", first_seed=2)
    describe("cat", "dog", "eel")
    collection.sync()
    assert given(collection) == {"0.png": "cat", "1.png": "dog", "2.png": "eel"}


def test_every_command_matches_a_cell_by_the_same_rule():
    draw("p/a b.png", "p/sub/C.PNG", "p/d.png", "more/e.png")
    Path("ls.csv").write_text("image,choice\n/data/upload/1/a1b2c3d4-a_b.png,cat\nE:\\x\\sub\\c.png,dog\n")
    Path("more.csv").write_text("path,label\ns3://bucket/e.png,eel\n")
    expected = {"a b.png": "cat", "C.PNG": "dog"}
    assert {Path(item.name).name: item.label for item in Manifest("ls.csv", "p").items()} == expected
    collection = Collection.build("p", "saved", GIST, labels="ls.csv")
    collection.add("more", labels="more.csv")
    assert given(collection) == expected | {"e.png": "eel"}

    collection.label("other", "ls.csv")
    assert given(collection) == dict.fromkeys(expected, "other") | {"e.png": "eel"}
    collection.label_from("ls.csv")
    assert given(collection) == expected | {"e.png": "eel"}


def test_a_list_means_the_collections_own_file_even_if_it_is_gone():
    old, *others = draw("p/2023/1.png", "p/2024/1.png", "p/2024/2.png")
    collection = Collection.build("p", "saved", GIST)
    shutil.rmtree("p/2023")
    Path("list.csv").write_text(f"path\n{old}\n")
    collection.remove("list.csv")
    assert sorted(labels_of(collection)) == others
    with pytest.raises(PictierError, match="None of the files"):
        collection.remove("list.csv")


def test_a_backup_restores_only_the_given_labels_also_after_a_move(pictier):
    draw("p/cat/0.png", "p/dog/1.png", "p/2.png", "p/3.png")
    Collection.build("p", "saved", GIST)
    Path("backup.csv").write_text(backup := pictier("labels", "saved").out)
    assert backup.count("suggested") == 2
    assert [item.label for item in Manifest("backup.csv").items()].count(None) == 2

    Path("p").rename("moved")
    collection = Collection.build("moved", "again", [*GIST, "dataset.label_depth=0"])
    collection.label_from("backup.csv")
    assert given(collection) == {"0.png": "cat", "1.png": "dog"}


def test_an_export_and_its_manifest_read_back():
    draw(*(f"p/{split}/{kind}/{split} {kind}.png" for split in ("train", "test") for kind in ("a", "b", "")))
    collection = Collection.build("p", "saved", GIST)
    collection.export("out", by="label", without_copies=True)
    for number, images in enumerate(["out", "out/manifest.csv"]):
        assert given(Collection.build(images, f"again {number}", GIST)) == given(collection)
    for item in Manifest("out/manifest.csv").items():
        assert [item.split, item.label or ""] == Path(item.name).stem.split(" ")
