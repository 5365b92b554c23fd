import errno
import os
from pathlib import Path

import pytest

from pictier.pipeline.datasets import Folder, list_images
from pictier.stages.errors import PictierError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(folder):
    return {item.name: item.label for item in folder.items()}


def splits(folder):
    return {item.name: (item.label, item.split) for item in folder.items()}


@pytest.mark.parametrize(
    ("depth", "expected"),
    [(0, [None, None, None]), (1, ["dog", "dog", None]), (2, [None, "pug", None]), (3, [None, None, None])],
)
def test_the_label_is_the_folder_at_its_depth(tmp_path, depth, expected):
    folder = Folder(touch(tmp_path, "dog/a.JPG", "dog/pug/b.png", "loose.webp"), depth)
    assert [item.label for item in folder.items()] == expected
    assert len(folder.notes) == (depth > 0)


def test_a_flat_folder_has_no_labels_and_needs_no_note(tmp_path):
    folder = Folder(touch(tmp_path, "b.jpg", "a.jpg"))
    assert [(item.name, item.source, item.label) for item in folder.items()] == [
        ("a.jpg", tmp_path / "a.jpg", None),
        ("b.jpg", tmp_path / "b.jpg", None),
    ]
    assert folder.notes == folder.skipped == []


def test_split_folders_in_any_case(tmp_path):
    folder = Folder(
        touch(tmp_path, "Train/a/1.jpg", "VAL/a/2.jpg", "test/a/3.jpg", "test/4.jpg", "more/a/5.jpg")
    )
    assert splits(folder) == {
        "Train/a/1.jpg": ("a", "train"),
        "VAL/a/2.jpg": ("a", "validation"),
        "test/a/3.jpg": ("a", "test"),
        "test/4.jpg": (None, "test"),
        "more/a/5.jpg": (None, "train"),
    }
    assert "outside" in folder.notes[0]


def test_validation_images_stand_in_for_missing_test_images(tmp_path):
    folder = Folder(touch(tmp_path, "train/a/1.jpg", "val/a/2.jpg"))
    assert splits(folder) == {"train/a/1.jpg": ("a", "train"), "val/a/2.jpg": ("a", "test")}
    assert "serve as the test" in folder.notes[0]


def test_train_can_be_a_class(tmp_path):
    assert splits(Folder(touch(tmp_path, "train/1.jpg", "bus/1.jpg"))) == {
        "bus/1.jpg": ("bus", None),
        "train/1.jpg": ("train", None),
    }


@pytest.mark.parametrize("beside", ["README", "montage.png"])
def test_a_lone_train_folder_is_not_the_only_class(tmp_path, beside):
    found = labels(Folder(touch(tmp_path, "train/a/1.jpg", "train/b/1.jpg", beside)))
    assert (found["train/a/1.jpg"], found["train/b/1.jpg"]) == ("a", "b")


def test_litter_is_neither_image_nor_class(tmp_path):
    litter = [
        ".ipynb_checkpoints",
        "__MACOSX/a",
        "a/.thumbnails",
        "a/@eaDir/1.jpg",
        "$RECYCLE.BIN",
        "#recycle",
    ]
    touch(tmp_path, "a/._1.jpg", "a/Thumbs.db", "README", "a/1.jpg:Zone.Identifier", "docs/notes.txt")
    folder = Folder(touch(tmp_path, "a/1.jpg", *(f"{name}/x.jpg" for name in litter)))
    assert labels(folder) == {"a/1.jpg": "a"}
    assert folder.skipped == []


def test_our_own_output_is_not_searched(tmp_path):
    touch(tmp_path, "a/1.jpg", "index/collection.json", "index/x.png", "runs/mlflow.db", "runs/plots/x.png")
    folder = Folder(tmp_path)
    assert labels(folder) == {"a/1.jpg": "a"}
    assert [note.split()[0] for note in folder.notes] == ["index/", "runs/"]


def test_home_hidden_roots_and_odd_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    name = 'café, [1] "it\'s" ${x} *'
    touch(tmp_path / ".pics", f"{name}/{name}.jpg", "folder.jpg/a.png")
    assert labels(Folder("~/.pics")) == {f"{name}/{name}.jpg": name, "folder.jpg/a.png": "folder.jpg"}


def test_names_that_are_not_utf8_become_text_and_still_open(tmp_path):
    try:
        touch(tmp_path, os.fsdecode(b"caf\xe9/\xff.jpg"))
    except OSError:
        pytest.skip("this file system only takes UTF-8 names")
    (item,) = Folder(tmp_path).items()
    assert (item.name, item.label) == (r"caf\xe9/\xff.jpg", r"caf\xe9")
    assert item.source.is_file()


def test_links_are_followed_once_and_never_upward(tmp_path):
    touch(tmp_path, "root/z/1.jpg", "elsewhere/2.jpg", "neighbour/3.jpg")
    links = {"root/z/loop": "..", "root/up": "..", "root/a": "z", "root/0.jpg": "z/1.jpg"}
    for name, target in {**links, "root/b": "../elsewhere", "elsewhere/back": "../root"}.items():
        (tmp_path / name).symlink_to(target)
    folder = Folder(tmp_path / "root")
    assert labels(folder) == {"b/2.jpg": "b", "z/1.jpg": "z"}
    assert folder.skipped == [("0.jpg", "another name for z/1.jpg"), ("a", "another name for z")]


def test_what_cannot_be_read_is_listed(tmp_path, monkeypatch):
    touch(tmp_path, "a.jpg", "locked/b.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "broken.jpg").symlink_to("gone.jpg")
    (tmp_path / "self.jpg").symlink_to("self.jpg")
    scandir = os.scandir

    def refusing(path):  # chmod would not stop root
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    folder = Folder(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert labels(folder) == {"a.jpg": None}
    reasons = dict(folder.skipped)
    assert list(reasons) == ["broken.jpg", "locked", "pipe.jpg", "self.jpg"]
    assert "Permission denied" in reasons["locked"]


def test_list_images_is_sorted_and_under_the_root_as_given(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "p/b.png", "p/a b/c.png", "p/a/z.png"))
    assert list_images(Path("p")) == [Path("p/a/z.png"), Path("p/a b/c.png"), Path("p/b.png")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "gone does not exist"), ("empty", "empty holds no images"), ("a.jpg", "a.jpg is not a folder")],
)
def test_a_bad_root_is_named(tmp_path, name, message):
    touch(tmp_path, "empty/README", "a.jpg")
    with pytest.raises(PictierError, match=message):
        Folder(tmp_path / name).items()


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(PictierError, match="--images"):
        Folder(None).items()
    with pytest.raises(PictierError, match="label_depth=-1"):
        Folder(tmp_path, -1).items()


@pytest.mark.parametrize(
    ("library", "original", "previews"),
    [
        ("Photos Library.photoslibrary", "originals/A", ["resources/derivatives/masters", "scopes/x"]),
        ("Old.photoslibrary", "Masters/2016", ["Thumbnails", "resources/proxies"]),
        ("Work.aplibrary", "Masters/2012", ["Previews", "Thumbnails"]),
        ("iPhoto Library", "Originals/2008", ["Data", "Modified"]),
    ],
)
def test_only_a_photo_librarys_originals_are_read(tmp_path, library, original, previews):
    touch(tmp_path / library, *(f"{folder}/1.jpg" for folder in [original, *previews]))
    touch(tmp_path, "Catalog Previews.lrdata/0/1.jpg", "Previews/1.jpg")
    assert labels(Folder(tmp_path)) == {f"{library}/{original}/1.jpg": None, "Previews/1.jpg": "Previews"}
    assert labels(Folder(tmp_path / library)) == {f"{original}/1.jpg": None}


def test_a_library_of_previews_alone_is_named(tmp_path):
    with pytest.raises(PictierError, match="photo library without originals"):
        Folder(touch(tmp_path / "Cloud.photoslibrary", "resources/derivatives/1.jpg")).items()


def link(root, target, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).hardlink_to(root / target)


def test_a_hard_link_is_another_name(tmp_path):
    link(touch(tmp_path, "cat/1.jpg", "cat/2.jpg"), "cat/1.jpg", "0.jpg", "dog/1.jpg")
    folder = Folder(tmp_path)
    assert labels(folder) == {"cat/1.jpg": "cat", "cat/2.jpg": "cat"}
    assert dict(folder.skipped) == dict.fromkeys(["0.jpg", "dog/1.jpg"], "another name for cat/1.jpg")
    assert "cat/1.jpg is also dog/1.jpg" in folder.notes[0]
    assert list_images(tmp_path) == [tmp_path / "0.jpg", tmp_path / "cat/2.jpg"]


def test_a_split_made_of_hard_links_is_kept(tmp_path):
    link(touch(tmp_path, "all/1.jpg", "all/2.jpg"), "all/1.jpg", "train/a/1.jpg", "test/a/1.jpg")
    link(tmp_path, "all/2.jpg", "test/b/2.jpg")
    assert splits(Folder(tmp_path)) == {
        "test/a/1.jpg": ("a", "test"),
        "test/b/2.jpg": ("b", "test"),
        "train/a/1.jpg": ("a", "train"),
    }


@pytest.mark.parametrize(("inode", "links"), [(0, 2), (7, 1)])
def test_made_up_inodes_merge_nothing(tmp_path, monkeypatch, inode, links):
    touch(tmp_path, "a.jpg", "b.jpg")
    made_up, real = os.stat_result((0o100644, inode, 1, links, 0, 0, 0, 0, 0, 0)), Path.stat
    monkeypatch.setattr(Path, "stat", lambda p, **kw: made_up if p.suffix == ".jpg" else real(p, **kw))
    assert list(labels(Folder(tmp_path))) == ["a.jpg", "b.jpg"]
