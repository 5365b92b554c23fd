"""Makes descriptors, data sets and engines from settings, and tells what their output depends on."""

import ast
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from pictier.pipeline.datasets import seeded_order
from pictier.pipeline.files import file_digest, fingerprint
from pictier.pipeline.settings import Component, IndexSettings
from pictier.stages.arrays import Ids
from pictier.stages.errors import PictierError
from pictier.stages.index import ENGINES, Engine, GraphRule


def class_of(component: Component) -> type:
    try:
        found: type = pkgutil.resolve_name(component.target)
    except (ImportError, AttributeError, ValueError) as error:
        raise PictierError(f"{component.name}: can't import {component.target}: {error}") from error
    return found


def construct(kind: type, arguments: Mapping[str, Any], section: str) -> Any:
    """Checks the arguments against the constructor's signature and annotations, then calls `check()`."""
    parameters = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    annotations = get_type_hints(kind.__init__)  # type: ignore[misc]
    for name, value in arguments.items():
        if name not in parameters and not takes_any:
            raise PictierError(f"There is no setting {section}.{name}.")
        try:
            arguments = {**arguments, name: _validator(annotations.get(name, Any)).validate_python(value)}
        except ValidationError as error:
            raise PictierError(
                f"{section}.{name}={value} is not valid: {error.errors()[0]['msg']}."
            ) from None
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise PictierError(f"{section}: {error}") from None
    made = kind(**arguments)
    with named_under(section):
        getattr(made, "check", lambda: None)()
    return made


@contextmanager
def named_under(section: str) -> Iterator[None]:
    """A stage knows its parameter as `words`; the user knows it as `category.words`."""
    try:
        yield
    except PictierError as error:
        names_setting = str(error).partition("=")[0].isidentifier()
        raise PictierError(f"{section}.{error}" if names_setting else f"{section}: {error}") from error


def make_engine(index: IndexSettings) -> Engine:
    arguments = {"exact": {}, "slim": index.slim, "hnsw": index.hnsw}[index.engine]
    engine: Engine = construct(ENGINES[index.engine], arguments, f"index.{index.engine}")
    return engine


def make_graph_rule(index: IndexSettings, seed: int) -> GraphRule:
    return GraphRule(granularity=index.granularity, categories=index.categories, seed=seed)


def insertion_order(names: Sequence[str], index: IndexSettings, seed: int) -> Ids:
    """Shuffled by default, since a folder sorted by class would leak its labels into the categories."""
    return seeded_order(names, seed, "insertion") if index.order == "shuffle" else np.arange(len(names))


def is_outside(kind: type) -> bool:
    return not kind.__module__.startswith("pictier.")


def identity_of(part: Any, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What decides its output: its version, those of the algorithms it `uses`, settings, outside source."""
    kind: type = type(part)
    if hasattr(part, "identity"):
        settings = part.identity()
    else:
        settings = dict(arguments) if arguments is not None and is_outside(kind) else part.get_params()
    identity = {"algorithm": kind.__name__, "version": getattr(part, "version", 1), **settings}
    if hasattr(part, "uses"):
        identity["uses"] = ",".join(sorted({f"{used.__name__}:{used.version}" for used in part.uses()}))
    return identity | ({"source": _source_digest(kind)} if is_outside(kind) else {})


@cache
def _validator(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


@cache
def _source_digest(kind: type) -> str:
    """Covers the class's module and, transitively, the user's own modules that it imports."""
    installed = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")}
    package = kind.__module__.partition(".")[0]

    def is_users(module: ModuleType) -> bool:
        path, top = getattr(module, "__file__", None), module.__name__.partition(".")[0]
        if not path or top == "pictier" or not Path(path).is_file():
            return False
        return top == package or installed.isdisjoint(Path(path).resolve().parents)

    digests: dict[str, str] = {}
    waiting = [sys.modules.get(kind.__module__)]
    while waiting:
        module = waiting.pop()
        if module and module.__name__ not in digests and is_users(module):
            digests[module.__name__] = file_digest(Path(str(module.__file__)))
            waiting += _imported_by(module)
    return fingerprint(digests)


def _imported_by(module: ModuleType) -> Iterator[ModuleType | None]:
    """Read from the source, as `from settings import SCALE` leaves no trace of its module."""
    path = Path(str(module.__file__))
    for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            yield from (sys.modules.get(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield sys.modules.get(parent)
            yield from (sys.modules.get(f"{parent}.{alias.name}") for alias in node.names)
