"""A collection follows its folders, under the default settings."""

import os
import shutil
import sys
from pathlib import Path
from statistics import mode

import pytest
from PIL import Image
from stored import GIST, kinds_by_category, labels_of, save
from synthetic import write_folder

from pictier.pipeline import Collection
from pictier.pipeline.collection.ingest.ingester import Ingester
from pictier.stages.errors import PictierError


def paths_of(collection):
    return {path for path, _ in collection.groups()}


def on_disk(*folders):
    return {str(path.absolute()) for folder in folders for path in Path(folder).rglob("*.png")}


def test_sync_follows_every_kind_of_change_and_then_decodes_nothing(default, photos, pictier, decoded):
    before = dict(default.groups())
    save(photos / "dots" / "new.png", 1, 90)
    save(photos / "dots" / "000.png", 2, 91)
    shutil.copy(photos / "waves" / "003.png", photos / "waves" / "copy.png")
    (photos / "bricks").rename(photos / "walls")
    (photos / "waves" / "000.png").unlink()
    (photos / "bad.jpg").write_text("no image")
    decoded.clear()
    assert "2 new, 1 changed, 12 moved, 1 deleted" in pictier("sync", "saved").err
    assert decoded == {str(photos / name): 1 for name in ("dots/new.png", "dots/000.png", "bad.jpg")}
    assert labels_of(default) == {path: Path(path).parent.name for path in on_disk(photos)}
    assert dict(default.groups())[str(photos / "walls/004.png")] == before[str(photos / "bricks/004.png")]

    decoded.clear()
    assert default.sync() == (0, 0, 0, 0, [], {}) and not decoded
    assert list(default.skipped) == [str(photos / "bad.jpg")]


def test_an_edit_that_keeps_size_and_time_is_seen(photos):
    path = save(photos / "dots" / "a.bmp", 1, 90)
    collection, status = Collection.build(photos, "saved", GIST), path.stat()
    os.utime(save(path, 2, 91), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size and collection.sync().changed == 1


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_an_unmounted_folder_is_no_deletion(default, photos, leaves_mount_point):
    save("more/a.png", 3, 0)
    default.add("more")
    before = default.table()
    photos.rename("elsewhere")
    if leaves_mount_point:
        photos.mkdir()
    assert default.sync() == (0, 0, 0, 0, [], {str(photos): 36})
    assert default.table().equals(before)
    Path("elsewhere").replace(photos)
    assert default.sync() == (0, 0, 0, 0, [], {})


def test_nor_is_a_mount_or_a_link_inside_a_folder(photos, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(photos / "dots"))
    (photos / "waves").rename("disk")
    (photos / "waves").symlink_to(Path("disk").absolute())
    collection = Collection.build(photos, "saved", GIST)
    shutil.rmtree("disk")
    for path in (photos / "dots").iterdir():
        path.unlink()
    assert collection.sync().away == {str(photos / "dots"): 12, str(photos / "waves"): 12}
    assert collection.remove([photos / "dots", photos / "waves"]) == 24 and not collection.sync().away


def test_adding_the_parent_renames_no_label_and_a_known_label_is_given(default, photos, tmp_path):
    before = labels_of(default)
    new = [
        save("new/dots/a.png", 1, 90),
        save("later/2024/waves/b.png", 2, 90),
        save("loose/bricks/c.png", 0, 90),
    ]
    default.add(["new/dots", "later", new[2]])
    default.add(tmp_path)
    assert labels_of(default) == before | {str(path): path.parent.name for path in new}


def test_a_collection_that_moves_beside_other_photos_of_the_same_names_keeps_its_own(tmp_path):
    for year, first in (("2023", 0), ("2024", 50)):
        for number in range(8):
            save(f"{year}/photos/IMG_{number:04}.png", number % 2, first + number)
    before = Collection.build("2023/photos", "2023/saved").groups()
    moved = Collection(shutil.move("2023/saved", "2024"))
    assert moved.groups() == before
    assert moved.add("2024/photos").added == 8 and paths_of(moved) == on_disk("2023", "2024")


def test_a_collection_that_moves_with_its_photos_follows_them_there(default, photos, tmp_path, pictier):
    default.label("mine", photos / "dots/000.png")
    Path("disk").mkdir()
    for name in ("saved", "photos"):
        shutil.copytree(name, f"disk/{name}")
        shutil.rmtree(name)
    moved = Collection("disk/saved")
    assert paths_of(moved) == on_disk("disk")
    assert "already built" in pictier("build", "disk/photos", "disk/saved").err
    save("disk/photos/dots/new.png", 1, 90)
    assert moved.sync() == (1, 0, 0, 0, [], {})
    assert labels_of(moved)[str(tmp_path / "disk/photos/dots/000.png")] == "mine"


@pytest.mark.parametrize("by", ["category", "label"])
def test_exported_copies_never_take_the_place_of_their_originals(default, photos, by):
    default.export(photos / "sorted", by=by)
    next((photos / "sorted").glob("[!.]*")).rename(photos / "sorted" / "renamed")
    (photos / "waves").rename(photos / "zigzags")
    (photos / "dots" / "000.png").unlink()
    save(photos / "dots" / "001.png", 1, 90)
    originals = on_disk(photos) - on_disk(photos / "sorted")
    for follow in (lambda: default.add(photos), default.sync):
        follow()
        assert labels_of(default) == {path: Path(path).parent.name for path in originals}


def test_a_copy_is_recorded_and_takes_nothing_from_an_unmounted_original(default, photos):
    before, copy = labels_of(default), Path("inbox/x/000.png").absolute()
    copy.parent.mkdir(parents=True)
    shutil.copy(photos / "dots/000.png", copy)
    photos.rename("unmounted")
    assert default.add("inbox")[:2] == (0, 1)
    assert labels_of(default) == before | {str(copy): "x"}
    assert [match.distance for match in default.search(copy, 3)][1:] > [0, 0]
    assert {match.path for match in default.search(copy, 2)} == {str(copy), str(photos / "dots/000.png")}


def test_an_overwritten_file_is_shown_and_exported_as_nothing_until_a_sync(default, photos, pictier):
    changed, old = photos / "dots" / "000.png", shutil.copy(photos / "dots" / "000.png", "old.png")
    shutil.copy(photos / "waves" / "000.png", changed)
    for command in (["groups"], ["labels"], ["search", old, "-k", 35]):
        shown = pictier(command[0], "saved", *command[1:])
        assert len(shown.rows) == 35 and str(changed) not in shown.out and "pictier sync" in shown.err
    assert len(default.table()) == len(default.vectors()) == 35
    default.report("page.html")
    assert "dots/000.png" not in Path("page.html").read_text()
    assert default.export("out") == (35, 0, [str(changed)])

    default.sync()
    groups = dict(default.groups())
    assert groups[str(changed)] == groups[str(photos / "waves" / "000.png")]


def test_add_drops_deleted_files_and_lists_skipped_ones_as_they_now_are(photos):
    for name in ("repaired", "deleted", "moved"):
        (photos / "dots" / f"{name}.png").write_text(name)
    collection = Collection.build(photos, "saved")
    save(photos / "dots/repaired.png", 1, 90)
    (photos / "dots/deleted.png").unlink()
    (photos / "dots/moved.png").rename(photos / "waves/moved.png")
    gone = (photos / "dots/000.png").rename("gone.png")
    assert collection.add(photos).added == 1
    assert list(collection.skipped) == [str(photos / "waves/moved.png")]
    assert collection.search(gone)[0].distance > 0 and len(collection) == 36


def test_a_build_is_done_only_while_its_images_are_all_in_and_in_place(default, photos, pictier):
    assert "already built" in pictier("build", photos, "saved").err
    default.remove(photos / "dots/000.png")
    assert "--replace" in pictier("build", photos, "saved", fails=True).err
    default.add(photos)
    photos.rename("renamed")
    assert "pictier add" in pictier("build", "renamed", "saved", fails=True).err
    assert default.add("renamed")[:4] == (0, 36, 0, 36) and paths_of(default) == on_disk("renamed")
    assert default.sync() == (0, 0, 0, 0, [], {})


def test_what_was_removed_stays_out_until_it_is_added(default, photos):
    default.remove([photos / "dots", photos / "waves/000.png"])
    save(photos / "dots/new.png", 1, 90)
    (photos / "waves/000.png").rename(photos / "waves/moved.png")
    assert default.sync()[:4] == default.sync()[:4] == (0, 0, 0, 0) and len(default) == 23
    assert default.add(photos).added == 14 and default.sync()[:4] == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "command", [["remove"], ["add"], ["label", "x"], ["export"], ["category", "move", 0]]
)
def test_an_empty_path_is_not_the_working_folder(default, pictier, command):
    before = default.table()
    assert "A path is empty" in pictier(command[0], "saved", *command[1:], "", fails=True).err
    assert default.table().equals(before)


@pytest.mark.parametrize("step", [147, 21])
def test_a_small_start_grows_into_the_categories_of_a_whole_build(tmp_path, step):
    paths = write_folder(tmp_path / "all", list("abcde"), per_class=30)
    order = [path for seed in range(30) for path in paths[seed::30]]
    Path("first.csv").write_text("\n".join(["path", *map(str, order[:3])]))
    collection = Collection.build("first.csv", "saved")
    collection.label("mine", order[0])
    for start in range(3, 150, step):
        collection.add(order[start : start + step])
    kinds = kinds_by_category(collection).values()
    assert len(collection) == 150 and 5 <= len(kinds) <= 20 and set(map(len, kinds)) == {1}
    assert collection.vectors("category").shape != collection.vectors("object").shape  # fisher is back
    assert labels_of(collection)[str(order[0])] == "mine"


def test_a_build_after_a_few_changes_keeps_the_numbers(tmp_path):
    # With twice as many, a kind's images form subgroups, and rounding decides whether those are categories.
    paths = write_folder(tmp_path / "all", dict(zip("abcde", [15, 14, 13, 12, 12], strict=True)))
    before = dict(Collection.build("all", "saved").groups())
    for seed, path in enumerate(paths[:5]):  # the largest kind becomes the smallest
        path.unlink()
        save(f"all/e/new{seed}.png", 4, 90 + seed)
    after = dict(Collection.build("all", "saved", replace=True).groups())
    for kind in "abcde":
        old, new = (
            mode(n for path, n in own.items() if Path(path).parent.name == kind) for own in (before, after)
        )
        assert old == new


def test_a_build_decodes_each_file_once_and_a_second_one_none(photos, decoded):
    for seed in range(4):
        Image.open(photos / f"dots/00{seed}.png").resize((1700, 1300)).save(photos / f"dots/large{seed}.jpg")
    collection = Collection.build(photos, "saved")
    assert decoded == dict.fromkeys(paths_of(collection), 1)
    assert Collection.build(photos, "again").groups() == collection.groups() and set(decoded.values()) == {1}
    # With another ending it is not known by its hash, so it is described as a query is.
    Path("twin.jpg").write_bytes((photos / "dots/large0.jpg").read_bytes() + b"\0")
    assert collection.search("twin.jpg")[0].distance < 1e-3


def test_a_build_that_broke_off_goes_on_in_batches_from_where_it_was(photos, decoded, monkeypatch):
    for name, module in list(sys.modules.items()):  # each has imported its own
        if name.startswith("pictier.") and hasattr(module, "BATCH_ROWS"):
            monkeypatch.setattr(module, "BATCH_ROWS", 10)
    bow = ["descriptor@{}=bow", "{}.words=20", "{}.sample_images=8"]
    overrides, note = (
        [each.format(level) for level in ("category", "object") for each in bow],
        Ingester._store_features,
    )

    overrides.append("sample.levels=8")

    def break_off(ingester, batch, found):
        if batch[0].id >= 10:
            raise KeyboardInterrupt

    monkeypatch.setattr(Ingester, "_store_features", break_off)
    with pytest.raises(KeyboardInterrupt):
        Collection.build(photos, "saved", overrides)
    assert 20 <= len(decoded) <= 28 and not Path("saved").exists()
    monkeypatch.setattr(Ingester, "_store_features", note)
    collection = Collection.build(photos, "saved", overrides)
    assert decoded == dict.fromkeys(on_disk(photos), 1) and len(collection) == 36


def test_too_many_files_are_refused_before_any_is_read(photos, decoded, monkeypatch):
    monkeypatch.setattr("pictier.pipeline.collection.ingest.scanned_files.MAX_FILES", 20)
    with pytest.raises(PictierError, match="more than the limit of 20"):
        Collection.build(photos, "saved")
    assert not decoded and sorted(path.name for path in Path().iterdir()) == ["photos"]
