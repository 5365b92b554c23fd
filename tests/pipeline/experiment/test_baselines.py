"""The baselines that a score is set beside: the strongest flat search, and k-means."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import only, parse_csv
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.neighbors import KNeighborsClassifier
from synthetic import write_folder

PRECOMPUTED = ["descriptor@category=precomputed", "descriptor@object=precomputed"]
SMALL = ["--images", "set", "index.quantiles=[0.9]", "index.k=1", "evaluate.controls=false"]


@pytest.fixture
def vectors(tmp_path):
    """sharp.npz tells four classes apart. blurred.npz barely does, and swamps it when they are joined."""
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    names = [f"{label}/{number}.png" for number, label in enumerate(labels)]
    for name in names:
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(tmp_path / "set" / name)
    made = {}
    for file, noise in (("sharp.npz", 0.3), ("blurred.npz", 2)):
        x = np.eye(4)[labels] + rng.normal(0, noise, (120, 4))
        np.savez(file, paths=names, vectors=x)
        made[file] = dict(zip(names, x, strict=True))
    return made


def summary_line(runs, name):
    return only(
        runs.pictier("results", "--runs-dir", runs.folder, "--summary", "--format", "csv").rows, name=name
    )


@pytest.mark.parametrize("role", ["category", "object"])
def test_the_baseline_is_the_stronger_levels_flat_search_everywhere(runs, vectors, role):
    files = [f"{each}.path={'sharp' if each == role else 'blurred'}.npz" for each in ("category", "object")]
    printed = runs.run(*SMALL, *PRECOMPUTED, *files).out
    rows, name = runs.results(), f"flat precomputed, {role}.path=sharp.npz"
    ours, flat = only(rows, method="two_level"), only(rows, method="flat", options=f"{role}.path=sharp.npz")
    assert ours["flat_key"] == only(rows, name="flat precomputed+precomputed")["flat_key"] == flat["key"]

    split = runs.table(runs.logged("stage", stage="split")[0].info.run_id, "split.csv")
    train, asked = (
        [line["path"] for line in split if line["split"] == side] for side in ("train", "validation")
    )
    x = vectors["sharp.npz"]
    nearest = KNeighborsClassifier(1).fit([x[path] for path in train], [path[0] for path in train])
    predicted = nearest.predict([x[path] for path in asked])
    expected = f1_score([path[0] for path in asked], predicted, average="macro")
    scores = json.loads(ours["baselines"])
    assert len(scores) == 3 and scores[flat["key"]] == pytest.approx(expected) == max(scores.values())

    line = summary_line(runs, "chosen on validation")
    gain = float(ours["classification_f"]) - float(flat["classification_f"])
    assert (line["against"], float(line["difference"])) == (name, pytest.approx(gain))
    folder = Path(printed.partition("Report: ")[2].splitlines()[0]).parent
    assert f"Class. F on the validation images: {name}." in printed
    assert f"{name}: {float(flat['classification_f']):.3f}" in (folder / "report.html").read_text()
    assert f"are from {name}." in (folder / "summary.tex").read_text()


def test_rows_that_logged_no_choice_get_the_strongest_too_or_no_baseline(runs, vectors, no_report):
    both = [*SMALL, *PRECOMPUTED, "category.path=sharp.npz", "object.path=blurred.npz"]
    runs.run(*both, "evaluate.methods=[two_level]")
    runs.run(*both, "category.path=blurred.npz", "evaluate.methods=[flat]")
    assert summary_line(runs, "chosen on validation")["difference"] == ""
    runs.run(*both, "object.path=sharp.npz", "evaluate.methods=[flat]")
    assert (
        summary_line(runs, "chosen on validation")["against"] == "flat precomputed, category.path=sharp.npz"
    )
    assert (
        "Class. F on the test images" in runs.pictier("results", "--runs-dir", runs.folder, "--summary").out
    )


def test_lsa_is_set_beside_the_whole_descriptor_with_its_own_k_and_classifier(runs, no_report):
    settings = [
        "dataset.subset=150",
        "lsa.k=2",
        "lsa.n=2",
        "index.radii=[99]",
        "evaluate.methods=[two_level,flat]",
    ]
    runs.run("-m", *settings, "index.k=1,3", "dataset.leave_one_out=true")
    rows = runs.results()
    for k in "13":
        ours = only(rows, method="two_level", k=k)
        candidates = [only(rows, key=key) for key in json.loads(ours["baselines"])]
        assert {(row["name"], row["k"]) for row in candidates} == {("flat gist", k), ("flat gist 2-2", k)}
        assert ours["flat_key"] == only(rows, name="flat gist", k=k)["key"]


def test_featureless_images_take_no_cluster_and_their_caveat_goes_with_the_score(runs, tmp_path):
    write_folder(tmp_path / "set", ["a", "b", "c"], per_class=8)
    blanks = {"a/blank.png": "white", "a/dark.png": "black", "b/grey.png": "grey"}
    for name, colour in blanks.items():
        Image.new("RGB", (48, 48), colour).save(tmp_path / "set" / name)
    command = ["--images", "set", "dataset.leave_one_out=true", "evaluate.methods=[kmeans]"]
    printed = runs.run(*command).out
    (row,) = runs.results()
    found = runs.table(row["run_id"], "categories.csv")
    assert {line["path"] for line in found if not line["category"]} == set(blanks)
    assert len({(line["path"][0], line["category"]) for line in found if line["category"]}) == 3
    truth, alone = [line["path"][0] for line in found], [line["category"] or line["path"] for line in found]
    assert (row["categories"], float(row["accuracy"])) == ("3", pytest.approx(24 / 27))
    assert float(row["ari"]) == pytest.approx(adjusted_rand_score(truth, alone))

    folder, caveat = next(runs.folder.glob("reports/*")), "gist finds no features in 3 of 27 images"
    files = ["report.html", "summary.md", "summary.tex", "summary.csv", "cluster_table.md", "class_rates.csv"]
    assert all(caveat in text for text in (printed, *((folder / name).read_text() for name in files)))
    assert (folder / "cluster_table.csv").read_text().splitlines()[-1] == "gist,none,2,1,0"
    rates = parse_csv((folder / "class_rates.csv").read_text())
    assert [float(line["er_mean"]) for line in rates] == pytest.approx([2 / 10 / 2, 1 / 9 / 2, 0])
    assert caveat in runs.run(*command).out and caveat in runs.logged("result")[0].data.tags["caveats"]


def test_the_caveat_is_on_just_the_rows_whose_descriptor_finds_nothing(runs, vectors, no_report, tmp_path):
    Image.new("RGB", (8, 8), "white").save(tmp_path / "set" / "0" / "0.png")
    runs.run(*SMALL, "descriptor@object=precomputed", "object.path=sharp.npz")
    for row in runs.results():
        assert ("gist finds no features in 1 of" in row["caveats"]) == ("gist" in row["name"])


def test_kmeans_of_nothing_but_featureless_images_scores_nothing(runs, tmp_path):
    for number in range(6):
        (tmp_path / "set" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), 40 * number).save(tmp_path / "set" / "ab"[number % 2] / f"{number}.png")
    runs.run("--images", "set", "dataset.leave_one_out=true", "evaluate.methods=[kmeans]")
    (row,) = runs.results()
    assert (row["categories"], row["accuracy"], row["clustering_f"]) == ("0", "0.0", "0.0")
