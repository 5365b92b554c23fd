"""What differs between a logged result's data, code and libraries and today's."""

import csv
import io
import json
from collections.abc import Iterator, Mapping

from mlflow.entities import Run

from pictier.pipeline.experiment.data import content_key
from pictier.pipeline.experiment.lineage.provenance import CODE_TAG, COMMIT_TAG, VERSION_PREFIX
from pictier.pipeline.experiment.lineage.trace import STAGE_KIND
from pictier.pipeline.experiment.results import row_of
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.tracking.store import Store
from pictier.stages.extract import LOADER_VERSION

_NAMED = 10


def data_differences(store: Store, logged: Run, trial: Trial) -> Iterator[str]:
    row, images = row_of(logged), trial.data.images
    # The key also holds the loader's version, which is no part of the data.
    keys = (
        content_key(images, [version, *images.pixel_settings[1:]], trial.settings.dataset.value_range)
        for version in range(LOADER_VERSION, 0, -1)
    )
    same_data = row["data"] in keys
    then = _logged_images(store, logged)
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


def code_differences(logged: Run, again: Run) -> Iterator[str]:
    then, now = logged.data.tags, again.data.tags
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
        row_of(run)["settings"] | {"scores_version": run.data.params["scores_version"]}
        for run in (logged, again)
    ]
    yield from _changes(*settings)


def library_differences(logged: Run, again: Run) -> Iterator[str]:
    then, now = (
        {
            name.removeprefix(VERSION_PREFIX): v
            for name, v in run.data.tags.items()
            if name.startswith(VERSION_PREFIX)
        }
        for run in (logged, again)
    )
    return _changes(then, now)


def _logged_images(store: Store, logged: Run) -> dict[str, dict[str, str]]:
    """The lines of the result's split.csv, by name. There are none if its run was deleted."""
    wanted = {"stage": "split", "split": logged.data.params["split"]}.items()
    for run in reversed(store.runs_of_kind(STAGE_KIND)):
        if run.info.experiment_id == logged.info.experiment_id and wanted <= run.data.params.items():
            text = store.read_artifact(run.info.run_id, "split.csv").decode("utf-8", "surrogateescape")
            lines = csv.DictReader(io.StringIO(text, newline=""))
            return {
                unescape_cell(line["path"]): line | {"label": unescape_cell(line["label"])} for line in lines
            }
    return {}


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in then.keys() & now.keys() if then[name] != now[name])


def _changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    return (f"{name} was {then[name]}, and is {now[name]}" for name in _differing(then, now))


def _listed(names: list[str], change: str) -> str:
    shown = ", ".join([*sorted(names)[:_NAMED], *(["..."] if len(names) > _NAMED else [])])
    return f"{counted(len(names), 'image is', 'images are')} {change}: {shown}"
