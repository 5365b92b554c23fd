"""Logs a trial's stages as runs, and links each result's page to those that made it."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pictier.pipeline.experiment.data import Data
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, Runner, StageRecord
from pictier.pipeline.tracking.records import NOTE_TAG, PARENT_TAG, RunRecord
from pictier.pipeline.tracking.writer import BackgroundWriter

STAGE_KIND = "stage"
_MAKING_STAGES = ("extract", "codebook", "semantic_map", "index")


class Lineage:
    """Stages go under the data set's own run, so that results stand alone in MLflow's list."""

    def __init__(self, session: Session, data: Data, split: Mapping[str, Any]) -> None:
        """`split` holds the `seed`, any `fold`, and the split's key."""
        self._session, self._data, self._split = session, data, split
        self._stages: dict[Hashable, dict[str, str]] = {}  # for each part, its stages by their runs' keys

    def runner(self, part: Hashable = None) -> Runner:
        """Its stages belong to this part of a result, such as a level."""
        if not self._session.is_logged:
            return self._session.runner
        return replace(self._session.runner, record=partial(self.record, part=part))

    def record(
        self,
        stage: StageRecord,
        part: Hashable = None,
        note: Callable[[], str] | None = None,
        linking_artifacts: Callable[[], Artifacts] = dict,
    ) -> str:
        """Returns the key of the stage's run. `note` and `linking_artifacts` may name earlier runs by id."""
        # One output may serve two subjects, as a codebook serves VLAD and edge-VLAD.
        key = fingerprint(self._data.key, stage.stage, stage.subject, stage.key)
        split = self._split if stage.depends_on_split else {}
        made_in = "".join(f", {name} {split[name]}" for name in ("seed", "fold") if name in split)
        parameters = {**stage.settings, "stage": stage.stage, "subject": stage.subject, "output": key[:12]}

        def linking_tags() -> dict[str, str]:
            parent = self._session.writer.info(self._data.key)
            return {PARENT_TAG: parent.run_id} | ({NOTE_TAG: note()} if note else {})

        record = RunRecord(
            STAGE_KIND,
            key,
            f"{stage.stage}: {stage.subject}{made_in} #{key[:4]}",
            {**split, **parameters},
            stage.metrics,
            stage.artifacts,
            linking_tags=linking_tags,
            linking_artifacts=linking_artifacts,
        )
        self._session.publish(self._data, record)
        self._stages.setdefault(part, {})[key] = stage.stage
        return key

    def note(self, parts: Iterable[Hashable]) -> Callable[[], dict[str, str]]:
        """Linking tags for a result of these parts. `link` later adds the evaluate stage and the report."""
        stages = {key: stage for part in parts for key, stage in self._stages.get(part, {}).items()}
        keys = {title: [key for key in stages if stages[key] == title] for title in _MAKING_STAGES}
        return lambda: {NOTE_TAG: "\n".join(links_line(self._session.writer, *line) for line in keys.items())}


def link(
    writer: BackgroundWriter,
    keys: Iterable[str],
    title: str,
    target: str,
    page: str = "",
    again: bool = False,
) -> None:
    """Adds a link to the run with the key `target` to these runs' notes, or `again` replaces it.

    Whatever else people wrote there stays.
    """

    def change(tags: Mapping[str, str]) -> dict[str, str]:
        line = links_line(writer, title, [target], page)
        start = line.partition(" [")[0]
        lines = tags.get(NOTE_TAG, "").splitlines()
        if not any(old.startswith(start) for old in lines):
            lines.append(line)
        return {NOTE_TAG: "\n".join(line if again and old.startswith(start) else old for old in lines)}

    writer.change_tags(dict.fromkeys(keys), change)


def links_line(writer: BackgroundWriter, title: str, keys: Sequence[str], page: str = "") -> str:
    """Markdown links to each stored run's artifacts, or one `page` of them."""
    links = [
        f"[{_escaped(run.run_name.removeprefix(f'{title}: '))}]"
        f"(#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts{page and f'/{page}'})"
        for run in map(writer.info, keys)
    ]
    return f"- **{title.replace('_', ' ').capitalize()}:** {'; '.join(links) or 'not used'}"


def _escaped(text: str) -> str:
    return re.sub(r"[][\\`*_<>&~]", lambda found: f"&#{ord(found[0])};", text)
