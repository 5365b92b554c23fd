import re

import pytest
from running import only, parse_csv

from pictier.pipeline import run_experiment
from pictier.pipeline.experiment import trial as trials
from pictier.pipeline.experiment.results import COLUMNS
from pictier.pipeline.experiment.tuning import study

TUNE = ["experiment=tune", "dataset.subset=200", "descriptor@category=gist", "descriptor@object=gist"]
TUNE += ["evaluate.controls=false", "tune.trials=13"]


def tried(runs):
    logged = sorted(runs.logged("stage", stage="trial"), key=lambda run: run.data.metrics["trial"])
    return [{name: value for name, value in run.data.params.items() if name != "output"} for run in logged]


def test_a_search_logs_each_trial_resumes_and_sees_no_test_score(new_runs, no_report, monkeypatch):
    (whole := new_runs("whole")).run(*TUNE)
    rows = [row for row in whole.results() if row["method"] == "two_level"]
    assert len(rows) == len({row["key"] for row in rows}) == len(tried(whole)) == 13
    assert all(("quantile" in each) == (each["rule"] == "radius") for each in tried(whole))
    assert all(("lsa_n" in each) == (each["lsa_k"] != "null") for each in tried(whole))
    best = max(rows, key=lambda row: float(row["validation_f"]))
    assert only(whole.results(), key=best["flat_key"])["classifier"] == best["classifier"]

    publish, record = trials.Trial.publish, study._record

    def with_other_test_scores(self, plan, measured):
        other = {name: -value for name, value in measured.scores.items() if name.endswith("_f")}
        return publish(
            self,
            plan,
            measured._replace(
                scores={
                    **other,
                    **{
                        name: measured.scores[name]
                        for name in ("validation_f", "categories")
                        if name in measured.scores
                    },
                }
            ),
        )

    def killed_at_the_eleventh(trial, done, count):
        if len(done) == 11:
            raise OSError("killed")
        record(trial, done, count)

    monkeypatch.setattr(trials.Trial, "publish", with_other_test_scores)
    with monkeypatch.context() as patch:
        patch.setattr(study, "_record", killed_at_the_eleventh)
        (broken := new_runs("broken")).run(*TUNE, fails=True)
    before = broken.results()
    broken.run(*TUNE)
    assert len(before) == 11 and {row["run_id"] for row in before} <= {
        row["run_id"] for row in broken.results()
    }
    assert tried(broken) == tried(whole)


def test_the_report_shows_progress_and_importance_and_python_gets_the_rows(runs, capsysbinary):
    space = ["tune.space.lsa_k=[null]", "tune.space.rule=radius", "+tune.space.index.k={low:1,high:9}"]
    frame = run_experiment([*TUNE[:-1], "tune.trials=6", "repeats=2", *space])
    assert capsysbinary.readouterr().out == b""
    assert list(frame.columns) == COLUMNS and set(frame.key) == {row["key"] for row in runs.results()}
    (folder,) = runs.folder.glob("reports/*")
    assert {"progress.png", "importance.pdf"} <= {path.name for path in folder.iterdir()}
    assert 'id="tuning"' in (folder / "report.html").read_text()
    lines, by_key = parse_csv((folder / "trials.csv").read_text()), frame.set_index("key")
    assert [(line["seed"], line["trial"]) for line in lines] == [
        (s, str(n)) for s in "01" for n in range(1, 7)
    ]
    for line in lines:
        row = by_key.loc[line["key"]]
        assert (row.k, row.radius_quantile) == (int(line["index.k"]), float(line["quantile"]))
        assert row.validation_f == pytest.approx(float(line["validation_f"]), abs=1e-6)


def test_a_small_space_is_tried_whole_and_lsa_skips_what_it_does_not_suit(runs, photos, no_report):
    fixed = ["index.radii=[2]", "classifier=vote", "lsa.n=8", "descriptor@object=fisher", "object.words=2"]
    space = ["tune.space.category=[gist]", "tune.space.lsa_k=[3,500,null]"]
    outcome = runs.run("-m", "experiment=tune", "--images", photos, *fixed, *space)
    assert "only 3 settings" in outcome.err
    rows = [row for row in runs.results() if row["method"] == "two_level"]
    assert {(row["lsa_k"], row["object_lsa_k"]) for row in rows} == {("3", ""), ("24", ""), ("", "")}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tune.space.object=[gist,gost]", "no descriptor gost"),
        ("tune.space.quantile=[0.5,2]", "index.quantiles"),
        ("+tune.space.luck=[1,2]", "no setting luck"),
        ("+tune.space.index.k={low:5,high:1}", "tune.space.index.k"),
        ("dataset.leave_one_out=true", "split.folds=5"),
    ],
)
def test_a_mistake_is_named_before_any_result(runs, override, message):
    assert message in runs.run("experiment=tune", "dataset.subset=60", override, fails=True).err
    assert runs.results() == []


def test_python_sweeps_values_with_commas(runs, photos):
    frame = run_experiment(
        ["index.k=1,3", "evaluate.methods=[flat]", "evaluate.controls=false"], images=photos
    )
    assert list(frame.k) == [1, 3] and list(frame.classification_f) == [1, 1]


def test_among_tied_trials_the_headlines_gets_the_baselines_and_leads_the_table(runs, photos):
    fixed = ["descriptor@category=gist", "descriptor@object=gist", "lsa.k=null", "classifier=vote"]
    space = ["index.rule=graph", "+tune.space.index.k=[1,2,3,4]", "evaluate.controls=false"]
    outcome = runs.run("experiment=tune", "--images", photos, *fixed, *space)
    rows, order = runs.results(), re.findall(r"Trial \d of 40, GG graph, index.k=(\d)", outcome.err)
    assert len({row["validation_f"] for row in rows if row["method"] == "two_level"}) == 1
    assert sorted(order) == list("1234") and order[0] != "1"
    assert "Chosen on validation: GG graph, index.k=1\n" in outcome.out
    assert only(rows, method="flat")["k"] == "1" and "\nflat gist, index.k=1  " in outcome.out
    table = next(runs.folder.glob("reports/*/report.html")).read_text().partition("Best trials")[2]
    assert re.search(r"<td>(\d)</td>", table)[1] == str(order.index("1") + 1)
