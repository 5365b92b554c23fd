import io
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import QUICK, only, scores_by_key
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from synthetic import draw, write_fgcomp, write_folder

from pictier.pipeline.datasets import Digits
from pictier.stages.extract import Gist, load_image

PUBLIC_COLUMNS = (
    "key, dataset, method, category, object, lsa_k, lsa_n, rule, radius, seed, categories, classification_f, "
    "clustering_f, harmonic_f, ari, nmi, accuracy, largest_share"
)


def test_smoke_logs_every_stage_and_result_once(runs):
    first = runs.run("experiment=smoke")
    rows = runs.results()
    assert ", ".join(list(rows[0])[:18]) == PUBLIC_COLUMNS
    assert Counter(row["method"] for row in rows)["two_level"] == 14
    assert {row["name"] for row in rows if row["method"] in ("flat", "one_cluster")} == {
        *(f"flat {name}{end}" for name in ("gist", "bag") for end in ("", " 5-20", "/pca 20", "/random 20")),
        "flat gist+bag 5-20",
        "flat gist+bag/balanced 5-20",
        "one cluster, bag 5-20",
    }
    for row in rows:
        if row["method"] == "two_level":
            assert only(rows, key=row["kmeans_key"])["categories"] == row["categories"]
            scores = json.loads(row["baselines"])
            assert len(scores) == 6 and scores[row["flat_key"]] == max(scores.values())

    expected = {
        "split": {"split.csv", "copies.csv"},
        "extract": {"skipped.csv", "no_features.csv"},
        "codebook": {"codebook.npz", "images.csv"},
        "semantic_map": {"singular_values.csv", "word_map.csv"},
        "index": {"categories.csv"},
        "evaluate": {"scores.csv"},
    }
    for stage, names in expected.items():
        run = runs.logged("stage", stage=stage)[0]
        assert {path.name for path in Path(run.info.artifact_uri.removeprefix("file://")).iterdir()} == names
        assert stage == "split" or run.data.metrics["seconds"] > 0
    report = Path(first.out.partition("Report: ")[2].splitlines()[0])
    assert {"report.html", "table2.md", "harmonic_f.pdf"} <= {path.name for path in report.parent.iterdir()}

    counts = [len(runs.logged(kind)) for kind in ("result", "stage", "report")]
    shutil.rmtree(runs.folder / "cache" / "index")
    again = runs.run("experiment=smoke")
    assert ", 0 new" in again.err
    assert "Extracting" not in again.err
    assert not (runs.folder / "cache" / "index").exists()
    assert [len(runs.logged(kind)) for kind in ("result", "stage", "report")] == counts


def test_scores_equal_scikit_learns_from_the_logged_artifacts(runs, no_report):
    runs.run("dataset.subset=300", "index.radii=[0.9,1000]", "index.k=1", "evaluate.controls=false")
    rows, items = runs.results(), {item.name: item for item in Digits().items()}
    split = runs.table(runs.logged("stage", stage="split")[0].info.run_id, "split.csv")
    train, test = (
        [row["path"] for row in split if (row["split"] == "test") == side] for side in (False, True)
    )
    x_train, x_test = (
        Gist().transform([load_image(items[n].source) for n in part]) for part in (train, test)
    )
    y_train, y_test = ([items[name].label for name in part] for part in (train, test))
    assert len(test) == pytest.approx(0.37 * 300, abs=5) and set(y_test) == set(
        map(str, load_digits().target_names)
    )

    predicted = KNeighborsClassifier(1).fit(x_train, y_train).predict(x_test)
    flat, giant, row = only(rows, method="flat"), only(rows, radius="1000.0"), only(rows, radius="0.9")
    assert float(flat["classification_f"]) == pytest.approx(
        metrics.f1_score(y_test, predicted, average="macro")
    )
    assert [line["predicted"] for line in runs.table(flat["run_id"], "predictions.csv")] == predicted.tolist()
    ranking = np.load(io.BytesIO(runs.store().read_artifact(giant["run_id"], "ranking.npz")))
    assert [items[name].label for name in ranking["images"][ranking["ranking"][:, 0]]] == predicted.tolist()
    assert giant["harmonic_f"] == only(rows, method="one_cluster")["harmonic_f"]
    assert (giant["flat_recall"], giant["scanned_share"]) == ("1.0", "1.0")

    categories = runs.table(runs.logged("stage", stage="index")[0].info.run_id, "categories.csv")
    truth, found = [items[line["path"]].label for line in categories], [line["r=0.9"] for line in categories]
    assert 1 < len(set(found)) == int(row["categories"]) < len(train)
    assert float(row["ari"]) == pytest.approx(metrics.adjusted_rand_score(truth, found))


def test_one_seed_gives_the_same_scores_from_empty_caches(new_runs, no_report):
    first, second = new_runs("first"), new_runs("second")
    arguments = ["experiment=smoke", "index.radii=[3]", "object.words=50"]
    first.run(*arguments)
    second.run(*arguments, "compute.workers=1")
    assert scores_by_key(first.results()) == scores_by_key(second.results())


def test_the_papers_grid_runs_on_a_small_fgcomp_tree_and_extracts_once(runs, tmp_path):
    write_fgcomp(tmp_path / "fgcomp", per_domain=6)
    arguments = [
        "experiment=hierarchy",
        "dataset=fgcomp2013",
        "index.radii=paper",
        "evaluate.methods=[two_level]",
    ]
    said = runs.run("-m", *arguments, "lsa.k=null,100", "--images", "fgcomp", fails=True).err
    assert "lsa.k=100 is too large" in said and "largest value that works is 30" in said
    assert said.count("Extracting gist") == 1

    said = runs.run("-m", *arguments[:2], *QUICK, "--images", "fgcomp").err
    assert "Extracting gist" not in said and said.count("Extracting bag") == 1
    rows = [row for row in runs.results() if row["method"] == "two_level"]
    assert len([row for row in rows if row["radius"] == "1.5"]) >= 20
    # With 30 training images, k=50 and k=100 both shrink to 30, and are named so.
    assert {row["combination"] for row in rows if row["category"] == row["object"] == "gist"} == {
        "GG",
        "GG 5-100",
        "GG 25-100",
        "GG 30-100",
    }
    assert {"1.0", "2.25", "3.2"} <= {row["radius"] for row in rows if row["combination"] == "GG"}


def test_a_default_shrinks_but_the_same_value_from_the_user_is_refused(runs, no_report, tmp_path):
    write_folder(tmp_path / "few", ["a", "b"], per_class=3)
    arguments = ["--images", "few", "descriptor@object=bag", *QUICK]
    assert "in place of 960" in runs.run(*arguments).err
    used = only(runs.results(), method="two_level")["shrunk"].partition("object.words=")[2].split()[0]
    refusal = runs.run(*arguments, "object.words=960", fails=True).err
    assert "object.words=960 is too large" in refusal and f"works is {used}." in refusal
    runs.run(*arguments, f"object.words={used}")


def test_only_a_changed_image_is_extracted_again(runs, no_report, photos):
    runs.run("--images", photos, *QUICK)
    Image.fromarray(draw(4, 0)).save(photos / "dots" / "003.png")
    (photos / "waves" / "000.png").unlink()
    assert "Extracting gist (34 cached): 1 image\n" in runs.run("--images", photos, *QUICK).err
    rows = [row for row in runs.results() if row["method"] == "flat"]
    assert len({row["dataset"] for row in rows}) == 2


def test_litter_and_broken_files_change_no_score(new_runs, no_report, photos):
    clean, littered = new_runs("clean"), new_runs("littered")
    clean.run("--images", photos, *QUICK)
    whole = io.BytesIO()
    Image.fromarray(draw(0, 99, (200, 200))).save(whole, "JPEG")
    broken = {"dots/cut.jpg": whole.getvalue()[:2000], "dots/empty.png": b"", "waves/text.jpg": b"hello"}
    for name, content in (broken | {"dots/._a.jpg": b"x", "Thumbs.db": b"x"}).items():
        (photos / name).write_bytes(content)
    assert "Skipped 3 files" in littered.run("--images", photos, *QUICK).err
    assert scores_by_key(littered.results()) == scores_by_key(clean.results())
    skipped = littered.table(littered.logged("stage", stage="extract")[0].info.run_id, "skipped.csv")
    assert {row["path"] for row in skipped if row["reason"]} == set(broken)


def test_a_folder_with_no_readable_image_is_an_error(runs, tmp_path):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "a.jpg").write_text("hello")
    assert "No readable image" in runs.run("--images", "bad", fails=True).err


def test_without_labels_it_clusters_and_leaves_scores_empty(runs, photos):
    runs.run("--images", photos, "dataset.label_depth=0", "index.rule=graph")
    (row,) = runs.results()
    assert (row["categories"], row["classification_f"], row["ari"]) == ("3", "", "")


def test_blank_images_are_listed(runs, no_report, photos):
    Image.new("RGB", (1, 1), "red").save(photos / "dots" / "blank.png")
    said = runs.run("--images", photos, "descriptor@object=bow", "object.words=8", *QUICK).err
    assert "finds no features" in said and "dots/blank.png" in said


def test_a_radius_of_another_scale_says_what_would_suit(runs, no_report, photos):
    said = runs.run("--images", photos, "index.radii=[0.0001,350]", "evaluate.methods=[two_level]").err
    assert "Radius 350 gives one category" in said and "0.0001 gives only singletons" in said
    assert "radii range from" in said


@pytest.mark.parametrize("engine", ["slim", "hnsw"])
def test_other_engines_give_the_same_scores_and_log_their_statistics(runs, no_report, photos, engine):
    runs.run("-m", "--images", photos, *QUICK, f"index.engine=exact,{engine}")
    rows = [row for row in runs.results() if row["method"] == "two_level"]
    first, second = scores_by_key(rows).values()
    assert first == second
    logged = runs.logged("stage", stage="index", engine=engine)[0].data.metrics
    assert any({"slim": "fat_factor", "hnsw": "recall"}[engine] in name for name in logged)


def test_the_second_papers_preset(runs, tmp_path):
    (tmp_path / "leaves").mkdir()
    for number in (*range(1, 5), *range(67, 71), *range(127, 131)):
        picture = Image.fromarray(draw((number > 66) + (number > 126), number, (64, 64))).resize((200, 200))
        picture.save(tmp_path / "leaves" / f"image_{number:04}.jpg")
    write_folder(tmp_path / "other", list("abcdef"), per_class=2)
    runs.run("experiment=edge_vlad", "--images", "leaves", "vocabulary.root=other", "category.words=4")
    rows = runs.results()
    assert sorted((row["method"], row["category"], row["categories"], int(row["seed"])) for row in rows) == [
        ("kmeans", name, "3", seed)
        for name in ("edge_vlad", "edge_vlad_u1", "edge_vlad_u2", "fisher", "vlad")
        for seed in range(10)
    ]
    assert [line["label"] for line in runs.table(rows[0]["run_id"], "class_rates.csv")] == ["A", "B", "C"]
    codebooks = runs.logged("stage", stage="codebook")
    assert "edge_vlad codebook" in {run.data.params["subject"] for run in codebooks}
    assert len(list(runs.folder.glob("cache/codebook/*"))) == 2
    assert not any("image_" in line["path"] for line in runs.table(codebooks[0].info.run_id, "images.csv"))
    assert (
        len(list(runs.folder.rglob("edges_image_0???.jpg"))) == 8
    )  # four each for edge_vlad and edge_vlad_u1
