"""Lets a package offer names whose modules are imported on first use."""

import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

_INDENTED_IMPORT = re.compile(r"^    from (pictier[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def lazy_imports(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package that imports its names under `if TYPE_CHECKING`.

    Those statements are the one list of where each name comes from, for editors and for this function.
    """
    namespace = vars(sys.modules[package])

    @cache
    def modules() -> dict[str, str]:
        imports = _INDENTED_IMPORT.findall(Path(namespace["__file__"]).read_text("utf-8"))
        return {name: module for module, names in imports for name in re.findall(r"\w+", names)}

    def get(name: str) -> object:
        if name not in namespace["__all__"]:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if (module := modules()[name]) == package:
            return import_module(f"{package}.{name}")
        return namespace.setdefault(name, getattr(import_module(module), name))

    def names() -> list[str]:
        return sorted({*namespace["__all__"], *(name for name in namespace if name.startswith("__"))})

    return get, names
