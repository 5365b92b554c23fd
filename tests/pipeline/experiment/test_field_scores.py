"""A run's scores, computed again by other libraries from its vectors and artifacts."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import only, parse_csv
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_mutual_info_score, balanced_accuracy_score
from synthetic import draw
from trec import trec_scores

from pictier.pipeline.datasets.published import read_annotations
from pictier.pipeline.experiment.methods import r_precision

DIGITS = ["dataset.subset=400", "evaluate.depth=400", "index.quantiles=[0.95]", "evaluate.controls=false"]


def ranking_of(runs, row):
    return dict(np.load(io.BytesIO(runs.store().read_artifact(row["run_id"], "ranking.npz"))))


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_retrieval_and_classification(runs, pictier, no_report, leave_one_out):
    runs.run(*DIGITS, f"dataset.leave_one_out={leave_one_out}")
    rows, (split,) = runs.results(), runs.logged("stage", stage="split")
    label = {line["path"]: line["label"] for line in runs.table(split.info.run_id, "split.csv")}
    for row in (only(rows, method="two_level"), only(rows, method="flat")):
        found = ranking_of(runs, row)
        queries, images = found["queries"], found["images"]
        labels = np.array([label[name] for name in images])
        relevant = [np.flatnonzero((labels == label[name]) & (images != name)) for name in queries]
        lists = [ids[ids >= 0] for ids in found["ranking"]]
        expected = trec_scores(lists, relevant, 5)
        assert {name: float(row[name]) for name in expected.scores} == pytest.approx(expected.scores)
        assert json.loads(row["precision_recall"]) == pytest.approx(expected.curve, abs=1e-4)

        answers = runs.table(row["run_id"], "predictions.csv")
        truth, given = ([line[name] for line in answers] for name in ("label", "predicted"))
        assert float(row["class_accuracy"]) == pytest.approx(balanced_accuracy_score(truth, given))
        shortlists = [
            list(dict.fromkeys([first, *labels[ids]]))[:5] for first, ids in zip(given, lists, strict=True)
        ]
        assert float(row["top5_accuracy"]) == pytest.approx(
            np.mean(list(map(list.__contains__, shortlists, truth)))
        )

    pictier("vectors", "x.npz", DIGITS[0])
    vectors = dict(zip(*np.load("x.npz").values(), strict=True))
    distances = cdist(*([vectors[name] for name in names] for names in (queries, images)))
    assert (np.diff(np.array([own[ids] for own, ids in zip(distances, lists, strict=True)])) > -1e-6).all()
    categories = runs.table(runs.logged("stage", stage="index")[0].info.run_id, "categories.csv")
    ami = adjusted_mutual_info_score(
        *zip(*((label[c["path"]], c["q=0.95"]) for c in categories), strict=True)
    )
    assert float(only(rows, method="two_level")["ami"]) == pytest.approx(ami)


def test_a_large_set_is_sampled_and_says_so_unless_the_depth_reaches_r(
    new_runs, pictier, no_report, monkeypatch
):
    def flat_row(name, depth, *others):
        (runs := new_runs(name)).run(DIGITS[0], f"evaluate.depth={depth}", "evaluate.methods=[flat]", *others)
        summary = pictier("results", "--runs-dir", runs.folder, "--summary", "--columns", "map_at_r").out
        return only(runs.results(), method="flat"), summary

    whole, _ = flat_row("whole", 10)
    monkeypatch.setattr(r_precision, "MOST_PAIRS", 1000)
    monkeypatch.setattr(r_precision, "SAMPLED_QUERIES", 60)
    (sampled, summary), (deep, deep_summary) = flat_row("sampled", 10), flat_row("deep", 40)
    assert 0 < abs(float(sampled["map_at_r"]) - float(whole["map_at_r"])) < 0.08
    assert "| MAP@R (60 queries) |" in summary and "| MAP@R |" in deep_summary
    assert flat_row("asked", 10, "evaluate.ranked_queries=999")[0]["map_at_r"] == whole["map_at_r"]
    assert float(deep["map_at_r"]) == pytest.approx(float(whole["map_at_r"]))


def test_fgcomp_by_class_is_scored_as_the_challenge_was(runs):
    Path("fg").mkdir()
    Path("fg/class_meta.txt").write_text(
        "1,707-320,1\n2,727-200,1\n3,737,1\n4,malamute, malemute,4\n5,pug,4\n"
    )
    lines = []
    for number in range(70):
        fine = min(number // 8, 4) + 1
        Image.fromarray(draw(fine % 2, number)).save(f"fg/{number}.jpg")
        lines.append(f"{number},{number}.jpg,{1 if fine < 4 else 4},{fine},1,30,1,30\n")
    Path("fg/train_annos.txt").write_text("".join(lines))
    Path("fg/test_annos_track2.txt").write_text("1,unseen.jpg,1\n")
    printed = runs.run("dataset=fgcomp2013", "dataset.root=fg", "dataset.label_depth=2", "index.rule=graph")
    row = only(runs.results(), name="flat gist")
    answers = runs.table(row["run_id"], "predictions.csv")
    assert (row["protocol"], len({line["label"] for line in answers})) == ("37% test", 5)

    def score(*classes):
        return np.mean(
            [np.mean([a["predicted"] == name for a in answers if a["label"] == name]) for name in classes]
        )

    expected = {"aircraft": score("707-320", "727-200", "737"), "dogs": score("malamute, malemute", "pug")}
    assert json.loads(row["domains"]) == pytest.approx(expected)
    assert float(row["domain_accuracy"]) == pytest.approx(np.mean(list(expected.values())))
    assert "by domain" in printed.out and "missing" not in printed.err
    assert "aircraft" in next(runs.folder.glob("reports/*/report.html")).read_text()
    assert parse_csv(runs.store().read_artifact(row["run_id"], "domains.csv").decode())[1]["domain"] == "dogs"


def test_the_devkit_has_569_classes_in_five_domains(real_data):
    items = read_annotations(real_data / "fgcomp2013_devkit", label_depth=2)
    assert (len(items), len({item.label for item in items})) == (49_052, 569)
    assert len({item.label_path for item in items}) == 569
