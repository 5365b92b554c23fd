"""Packages whose public names are imported on first use, so that one name does not bring in all others."""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_IMPORT = re.compile(r"^    from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package that imports its names under `if TYPE_CHECKING`.

    Those statements are the one list of where each name comes from, for tools and for this function.
    """
    namespace = vars(sys.modules[package])

    @cache
    def modules() -> dict[str, str]:
        imports = _IMPORT.findall(Path(namespace["__file__"]).read_text("utf-8"))
        return {name: module for module, names in imports for name in re.findall(r"\w+", names)}

    def get(name: str) -> Any:
        if name not in modules():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(modules()[name]), name)
        return namespace[name]

    return get, lambda: sorted(namespace.keys() | modules().keys())
