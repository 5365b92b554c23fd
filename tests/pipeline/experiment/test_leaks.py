"""Copies never cross a drawn split, and whatever undermines a score travels with it."""

import html
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import QUICK, only
from scenes import scene
from synthetic import draw, write_folder


def sea(seed):
    return np.rint(np.random.default_rng(seed).normal((40, 60, 90), 1.5, (48, 64, 3))).astype(np.uint8)


def write_copies(root, pixels_of):
    """40 pictures with arbitrary labels, in five files each."""
    for number in range(40):
        (folder := root / "abcd"[number % 4]).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels_of(number))
        for copy in range(5):
            resized = pixels_of is scene and copy == 4
            (picture.resize((96, 72)) if resized else picture).save(folder / f"{number}_{copy}.png")


@pytest.mark.parametrize(
    ("pixels_of", "protocol"),
    [(scene, "seed=0"), (scene, "split.folds=3"), (scene, "dataset.leave_one_out=true"), (sea, "seed=0")],
)
def test_copies_with_arbitrary_labels_score_about_chance(runs, no_report, tmp_path, pixels_of, protocol):
    write_copies(tmp_path / "set", pixels_of)
    runs.run("--images", "set", protocol, *QUICK)
    rows = runs.results()
    assert np.mean([float(row["classification_f"]) for row in rows]) < 0.45
    assert all("160 images repeat another" in row["caveats"] for row in rows)
    for run in runs.logged("stage", stage="split"):
        split = runs.table(run.info.run_id, "split.csv")
        assert len({(row["path"].partition("_")[0], row["split"]) for row in split}) == 40


def test_a_given_split_is_kept_and_also_scored_without_its_copies(runs, no_report, tmp_path):
    write_folder(tmp_path / "set" / "train", ["a", "b"], per_class=6)
    shutil.copytree("set/train", "set/test")
    for kind, wrong in enumerate("ba"):
        Image.fromarray(draw(kind, 50)).save(f"set/test/{wrong}/new.png")
    runs.run("--images", "set", *QUICK)
    for row in runs.results():
        assert (row["n_test"], row["n_test_with_copy"]) == ("14", "12")
        assert float(row["classification_f"]) == pytest.approx(12 / 14)
        assert float(row["classification_f_without_copies"]) == 0


def test_validation_images_copied_from_training_do_not_vote_for_themselves(runs, no_report, tmp_path):
    write_copies(tmp_path / "all", scene)
    for path in Path("all").glob("*/*_0.png"):
        number = int(path.name.partition("_")[0])
        for side in ["train", "val"] if number < 12 else ["train"] if number < 32 else ["test"]:
            Path("set", side, path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("set", side, path.parent.name))
    runs.run("--images", "set", "index.k=1", "index.radii=[99]", "evaluate.select_by=classification_f")
    row = only(runs.results(), method="two_level")
    assert float(row["validation_f"]) < 0.6
    assert "copies of 12 validation images" in row["caveats"]


def test_caveats_are_on_the_page_in_the_summary_and_in_mlflow(runs, pictier, tmp_path):
    for side, seeds in (("train", range(20)), ("test", range(19, 39))):
        for kind in range(2):
            Path("set", side, str(kind)).mkdir(parents=True)
            for seed in seeds:
                Image.fromarray(draw(kind, seed, (40, 40 + 20 * kind))).save(f"set/{side}/{kind}/{seed}.png")
    runs.run("--images", "set", *QUICK)
    Path("set/train/0/bad.jpg").write_text("hello")  # it changes no result's key
    printed = runs.run("--images", "set", *QUICK).out
    report = Path(printed.partition("Report: ")[2].splitlines()[0])
    places = [
        printed,
        html.unescape(report.read_text()),
        report.with_name("summary.md").read_text(),
        pictier("results", "--runs-dir", runs.folder, "--summary").out,
        *(run.data.tags["caveats"] for run in runs.logged("result")),
    ]
    for caveat in (
        "copies of 2 test images",
        "Skipped 1 file",
        "gives its labels away",
        "50 validation images",
    ):
        assert all(caveat in place for place in places), caveat


def test_one_class_is_named_and_not_scored(runs, no_report, tmp_path):
    write_folder(tmp_path / "set", ["cats"])
    runs.run("--images", "set", *QUICK)
    (row,) = runs.results()
    assert "only one class, 'cats'" in row["caveats"]
    assert row["classification_f"] == row["harmonic_f"] == ""


def test_a_class_that_only_the_test_split_has_is_named(runs, no_report, tmp_path):
    write_folder(tmp_path / "set" / "train", ["a", "b"], per_class=4)
    for path in write_folder(tmp_path / "set" / "test", ["a", "b", "c"], per_class=6):
        if int(path.stem) < 4:
            path.unlink()
    runs.run("--images", "set", *QUICK)
    assert all("can never be predicted: 'c'" in row["caveats"] for row in runs.results())


def test_splits_that_are_laid_out_differently_are_named(runs, no_report, tmp_path):
    for path in write_folder(tmp_path / "drawn", ["a", "b"], per_class=6):
        folder = f"set/train/{path.parent.name}/images" if int(path.stem) < 4 else "set/val/batch/images"
        Path(folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"{folder}/{path.parent.name}{path.name}")
    runs.run("--images", "set", *QUICK)
    assert all("laid out alike?" in row["caveats"] for row in runs.results())
