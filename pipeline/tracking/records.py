"""What becomes an MLflow run. The names of the tags are a stored format."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pictier.pipeline.runtime.files import encodable

if TYPE_CHECKING:  # the process that logs needs no stages, and a command that only reads needs no MLflow
    from mlflow.entities import Run, RunInfo

    from pictier.pipeline.runtime.runner import Artifacts

KEY_TAG = "pictier.key"
KIND_TAG = "pictier.kind"
OPTIONS_TAG = "options"
NOTE_TAG = "mlflow.note.content"
PARENT_TAG = "mlflow.parentRunId"
# MLflow's limits, in characters.
_LONGEST_PARAMETER = 6000
_LONGEST_TAG = 8000

# From a run's tags to the ones that it should have. An empty value removes a tag, and the others stay.
TagChange = Callable[[Mapping[str, str]], Mapping[str, str]]


class RunValues(NamedTuple):
    """What a run holds, in the form in which MLflow gives it back."""

    params: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]


class RunIdentity(NamedTuple):
    run_id: str
    run_name: str
    experiment_id: str
    start_time: int  # in milliseconds since 1970

    @classmethod
    def of(cls, info: RunInfo) -> RunIdentity:
        return cls(info.run_id, info.run_name, info.experiment_id, info.start_time)


class StoredRun(NamedTuple):
    """What we read of MLflow's `Run`, as plain data."""

    info: RunIdentity
    values: RunValues

    @classmethod
    def of(cls, run: Run) -> StoredRun:
        return cls(RunIdentity.of(run.info), RunValues(run.data.params, run.data.metrics, run.data.tags))


@dataclass(frozen=True)
class RunRecord:
    """A run to be logged once under its `key`. Its functions are only called if it is not there yet.

    MLflow gives a run its id when it is created. So what names other runs by id goes in `linking_tags` and
    `linking_artifacts`, which are called once all earlier runs are stored, perhaps in another thread.
    `dataset` holds the arguments of MLflow's `Dataset`.
    """

    kind: str
    key: str
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    artifacts: Callable[[], Artifacts] = dict
    tags: Mapping[str, str] = field(default_factory=dict)
    dataset: Mapping[str, str] | None = None
    linking_tags: Callable[[], Mapping[str, str]] = dict
    linking_artifacts: Callable[[], Artifacts] = dict

    def values(self) -> RunValues:
        """Without empty parameters and metrics that are not finite, and with texts cut to MLflow's limits."""
        parameters = {name: str(value) for name, value in self.parameters.items() if value is not None}
        metrics = {name: float(value) for name, value in self.metrics.items() if value is not None}
        own = {KEY_TAG: self.key, KIND_TAG: self.kind, "mlflow.source.name": "pictier"}
        tags = {**own, "mlflow.runName": self.name, **self.tags}
        return RunValues(
            {name: encodable(value)[:_LONGEST_PARAMETER] for name, value in parameters.items()},
            {name: value for name, value in metrics.items() if math.isfinite(value)},
            {name: encodable(value)[:_LONGEST_TAG] for name, value in tags.items()},
        )

    def resolved(self) -> RunRecord:
        """The same record with all its functions called. It holds only plain data, and can be pickled."""
        values = replace(self, tags={**self.tags, **self.linking_tags()}).values()
        artifacts: Callable[[], Artifacts] = partial(dict, {**self.artifacts(), **self.linking_artifacts()})
        return RunRecord(
            self.kind,
            self.key,
            self.name,
            values.params,
            values.metrics,
            artifacts,
            values.tags,
            self.dataset,
        )


def changed_tags(tags: Mapping[str, str], *changes: TagChange) -> dict[str, str]:
    """All the tags, after each change in turn."""
    changed = dict(tags)
    for change in changes:
        for name, value in change(changed).items():
            if value:
                changed[name] = value
            else:
                changed.pop(name, None)
    return changed
