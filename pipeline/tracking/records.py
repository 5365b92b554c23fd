"""What becomes an MLflow run, and the two ways of getting it there."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mlflow.entities import Dataset, Run

from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.runner import Artifacts

KEY_TAG = "pictier.key"
KIND_TAG = "pictier.kind"
OPTIONS_TAG = "options"
_LONGEST_PARAMETER = 6000
_LONGEST_TAG = 8000

# From a run's tags to the ones that it should have. An empty value removes a tag, and the others stay.
TagChange = Callable[[Mapping[str, str]], Mapping[str, str]]


@dataclass(frozen=True)
class RunRecord:
    """`artifacts` is only called if the run is not there yet."""

    kind: str
    key: str
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    artifacts: Callable[[], Artifacts] = dict
    tags: Mapping[str, str] = field(default_factory=dict)
    dataset: Dataset | None = None

    def logged_parameters(self) -> dict[str, str]:
        given = {name: value for name, value in self.parameters.items() if value is not None}
        return {name: encodable(str(value))[:_LONGEST_PARAMETER] for name, value in given.items()}

    def logged_metrics(self) -> dict[str, float]:
        given = {name: float(value) for name, value in self.metrics.items() if value is not None}
        return {name: value for name, value in given.items() if math.isfinite(value)}

    def logged_tags(self) -> dict[str, str]:
        own = {KEY_TAG: self.key, KIND_TAG: self.kind, "mlflow.source.name": "pictier"}
        tags = {**own, "mlflow.runName": self.name, **self.tags}
        return {name: encodable(value)[:_LONGEST_TAG] for name, value in tags.items()}


class Backend(Protocol):
    """Only `finished` may be called without the store's lock."""

    def finished(self, experiments: Sequence[str], key: str) -> Run | None: ...

    def write(self, experiment: str, entry: RunRecord, artifacts: Artifacts) -> Run:
        """The run counts as finished only once all of it is there."""

    def change_tags(self, run_ids: Iterable[str], change: TagChange) -> None: ...


def changed_tags(tags: Mapping[str, str], change: TagChange) -> dict[str, str]:
    return {name: value for name, value in change(tags).items() if tags.get(name, "") != value}


def write_artifacts(folder: Path, artifacts: Artifacts) -> None:
    for name, content in artifacts.items():
        data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
        (folder / name).write_bytes(data)
