"""`pictier rerun`."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from PIL import Image
from running import QUICK, only
from synthetic import draw

from pictier.pipeline.experiment import provenance
from pictier.stages.extract import Gist

SAME = ["Data: the same.", "Code: the same.", "Libraries: the same."]


@pytest.fixture(autouse=True)
def quick_scratch_store(monkeypatch, empty_database):
    monkeypatch.setattr(
        "pictier.pipeline.tracking.connection._create_database",
        lambda path: shutil.copy(empty_database, path),
    )


def test_a_result_of_each_method_agrees_and_nothing_is_read_from_the_cache_or_logged(
    runs, pictier, photos, no_report
):
    settings = ["descriptor@object=bag", "object.words=12", "lsa.k=3", "lsa.n=8", "index.quantiles=[0.5,0.9]"]
    runs.run(
        "--images",
        photos,
        *settings,
        "split.folds=2",
        "seed=4",
        "evaluate.kmeans.seeds=2",
        "evaluate.kmeans.clusters=3",
    )
    runs.run(
        "--images", photos, "index.rule=graph", "index.engine=slim", "classifier=discriminant", "repeats=2"
    )
    rows, files = runs.results(), set(runs.folder.rglob("*"))
    for wanted in [
        {"name": "GB 3-8 q=0.9", "fold": "1"},
        {"name": "GG graph", "seed": "1"},
        {"name": "flat bag/pca 8", "fold": "1"},
        {"name": "flat gist+bag/balanced 3-8", "fold": "0"},
        {"name": "k-means gist 3-8", "seed": "5", "fold": "1"},
        {"name": "one cluster, bag 3-8", "fold": "1"},
    ]:
        row = only(rows, **wanted)
        outcome = pictier("rerun", row["key" if "seed" in wanted else "run_id"])
        assert (
            outcome.out.startswith(f"{row['name']} agrees in all ") and outcome.out.splitlines()[1:] == SAME
        )
        assert "Extracting" in outcome.err and "cached" not in outcome.err
    assert set(runs.folder.rglob("*")) == files and runs.results() == rows


@pytest.fixture
def logged(runs, photos, no_report):
    runs.run("dataset=folder", "dataset.root=photos", *QUICK)
    return only(runs.results(), method="two_level")["run_id"]


def test_it_names_the_images_that_differ(logged, pictier, photos):
    first, second, third = sorted((photos / "dots").iterdir())[:3]
    Image.fromarray(draw(0, 777)).save(first)
    out = pictier("rerun", logged, fails=True).out
    assert f"Data: 1 image is changed: dots/{first.name}." in out and "differs in" in out
    second.rename(photos / "dots" / "renamed.png")
    third.write_text("broken")
    out = pictier("rerun", logged, fails=True).out
    assert "is new: dots/renamed.png." in out and f"unreadable: dots/{second.name}, dots/{third.name}." in out


def test_it_names_code_and_libraries_that_differ(logged, pictier, monkeypatch):
    digests, versions = provenance._code_digests(), provenance._versions()
    monkeypatch.setattr(provenance, "_code_digests", lambda: digests | {"stages/extract": "edited"})
    monkeypatch.setattr(provenance, "_versions", lambda: versions | {"numpy": "9.0"})
    monkeypatch.setattr(Gist, "version", Gist.version + 1)
    out = pictier("rerun", logged).out
    assert "agrees" in out and "Data: the same." in out and "Code: stages/extract changed." in out
    assert f"Code: category.version was {Gist.version - 1}, and is {Gist.version}." in out
    assert f"Libraries: numpy was {versions['numpy']}, and is 9.0." in out


def test_from_another_folder_and_after_the_images_have_moved(logged, pictier, photos, runs, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "agrees" in pictier("rerun", logged, "--runs-dir", "../runs").out
    photos.rename("moved")
    assert "give --images" in pictier("rerun", logged, "--runs-dir", runs.folder, fails=True).err
    assert (
        pictier("rerun", logged, "--runs-dir", runs.folder, "--images", "moved").out.splitlines()[1:] == SAME
    )
    assert "is not the run id" in pictier("rerun", "nothing", "--runs-dir", runs.folder, fails=True).err


def test_a_logged_import_path_is_never_followed(logged, pictier, runs):
    (path,) = runs.folder.glob(f"artifacts/*/{logged}/artifacts/config.yaml")
    config = yaml.safe_load(path.read_text())
    for part in ("dataset", "category", "rule", "engine", "classifier"):
        config[part]["_target_"] = "no.such.Class"
    path.write_text(json.dumps(config))
    assert "agrees" in pictier("rerun", logged).out
