"""The base of every estimator: scikit-learn's conventions, and learned state as plain arrays."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Array


class Estimator:
    """Constructors only store, and learned attributes end in `_`.

    This stands in for `sklearn.base.BaseEstimator`, whose import takes longer than a whole search.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        unknown = params.keys() - self.get_params().keys()
        if unknown:
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def get_state(self) -> dict[str, Array]:
        """What was learned, as arrays that need no pickle. Attributes that are None are left out."""
        return {
            name: np.asarray(value)
            for name, value in vars(self).items()
            if name.endswith("_") and not name.startswith("_") and value is not None
        }

    def set_state(self, state: Mapping[str, Array]) -> Self:
        """Undoes `get_state` on an estimator made with the same parameters."""
        for name, value in state.items():
            setattr(self, name, value.item() if value.ndim == 0 else value)
        return self

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({settings})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
