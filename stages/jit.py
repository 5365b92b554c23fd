"""How a kernel that Python calls is compiled, and what its cache on disk depends on."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_PACKAGE, _FOLDER = __name__.rpartition(".")[0], Path(__file__).parent
# A module of this package, and the names taken from it. Parsing the files would slow every command's start.
_IMPORT = re.compile(rf"\n(?:from|import) {re.escape(_PACKAGE)}\b([\w.]*)(?: import (\([^)]*|.*))?")


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, releasing the GIL, and cached on disk where numba has a folder that it can write."""

    def decorate(function: Callable[..., Any]) -> Any:
        # A compiled kernel holds its callees and constants, but numba checks only the kernel's own file. It
        # names the cache after the function, so a new name for new sources leaves nothing stale to find.
        function.__qualname__ += f"_{_sources_digest(Path(function.__code__.co_filename))}"
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # A read-only install, and no home. Not the temporary folder: a cache is code that
            # we run, and another user could put one there.
            return njit(nogil=True, **options)(function)

    return decorate


@cache
def _sources_digest(path: Path) -> str:
    """Of the package's modules that this one imports, directly or through others."""
    digests, waiting = {}, list(_imports(_source(path)))
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _inspected(module)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]


@cache
def _inspected(module: str) -> tuple[str, list[str]]:
    """The digest of a module, and what it imports. `module` is what follows the package's name."""
    stem = _FOLDER.joinpath(*module.split("."))
    source = _source(stem / "__init__.py" if _is_package(module) else stem.with_suffix(".py"))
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
