"""Lets a package offer names whose modules are imported on first use."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_imports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`.

    `modules` gives the module that defines each name. Any other name in the package's `__all__` is taken for
    a subpackage.
    """
    namespace = vars(sys.modules[package])

    def get(name: str) -> object:
        if name in modules:
            return namespace.setdefault(name, getattr(import_module(modules[name]), name))
        if name in namespace["__all__"]:
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def names() -> list[str]:
        return sorted({*namespace["__all__"], *(name for name in namespace if name.startswith("__"))})

    return get, names
