"""Logs a trial's stages as runs, and links each result's page to those that made it."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mlflow.entities import Run

from pictier.pipeline.experiment.data import Data
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Runner, StageRecord
from pictier.pipeline.tracking.records import RunRecord
from pictier.pipeline.tracking.store import NOTE_TAG, Store

STAGE_KIND = "stage"
_MAKING_STAGES = ("extract", "codebook", "semantic_map", "index")


class Trace:
    """Stages go under the data set's own run, so that results stand alone in MLflow's list."""

    def __init__(self, session: Session, data: Data, split: Mapping[str, Any]) -> None:
        """`split` holds the `seed`, any `fold`, and the split's key."""
        self._session, self._data, self._split = session, data, split
        self._runs: dict[Hashable, list[Run]] = {}

    def runner(self, part: Hashable = None) -> Runner:
        """Its stages belong to this part of a result, such as a level."""
        return replace(self._session.runner, record=partial(self.record, part=part))

    def record(self, stage: StageRecord, part: Hashable = None, note: str = "") -> Run:
        # One output may serve two subjects, as a codebook serves VLAD and edge-VLAD.
        key = fingerprint(self._data.key, stage.stage, stage.subject, stage.key)
        split = self._split if stage.depends_on_split else {}
        made_in = "".join(f", {name} {split[name]}" for name in ("seed", "fold") if name in split)
        parameters = {**stage.settings, "stage": stage.stage, "subject": stage.subject, "output": key[:12]}
        entry = RunRecord(
            STAGE_KIND,
            key,
            f"{stage.stage}: {stage.subject}{made_in} #{key[:4]}",
            {**split, **parameters},
            stage.metrics,
            stage.artifacts,
            {"mlflow.parentRunId": self._session.parent(self._data).run_id}
            | ({NOTE_TAG: note} if note else {}),
        )
        run = self._session.publish(self._data, entry)
        self._runs.setdefault(part, []).append(run)
        return run

    def note(self, parts: Iterable[Hashable]) -> str:
        """For a result of these parts. The evaluate stage and the report come after it, through `link`."""
        runs = {run.info.run_id: run for part in parts for run in self._runs.get(part, [])}.values()
        return "\n".join(
            links_line(stage, [run for run in runs if run.data.params["stage"] == stage])
            for stage in _MAKING_STAGES
        )


def link(
    store: Store, run_ids: Iterable[str], title: str, target: Run, page: str = "", again: bool = False
) -> None:
    """Adds a line to these runs' notes, or `again` replaces it. Whatever else people wrote there stays."""
    line = links_line(title, [target], page)
    start = line.partition(" [")[0]

    def change(tags: Mapping[str, str]) -> dict[str, str]:
        lines = tags.get(NOTE_TAG, "").splitlines()
        if not any(old.startswith(start) for old in lines):
            lines.append(line)
        return {NOTE_TAG: "\n".join(line if again and old.startswith(start) else old for old in lines)}

    store.change_tags(dict.fromkeys(run_ids), change)


def links_line(title: str, runs: Sequence[Run], page: str = "") -> str:
    """To each run's artifacts, or one `page` of them."""
    links = [
        f"[{_escaped(run.info.run_name.removeprefix(f'{title}: '))}]"
        f"(#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}/artifacts{page and f'/{page}'})"
        for run in runs
    ]
    return f"- **{title.replace('_', ' ').capitalize()}:** {'; '.join(links) or 'not used'}"


def _escaped(text: str) -> str:
    return re.sub(r"[][\\`*_<>&~]", lambda found: f"&#{ord(found[0])};", text)
