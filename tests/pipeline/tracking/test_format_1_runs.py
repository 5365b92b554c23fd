"""A runs folder that the first release made from synthetic images, and what it printed. Never remake it."""

import shutil
import tarfile
from pathlib import Path

import pytest
from running import QUICK, only, parse_csv
from stored import settings_of

from pictier.pipeline import Collection
from pictier.pipeline.tracking.store import Store

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"
PRINTED = parse_csv((FIXTURE / "results.csv").read_text())


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with tarfile.open(FIXTURE / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(FIXTURE / "images", tmp_path / "images")


def as_printed(rows, leave_out=()):
    return [{name: row[name] for name in PRINTED[0] if name not in leave_out} for row in rows]


def test_results_gives_every_stored_value_in_its_column(pictier):
    rows = pictier("results").rows
    assert list(rows[0])[: len(PRINTED[0])] == list(PRINTED[0])
    assert as_printed(rows) == PRINTED
    assert {row["method"] for row in rows} == {"two_level", "flat", "kmeans", "one_cluster"}


def test_the_summary_gives_the_mean_of_the_repeats(pictier):
    first, second = (float(row["clustering_f"]) for row in PRINTED if row["method"] == "two_level")
    lines = pictier("results", "--summary").out.splitlines()
    (line,) = [line for line in lines if line.startswith("| GB 3-8 r=12 ")]
    assert f"{(first + second) / 2:.3f} ± {abs(first - second) / 2**0.5:.3f}" in line


def test_every_artifact_opens(tmp_path):
    store, paths = Store("runs"), list(tmp_path.glob("runs/artifacts/*/*/artifacts/*"))
    assert {"config.yaml", "confusion.csv", "codebook.npz", "report.html"} <= {path.name for path in paths}
    for path in paths:
        assert store.read_artifact(path.parents[1].name, path.name) == path.read_bytes()
    assert all(run.info.artifact_uri.startswith(tmp_path.as_uri()) for run in store.runs_of_kind("result"))


def test_a_collection_is_built_from_one_of_its_results():
    built = Collection.build("images", "saved", run=only(PRINTED, method="two_level", seed="1")["run_id"])
    settings = settings_of(built)
    assert (settings["category"]["name"], settings["object"]["name"]) == ("gist", "bag")
    assert (settings["object"]["arguments"]["words"], settings["object"]["semantic_map"]["k"]) == (20, 3)
    assert settings["index"]["rule_arguments"]["radius"] == 12
    assert len(built) == 18


@pytest.mark.slow
def test_a_new_run_leaves_the_old_rows_whole(pictier):
    pictier("run", "--images", "images", *QUICK)
    rows = pictier("results").rows
    assert only(rows[len(PRINTED) :], method="two_level")["radius"] == "1.5"
    # `options` is not stored: it tells a row from its namesakes, which a new run may add.
    assert as_printed(rows[: len(PRINTED)], ["options"]) == as_printed(PRINTED, ["options"])
    assert "GB 3-8 r=12" in pictier("results", "--summary").out


@pytest.mark.parametrize(
    "name", ["GB 3-8 r=12", "flat gist+bag 3-8", "k-means gist 3-8, 5 clusters", "one cluster, bag 3-8"]
)
@pytest.mark.slow
def test_each_method_is_run_again_and_agrees(pictier, name):
    out = pictier("rerun", only(PRINTED, name=name, seed="0")["run_id"], "--images", "images").out
    assert out.startswith(f"{name} agrees in all") and "Data: the same." in out and "pictier 0.1.0" in out


@pytest.mark.slow
def test_a_rerun_tells_that_an_image_has_changed(pictier, tmp_path):
    image = next((tmp_path / "images").rglob("*.png"))
    image.write_bytes(image.read_bytes() + b"more")
    out = pictier("rerun", only(PRINTED, name="flat gist", seed="0")["key"], "--images", "images").out
    assert "Data: an image's content" in out
