"""Logging in the background, from a thread and from a process."""

import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from running import QUICK

from pictier.pipeline.tracking import writer as writer_module
from pictier.pipeline.tracking.records import KEY_TAG, NOTE_TAG, RunRecord
from pictier.pipeline.tracking.run_listing import runs_of_kind
from pictier.pipeline.tracking.store import Store
from pictier.pipeline.tracking.writer import BackgroundWriter
from pictier.stages.errors import PictierError

RECORD = RunRecord(
    "result", "a", "name", {"k": 5, "none": None}, {"f": 0.5, "g": float("nan")}, lambda: {"note.txt": "é"}
)


def publish(writer, key, **changes):
    return writer.publish(replace(RECORD, key=key, **changes), "set", "data")


def stored_keys(runs):
    return [run.data.tags[KEY_TAG] for run in runs.logged("result")]


@pytest.fixture
def early_process(monkeypatch):
    monkeypatch.setattr(writer_module, "_RUNS_BEFORE_A_PROCESS", 2)
    monkeypatch.setattr(writer_module, "thread_count", lambda: 2)


@pytest.fixture(params=["thread", "process"])
def writer(request, runs):
    if request.param == "process":
        request.getfixturevalue("early_process")
    return BackgroundWriter(runs.folder)


@pytest.fixture
def gate(monkeypatch):
    """No run is stored until this is set."""
    opened, original = threading.Event(), Store.publish
    monkeypatch.setattr(Store, "publish", lambda *arguments: opened.wait() and original(*arguments))
    yield opened
    opened.set()


def test_runs_are_stored_once_in_order_with_their_links_and_tags(runs, writer):
    with writer:
        promised = [publish(writer, key) for key in "cbac"]
        publish(
            writer,
            "d",
            tags={"kept": "1", "changed": "1", "removed": "1"},
            linking_tags=lambda: {"after": writer.info("a").run_id},
            linking_artifacts=lambda: {"after.txt": writer.info("a").run_id},
        )
        retagged = writer.retag("d", {"changed": "2", "removed": "", "new": "é", "absent": ""})
    assert stored_keys(runs) == list("cbad")
    first, _, third, last = runs.logged("result")
    assert promised[0] == (first.data.params, first.data.metrics, first.data.tags)
    assert (first.data.params, first.data.metrics) == ({"k": "5"}, {"f": 0.5})
    assert last.data.tags == retagged.tags | {"after": third.info.run_id}
    own = [last.data.tags.get(name) for name in ("kept", "changed", "removed", "new")]
    assert own == ["1", "2", None, "é"]
    assert runs.store().read_artifact(last.info.run_id, "after.txt").decode() == third.info.run_id


def test_a_failure_is_raised_and_nothing_after_it_is_logged_or_announced(runs, writer, capsysbinary):
    with pytest.raises(PictierError, match=r"MLflow store failed.*bad"), writer:
        publish(writer, "a")
        publish(writer, "b", metrics={"bad=name": 1})
        publish(writer, "c")
        writer.commit("All done")
    assert stored_keys(runs) == ["a"] and "All done" not in capsysbinary.readouterr().err.decode()


def test_a_failure_is_told_beside_another_error(runs, gate, capsysbinary):
    with pytest.raises(ZeroDivisionError), BackgroundWriter(runs.folder) as writer:
        publish(writer, "a", metrics={"bad=name": 1})
        gate.set()
        raise ZeroDivisionError
    assert "were not logged: The MLflow store failed" in capsysbinary.readouterr().err.decode()


def test_a_process_that_is_killed_is_reported(runs, early_process):
    with pytest.raises(PictierError, match="logs to MLflow ended"), BackgroundWriter(runs.folder) as writer:
        publish(writer, "a")
        publish(writer, "b", linking_tags=lambda: writer._process._process.kill() or {})
    assert stored_keys(runs) == ["a"]


def test_progress_is_shown_only_once_stored_and_ctrl_c_stores_the_queue(runs, gate, capsysbinary):
    with pytest.raises(KeyboardInterrupt), BackgroundWriter(runs.folder) as writer:
        publish(writer, "a")
        writer.commit("a is done")
        publish(writer, "b")
        assert writer.finished("b") and stored_keys(runs) == [] and not capsysbinary.readouterr().err.decode()
        gate.set()
        raise KeyboardInterrupt
    assert stored_keys(runs) == ["a", "b"] and capsysbinary.readouterr().err.decode() == "a is done\n"


def test_runs_beyond_the_first_search_and_those_of_other_writers_are_found(runs, monkeypatch):
    late = BackgroundWriter(runs.folder)
    with BackgroundWriter(runs.folder) as writer:
        for key in "abc":
            publish(writer, key)
    with late:
        publish(late, "a")
    assert stored_keys(runs) == list("abc") and late.info("a").run_id == writer.info("a").run_id
    monkeypatch.setattr(writer_module, "_PREFETCHED_RUNS", 2)
    assert [bool(BackgroundWriter(runs.folder).finished(key)) for key in "acd"] == [True, True, False]


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_a_sweep_gives_each_row_its_run_and_each_run_its_report(runs, photos, early_process, launcher):
    if launcher == "joblib":
        pytest.importorskip("hydra_plugins.hydra_joblib_launcher", reason="needs the cluster extra")
    from pictier.pipeline import run_experiment

    frame = run_experiment(
        [*QUICK, "lsa.k=3,4", f"hydra/launcher={launcher}", f"runs_dir={runs.folder}"], images=photos
    )
    rows = runs.results()
    assert dict(zip(frame.key, frame.run_id, strict=True)) == {row["key"]: row["run_id"] for row in rows}
    evaluations = runs.logged("stage", stage="evaluate")
    scored = {row["run_id"] for run in evaluations for row in runs.table(run.info.run_id, "scores.csv")}
    assert scored == set(frame.run_id)
    (report,) = runs.logged("report")
    assert all(report.info.run_id in run.data.tags[NOTE_TAG] for run in runs.logged("result"))


@pytest.mark.slow
def test_a_new_program_logs_its_runs_without_importing_mlflow(runs, photos, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (runs.folder / "mlflow.db").unlink()
    program = """if True:
        import sys, pictier
        for k in (3, 4):
            print(*pictier.run_experiment([*sys.argv[2:], f"lsa.k={k}"], images=sys.argv[1]).run_id)
        sys.exit("mlflow" in sys.modules)
    """
    arguments = [photos, *QUICK, f"runs_dir={runs.folder}"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert set(printed.split()) == {run.info.run_id for run in runs.logged("result")}
    assert len(runs.logged("report")) == 2


def test_the_listing_answers_without_mlflow_until_the_database_changes(runs, monkeypatch):
    with BackgroundWriter(runs.folder) as writer:
        promised = [publish(writer, key) for key in "ab"]
        writer.leave_listing()
    with monkeypatch.context() as patch:
        patch.delattr(Store, "refresh")
        assert [run.values for run in runs_of_kind("result", runs.folder)] == promised
        with BackgroundWriter(runs.folder) as again:
            assert publish(again, "b") == promised[1] and again.info("b") == writer.info("b")

    runs.store().client.delete_run(writer.info("a").run_id)
    assert not BackgroundWriter(runs.folder).finished("a")
    assert [run.info for run in runs_of_kind("result", runs.folder)] == [writer.info("b")]
    with BackgroundWriter(runs.folder) as later:
        publish(later, "c")
    assert [run.values.tags[KEY_TAG] for run in runs_of_kind("result", runs.folder)] == ["b", "c"]

    (listing,) = runs.folder.glob("*.json")
    listing.write_bytes(listing.read_bytes()[:-9])
    assert len(runs_of_kind("result", runs.folder)) == 2
