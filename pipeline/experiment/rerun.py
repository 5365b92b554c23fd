"""`pictier rerun`: computes a logged result again, and compares its scores, data, code and libraries."""

import json
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

from mlflow.entities import Run

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.data import content_key
from pictier.pipeline.experiment.job import run_trial
from pictier.pipeline.experiment.logged_settings import logged_config, logged_images, settings_of_row
from pictier.pipeline.experiment.preflight import check_jobs
from pictier.pipeline.experiment.provenance import CODE_TAG, COMMIT_TAG, VERSION_PREFIX, WORKING_FOLDER_TAG
from pictier.pipeline.experiment.results import Row, find_result, row_of, row_of_values
from pictier.pipeline.experiment.scores import scores_with
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.filesystem.locations import absolute_location
from pictier.pipeline.tracking.records import RunValues, StoredRun
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError
from pictier.stages.extract import LOADER_VERSION

_ROUNDING = 1e-6
_IDENTITY = ("method", "category", "object", "lsa_k", "lsa_n", "object_lsa_k", "object_lsa_n", "seed")
_FIRST_SCORES_VERSION = "1"  # its validation_f was another score
_NAMED = 10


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
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        replayed(store, logged, images, config_dir, Path(scratch)) as (settings, listings),
    ):
        trial = Trial(settings, row.get("fold", 0), Session(settings, listings, command=None))
        key = _counterpart(row, run_trial(trial))["key"]
        then, again = StoredRun.of(logged).values, trial.session.writer.finished(key)
        assert again
        differences = {
            "data": list(data_differences(store, logged, trial)),
            "code": list(_code_differences(then, again)),
            "libraries": list(_library_differences(then, again)),
        }
    return Rerun(row["name"], _paired_scores(then, again), differences)


@contextmanager
def replayed(
    store: Store, logged: Run, images: Path | None, config_dir: Path | None, runs_dir: Path
) -> Iterator[tuple[Settings, Listings]]:
    """The checked settings that compute just this result, and its data set's files."""
    row = row_of(logged)
    values = settings_of_row(logged_config(store, row), row, config_dir)
    if images is not None:
        values["dataset"]["root"] = str(absolute_location(images))
    # Relative paths start where the command was given, if that folder is still there.
    start = Path(logged.data.tags.get(WORKING_FOLDER_TAG, "."))
    with chdir(start if start.is_dir() else "."):
        settings = Settings.parse(values | {"runs_dir": str(runs_dir)})
        try:
            listings = check_jobs([settings])
        except PictierError as error:
            raise PictierError(f"{error} If the images have moved, give --images.") from error
        yield settings, listings


def _counterpart(row: Row, rows: list[Row]) -> Row:
    """With other data, a size may have shrunk otherwise."""
    if not rows:
        raise PictierError(f"These images give no {row['method']} result any more.")
    return max(rows, key=lambda other: [other.get(name) == row.get(name) for name in _IDENTITY])


def _paired_scores(logged: RunValues, again: RunValues) -> dict[str, tuple[float, float]]:
    unlike = {"ms_per_query"}
    if logged.params["scores_version"] == _FIRST_SCORES_VERSION:
        unlike.add("validation_f")
    then, now = logged.metrics, again.metrics
    names = [name for name in scores_with(then) if name in then.keys() - unlike]
    return {name: (then[name], now.get(name, math.nan)) for name in names}


def data_differences(store: Store, logged: Run, trial: Trial) -> Iterator[str]:
    row, images = row_of(logged), trial.data.images
    # The key also holds the loader's version, which is no part of the data.
    keys = (
        content_key(images, [version, *images.pixel_settings[1:]], trial.settings.dataset.value_range)
        for version in range(LOADER_VERSION, 0, -1)
    )
    same_data = row["data"] in keys
    then = logged_images(store, logged)
    now = {source.item.name: source for source in images.sources}
    both, tested = then.keys() & now.keys(), set(trial.data.names(trial.split.test))
    changes = {
        "changed": [name for name in both if then[name].get("digest", now[name].digest) != now[name].digest],
        "new": list(now.keys() - then.keys()) if then else [],
        "missing or unreadable": list(then.keys() - now.keys()),
        "relabelled": [name for name in both if then[name]["label"] != (now[name].item.label or "")],
    }
    if not same_data:
        yield from (_listed(names, change) for change, names in changes.items() if names)
        if not any(changes.values()):
            yield "an image's content, box, group or given split has changed; the run does not say which"
    if moved := [name for name in both if (then[name]["split"] == "test") != (name in tested)]:
        yield _listed(moved, "on the other side of the split")


def _code_differences(logged: RunValues, again: RunValues) -> Iterator[str]:
    then, now = logged.tags, again.tags
    if CODE_TAG not in then:
        yield "the run is from pictier 0.1.0, which did not log its code"
    elif folders := _differing(*(json.loads(tags[CODE_TAG]) for tags in (then, now))):
        commits = [tags.get(COMMIT_TAG, "")[:10] for tags in (then, now)]
        since = (
            f", from commit {commits[0]} to {commits[1]}" if all(commits) and len(set(commits)) > 1 else ""
        )
        yield f"{', '.join(folders)} changed{since}"
    # Algorithms' versions, and hashes of weights, vocabulary images and the user's own classes.
    settings = [
        row_of_values(run)["settings"] | {"scores_version": run.params["scores_version"]}
        for run in (logged, again)
    ]
    yield from _changes(*settings)


def _library_differences(logged: RunValues, again: RunValues) -> Iterator[str]:
    then, now = (
        {
            name.removeprefix(VERSION_PREFIX): v
            for name, v in run.tags.items()
            if name.startswith(VERSION_PREFIX)
        }
        for run in (logged, again)
    )
    return _changes(then, now)


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in then.keys() & now.keys() if then[name] != now[name])


def _changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    return (f"{name} was {then[name]}, and is {now[name]}" for name in _differing(then, now))


def _listed(names: list[str], change: str) -> str:
    shown = ", ".join([*sorted(names)[:_NAMED], *(["..."] if len(names) > _NAMED else [])])
    return f"{counted(len(names), 'image is', 'images are')} {change}: {shown}"
