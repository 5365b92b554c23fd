"""What any transformer has learned, as arrays and JSON, to be cached and saved without a pickle."""

import json
import pkgutil
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError

_LAYOUT = "layout"  # the array that holds the JSON
_CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple}


class NotPlain(PictierError):
    """A learned attribute holds an object that only a pickle could store."""

    def __init__(self, attribute: str, kind: str) -> None:
        super().__init__(attribute, kind)
        self.attribute, self.kind = attribute, kind

    def __str__(self) -> str:
        return f"its attribute {self.attribute} holds a {self.kind}, which is not arrays or plain values"


def plain_state(transformer: object, left_out: Collection[str] = ()) -> dict[str, Array]:
    """The transformer's attributes, but for those `left_out`, as named arrays. Raises `NotPlain`.

    They may hold numbers, text, arrays, sparse matrices, random states and scikit-learn's estimators, and
    lists, tuples and dictionaries of those.
    """
    arrays: dict[str, Array] = {}
    layout = {
        name: _encoded(value, name, arrays)
        for name, value in vars(transformer).items()
        if name not in left_out
    }
    return arrays | {_LAYOUT: np.asarray(json.dumps(layout))}


def restore_plain_state(transformer: object, state: Mapping[str, Array]) -> None:
    """Undoes `plain_state` on a transformer that was made with the same arguments."""
    layout = json.loads(state[_LAYOUT].item())
    vars(transformer).update({name: _decoded(value, state) for name, value in layout.items()})


def _encoded(value: Any, attribute: str, arrays: dict[str, Array]) -> Any:
    """A JSON scalar as it is, and anything else as [tag, content]. Arrays are moved to `arrays`."""

    def inner(item: Any) -> Any:
        return _encoded(item, attribute, arrays)

    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        arrays[name := f"array_{len(arrays)}"] = np.asarray(value)
        return ["array" if kind is np.ndarray else "scalar", name]
    if kind in _CONTAINERS.values():
        return [kind.__name__, list(map(inner, value))]
    if kind is dict:
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()]]
    if kind is np.random.RandomState:
        return ["random_state", inner(value.get_state())]
    if kind.__module__.startswith("scipy.sparse."):
        rows = value.tocsr()
        return ["sparse", inner([(rows.data, rows.indices, rows.indptr), rows.shape, type(rows).__name__])]
    if kind.__module__.startswith("sklearn.") and hasattr(value, "get_params"):
        package = ".".join(kind.__module__.split(".")[:2])
        if getattr(sys.modules[package], kind.__name__, None) is kind:
            return ["estimator", inner([package.removeprefix("sklearn."), kind.__name__, vars(value)])]
    raise NotPlain(attribute, kind.__name__)


def _decoded(value: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(value, list):
        return value
    tag, content = value
    if tag in ("array", "scalar"):
        return arrays[content] if tag == "array" else arrays[content][()]
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](_decoded(item, arrays) for item in content)
    if tag == "dict":
        return {_decoded(key, arrays): _decoded(item, arrays) for key, item in content}
    return _BUILDERS[tag](*_decoded(content, arrays))


def _random_state(*state: Any) -> np.random.RandomState:
    random = np.random.RandomState(0)
    random.set_state(state)
    return random


def _sparse(parts: Any, shape: tuple[int, int], kind: str) -> Any:
    from scipy import sparse

    return (sparse.csr_matrix if kind == "csr_matrix" else sparse.csr_array)(parts, shape)


def _estimator(package: str, name: str, attributes: dict[str, Any]) -> Any:
    """A stored file can name only one of scikit-learn's estimators, whose constructor is not called."""
    from sklearn.base import BaseEstimator

    is_name = package.isidentifier() and name.isidentifier()
    kind = pkgutil.resolve_name(f"sklearn.{package}:{name}") if is_name else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise PictierError(f"The stored semantic map names {name}, which is no estimator of scikit-learn.")
    estimator: object = object.__new__(kind)
    vars(estimator).update(attributes)
    return estimator


_BUILDERS: dict[str, Any] = {"random_state": _random_state, "sparse": _sparse, "estimator": _estimator}
