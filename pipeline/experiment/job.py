"""One job of a sweep: every method on every split of one setting."""

import time

import numpy as np

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.experiment.caveats import find_caveats
from pictier.pipeline.experiment.lineage import link
from pictier.pipeline.experiment.methods.clustering_baselines import (
    kmeans_baseline_key,
    kmeans_rows,
    one_cluster_row,
)
from pictier.pipeline.experiment.methods.flat_baselines import with_flat_rows
from pictier.pipeline.experiment.methods.two_level import two_level_rows
from pictier.pipeline.experiment.methods.zero_shot_baseline import zero_shot_rows
from pictier.pipeline.experiment.preflight import METHODS
from pictier.pipeline.experiment.result_table import joined
from pictier.pipeline.experiment.results import Row, frame_of, results_csv
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial, trials_of
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, StageRecord
from pictier.stages.errors import PictierError

DoneJob = tuple[Settings, list[Row]]


def run_job(settings: Settings, session: Session, swept: str = "") -> list[Row]:
    return [row for trial in trials_of(settings, session) for row in run_trial(trial, swept)]


def run_trial(trial: Trial, swept: str = "", quiet: bool = False) -> list[Row]:
    """`swept` holds the overrides in which this job differs from the others, for its line of progress.

    That line is shown once the results are stored, which may be after this returns.
    """
    start, settings = time.perf_counter(), trial.settings
    methods = set(settings.evaluate.methods) & set(METHODS[trial.task])
    if not trial.data.classes and trial.task != "retrieval":
        methods &= {"two_level", "kmeans"} if settings.evaluate.kmeans.clusters else {"two_level"}
        if not methods:
            raise PictierError(
                f"evaluate.methods={settings.evaluate.methods} needs labels, and there are none."
            )
        trial.runner.tell("The images have no labels, so they are clustered but not scored.")
    _record_split(trial)
    trial.caveats = find_caveats(trial)
    rows = two_level_rows(trial) if "two_level" in methods else []
    baselines_start = time.perf_counter()
    if "kmeans" in methods:
        # Its settings do not bear on the index's rows, so those may have been logged beside other k-means.
        rows = [trial.linked(row, kmeans_key=kmeans_baseline_key(trial, row["categories"])) for row in rows]
        rows += kmeans_rows(trial, [row["categories"] for row in rows])
    if "flat" in methods and len(trial.queries):
        rows = with_flat_rows(trial, rows)
    if "one_cluster" in methods:
        rows.append(one_cluster_row(trial))
    if "zero_shot" in methods and len(trial.queries):
        rows += zero_shot_rows(trial)

    subject = rows[0]["combination"] if "two_level" in methods else trial.category.name
    evaluation = trial.lineage.record(
        StageRecord(
            "evaluate",
            subject,
            fingerprint([row["key"] for row in rows]),
            {"split": trial.split_key, **settings.evaluate.model_dump()},
            {"seconds": time.perf_counter() - baselines_start, "job_seconds": time.perf_counter() - start},
            dict,
        ),
        linking_artifacts=lambda: {"scores.csv": results_csv(frame_of(trial.session.with_run_ids(rows)))},
    )
    link(trial.session.writer, [row["key"] for row in rows], "evaluate", evaluation)
    progress = (
        f"{joined(subject, swept, trial.run_name)}: {counted(len(rows), 'result')}, {trial.logged:,} new, "
        f"in {time.perf_counter() - start:.1f} s"
    )
    trial.session.writer.commit("" if quiet else progress)
    return rows


def _record_split(trial: Trial) -> None:
    """Logs the split as a manifest, and the pictures that are on both sides of it."""
    split, items, copies = trial.split, trial.images.items, trial.data.copies
    leaked = split.train[np.isin(copies[split.train], copies[split.test])]
    first_in_training = {copies[row]: row for row in reversed(leaked)}
    leaks = [
        (items[first_in_training[copies[row]]].name, items[row].name)
        for row in split.test[trial.has_training_copy]
    ]

    def artifacts() -> Artifacts:
        sides = np.full(len(items), "train", object)
        sides[split.validation], sides[split.test] = "validation", "test"
        pairs = zip(trial.images.sources, sides, strict=True)
        rows = ((item.name, item.label, side, item.group, digest) for (item, digest, *_), side in pairs)
        return {
            "split.csv": csv_text(["path", "label", "split", "group", "digest"], rows),
            "copies.csv": csv_text(["train", "test"], leaks),
        }

    settings = {"split": trial.split_key, "value_range": trial.images.loading.value_range}
    metrics = {f"n_{name}": len(rows) for name, rows in split._asdict().items()} | {"copies": len(leaks)}
    key = fingerprint(trial.split_key, split.validation)
    trial.runner.record(StageRecord("split", trial.split_key[:8], key, settings, metrics, artifacts))
