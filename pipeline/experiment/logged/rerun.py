"""`pictier rerun`: computes a logged result again, from nothing, and compares."""

import math
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import yaml
from mlflow.entities import Run

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.experiment.job import run_trial
from pictier.pipeline.experiment.lineage.provenance import WORKING_FOLDER_TAG
from pictier.pipeline.experiment.logged.differences import (
    code_differences,
    data_differences,
    library_differences,
)
from pictier.pipeline.experiment.logged.logged_settings import settings_of_row
from pictier.pipeline.experiment.preflight import check_jobs
from pictier.pipeline.experiment.results import Row, find_result, row_of
from pictier.pipeline.experiment.scores import SCORES
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

_ROUNDING = 1e-6
_IDENTITY = ("method", "category", "object", "lsa_k", "lsa_n", "object_lsa_k", "object_lsa_n", "seed")
_FIRST_SCORES_VERSION = "1"  # its validation_f was another score


class Rerun(NamedTuple):
    name: str
    scores: dict[str, tuple[float, float]]  # as logged, and now
    differences: dict[str, list[str]]  # of the data, the code and the libraries

    @property
    def disagreeing(self) -> list[str]:
        return [name for name, (then, now) in self.scores.items() if not abs(then - now) <= _ROUNDING]


def rerun(store: Store, name: str, images: Path | None = None, config_dir: Path | None = None) -> Rerun:
    """`name` is a run id or a key. The store and its cache stay as they are."""
    logged = find_result(store, name)
    row = row_of(logged)
    values = settings_of_row(
        yaml.safe_load(store.read_artifact(row["run_id"], "config.yaml")), row, config_dir
    )
    if images is not None:
        values["dataset"]["root"] = str(absolute(images))
    # Relative paths start where the command was given, if that folder is still there.
    start = Path(logged.data.tags.get(WORKING_FOLDER_TAG, "."))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        chdir(start if start.is_dir() else "."),
    ):
        settings = Settings.parse(values | {"runs_dir": scratch})
        try:
            listings = check_jobs([settings])
        except PictierError as error:
            raise PictierError(f"{error} If the images have moved, give --images.") from error
        session = Session(settings, listings, "pictier rerun")
        with session.writer:
            trial = Trial(settings, row.get("fold", 0), session)
            rows = run_trial(trial)
        again = session.store.finished(_counterpart(row, rows)["key"])
        differences = {
            "data": list(data_differences(store, logged, trial)),
            "code": list(code_differences(logged, again)),
            "libraries": list(library_differences(logged, again)),
        }
    return Rerun(row["name"], _paired_scores(logged, again), differences)


def _counterpart(row: Row, rows: list[Row]) -> Row:
    """With other data, a size may have shrunk otherwise."""
    if not rows:
        raise PictierError(f"These images give no {row['method']} result any more.")
    return max(rows, key=lambda other: [other.get(name) == row.get(name) for name in _IDENTITY])


def _paired_scores(logged: Run, again: Run) -> dict[str, tuple[float, float]]:
    unlike = {"ms_per_query"}
    if logged.data.params["scores_version"] == _FIRST_SCORES_VERSION:
        unlike.add("validation_f")
    then, now = logged.data.metrics, again.data.metrics
    return {name: (then[name], now.get(name, math.nan)) for name in SCORES if name in then.keys() - unlike}
