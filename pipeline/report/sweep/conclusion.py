"""The end of a sweep: its report, written under runs/ and logged to MLflow, and its headline."""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pictier.pipeline.experiment.comparison import prepared
from pictier.pipeline.experiment.launch import DoneJob
from pictier.pipeline.experiment.methods.hierarchy import two_level_plan
from pictier.pipeline.experiment.methods.partitions import TrialIndex, cuts_of
from pictier.pipeline.experiment.results import TAGGED, frame_of
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial, trials_of
from pictier.pipeline.report.pictures import BestSetting, Gallery, Picture
from pictier.pipeline.report.sweep.headline import headline
from pictier.pipeline.report.sweep.summary import summary_text
from pictier.pipeline.runtime.console import print_text, printable
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.tracking.database import store_lock
from pictier.pipeline.tracking.records import RunRecord
from pictier.stages.arrays import Ids

REPORT_VERSION = 2
_SUMMARIES: dict[Literal["markdown", "csv", "latex"], str] = {
    "markdown": ".md",
    "csv": ".csv",
    "latex": ".tex",
}


def conclude(jobs: Sequence[DoneJob], session: Session) -> None:
    for data in dict.fromkeys(row["data"] for _, rows in jobs for row in rows):
        own = [(settings, rows) for settings, rows in jobs if rows and rows[0]["data"] == data]
        frame = frame_of(row for _, rows in own for row in rows)
        print_text(f"\n{headline(frame).rstrip()}\n")
        folder = printable(str(_report(own, frame, session)))
        print_text(f"\nReport: {folder}/report.html\n")
        if frame["split"].nunique() > 1:
            print_text(f"Table with intervals: {folder}/summary.md\n")
    settings = jobs[0][0]
    if settings.tracking_uri is None:
        where = "" if settings.runs_dir == "runs" else f" --runs-dir {shlex.quote(settings.runs_dir)}"
        program = "pictier" if shutil.which("pictier") else shlex.quote(sys.argv[0])
        print_text(f"Every row: {program} results{where}\nIn MLflow: {program} ui{where}\n")


def _report(jobs: Sequence[DoneJob], frame: pd.DataFrame, session: Session) -> Path:
    key = fingerprint(
        "report", REPORT_VERSION, frame.sort_values("key")[["key", *TAGGED]].to_csv(index=False)
    )
    folder = session.store.runs_dir / "reports" / key[:12]
    if not (folder / "report.html").is_file():
        from pictier.pipeline.report.sweep.sweep_page import write_sweep_report

        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            (written := Path(scratch, "report")).mkdir()
            write_sweep_report(written, frame, _best_setting(jobs, frame, session))
            for form, suffix in _SUMMARIES.items():
                (written / f"summary{suffix}").write_text(summary_text(frame, form), encoding="utf-8")
            with store_lock(session.store.runs_dir):
                shutil.rmtree(folder, ignore_errors=True)
                written.rename(folder)
    entry = RunRecord(
        "report",
        key,
        "report",
        metrics={"results": len(frame)},
        artifacts=lambda: {path.name: path.read_bytes() for path in folder.iterdir()},
    )
    session.publish(session.data(jobs[0][0]), entry)
    return folder


def _best_setting(jobs: Sequence[DoneJob], frame: pd.DataFrame, session: Session) -> BestSetting | None:
    chosen = chosen_row(prepared(frame))
    if chosen is None:
        return None
    settings, row = next(
        (settings, row) for settings, rows in jobs for row in rows if row["key"] == chosen["key"]
    )
    trial = next(
        trial
        for trial in trials_of(settings, session)
        if any(two_level_plan(trial, cut).key == row["key"] for cut in cuts_of(trial))
    )
    index = TrialIndex(trial)
    tiers = index.tiers(row.get("radius"))
    gallery = Gallery(_pictures(trial, index.rows), tiers, index.searcher.x_category, index.searcher.x_object)
    k, names = settings.index.k, [*trial.data.classes, None]
    distances, ids, predicted = np.empty((0, k), np.float32), np.empty((0, k), np.int64), []
    if len(trial.queries):
        (found,) = index.search_test([tiers.labels], k)
        distances, ids = found.distances, found.ids
        predicted = [names[code] for code in index.classify_test(tiers.labels, found).labels]
    return BestSetting(row["key"], gallery, _pictures(trial, trial.queries), predicted, ids, distances)


def _pictures(trial: Trial, rows: Ids) -> list[Picture]:
    sources, loading = trial.images.sources, trial.images.loading
    return [
        Picture(
            sources[row].item.name,
            sources[row].item.label,
            partial(sources[row].load, loading),
        )
        for row in rows
    ]
