"""The end of a sweep: its report, written under runs/ and logged to MLflow, and its headline."""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pictier.pipeline.experiment.job import DoneJob
from pictier.pipeline.experiment.launch import Done
from pictier.pipeline.experiment.lineage import link
from pictier.pipeline.experiment.methods.trial_index import TrialIndex, cuts_of
from pictier.pipeline.experiment.methods.two_level import two_level_plan
from pictier.pipeline.experiment.result_table import by_setting, data_title, prepared, task_of
from pictier.pipeline.experiment.results import TAGGED, frame_of
from pictier.pipeline.experiment.selection import chosen_row, of_main_protocol, ranked
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import trials_of
from pictier.pipeline.model.feature_drawings import Drawn, drawings_of
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.report.best_setting import BestSetting, Gallery, pictures_of
from pictier.pipeline.report.headline import headline, joint_text
from pictier.pipeline.report.joint_table import joint_tables
from pictier.pipeline.report.summary import format_summaries, format_tables, summaries_of
from pictier.pipeline.report.text import Captioned
from pictier.pipeline.runtime.console import counted, print_text, printable
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.tracking.records import OPTIONS_TAG, RunRecord
from pictier.pipeline.tracking.settings import store_lock
from pictier.stages.index.probed_search import Partition

if TYPE_CHECKING:
    from pictier.pipeline.report.retrieval_report import WorstQueries

REPORT_VERSION = 5
_JOINT = "data_sets"
_SUMMARIES = {"markdown": ".md", "csv": ".csv", "latex": ".tex"}


def write_reports(done: Done) -> tuple[list[tuple[pd.DataFrame, Path]], list[Captioned]]:
    """Each data set's rows and its report's folder, and the tables over all. Returns once all is logged."""
    reports, every = [], [row for _, rows in done.jobs for row in rows]
    data_sets = dict.fromkeys(row["data"] for row in every)
    joint = joint_tables(summaries_of(frame_of(every))) if len(data_sets) > 1 else []
    for data in data_sets:
        own = done._replace(
            jobs=[(settings, rows) for settings, rows in done.jobs if rows and rows[0]["data"] == data],
            searches=[search for search in done.searches if search.trials[0].row["data"] == data],
        )
        frame = frame_of(row for _, rows in own.jobs for row in rows)
        reports.append((frame, _report(own, frame, joint)))
    done.session.writer.wait()
    return reports, joint


def conclude(done: Done) -> None:
    (reports, joint), settings = write_reports(done), done.jobs[0][0]
    where = "" if settings.runs_dir == "runs" else f" --runs-dir {shlex.quote(settings.runs_dir)}"
    program = "pictier" if shutil.which("pictier") else shlex.quote(sys.argv[0])
    for frame, path in reports:
        folder = printable(str(path))
        if len(reports) > 1:
            print_text(f"\n{printable(data_title(prepared(frame)))}")
        print_text(f"\n{headline(frame).rstrip()}\n\nReport: {folder}/report.html\n")
        if frame["split"].nunique() > 1:
            print_text(f"Table with intervals: {folder}/summary.md\n")
        if (chosen := chosen_row(prepared(frame))) is not None and pd.notna(chosen.get("classification_f")):
            store = " --tracking-uri URI" if settings.tracking_uri else where
            print_text(f"Save the best setting's model: {program} model {chosen['key'][:12]} FOLDER{store}\n")
    for each in joint:
        print_text(f"\n{joint_text(each)}\n")
    if joint:
        print_text(f"For a paper: {printable(str(reports[0][1] / _JOINT))}.md and .tex\n\n")
    if settings.tracking_uri is None:
        print_text(f"All results: {program} results{where}\nIn MLflow: {program} ui{where}\n")


def _report(done: Done, frame: pd.DataFrame, joint: Sequence[Captioned]) -> Path:
    jobs, searches, session = done
    trials = [[tried.row["key"] for tried in search.trials] for search in searches]
    key = fingerprint(
        "report",
        REPORT_VERSION,
        frame.sort_values("key")[["key", "options", *TAGGED]].to_csv(index=False),
        trials,
        format_tables(joint, "markdown"),
    )
    folder = session.writer.runs_dir / "reports" / key[:12]
    if not (folder / "report.html").is_file():
        from pictier.pipeline.report.sweep_page import write_sweep_report

        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            (new := Path(scratch, "report")).mkdir()
            shown = of_main_protocol(prepared(frame))
            is_retrieval = task_of(shown) == "retrieval"
            best = None if is_retrieval else _best_setting(jobs, shown, session)
            worst = _worst_queries(jobs, shown, session) if is_retrieval else None
            write_sweep_report(new, frame, best, searches, _drawings(jobs, session), worst, joint)
            summaries = summaries_of(frame)
            for form, suffix in _SUMMARIES.items():
                (new / f"summary{suffix}").write_text(format_summaries(summaries, form), encoding="utf-8")
                if joint and form != "csv":
                    (new / f"{_JOINT}{suffix}").write_text(format_tables(joint, form), encoding="utf-8")
            with store_lock(session.writer.runs_dir):
                shutil.rmtree(folder, ignore_errors=True)
                new.rename(folder)
    entry = RunRecord(
        "report",
        key,
        f"report: {counted(len(frame), 'result')} #{key[:4]}",
        metrics={"results": len(frame)},
        artifacts=lambda: {path.name: path.read_bytes() for path in folder.iterdir()},
    )
    session.publish(session.data(jobs[0][0]), entry)
    link(session.writer, frame.key, "report", key, "report.html", again=True)
    for options, own in frame.groupby("options"):  # MLflow's list of runs shows them beside the name
        for result in own.key:
            session.writer.retag(result, {OPTIONS_TAG: options})
    return folder


def _drawings(jobs: Sequence[DoneJob], session: Session) -> list[Drawn]:
    """Of the first descriptor that has any."""
    for settings, _ in jobs:
        for level in level_pair(settings):
            if level.describer.steps.drawings:
                return drawings_of(level.describer, next(trials_of(settings, session)).images)
    return []


def _worst_queries(jobs: Sequence[DoneJob], shown: pd.DataFrame, session: Session) -> "WorstQueries":
    """Of the setting with the highest mAP, in its first run."""
    from pictier.pipeline.report.retrieval_report import worst_queries

    best = shown[shown.setting == ranked(by_setting(shown), "map").setting.iloc[0]].iloc[0]
    settings = next(settings for settings, rows in jobs if any(row["key"] == best.key for row in rows))
    trial = next(trial for trial in trials_of(settings, session) if trial.split_key == best.split)
    return worst_queries(trial, best.key)


def _best_setting(jobs: Sequence[DoneJob], shown: pd.DataFrame, session: Session) -> BestSetting | None:
    chosen = chosen_row(shown)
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
    gallery = Gallery(pictures_of(trial.images, index.rows), tiers, index.vectors_as_searched[0])
    k, names = settings.index.k, [*trial.data.classes, None]
    if not len(trial.queries):
        return BestSetting(row["key"], gallery, [], [], [], np.empty((0, k), np.int64), np.empty((0, k)))
    # As deep as the row was scored, or an approximate engine might answer otherwise.
    (found,) = index.search_test([partition := Partition(tiers.labels)], trial.depth)
    predictions, _ = index.classify_test(partition, found)
    return BestSetting(
        row["key"],
        gallery,
        pictures_of(trial.images, trial.queries),
        [names[code] for code in predictions.labels],
        predictions.confidences.tolist(),
        found.ids[:, :k],
        found.distances[:, :k],
    )
