"""An export folder equals a fresh export, keeps groups whole, and takes each photo's sidecars."""

import json
import shutil
from pathlib import Path

import pytest
from file_model import drawn, tree_of
from running import parse_csv

from pictier.pipeline import Collection
from pictier.pipeline.collection.export.folder_sync import ExportFolder
from pictier.stages.errors import PictierError


def put(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    drawn(seed).save(path)
    return Path(path)


def build_pets():
    for seed in range(12):
        put(f"pets/{('cat', 'dog')[seed % 2]}/{seed}.png", seed)
    Collection.build("pets", "saved")


@pytest.fixture
def pets(prebuilt):
    return prebuilt(build_pets)


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).glob("*/*"))


def splits_in(manifest):
    return {Path(row["path"]).name: row["split"] for row in parse_csv(Path(manifest).read_text())}


@pytest.mark.parametrize("link", [False, True])
def test_a_second_export_equals_a_fresh_one_and_spares_other_files(pets, link):
    options = {"by": "label", "without_copies": True, "link": link}
    pets.export("out", **options)
    theirs = [put("out/cat/mine.png", 50), Path(shutil.copy("pets/cat/0.png", "out/dog/by hand.png"))]
    Path("pets/cat/0.png").rename("pets/cat/renamed.png")
    drawn(2).rotate(90).save("pets/cat/2.png")
    Path("pets/cat/4.png").unlink()
    pets.sync()
    pets.remove("pets/cat/6.png")
    pets.review("discard", "pets/dog/1.png")
    pets.label("bird", "pets/dog/3.png")
    assert pets.export("out", **options).removed == 5
    for path in theirs:
        path.unlink()
    for later in (options, {"by": "label"}, {"link": not link}):
        pets.export("out", **later)
        shutil.rmtree("fresh", ignore_errors=True)
        pets.export("fresh", **later)
        assert tree_of(Path("out")) == tree_of(Path("fresh"))


def test_an_export_that_broke_off_is_finished_by_the_next(pets, monkeypatch):
    pets.export("out")
    pets.label("bird", "pets/dog")
    copy, calls = shutil.copy2, iter(range(3))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(shutil, "copy2", lambda *paths: (copy(*paths), next(calls)))
        pets.export("out", by="label")
    pets.label("fish", "pets/dog")
    pets.export("out", by="label"), pets.export("fresh", by="label")
    assert tree_of(Path("out")) == tree_of(Path("fresh"))


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("edit the export", "has changed since it was exported"),
        ("lose an original", "may be its last copy"),
        ("lose the ledger", "another export"),
        ("write a manifest", "was not written by an export"),
    ],
)
def test_it_refuses_rather_than_lose_anything(pets, event, message):
    pets.export("out", by="label")
    pets.label("bird", "pets/cat/0.png")
    if event == "edit the export":
        put("out/cat/0.png", 50)
    elif event == "lose an original":
        Path("pets/cat/2.png").unlink()
    elif event == "lose the ledger":
        next(Path("saved").glob("export-*")).unlink()
    else:
        Path("out/manifest.csv").write_text("mine")
    before = tree_of(Path("out"))
    with pytest.raises(PictierError, match=message):
        pets.export("out", by="label", without_copies=True)
    assert tree_of(Path("out")) == before


def test_an_export_into_the_images_own_folder_never_takes_an_original(pets):
    before = tree_of(Path("pets"))
    pets.label("bird", "pets/cat/0.png")
    assert pets.export("pets", by="label")[:2] == (1, 11)
    put("pets/cat/new.png", 50)
    assert pets.sync()[:4] == (1, 0, 0, 0)
    pets.undo()
    pets.review("discard", "pets/dog")
    pets.export("pets", by="label")
    assert tree_of(Path("pets")).items() >= before.items() and not Path("pets/bird").exists()


def test_a_ledger_leads_nowhere_outside_its_folder(pets):
    pets.export("out", by="label")
    ledger = json.loads((file := next(Path("saved").glob("export-*"))).read_text())
    shutil.copy("pets/cat/0.png", "victim.png")
    ledger["files"] |= dict.fromkeys(
        ["../victim.png", str(Path("victim.png").absolute())], ledger["files"]["cat/0.png"]
    )
    file.write_text(json.dumps(ledger))
    assert pets.export("out", by="label").removed == 0 and Path("victim.png").exists()


def test_namesakes_are_numbered_with_one_try_each(pets, monkeypatch):
    for seed in range(20):
        put(f"pets/cat/case {seed:02}/{('image', 'IMAGE')[seed == 19]}.png", 100 + seed)
    pets.sync()
    tries, is_free_for = [], ExportFolder.is_free_for
    monkeypatch.setattr(ExportFolder, "is_free_for", lambda *given: tries.append(1) or is_free_for(*given))
    for _ in range(2):
        pets.export("out", by="label")
    assert len(tries) == 2 * 32 and len({name.lower() for name in names_in("out")}) == 32
    assert Path("out/cat/image_7.png").read_bytes() == Path("pets/cat/case 06/image.png").read_bytes()


def test_sidecars_go_with_their_photo_and_take_its_number(pets):
    sidecars = ["a.xmp", "a.jpg.xmp", "a.CR2", "a.CR2.xmp", "a.MOV", "a.jpg.supplemental-metadata.json"]
    for folder, seed in (("x", 50), ("y", 51)):
        put(f"pets/bird/{folder}/a.jpg", seed)
        for name in [*sidecars, "a.png.xmp", "ab.xmp", "a.zip"]:
            Path(f"pets/bird/{folder}/{name}").write_text(folder + name)
    put("pets/bird/z/a.png", 52)
    pets.sync()
    assert pets.export("out", by="label").written == 15
    assert {path.name: path.read_bytes() for path in Path("out/bird").iterdir()} == {
        stem + name[1:]: Path(f"pets/bird/{folder}/{name}").read_bytes()
        for folder, stem, names in [
            ("x", "a", ["a.jpg", *sidecars]),
            ("y", "a_2", ["a.jpg", *sidecars]),
            ("z", "a_3", ["a.png"]),
        ]
        for name in names
    }
    pets.review("discard", "pets/bird")
    pets.export("out", by="label")
    assert not Path("out/bird").exists()


def test_groups_are_stored_checked_and_never_divided():
    for seed in range(24):
        put(f"scans/{seed}.png", seed)
    rows = [f"scans/{seed}.png,{'ab'[seed // 3 % 2]},patient {seed // 3}" for seed in range(24)]
    Path("in.csv").write_text("\n".join(["path,label,group", *rows]))
    collection = Collection.build("in.csv", "saved")
    Path("scans/0.png").rename("scans/moved.png")
    collection.add("scans/moved.png")
    collection.export("drawn.csv")
    drawn_rows = parse_csv(Path("drawn.csv").read_text())
    assert len({(row["group"], row["split"]) for row in drawn_rows}) == 8 < len(drawn_rows)
    assert {row["group"] for row in drawn_rows} == {f"patient {n}" for n in range(8)}
    assert "test" in splits_in("drawn.csv").values()

    split = [f"scans/{seed}.png,x,{'test' if seed > 19 else 'train'}" for seed in range(1, 24)]
    Path("splits.csv").write_text("\n".join(["path,label,split", *split]))
    collection.label_from("splits.csv")
    leaks = {Path(row.path).name: row.detail for row in collection.check() if row.finding == "leak"}
    assert leaks.keys() == {"18.png", "19.png", "20.png"} and "the group patient 6" in leaks["20.png"]
    collection.export("given.csv")
    assert {name for name, own in splits_in("given.csv").items() if own == "test"} == {
        f"{n}.png" for n in range(18, 24)
    }


def test_discarding_the_test_copy_of_a_leak_leaves_the_other_in_training():
    for seed in range(8):
        put(f"data/{('train', 'test')[seed > 5]}/cat/{seed}.png", seed)
    shutil.copy("data/train/cat/0.png", leaked := "data/test/cat/leaked.png")
    (collection := Collection.build("data", "saved")).review("discard", leaked)
    for without_copies in (False, True):
        collection.export(manifest := f"{without_copies}.csv", without_copies=without_copies)
        assert splits_in(manifest) == {f"{seed}.png": ("train", "test")[seed > 5] for seed in range(8)}


def test_a_cleared_copy_leaves_the_right_file_its_label(pets):
    shutil.copy("pets/cat/0.png", "pets/dog/0.png")
    pets.sync()
    pets.label(images="pets/dog/0.png", clear=True)
    pets.export("out", by="label", without_copies=True)
    assert [name for name in names_in("out") if name.endswith("/0.png")] == ["cat/0.png"]
