import json
from pathlib import Path

import numpy as np
import pytest
from running import only
from sklearn.metrics import adjusted_rand_score, f1_score
from synthetic import write_families

GRAPH = ["index.rule=graph", "evaluate.controls=false"]


def test_each_tier_is_scored_at_each_label_depth(runs, tmp_path):
    write_families(tmp_path / "families", per_kind=24)
    printed = runs.run("--images", "families", *GRAPH).out
    row = only(runs.results(), method="two_level")
    lines, table = json.loads(row["tiers"]), runs.table(row["run_id"], "tiers.csv")
    assert len(lines) == 2 * (len(table[0]) - 1) >= 4
    for line in lines:
        truth = [image["path"].split("/")[line["label_depth"] - 1] for image in table]
        found = [image[f"tier_{line['tier']}"] for image in table]
        assert line["ari"] == pytest.approx(adjusted_rand_score(truth, found), abs=1e-4)
    (default,) = (line for line in lines if line["default"] and line["label_depth"] == 1)
    assert (default["ari"], row["best_tier_ari"]) == (pytest.approx(float(row["ari"]), abs=1e-4), "1.0")
    page = Path(printed.partition("Report: ")[2].splitlines()[0]).read_text()
    assert all("Label depth" in text for text in (printed, page)) and "Tier 1, category" in page


def test_flat_search_gets_the_same_classifier_and_the_vote_stays_the_default(runs, pictier):
    runs.run("dataset.subset=400", *GRAPH)
    assert {row["classifier"] for row in runs.results() if row["classification_f"]} == {"vote"}
    runs.run("-m", "dataset.subset=400", *GRAPH, "classifier=vote,discriminant")
    rows = runs.results()
    ours, voted = (only(rows, method="two_level", classifier=name) for name in ("discriminant", "vote"))
    flat = only(rows, key=ours["flat_key"])
    assert (flat["classifier"], flat["options"]) == ("discriminant", "classifier=discriminant")
    assert (ours["ari"], ours["map"]) == (voted["ari"], voted["map"])
    assert float(ours["classification_f"]) > float(voted["classification_f"])

    answers = runs.table(ours["run_id"], "predictions.csv")
    truth, predicted = ([answer[name] for answer in answers] for name in ("label", "predicted"))
    assert float(ours["classification_f"]) == pytest.approx(f1_score(truth, predicted, average="macro"))
    confidence = np.mean([float(answer["confidence"]) for answer in answers])
    assert confidence == pytest.approx(np.mean(np.array(truth) == predicted), abs=0.12)
    assert "classifier=discriminant" in pictier("results", "--runs-dir", runs.folder, "--summary").out


@pytest.mark.parametrize("protocol", ["dataset.leave_one_out=true", "seed=0"])
def test_the_discriminant_never_learns_a_querys_label(runs, no_report, tmp_path, protocol):
    paths = write_families(tmp_path / "families", per_kind=12)
    labels = np.random.default_rng(0).integers(4, size=len(paths))
    lines = [f"{path},{label}" for path, label in zip(paths, labels, strict=True)]
    Path("list.csv").write_text("\n".join(["path,label", *lines]))
    runs.run("--images", "list.csv", protocol, "classifier=discriminant", "index.radii=[0.01,1,99]")
    assert all(float(row["classification_f"]) < 0.45 for row in runs.results() if row["classification_f"])


def test_with_two_descriptors_a_baseline_sees_both_as_the_discriminant_does(runs, no_report):
    settings = [
        "dataset.subset=300",
        "descriptor@category=bow",
        "category.words=20",
        "classifier=discriminant",
    ]
    runs.run(*settings, "index.radii=[99]", "evaluate.controls=false", "evaluate.methods=[two_level,flat]")
    ours = only(runs.results(), method="two_level")
    flat = only(runs.results(), name="flat gist+bow/balanced")
    assert flat["key"] in json.loads(ours["baselines"])
    assert float(ours["classification_f"]) == pytest.approx(float(flat["classification_f"]), abs=0.02)


def test_the_rivals_of_learned_metrics_get_one_metric_too(runs, no_report):
    runs.run("dataset.subset=400", *GRAPH, "index.search=fused", "evaluate.methods=[two_level,flat,kmeans]")
    rows = runs.results()
    ours, single, plain = (
        only(rows, name=name) for name in ("GG graph", "flat gist/neighbours 100", "flat gist")
    )
    assert min(float(ours["map_at_r"]), float(single["map_at_r"])) > float(plain["map_at_r"]) + 0.03
    assert only(rows, method="kmeans", category="gist/neighbours")["categories"] == ours["categories"]
