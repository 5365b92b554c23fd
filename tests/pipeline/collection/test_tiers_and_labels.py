"""Tiers and few labels through the commands, under the default settings."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score
from synthetic import draw, write_families, write_folder

from pictier.pipeline import Collection


@pytest.fixture
def built(pictier, tmp_path):
    write_families(tmp_path / "families")
    assert "groups --tier N" in pictier("build", "families", "saved").err
    return Collection("saved")


def tiers_by_path(collection):
    tiers = [dict(collection.groups(tier)) for tier in range(len(collection.tiers))]
    return {path: tuple(tier[path] for tier in tiers) for path in tiers[0]}


def test_each_depth_of_folders_is_a_tier(pictier, tmp_path):
    write_families(tmp_path / "families", per_kind=24)
    built = Collection.build("families", "saved", ["descriptor@category=gist"])
    scores = []
    for tier in range(len(built.tiers)):
        rows = pictier("groups", "saved", "--tier", tier).rows
        folders, found = [Path(row["path"]).parts[-3:-1] for row in rows], [row["category"] for row in rows]
        sizes = pictier("category", "saved", "--tier", tier).rows
        assert {row["category"]: int(row["images"]) for row in sizes} == Counter(found)
        scores.append([adjusted_rand_score(truth, found) for truth in zip(*folders, strict=True)])
    assert scores[0][0] == 1 and max(fine for _, fine in scores) > 0.8
    assert built.groups() == built.groups(built.default_tier)
    assert "Choose from: 0 (3 categories)" in pictier("groups", "saved", "--tier", 9, fails=True).err
    assert "default tier" in pictier("category", "saved", "merge", 0, 1, "--tier", 0, fails=True).err
    pictier("export", "saved", "out", "--tier", 0)
    assert len(list(Path("out").iterdir())) == 3


def test_added_images_get_a_place_in_every_tier_and_removed_numbers_stay_unused(built, tmp_path):
    before = tiers_by_path(built)
    alike = write_families(tmp_path / "more", per_kind=1, first_seed=50)
    strange = write_folder(tmp_path / "other", list("abcd"))[36:]
    Image.new("RGB", (9, 9)).save(blank := tmp_path / "blank.png")
    built.add([*alike, *strange, blank])
    after = tiers_by_path(Collection("saved"))
    assert before.items() <= after.items()
    assert all(after[str(path)] in before.values() for path in alike)
    used = [set(numbers) for numbers in zip(*before.values(), strict=True)]
    for path in [*strange, blank]:
        assert not any(number in tier for number, tier in zip(after[str(path)], used, strict=True))

    built.remove([*strange, blank])
    built.add(blank)
    again = tiers_by_path(built)[str(blank)]
    assert all(new > max(old) for new, old in zip(again, zip(*after.values(), strict=True), strict=True))


def test_one_label_a_class_labels_the_whole_collection(pictier, photos):
    pictier("build", photos, "saved", "dataset.label_depth=0")
    said = pictier("classify", "saved", photos / "dots")
    assert "No image in the collection has a label" in said.err
    assert {(row["label"], row["confidence"]) for row in said.rows} == {("", "")}

    lines = [f"{folder / '000.png'},{folder.name}" for folder in photos.iterdir()]
    Path("few.csv").write_text("\n".join(["path,label", *lines]))
    pictier("add", "saved", photos, "--labels", "few.csv")
    rows = pictier("classify", "saved", photos).rows
    assert list(rows[0]) == ["query", "label", "category", "confidence"]
    assert [row["label"] for row in rows] == [Path(row["query"]).parent.name for row in rows]
    assert all(1 / 3 < float(row["confidence"]) < 0.9 for row in rows)


def test_a_blank_label_never_spreads_to_photos_yet_every_query_gets_an_answer(photos):
    Image.new("RGB", (9, 9)).save(photos / "blank.png")
    Path("few.csv").write_text(f"path,label\n{photos / 'blank.png'},blank\n{photos / 'dots/000.png'},dots")
    collection = Collection.build(photos, "saved", labels="few.csv")
    labels = {Path(found.query).parent.name: found.label for found in collection.classify(photos)}
    assert labels == {"photos": "blank", "bricks": "dots", "dots": "dots", "waves": "dots"}

    shutil.move(photos / "blank.png", "blank.png")
    Image.fromarray(draw(1, 99)).save("query.png")
    blank, photo = Collection.build(photos, "plain").classify(["blank.png", "query.png"])
    assert (
        blank.label and blank.confidence < 1 / 3 and (photo.label, photo.confidence > 0.9) == ("dots", True)
    )
