"""Splits and classes, wherever data sets put them."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pictier.pipeline.collection.audit.duplicate_sets import splits_of
from pictier.pipeline.datasets import Folder
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER
from pictier.pipeline.datasets.folders.layout import Place, read_layout

SPLIT = {"t": "train", "v": "validation", "x": "test", "-": None}

# Each folder is followed by its label and its split.
LAYOUTS = {
    "YOLO, images first": "images/train - t, images/val - v",
    "YOLO, splits first": "train/images - t, valid/images - v, test/images - x",
    "a YOLO project": "images/train - t, images/val - v, runs/detect/a - -, runs/detect/b - -, docs - -",
    "classes under images": "images/train/cat cat t, images/train/dog dog t, images/val/cat cat v",
    "images under splits": "train/images/cat cat t, train/images/dog dog t, test/images/dog dog x",
    "splits under classes": "cat/train cat t, cat/test cat x, dog/train dog t, eel/test eel x, fox fox -",
    "wrappers": "zip/pets/train/cat cat t, zip/pets/train/dog dog t, zip/pets/dev/cat cat v, zip - -",
    "a wrapper and no split": "PetImages/Cat Cat -, PetImages/Dog Dog -",
    "a wrapper in each split": "train/pv/a a t, train/pv/b b t, test/pv/a a x",
    "a wrapper beside figures": "xray/train/a a t, xray/train/b b t, xray/test/a a x, figures - -",
    "images beside docs": "images/cat cat -, images/dog dog -, docs - -",
    "one class": "cat cat -",
    "one class in splits": "train/good good t, test/good good x",
    "no class": "images - -",
    "COCO": "train2017 - t, val2017 - v, test2017 - x, unlabeled2017 - -",
    "Intel": "seg_train/seg_train/sea sea t, seg_test/seg_test/sea sea x, seg_pred/seg_pred - -",
    "spelled out": "Training_set/a a t, Validation Data/a a v, TestImages/a a x",
    "in one word": "trainset/a a t, testset/a a x",
    "FER": "Training/sad sad t, PublicTest/sad sad x, PrivateTest/sad sad x",
    "GTSRB": "Final_Training/Images/00 00 t, Final_Training/Images/01 01 t, Final_Test/Images - x",
    "Food-11": "training/egg egg t, validation/egg egg v, evaluation/egg egg x",
    "eval beside test": "train/a a t, eval/a a v, test/a a x",
    "Tiny ImageNet": "train/n1/images n1 t, train/n2/images n2 t, val/images - v",
    "unzipped twice": "train/train - t, test1/test1 - x",
    "validation inside train": "train/train/a a t, train/val/a a v, test/a a x",
    "classes in splits' names": "train_cats cats t, train_dogs dogs t, test_cats cats x, test_dogs dogs x",
    "masks first": "images/train - t, images/val - v, annotations/train - t, annotations/val - v",
    "masks last": "train/images - t, train/masks - t, test/images - x, test/masks - x",
    "masks by class": "covid/images covid -, covid/masks - -, well/images well -, well/masks - -",
    "masks by name": "train_images - t, train_masks - -, test_images - x, test_masks - -",
    "MVTec": "nut/train/ok nut t, nut/test/cut nut x, nut/ground_truth/cut - -, "
    "pill/train/ok pill t, pill/test/ok pill x",
    "folds": "fold1/train/cat cat t, fold1/test/dog dog x, fold2/train/dog dog t, fold2/test/cat cat x, "
    "plots - -",
    "folds of one split each": "fold1/train/cat cat t, fold2/test/dog dog x",
    "folds without classes": "Fold_0/train - t, Fold_0/val - v, Fold_1/train - t, Fold_1/val - v",
    "folds without splits": "split 1/cat cat -, split 1/dog dog -, split 2/cat cat -",
    "folds in splits": "train/fold1/cat cat t, train/fold2/dog dog t, test/fold3/cat cat x",
    "folds in classes": "cat/fold1/train cat t, cat/fold1/test cat x, dog/fold1/train dog t, dog/fold2 dog -",
    "folds beside a test set": "test/a a x, test/b b x, cv1/train/a a t, cv1/val/b b v, cv2/train/b b t",
    "a class like a fold": "split1 split1 -, sundae sundae -, sorbet sorbet -",
    "sites": "oslo/train/a a t, oslo/train/b b t, oslo/test/a a x, rome/train/a a t, rome/train/b b t, "
    "rome/train/c c t, rome/test/d d x, bern/a a -, docs - -",
    "sites of one split each": "oslo/train/cat cat t, rome/test/dog dog x",
    "runs by scale": "1/40X/train/a a t, 1/40X/train/b b t, 1/40X/test/a a x, 2/40X/train/a a t, "
    "2/40X/train/b b t, 2/40X/test/b b x",
    "breeds in splits in classes": "dog/train/pug dog t, dog/train/mixed dog t, dog/test/pug dog x, "
    "cat/train/rex cat t, cat/train/mixed cat t, cat/test/rex cat x",
    "train beside extras": "train/cat cat t, train/dog dog t, predict - -",
    "unlabelled": "cat cat -, dog dog -, _unlabelled - -, Unlabeled/2020 - -",
    "trains": "train train -, bus bus -",
    "trains and images": "train train -, images images -",
    "trains unzipped twice": "train/train/train train t, train/train/bus bus t, test/test/bus bus x",
    "a test set of any name": "train/a a t, train/b b t, test_no_label - x",
    "test tubes": "train/a train -, train/b train -, test_tube/a test_tube -, bus/a bus -",
    "trains in splits": "train/train train t, train/bus bus t, test/train train x",
    "splits in trains": "train/train train t, train/test train x, bus/train bus t, bus/test bus x",
    "trains and tests": "train train -, test test -, bus bus -, car car -, van van -",
    "trains below": "vehicles/train vehicles -, animals/cat animals -",
    "kinds of trains": "bullet_train bullet_train -, freight_train freight_train -, test_tube test_tube -",
    "valid and not": "valid valid -, invalid invalid -",
    "numbered tests": "test1 test1 -, test2 test2 -",
    "a class of images": "images images -, tables tables -",
    "a class of images in splits": "train/images images t, train/text text t, test/images images x",
    "a class of masks": "masks masks -, gloves gloves -",
    "photos and drawings": "photos/a photos -, photos/b photos -, drawings drawings -",
}


def write(root, folders, name="1.jpg"):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / name).touch()
    return [root / folder / name for folder in folders]


def fields(items):
    return {item.name: (item.label, item.split, item.group) for item in items}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_rule_serves_experiments_and_collections(tmp_path, layout):
    folders, labels, splits = zip(*(line.rsplit(" ", 2) for line in LAYOUTS[layout].split(", ")), strict=True)
    labels, splits = [None if label == "-" else label for label in labels], [SPLIT[s] for s in splits]
    paths = write(tmp_path / "test", folders)  # no name from the root upward counts

    one_by_one = [Folder(tmp_path / "test").items_of([path])[0] for path in paths]
    assert [(item.label, item.split) for item in one_by_one] == list(zip(labels, splits, strict=True))

    in_experiments = {item.source: item for item in Folder(tmp_path / "test").items()}
    assert [in_experiments[path].label for path in paths] == labels
    held_out = [in_experiments[path].split in ("validation", "test") for path in paths]
    assert held_out == [split in ("validation", "test") for split in splits]

    files = [SimpleNamespace(id=number, path=str(path), split=None) for number, path in enumerate(paths)]
    given_splits = {number: split for number, split in enumerate(splits) if split}
    assert splits_of(files) == (given_splits if len(set(given_splits.values())) > 1 else {})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    classes=st.sets(
        st.sampled_from(["train", "images", "masks", "bullet_train", "valid", "2020"]), max_size=2
    ),
    order=st.permutations(["{split}", "{label}", "images", "pets"]),
    spelling=st.sampled_from(["{}", "{}2017", "seg_{}", "{}_set", "{}Data"]),
    depth=st.integers(2, 4),
)
def test_splits_and_classes_may_come_in_any_order(classes, order, spelling, depth):
    form = [name for name in order if name not in ["pets", "images"][depth - 2 :]]
    expected = {
        tuple(name.format(split=spelling.format(split), label=label) for name in form): (label, split)
        for split in ("train", "test")
        for label in {"cat", "dog", "eel", *classes}
    }
    found = read_layout(Path("/nowhere"), expected)
    assert {folder: (place.classes[0], place.split) for folder, place in found.items()} == expected


def test_folders_that_were_added_from_several_places_keep_their_splits():
    paths = [
        "/home/dev/pets/train/cat/1.jpg",
        "/home/dev/pets/val/cat/1.jpg",
        "/mnt/test/cat/1.jpg",
        "/a/1.jpg",
    ]
    files = [SimpleNamespace(id=number, path=path, split=None) for number, path in enumerate(paths)]
    assert splits_of(files) == {0: "train", 1: "validation", 2: "test"}


@pytest.mark.parametrize(("depth", "expected"), [(1, "dogs"), (2, "pug"), (5, "pug"), (6, None)])
def test_the_depth_counts_classes(tmp_path, depth, expected):
    write(tmp_path, ["zip/images/train/dogs/pug", "zip/images/train/cats/rex", "zip/images/test/cats/rex"])
    assert Folder(tmp_path, depth).items()[-1].label == expected


@pytest.mark.parametrize(
    ("inner", "note"), [("ab", "x/test/a is a. x counts as a subset"), ("cd", "is x. For a, set .*depth=2")]
)
def test_a_note_says_which_of_two_levels_gives_the_labels(tmp_path, inner, note):
    tops = {"x": "ab", "y": inner}
    write(tmp_path, [f"{top}/{split}/{n}" for top in tops for split in ("train", "test") for n in tops[top]])
    (folder := Folder(tmp_path)).items()
    assert re.search(note, folder.notes[0])
    for depth in (2, 3):
        assert {item.label for item in Folder(tmp_path, depth).items()} == {*"ab", *inner}


@pytest.mark.parametrize("folders", [["val/a", "test/a"], ["a", "b", "c", "d/train", "d/test"]])
def test_a_split_that_no_experiment_could_use_is_set_aside(tmp_path, folders):
    write(tmp_path, folders)
    folder = Folder(tmp_path)
    assert {item.split for item in folder.items()} == {None}
    assert "not used" in folder.notes[-1]


@pytest.mark.parametrize("marker", [None, "", "[1]", '{"labels": 3}'])
def test_an_export_without_recorded_labels_is_read_by_its_names(tmp_path, marker):
    write(tmp_path, ["_unlabelled", "cat", "dog"])
    if marker is not None:
        (tmp_path / EXPORT_MARKER).write_text(marker)
    assert [item.label for item in Folder(tmp_path).items()] == [None, "cat", "dog"]


def test_an_export_has_the_labels_that_it_recorded(tmp_path):
    labels = {"_unlabelled": None, "a_b": "a/b", "test": "test", "train": "train", "unlabeled": "unlabeled"}
    write(tmp_path, labels)
    (tmp_path / EXPORT_MARKER).write_text(json.dumps({"labels": labels}))
    assert [(item.label, item.split) for item in Folder(tmp_path).items()] == [
        (v, None) for v in labels.values()
    ]


def test_an_export_has_the_splits_and_groups_of_its_manifest(tmp_path):
    write(tmp_path, ["category_000", "category_001"])
    (tmp_path / EXPORT_MARKER).touch()
    (tmp_path / "manifest.csv").write_text(
        "path,label,split,group\ncategory_000/1.jpg,1.0,train,7\ncategory_001/1.jpg,1,test,8\n"
    )
    assert list(fields(Folder(tmp_path).items()).values()) == [("1.0", "train", "7"), ("1", "test", "8")]


def test_an_export_among_the_images_changes_nothing_about_them(tmp_path):
    write(tmp_path, ["pets/cat", "pets/dog", "sorted/cat", "sorted/_unlabelled"])
    (tmp_path / "sorted" / EXPORT_MARKER).touch()
    assert [item.label for item in Folder(tmp_path).items()] == ["cat", "dog", None, "cat"]


def test_exports_may_be_splits(tmp_path):
    write(tmp_path, ["train/cat", "test/cat"])
    for split in ("train", "test"):
        (tmp_path / split / EXPORT_MARKER).touch()
    assert read_layout(tmp_path, [("train", "cat"), ("test", "cat")]) == {
        (split, "cat"): Place(("cat",), split) for split in ("train", "test")
    }


def write_metadata(file, rows):
    lines = [",".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)]]
    file.write_text("\n".join(map(json.dumps, rows) if file.suffix == ".jsonl" else lines))


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
@pytest.mark.parametrize("inside", ["", "images/", "shard 1/"])
@pytest.mark.parametrize("where", ["in the root", "in split folders", "above split folders"])
def test_hugging_faces_metadata_gives_labels_splits_and_groups(tmp_path, name, inside, where):
    expected, tables = {}, {}
    for number, (label, split) in enumerate([("cat", "train"), ("dog", "train"), ("cat", "test")]):
        folder = inside if where == "in the root" else f"data/{split}/{inside}"
        (path,) = write(tmp_path, [folder], f"{number}.jpg")
        table = tmp_path / (f"data/{split}" if where == "in split folders" else "") / name
        row = {
            "file_name": str(path.relative_to(table.parent)),
            "text": "a pet",
            "label": label,
            "group": number,
        }
        tables.setdefault(table, []).append(row | ({"split": split} if where == "in the root" else {}))
        expected[f"{folder}{number}.jpg"] = (label, split, str(number))
    for table, rows in tables.items():
        write_metadata(table, rows)
    assert fields(Folder(tmp_path).items()) == expected
    assert fields(Folder(tmp_path).items_of([tmp_path / name for name in expected])) == expected
    assert fields(Folder(tmp_path / ".." / tmp_path.name).items()) == expected
    assert fields(Folder(tmp_path, 0).items()) == {name: (None, *own[1:]) for name, own in expected.items()}


@pytest.mark.parametrize(
    ("folders", "column", "expected"),
    [
        (["cat", "dog", "eel"], "photographer", ["cat", "dog", "eel"]),
        (["a", "b", "c"], "label", ["c", "c", "c"]),
        (["a", "b", "d"], "label", ["c", "c", None]),
    ],
)
def test_metadata_overrules_folders_only_with_plain_labels(tmp_path, folders, column, expected):
    write(tmp_path, folders)
    write_metadata(tmp_path / "metadata.csv", [{"file_name": f"{f}/1.jpg", column: "c"} for f in folders[:2]])
    assert [item.label for item in Folder(tmp_path).items()] == expected
    assert [item.label for item in Folder(tmp_path, label_column="none").items()] == folders


@pytest.mark.parametrize(
    ("text", "note"),
    [('{"file_name": "1.jpg", "text": "a cat"}', "not read: 'text'"), ('\n{"file_name"', r"jsonl, line 2")],
)
def test_metadata_that_gives_no_labels_gets_a_note(tmp_path, text, note):
    write(tmp_path, [""])
    (tmp_path / "metadata.jsonl").write_text(text)
    folder = Folder(tmp_path)
    assert [item.label for item in folder.items()] == [None]
    assert re.search(note, " ".join(folder.notes))
