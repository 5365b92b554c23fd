import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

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
    store = Store(runs.folder, runs.store().uri)
    experiment = store.experiment("set", "data")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mlflow.MlflowClient.log_artifacts", interrupt)
        store.publish(experiment, ENTRY)
    assert store.finished(ENTRY.key) is None
    assert store.publish(experiment, ENTRY).info.run_id == store.publish(experiment, ENTRY).info.run_id
    assert statuses(store) == ["FINISHED", "KILLED"]


def test_the_folder_works_after_a_move_to_an_odd_path(runs, tmp_path):
    store = runs.store()
    run_id = store.publish(store.experiment("set", "data"), ENTRY).info.run_id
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
    assert store.publish(store.experiment("set", "data"), ENTRY).info.experiment_id != deleted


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


@pytest.mark.parametrize("by_client", [False, True])
def test_retagging_sets_and_removes_only_what_differs(runs, monkeypatch, by_client):
    store = Store(runs.folder, runs.store().uri if by_client else None)
    entry = RunRecord("result", "abc", "a name", tags={"kept": "1", "changed": "1", "removed": "1"})
    stale = store.publish(store.experiment("set", "data"), entry)
    wanted = {"kept": "1", "changed": "2", "removed": "", "new": "é", "absent": ""}
    store.retag(stale, wanted)
    run = store.retag(stale, wanted)
    for tags in (run.data.tags, store.finished("abc").data.tags):
        assert {name: tags[name] for name in wanted if name in tags} == {
            "kept": "1",
            "changed": "2",
            "new": "é",
        }
    monkeypatch.setattr(store, "_backend", None)
    assert store.retag(run, wanted) is run


def test_writing_directly_leaves_the_rows_that_mlflows_client_does(new_runs, monkeypatch):
    from mlflow.entities import Dataset

    entry = replace(ENTRY, tags={"a": "b"}, dataset=Dataset("set", "123", "local", "{}", profile="{}"))
    varying = ("uuid", "_id", "time", "timestamp", "uri")

    def tables(runs):
        store = runs.store()
        for key in "ab":
            run = store.publish(store.experiment("set", "data"), replace(entry, key=key))
        assert store.read_artifact(run.info.run_id, "note.txt") == "é".encode()
        found = {}
        with closing(sqlite3.connect(runs.folder / "mlflow.db")) as sql:
            sql.row_factory = sqlite3.Row
            for (name,) in sql.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'exper%'"
            ).fetchall():
                rows = map(dict, sql.execute(f'SELECT * FROM "{name}"'))
                found[name] = sorted(
                    str({c: v is None if c.endswith(varying) else v for c, v in row.items()}) for row in rows
                )
        return type(store._backend).__name__, found

    direct, ours = tables(new_runs("direct"))
    monkeypatch.setattr("pictier.pipeline.tracking.sqlite_backend._TESTED_SCHEMA", "another")
    client, theirs = tables(new_runs("client"))
    assert (direct, client) == ("SqliteBackend", "ClientBackend")
    assert ours == theirs and len(ours["inputs"]) == 2


def test_a_direct_write_that_breaks_off_leaves_nothing(runs, monkeypatch):
    store = runs.store()
    experiment = store.experiment("set", "data")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pathlib.Path.rename", Mock(side_effect=KeyboardInterrupt))
        store.publish(experiment, ENTRY)
    assert statuses(store) == []
    store.publish(experiment, ENTRY)
    assert statuses(store) == ["FINISHED"] and len(list(runs.folder.rglob("note.txt"))) == 1
