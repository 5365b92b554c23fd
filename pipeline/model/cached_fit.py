"""Fits an estimator through the cache, shrinking defaults that a small data set can't support."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.runtime.runner import Output, Runner
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.protocols import Learner


@dataclass
class Fitter:
    """`user_set` maps parameters to the keys that the user set them by: those are refused, not shrunk."""

    runner: Runner
    user_set: Mapping[str, str]
    shrunk: dict[str, int] = field(default_factory=dict)

    def fit(self, stage: str, estimator: Learner, data: Any, fit: Callable[[], object]) -> Output:
        """`data` identifies what `fit` learns from. `fit` is called again after each shrinking."""

        def learn() -> dict[str, Any]:
            limits: list[list[Any]] = []
            while True:
                try:
                    fit()
                    return {**estimator.get_state(), "limits": json.dumps(limits)}
                except SettingTooLarge as limit:
                    self._shrink(estimator, limit)
                    limits.append([limit.setting, int(limit.value), int(limit.largest), limit.reason])

        output = self.runner.once(stage, [identity_of(estimator), data], learn)
        # A cached fit may have shrunk a default that the user has since set to the same value.
        for arguments in json.loads(output.arrays.pop("limits").item()):
            limit = SettingTooLarge(*arguments)
            self._shrink(estimator, limit)
            self.shrunk[limit.setting] = limit.largest
            self.runner.tell(
                f"Using {limit.setting}={limit.largest} in place of {limit.value}: {limit.reason}."
            )
        estimator.set_state(output.arrays)
        return output

    def _shrink(self, estimator: Learner, limit: SettingTooLarge) -> None:
        if limit.setting in self.user_set:
            raise SettingTooLarge(self.user_set[limit.setting], limit.value, limit.largest, limit.reason)
        if not 0 < limit.largest < limit.value:
            raise PictierError(f"No value of {limit.setting} works: {limit.reason}.")
        estimator.set_params(**{limit.setting: limit.largest})
