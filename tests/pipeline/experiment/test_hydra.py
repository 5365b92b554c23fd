import shutil
from pathlib import Path

import pytest
from running import QUICK, only, scores_by_key

from pictier.pipeline.config.overrides import Command


def test_glob_lists_a_groups_options():
    jobs = Command(["descriptor@object=glob([b*,gist],exclude=bow)"], multirun=True).jobs()
    assert [job.object.name for job in jobs] == ["bag", "gist"]


@pytest.mark.parametrize("sweep", ["descriptor@object=glob(nothing*)", "seed=range(0,0)"])
def test_an_empty_sweep_is_named(pictier, sweep):
    assert f"{sweep} matches nothing" in pictier("run", "-m", sweep, fails=True).err


def test_glob_sweeps_the_users_configs_too(runs, photos, no_report, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "")
    (group := Path("my, configs/descriptor")).mkdir(parents=True)
    (group / "gist_again.yaml").write_text("defaults: [gist, _self_]\nname: gist_again\n")
    runs.run("-m", "--images", photos, "--config-dir", group.parent, *QUICK, "descriptor@object=glob(gist*)")
    assert [row["object"] for row in runs.results() if row["method"] == "two_level"] == ["gist", "gist_again"]


@pytest.mark.parametrize(
    "launch", [["+hydra.job.env_set.A=b"], ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]]
)
def test_relative_paths_hold_when_hydra_changes_folder(
    pictier, runs, photos, empty_database, no_report, launch
):
    if "-m" in launch:
        pytest.importorskip("hydra_plugins.hydra_joblib_launcher", reason="needs the cluster extra")
    data = ["dataset=folder", "dataset.root=photos", "vocabulary.root=photos/dots"]
    pictier("vectors", "gist.npz", *data)
    settings = [*data, *QUICK, "descriptor@object=precomputed", "object.path=gist.npz"]
    runs.run(*settings)
    Path("other").mkdir()
    shutil.copy(empty_database, "other/mlflow.db")
    shutil.copy(empty_database, "own.db")
    pictier("run", *launch, *settings, "hydra.job.chdir=true", "runs_dir=other")
    pictier("run", *launch, *settings, "hydra.job.chdir=true", "tracking_uri=sqlite:///own.db")
    for store in (["--runs-dir", "other"], ["--tracking-uri", "sqlite:///own.db"]):
        rows = pictier("results", *store).rows
        assert only(rows, method="two_level")["object"] == "precomputed"
        assert scores_by_key(rows) == scores_by_key(runs.results())
    assert not list(Path().glob("*/hydra/**/*.db")) and not list(Path().glob("*/hydra/**/cache"))


def test_in_retrieval_the_category_level_takes_the_object_levels_settings():
    both = ["experiment=retrieval", "descriptor@object=vlad", "object.feature=patches", "object.words=8"]

    def category(*more):
        own = Command([*both, *more]).settings().category.arguments
        return own["feature"], own["words"]

    assert category("category.words=4") == ("patches", 4)
    assert category("descriptor@category=vlad", "category.words=4")[0] != "patches"


def test_hydra_runs_the_jobs_only_if_it_is_asked_for_more_than_settings():
    assert not Command(["experiment=sweep"]).uses_hydras_runtime
    assert Command(["+hydra.job.env_set.A=b"]).uses_hydras_runtime
