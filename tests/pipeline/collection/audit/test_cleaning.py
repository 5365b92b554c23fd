"""`copies`, `check`, `pick`, `review` and `export --without-copies`, under the default settings."""

import filecmp
import os
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from edits import photograph
from PIL import Image
from running import QUICK, parse_csv

from pictier.pipeline import Collection
from pictier.pipeline.app import map_layout, offline_page
from pictier.pipeline.collection.audit import diverse_subset, duplicate_scan, findings
from pictier.pipeline.collection.audit.findings import _in_batches
from pictier.pipeline.model import measurements
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.hashing import file_digest

SETS = [
    {
        "train/photos/0.png": "identical",
        "train/photos/0 again.png": "identical",
        "train/photos/0 grey.jpg": "variant",
    },
    {"train/photos/1.png": "copy", "test/photos/leaked.jpg": "copy"},
    {"train/photos/2.png": "copy", "train/dots/2 small.jpg": "copy"},
    {"train/photos/3.png": "variant", "train/photos/3 later.png": "variant"},
]


def short(path):
    return os.path.relpath(path, "data")


def sets_of(rows):
    sets = {}
    for row in rows:
        sets.setdefault(row.set, []).append((short(row.path), row.kind))
    return list(sets.values())


def listed(sets):
    return [list(own.items()) for own in sets]


def found(collection):
    return {(short(row.path), row.finding) for row in collection.check() if row.finding != "outlier"}


def test_copies_are_listed_with_their_sizes_and_what_differs(untidy, pictier):
    rows = pictier("copies", "saved").rows
    assert list(rows[0]) == ["set", "path", "kind", "keep", "width", "height", "bytes", "differs"]
    differences = ["", "", "grey", "", "mirrored, cropped", "", "smaller", "", "a detail differs"]
    assert [row["differs"] for row in rows] == differences
    for row in rows:
        size = [*Image.open(row["path"]).size, Path(row["path"]).stat().st_size]
        assert [int(row[name]) for name in ("width", "height", "bytes")] == size
    assert sets_of(untidy.copies()) == listed(SETS)
    assert [Path(row.path).name for row in untidy.copies() if not row.keep] == ["0 again.png", "leaked.jpg"]


def test_the_frames_of_a_pan_are_listed_only_on_request(untidy):
    for left in (0, 30):
        photograph(50, (320, 240)).crop((left, 10, left + 260, 230)).save(f"data/train/photos/pan {left}.png")
    untidy.sync()
    assert sets_of(untidy.copies()) == listed(SETS)
    similar = [dict(own) for own in sets_of(untidy.copies(similar=True))]
    assert {"train/photos/pan 0.png": "similar", "train/photos/pan 30.png": "similar"} in similar


def test_check_finds_each_fault_the_worst_first(untidy, pictier):
    assert found(untidy) == {
        ("test/photos/leaked.jpg", "leak"),
        ("train/photos/1.png", "leak"),
        ("train/photos/2.png", "conflicting_labels"),
        ("train/dots/2 small.jpg", "conflicting_labels"),
        ("train/dots/2 small.jpg", "wrong_label"),
        ("train/dashes/misfiled.png", "wrong_label"),
        ("train/photos/blurred.png", "blurred"),
        ("train/photos/blank.png", "blank"),
    }
    rows = pictier("check", "saved").rows
    scores = [float(row["score"]) for row in rows]
    assert list(rows[0]) == ["path", "finding", "score", "detail"] and scores == sorted(scores, reverse=True)
    details = {Path(row["path"]).name: row["detail"] for row in rows}
    assert details["misfiled.png"] == "labelled dashes, but looks like dots"
    assert (
        details["leaked.jpg"]
        == f"in test, with a copy in train: {Path('data/train/photos/1.png').absolute()}"
    )


def test_only_new_pictures_are_looked_at_and_the_answers_follow_the_files(untidy, decoded):
    untidy.copies()
    decoded.clear()
    assert sets_of(Collection("saved").copies()) == listed(SETS) and untidy.check() and not decoded
    photograph(5, (128, 96)).rotate(180).save("data/train/photos/5 turned.jpg", quality=92)
    for number in range(30):
        shutil.copy("data/train/photos/6.png", f"data/train/photos/6 ({number}).png")
    untidy.sync()
    decoded.clear()
    assert sorted(map(len, sets_of(untidy.copies()))) == [2, 2, 2, 2, 3, 31]
    assert {Path(path).name for path in decoded} == {"5.png", "5 turned.jpg"}

    # A deleted file is never the one to keep, and a changed one is no longer a copy.
    Path("data/train/photos/0.png").unlink()
    photograph(40).save("data/train/photos/1.png")
    for _ in range(2):
        sets = [[path for path, _ in own] for own in sets_of(untidy.copies())]
        assert ["train/photos/0 again.png", "train/photos/0 grey.jpg"] in sets and len(sets) == 5
        untidy.sync()


def test_a_large_file_is_decoded_once_for_its_vectors_the_scan_and_the_report(untidy, decoded, monkeypatch):
    def measured():
        untidy.copies()
        with closing(sqlite3.connect("saved/inspections.sqlite")) as database:
            return list(database.execute("SELECT * FROM measured JOIN signatures USING (id)"))

    untidy.copies()
    monkeypatch.setattr(measurements, "_LARGE_FILE_BYTES", 1000)
    # The scan halves a JPEG of 900 rows and the descriptors do not, so they can't share its pixels.
    for seed, name, size in [(60, "a.jpg", 1000), (61, "b.png", 900), (62, "c.jpg", 900)]:
        photograph(seed, (200, 200)).resize((size, size)).save(f"data/train/photos/{name}")
    decoded.clear()
    untidy.sync()
    early = measured()
    assert {Path(path).name: count for path, count in decoded.items()} == {"a.jpg": 1, "b.png": 1, "c.jpg": 2}

    monkeypatch.setattr(offline_page, "_FEW_PICTURES", 0)
    decoded.clear()
    untidy.report("page.html")
    assert {"a.jpg", "b.png", "c.jpg"} & {Path(path).name for path in decoded} == {"c.jpg"}

    Path("saved/inspections.sqlite").unlink()
    user_cache().prune()
    assert measured() == early


def test_check_and_report_compute_again_only_what_has_changed(untidy, decoded, monkeypatch):
    monkeypatch.setattr(secrets, "token_urlsafe", lambda *_: "nonce")
    before = untidy.check()
    untidy.report("first.html")
    decoded.clear()
    with monkeypatch.context() as patch:
        for module, name in [
            (findings, "find_label_errors"),
            (findings, "ExactIndex"),
            (diverse_subset, "representatives"),
            (map_layout, "map_positions"),
            (offline_page, "fused_search"),
        ]:
            patch.setattr(module, name, lambda *_, **__: pytest.fail("computed again"))
        assert untidy.check() == before
        untidy.report("second.html")
    assert filecmp.cmp("first.html", "second.html", shallow=False) and not decoded

    untidy.label("dots", "data/train/dashes/misfiled.png")
    assert ("train/dashes/misfiled.png", "wrong_label") not in found(untidy)
    after = untidy.check()
    user_cache().prune()
    assert untidy.check() == after


def test_damaged_inspections_are_made_again_and_a_read_only_collection_is_not_written(untidy, monkeypatch):
    untidy.copies()
    stored = Path("saved/inspections.sqlite")
    digest = file_digest(Path("data/train/photos/1.png")).encode()
    for damaged in (b"nonsense" * 999, stored.read_bytes().replace(digest, digest[::-1])):
        stored.write_bytes(damaged)
        assert sets_of(untidy.copies()) == listed(SETS)
    stored.unlink()
    monkeypatch.setattr(os, "access", lambda path, _: "saved" not in Path(path).parts)
    assert sets_of(untidy.copies()) == listed(SETS) and not stored.exists()


def test_decisions_are_stored_outlast_a_move_and_a_rebuild_and_are_undone(untidy, pictier):
    before = untidy.copies(), untidy.check()
    decisions = [
        ["keep", "data/train/photos/0 again.png"],
        ["keep", "data/train/photos/0 grey.jpg"],
        ["separate", "data/test/photos/leaked.jpg"],
        ["discard", "data/train/photos/2.png", "data/train/photos/blank.png"],
        ["dismiss", "data/train/dashes", "--finding", "blurred"],
        ["dismiss", "data/train/photos/blurred.png"],
    ]
    for arguments in decisions:
        pictier("review", "saved", *arguments)
    assert [own[0][0] for own in sets_of(untidy.copies())] == [
        "train/photos/0 grey.jpg",
        "train/dots/2 small.jpg",
        "train/photos/3.png",
    ]
    left = {("train/dashes/misfiled.png", "wrong_label"), ("train/dots/2 small.jpg", "wrong_label")}
    assert found(untidy) == left
    untidy.export("out")
    assert len(list(Path("out").glob("*/*"))) == len(untidy) - 2
    assert (
        "--finding can only be used with dismiss"
        in pictier("review", "saved", "keep", "data", "--finding", "dark", fails=True).err
    )

    shutil.copytree("saved", "undone")
    for _ in decisions:
        Collection("undone").undo()
    assert (Collection("undone").copies(), Collection("undone").check()) == before
    Path("data/train/photos/0 grey.jpg").rename("data/train/photos/moved.jpg")
    Collection.build("data", "saved", replace=True)
    assert sets_of(untidy.copies())[0][0][0] == "train/photos/moved.jpg" and found(untidy) == left


def test_an_export_without_copies_runs_with_no_leak_and_touches_no_file(untidy, pictier, runs, no_report):
    files = {path: file_digest(path) for path in Path("data").rglob("*.*")}
    untidy.label("mine", "data/train/photos/0 grey.jpg")
    untidy.export("clean")
    for _ in range(2):
        pictier("export", "saved", "clean", "--by", "label", "--without-copies")
    (manifest,) = Path("clean").glob("*.csv")
    rows = parse_csv(manifest.read_text())
    exported = {file_digest(Path("clean", row["path"])): row for row in rows}
    # The variants stay, and so does the small copy, which has another label.
    assert exported.keys() == set(files.values()) - {files[Path("data/test/photos/leaked.jpg")]}
    assert len(rows) == len(exported) == len(list(Path("clean").glob("*/*")))
    assert exported[files[Path("data/train/photos/1.png")]]["split"] == "test"
    assert {"photos/0.png", "mine/0 grey.jpg"} <= {row["path"] for row in rows}

    pictier("export", "saved", "all.csv")
    thorough = "dataset.edited_copies=true"
    for images in (manifest, "all.csv", "data"):
        runs.run("--images", images, *QUICK, thorough, "evaluate.methods=[flat]")
    leaks = {row["dataset"].split("-")[0]: row["n_test_with_copy"] for row in runs.results()}
    assert leaks == {"manifest": "0", "all": "0", "data": "1"}
    assert {path: file_digest(path) for path in Path("data").rglob("*.*")} == files

    assert "overwrites nothing" in pictier("export", "saved", "all.csv", "--without-copies", fails=True).err


def test_a_tables_splits_leak_and_without_any_they_are_drawn(untidy):
    shutil.copytree("data/train", "flat")
    paths = sorted(Path("flat").rglob("*.*"))
    lines = [f"{path},{path.parent.name},{'val' if 'grey' in path.name else 'train'}\n" for path in paths]
    Path("list.csv").write_text("path,label,split\n" + "".join(lines))
    leaks = {
        Path(row.path).name for row in Collection.build("list.csv", "listed").check() if row.finding == "leak"
    }
    assert leaks == {"0.png", "0 again.png", "0 grey.jpg"}

    (plain := Collection.build("flat", "plain")).export("drawn.csv")
    splits = {row["path"]: row["split"] for row in parse_csv(Path("drawn.csv").read_text())}
    assert set(splits.values()) == {"train", "validation", "test"}
    assert len({(row.set, splits[row.path]) for row in plain.copies()}) == 3


def test_picks_cover_the_categories_with_no_copies_and_label_the_rest(untidy, pictier):
    categories = dict(untidy.groups())
    rows = pictier("pick", "saved", "-n", len(set(categories.values()))).rows
    assert list(rows[0]) == ["path", "why"] and {categories[row["path"]] for row in rows} == set(
        categories.values()
    )
    everything = pictier("pick", "saved", "-n", 999)
    assert len(everything.rows) == len(untidy) - 3 and "only" in everything.err
    untidy.label("seen", [row["path"] for row in rows])
    assert not {pick.path for pick in untidy.pick(10)} & {row["path"] for row in rows}
    assert "1 or more" in pictier("pick", "saved", "-n", 0, fails=True).err


def test_too_many_images_are_refused_before_any_is_read(untidy, pictier, decoded, monkeypatch):
    monkeypatch.setattr(duplicate_scan, "MAX_SCANNED_FILES", 10)
    assert "10 images at most" in pictier("copies", "saved", fails=True).err and not decoded


def test_a_discarded_image_stays_so_after_a_time_away_and_lends_no_label(untidy):
    untidy.label("wrong", "data/train/photos/0 grey.jpg")
    untidy.review(
        "discard", ["data/train/photos/0 grey.jpg", "data/train/dots/5.png", "data/train/dots/6.png"]
    )
    untidy.remove("data/train/dots/5.png")
    Path("data/train/dots/6.png").rename("away.png")
    assert untidy.sync().deleted == 1
    Path("away.png").rename("data/train/dots/6.png")
    assert untidy.add("data").added == 2
    untidy.export("out.csv", without_copies=True)
    labels = {short(row["path"]): row["label"] for row in parse_csv(Path("out.csv").read_text())}
    assert labels["train/photos/0.png"] == "photos" and not labels.keys() & {
        "train/dots/5.png",
        "train/dots/6.png",
    }


def test_undoing_a_regroup_takes_back_its_setting(untidy):
    before = untidy.tiers[untidy.default_tier]
    untidy.regroup(categories=12)
    untidy.undo()
    untidy.regroup()
    assert untidy.tiers[untidy.default_tier] == before < 12


def test_small_classes_are_judged_whole_among_many_labels(monkeypatch):
    monkeypatch.setattr("pictier.pipeline.collection.audit.findings._LABELS_AT_ONCE", 20)
    keys = [(n, label) for n, label in enumerate("a" * 50 + "b" * 9 + "c" * 5)]
    batches = _in_batches(keys)
    assert sorted(key for batch in batches for key in batch) == keys
    assert [sum(any(own == label for _, own in batch) for batch in batches) for label in "abc"] == [4, 1, 1]
