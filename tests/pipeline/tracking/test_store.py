import shutil

import pytest

from pictier.pipeline.tracking.records import RunRecord
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

ENTRY = RunRecord(
    "result", "abc", "a name", {"k": 5}, {"f": 0.5, "g": float("nan")}, lambda: {"note.txt": "é"}
)


def statuses(store):
    from mlflow import MlflowClient

    runs = MlflowClient(store.uri).search_runs([experiment.experiment_id for experiment in store.experiments])
    return sorted(run.info.status for run in runs)


def test_a_run_that_broke_off_never_shows_as_finished_and_is_logged_again(runs, monkeypatch):
    store = runs.store()
    experiment = store.experiment("set", "data")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mlflow.MlflowClient.log_artifacts", interrupt)
        store.publish(experiment, ENTRY)
    assert store.finished(ENTRY.key) is None
    assert store.publish(experiment, ENTRY).run_id == store.publish(experiment, ENTRY).run_id
    assert statuses(store) == ["FINISHED", "KILLED"]


def test_the_folder_works_after_a_move_to_an_odd_path(runs, tmp_path):
    store = runs.store()
    run_id = store.publish(store.experiment("set", "data"), ENTRY).run_id
    moved = Store(shutil.move(runs.folder, tmp_path / "why? 100%25 #1 é"))
    assert moved.read_artifact(run_id, "note.txt").decode() == "é"
    moved.publish(
        moved.experiment("set", "data"), RunRecord("result", "def", "another", artifacts=ENTRY.artifacts)
    )
    assert len(list(moved.runs_dir.rglob("note.txt"))) == 2
    assert list(tmp_path.iterdir()) == [moved.runs_dir]


def test_a_deleted_experiment_does_not_block_its_name(runs):
    from mlflow import MlflowClient

    store = runs.store()
    store.publish(deleted := store.experiment("set", "data"), ENTRY)
    MlflowClient(store.uri).delete_experiment(deleted)
    store = runs.store()
    assert store.finished(ENTRY.key) is None
    assert store.publish(store.experiment("set", "data"), ENTRY).experiment_id != deleted


def test_a_folder_without_runs_or_with_a_damaged_database_is_named(tmp_path):
    with pytest.raises(PictierError, match="no runs in"):
        Store(tmp_path / "nothing", create=False)
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(PictierError, match="not a database"):
        Store(tmp_path)


def test_other_data_of_the_same_name_gets_an_experiment_of_its_own(runs):
    from mlflow import MlflowClient

    store = runs.store()
    MlflowClient(store.uri).create_experiment("set", tags={"pictier.format": "1"})
    made = [store.experiment("set", data) for data in ("all", "subset", "all")]
    names = {experiment.experiment_id: experiment.name for experiment in store.experiments}
    assert [names[experiment] for experiment in made] == ["set (2)", "set (3)", "set (2)"]
