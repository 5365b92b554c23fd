"""Labels and decisions stay with their picture and their file, under the default settings."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from edits import EDITS, photograph, saved, screenshot
from file_model import check_sequence, write_start
from PIL import Image, ImageDraw
from stored import labels_of

from pictier.pipeline import Collection
from pictier.pipeline.collection.ingest.identity import same_files
from pictier.pipeline.collection.storage.schema import FormerFileRow, review_of
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.model import extractor
from pictier.stages.explore.edit_detection import Preview, preview_of
from pictier.stages.extract import TemporarilyUnreadable

ALBUM = Path("album")


def put(name, seed, **options):
    (path := (ALBUM / name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    photograph(seed, (128, 96)).save(path, **options)
    return path


def build_album():
    for seed in range(8):
        put(f"{seed}.png", seed)
    Collection.build(ALBUM, "saved")


@pytest.fixture
def album(prebuilt):
    """Eight photos, of which 0.png is labelled, 1.png discarded and 2.png removed."""
    collection = prebuilt(build_album)
    collection.label("mine", ALBUM / "0.png")
    collection.review("discard", ALBUM / "1.png")
    collection.remove(ALBUM / "2.png")
    return collection


def work(collection):
    """The label or the discard of each file that has one, and None for each that is left out."""
    entries = Storage(collection.path).read(lambda snapshot: list(snapshot.catalogue.entries()))
    found = dict.fromkeys(path.name for path in ALBUM.rglob("*.*")) | {
        Path(file.path).name: "discarded" if review_of(file).is_discarded else picture.label or ""
        for file, picture in entries
    }
    return {name: own for name, own in found.items() if own != ""}


AS_GIVEN = {"0.png": "mine", "1.png": "discarded", "2.png": None}


def follow(collection, command):
    collection.sync() if command == "sync" else Collection.build(ALBUM, "saved", replace=True)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PICTIER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return write_start(tmp_path_factory.mktemp("start"))


@pytest.mark.parametrize("first", [0, 12, 660])  # 668 undoes a decision on a file that is away
@pytest.mark.slow
def test_any_sequence_of_file_operations_and_commands_does_what_a_person_expects(start, tmp_path, first):
    counts = Counter()
    for seed in range(first, first + 12):
        check_sequence(start, tmp_path / str(seed), seed, counts)
    assert counts["labels"] > counts["unclear labels"] and counts["decisions"] > counts["unclear decisions"]


@pytest.mark.parametrize("command", ["sync", "replace"])
def test_a_name_that_is_used_again_takes_no_work_and_the_old_photo_keeps_it(album, command):
    Path("archive").mkdir()
    for number in range(3):
        (ALBUM / f"{number}.png").rename(f"archive/old {number}.png")
        put(f"{number}.png", 100 + number)
    follow(album, command)
    assert work(album) == {}
    shutil.move("archive", ALBUM)
    follow(album, command)
    assert work(album) == {f"old {name}": own for name, own in AS_GIVEN.items()}


def test_work_outlasts_one_edit_after_another_and_is_still_undone(album):
    random = np.random.default_rng(0)
    for name in ["turned 90°", "cropped to 90%", "a watermark", "brighter", "tilted 8°", "half size"]:
        for path in (ALBUM / name for name in AS_GIVEN):
            EDITS[name](Image.open(path), random).save(path)
        assert album.sync()[:4] == (0, 2, 0, 0) and work(album) == AS_GIVEN, name
    album.undo(), album.undo()
    assert work(album) == {"2.png": None}


@pytest.mark.parametrize("command", ["sync", "replace"])
def test_a_file_that_is_moved_and_saved_again_at_once_is_the_same(album, command):
    (ALBUM / "later").mkdir()
    for name in AS_GIVEN:
        Image.open(ALBUM / name).save(ALBUM / f"later/new {name}.jpg", quality=85)
        (ALBUM / name).unlink()
    follow(album, command)
    assert work(album) == {f"new {name}.jpg": own for name, own in AS_GIVEN.items()}


def test_add_finds_a_retagged_file_that_has_left_another_folder(album):
    Path("inbox").mkdir()
    Image.open(ALBUM / "0.png").save("inbox/tagged.png", dpi=(300, 300))
    (ALBUM / "0.png").unlink()
    album.add("inbox")
    assert work(album) == {"tagged.png": "mine", "1.png": "discarded", "2.png": None}


def test_a_better_version_is_not_discarded_for_the_one_that_it_replaces(album):
    photograph(1, (128, 96)).resize((256, 192)).save(ALBUM / "large.png")
    (ALBUM / "1.png").unlink()
    album.sync()
    assert "large.png" not in work(album)


def test_among_pages_of_one_layout_another_page_is_no_edit():
    ALBUM.mkdir()
    for seed in range(5):
        screenshot(seed).save(ALBUM / f"{seed}.png")
    (collection := Collection.build(ALBUM, "saved")).label("mine", [ALBUM / "0.png", ALBUM / "1.png"])
    screenshot(7).save(ALBUM / "0.png")
    saved(screenshot(1)).save(ALBUM / "1.png")
    collection.sync()
    assert work(collection) == {"1.png": "mine"}


def product(colour, scale=1):
    """One shaded shape on a white ground."""
    mask = Image.new("L", (240, 180))
    corners = np.array([(-50, -45), (-10, -45), (-5, 10), (60, 25), (60, 45), (-50, 45)]) * scale + (120, 90)
    ImageDraw.Draw(mask).polygon(list(map(tuple, corners)), 255)
    shading = np.asarray(photograph(0, mask.size).convert("L"))[..., None] / 500 + 0.7
    return Image.composite(
        Image.fromarray(np.uint8(shading * colour)), Image.new("RGB", mask.size, "white"), mask
    )


def is_edit(*pictures):
    old, new = (Preview(preview_of(np.asarray(each), np.array(each.size))) for each in pictures)
    return old.is_edited_into(new)


def test_a_product_of_other_proportions_or_shot_from_nearer_is_no_edit_of_it():
    red = product((170, 40, 40))
    assert is_edit(red, red.crop((20, 10, 220, 160)).resize((160, 120)))
    assert is_edit(red, red.rotate(6, Image.Resampling.BICUBIC, fillcolor="white"))
    assert not is_edit(red, red.crop((0, 20, 240, 160)).resize((200, 150)))
    assert not is_edit(red, product((170, 40, 40), 1.1))


def test_a_product_in_another_colour_is_no_edit_of_it():
    red, random = product((170, 40, 40)), np.random.default_rng(0)
    for name in ("brighter", "grey", "tinted", "mirrored", "cropped to 90%", "JPEG quality 20"):
        assert is_edit(red, saved(EDITS[name](red, random))), name
    for colour in [(40, 40, 170), (150, 100, 40), (30, 30, 30)]:
        assert not is_edit(red, product(colour)), colour
        assert not is_edit(red, product(colour, 1.1)), colour


def test_a_restored_original_has_the_label_that_its_edit_had_last(album):
    original = (ALBUM / "0.png").read_bytes()
    Image.open(ALBUM / "0.png").rotate(180).save(ALBUM / "0.png")
    album.label("later", ALBUM / "0.png")
    (ALBUM / "0.png").write_bytes(original)
    album.sync()
    assert work(album)["0.png"] == "later"


@pytest.mark.parametrize("command", [["label", "new"], ["review", "discard"], ["remove"]])
def test_a_path_stands_for_what_it_holds_now(album, pictier, command):
    (ALBUM / "3.png").rename(ALBUM / "moved.png")
    put("3.png", 100)
    assert "synced first" in pictier(command[0], "saved", *command[1:], ALBUM / "3.png").err
    album.sync()
    assert work(album) == AS_GIVEN | {"3.png": {"label": "new", "review": "discarded"}.get(command[0])}


@pytest.mark.parametrize("touched", ["1.png", "twin.png"])
@pytest.mark.parametrize("event", ["move", "delete", "away"])
def test_a_discard_stays_with_its_one_of_two_identical_files(album, touched, event):
    shutil.copy(ALBUM / "1.png", ALBUM / "twin.png")
    album.sync()
    name = {"move": "moved.png", "away": touched}.get(event)
    (ALBUM / touched).rename(ALBUM / "moved.png" if event == "move" else "away.png")
    album.sync()
    if event == "away":
        Path("away.png").rename(ALBUM / touched)
        album.sync()
    discarded = [own for own, decision in work(album).items() if decision == "discarded"]
    assert discarded == (["1.png"] if touched == "twin.png" else [name] if name else [])


@pytest.mark.parametrize("event", ["rename onto it", "link to it", "rename both"])
def test_a_picture_stays_in_when_it_is_unclear_which_file_is_left(album, event):
    twin = Path(shutil.copy(ALBUM / "1.png", ALBUM / "twin.png"))
    album.sync()
    if event == "rename onto it":
        twin.replace(ALBUM / "1.png")
    elif event == "link to it":
        twin.unlink()
        twin.symlink_to("1.png")
    else:
        twin.rename(ALBUM / "x.png"), (ALBUM / "1.png").rename(ALBUM / "y.png")
    album.sync()
    assert work(album) == {"0.png": "mine", "2.png": None} | ({"twin.png": None} if twin.exists() else {})


def test_identical_files_that_are_renamed_in_their_own_folders_keep_their_decisions(album):
    twin = put("best/1.png", 1)
    album.sync()
    twin.rename(twin.with_name("x.png")), (ALBUM / "1.png").rename(ALBUM / "y.png")
    assert album.sync().moved == 2 and work(album) == {"0.png": "mine", "y.png": "discarded", "2.png": None}


def test_a_copy_that_is_replaced_by_a_link_is_as_if_it_had_always_been_one(album):
    Image.open(ALBUM / "3.png").resize((64, 48)).save(small := ALBUM / "0 small.png")
    shutil.copy(ALBUM / "3.png", same := ALBUM / "0 same.png")
    album.sync()
    for path in (small, same):
        path.unlink()
        path.symlink_to("3.png")
    assert album.sync().deleted == 2 and not album.copies()
    assert {Path(path).name for path in album.skipped} == {small.name, same.name}


@pytest.mark.parametrize("is_back", [True, False])
def test_an_undo_reaches_a_file_that_has_been_away(album, is_back):
    album.category.move("new", ALBUM / "3.png")
    before = dict(album.groups())
    ALBUM.with_name("away").mkdir()
    for name in ("0.png", "1.png", "3.png"):
        (ALBUM / name).rename(f"away/{name}")
    album.sync()
    for _ in range(0 if is_back else 3):
        album.undo()
    shutil.copytree("away", ALBUM, dirs_exist_ok=True)
    album.sync()
    for _ in range(3 if is_back else 0):
        album.undo()
    moved = str((ALBUM / "3.png").absolute())
    assert work(album) == {"2.png": None} and dict(album.groups())[moved] != before[moved]


def test_what_was_removed_stays_out_of_a_new_build_and_of_a_renamed_folder(album):
    put("trip/a.png", 20), put("trip/b.png", 21)
    album.sync()
    album.remove(ALBUM / "trip")
    assert len(Collection.build(ALBUM, "saved", replace=True)) == 7
    (ALBUM / "trip").rename(ALBUM / "journey")
    assert album.sync()[:4] == (0, 0, 0, 0) and len(album) == 7
    assert album.add(ALBUM).added == 3


def test_an_image_that_failed_for_a_passing_cause_is_tried_again(album, monkeypatch):
    def fail(*_):
        raise TemporarilyUnreadable("there is not enough memory")

    put("new.png", 20)
    with monkeypatch.context() as patch:
        patch.setattr(extractor, "inspect_and_load", fail)
        assert len(album.sync().skipped) == 1
    assert album.sync().new == 1 and not album.skipped


def test_clearing_a_wrongly_filed_copy_spares_the_right_file(album):
    right, wrong = put("cat/a.png", 20), put("dog/a.png", 20)
    album.sync()
    album.label(images=wrong, clear=True)
    for _ in range(2):
        assert [labels_of(album)[str(path)] for path in (right, wrong)] == ["cat", None]
        album.add(ALBUM)
    album.label("lynx", right)
    assert labels_of(album)[str(wrong)] == "lynx"
    album.undo(), album.undo()
    assert [labels_of(album)[str(path)] for path in (right, wrong)] == ["cat", "dog"]


def test_many_identical_files_are_told_apart_by_their_folders():
    former = [FormerFileRow(n, f"/old/{n}/frame.png", 0, 0, review=str(n), left_at=1) for n in range(20_000)]
    pairs = same_files([f"/new/{n}/frame.png" for n in range(20_000)], former[::-1], [], 1)
    assert pairs == {f"/new/{row.id}/frame.png": row for row in former}


def flip(text):
    data = bytearray((file := Path("saved/catalogue.sqlite")).read_bytes())
    data[data.index(text)] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("damaged", "said", "lost"),
    [
        (b"labelling 1", "1 record, each with a step to undo", None),
        (b'"next_picture"', "None of your work was lost", None),
        (b"mineuser", "a picture's label", "0.png"),
        (b'"is_discarded"', "the decisions on a file", "1.png"),
    ],
)
def test_a_damaged_row_costs_only_itself(album, pictier, damaged, said, lost):
    with closing(sqlite3.connect("saved/catalogue.sqlite")) as database:
        database.execute("VACUUM")  # so that no free page has an old copy of the text
    flip(damaged)
    assert "--replace" in pictier("groups", "saved", fails=True).err
    assert said in pictier("build", ALBUM, "saved", "--replace").err
    assert work(album) == {name: own for name, own in AS_GIVEN.items() if name != lost}


def test_a_bad_page_costs_only_its_own_rows(album, pictier):
    for number in range(150):
        shutil.copy(ALBUM / "3.png", ALBUM / f"copy {number:03}.png")
    album.sync()
    album.review("discard", sorted(ALBUM.glob("copy*")))
    data = bytearray((file := Path("saved/catalogue.sqlite")).read_bytes())
    start = data.index(b"copy 070.png\x03") // 4096 * 4096
    on_the_page = data[start : start + 4096].count(b"is_discarded")
    data[start : start + 4096] = bytes(4096)
    file.write_bytes(data)
    assert "an unknown number" in pictier("build", ALBUM, "saved", "--replace").err
    assert on_the_page and Counter(work(album).values()) == {
        "discarded": 151 - on_the_page,
        "mine": 1,
        None: 1,
    }
