"""What a part's output depends on, for the keys of the cache and of results."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from pictier.pipeline.runtime.hashing import file_digest, fingerprint


def identity_of(part: Any, parameters: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Its version, those of the algorithms that it `uses`, and its parameters or else its own `identity`.

    Users edit their code without raising a version, so for a class of theirs the source counts too.
    """
    kind: type = type(part)
    if hasattr(part, "identity"):
        parameters = part.identity()
    elif parameters is None:
        parameters = part.get_params(deep=False)
    identity = {"algorithm": kind.__name__, "version": getattr(part, "version", 1), **parameters}
    if hasattr(part, "uses"):
        identity["uses"] = ",".join(sorted({f"{used.__name__}:{used.version}" for used in part.uses()}))
    return identity if kind.__module__.startswith("pictier.") else identity | {"source": _source_digest(kind)}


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
