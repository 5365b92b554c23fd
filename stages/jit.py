"""How and when a kernel is compiled, and what its cache on disk depends on."""

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from threading import RLock
from typing import Any

_PACKAGE, _FOLDER = __name__.rpartition(".")[0], Path(__file__).parent
# A module of this package, and the names taken from it. Parsing the files would slow every command's start.
_IMPORT = re.compile(rf"\n(?:from|import) {re.escape(_PACKAGE)}\b([\w.]*)(?: import (\([^)]*|.*))?")
_making = RLock()


class Deferred:
    """Stands for an object that needs numba, whose import takes longer than many commands do.

    The object is made when it is first called or asked for an attribute. numba must find real objects among
    a function's globals, so every `Deferred` in `namespace` is then replaced by its own object.
    """

    def __init__(self, make: Callable[[], Any], namespace: dict[str, Any] | None = None) -> None:
        self._make, self._namespace = make, namespace or {}
        self._object: Any = None
        self._is_ready = False

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._ready()(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ready(), name)

    def _ready(self) -> Any:
        if not self._is_ready:
            with _making:
                self._made(set())
                self._is_ready = True
        return self._object

    def _made(self, visited: set[int]) -> Any:
        if self._object is None:
            self._object = self._make()
        if id(namespace := self._namespace) not in visited:
            visited.add(id(namespace))
            waiting = {name: value for name, value in namespace.copy().items() if isinstance(value, Deferred)}
            # All at once, as another thread may compile a kernel as soon as it finds it there.
            namespace.update({name: value._made(visited) for name, value in waiting.items()})
        return self._object


def deferred_module(name: str) -> Any:
    return Deferred(partial(import_module, name))


_numba, _extending = deferred_module("numba"), deferred_module("numba.extending")


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, releasing the GIL, and cached on disk where numba has a folder that it can write."""

    def dispatcher(function: Callable[..., Any]) -> Any:
        try:
            return _numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # A read-only install, and no home. Not the temporary folder: a cache is code that
            # we run, and another user could put one there.
            return _numba.njit(nogil=True, **options)(function)

    def decorate(function: Callable[..., Any]) -> Any:
        # A compiled kernel holds its callees and constants, but numba checks only the kernel's own file. It
        # names the cache after the function, so a new name for new sources leaves nothing stale to find.
        # They are read now, as they may be upgraded before the kernel is first called.
        function.__qualname__ += f"_{_sources_digest(Path(function.__code__.co_filename))}"
        return Deferred(partial(dispatcher, function), function.__globals__)

    return decorate


def compiled_inline(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For a function that becomes part of the kernels that call it, and so needs no cache of its own."""
    return lambda function: Deferred(
        lambda: _numba.njit(forceinline=True, **options)(function), function.__globals__
    )


def intrinsic(function: Callable[..., Any]) -> Any:
    """numba's `intrinsic`."""
    return Deferred(lambda: _extending.intrinsic(function), function.__globals__)


@cache
def _sources_digest(path: Path) -> str:
    """Of this module, and the package's modules that it imports, directly or through others."""
    source = _source(path)
    digests, waiting = {}, _imports(source)
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _inspected(module)
            waiting += imported
    return hashlib.sha256(repr([source, *sorted(digests.items())]).encode()).hexdigest()[:12]


@cache
def _inspected(module: str) -> tuple[str, list[str]]:
    """The digest of a module, and what it imports. `module` is what follows the package's name."""
    stem = _FOLDER.joinpath(*module.split("."))
    if _is_package(module):  # its lazy imports stand under `if TYPE_CHECKING`
        source = _source(stem / "__init__.py").replace("\n    from ", "\nfrom ")
    else:
        source = _source(stem.with_suffix(".py"))
    return hashlib.sha256(source.encode()).hexdigest(), _imports(source)


def _imports(source: str) -> list[str]:
    """Those at the top level, as only they can give a kernel its globals."""
    modules = []
    for module, names in _IMPORT.findall(f"\n{source}"):
        modules.append(module)
        if _is_package(module):  # the names may be modules
            modules += [f"{module}.{name}" for name in re.findall(r"\w+", names)]
    return modules


@cache
def _is_package(module: str) -> bool:
    return _FOLDER.joinpath(*module.split(".")).is_dir()


def _source(path: Path) -> str:
    """Empty for a name that is no module."""
    return path.read_bytes().decode() if path.is_file() else ""
