"""Every part, such as a descriptor or a rule, by name: a YAML file in conf/, or in the user's --config-dir.

A collection stores these names and never an import path. Finding a class needs no Hydra, so that a search
starts quickly.
"""

import os
import pkgutil
import sys
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pictier import conf
from pictier.pipeline.runtime.files import absolute
from pictier.stages.errors import PictierError

Group = Literal["descriptor", "semantic_map", "rule", "engine", "classifier", "rerank", "dataset"]
_BUILT_IN = Path(conf.__file__).parent
_CONTROLS = _BUILT_IN / "controls"


class Registry:
    def __init__(self, config_dir: str | Path | None = None) -> None:
        self.config_dir = None if config_dir is None else _make_importable(config_dir)

    def names(self, group: Group) -> list[str]:
        """Those that a user would pick, and so not a preset's controls."""
        return sorted({path.stem for root in self._roots() for path in (root / group).glob("*.yaml")})

    def file(self, group: Group, name: str) -> Path:
        if found := self._files(group).get(name):
            return found
        raise PictierError(
            f"There is no {group} {name}. Choose from: {', '.join(self.names(group))}. "
            f"If it is your own, give --config-dir (config_dir= in Python) the folder that holds "
            f"{group}/{name}.yaml."
        )

    def class_named(self, group: Group, name: str) -> type:
        return import_class(self.target(group, name) or "", name)

    def built_in_name(self, group: Group, kind: type) -> str | None:
        """The name of our file that declares the class, which finds it with no --config-dir."""
        return next(
            (name for name, target in _built_in_targets(group) if import_class(target, name) is kind), None
        )

    def _roots(self) -> list[Path]:
        return [_BUILT_IN, *filter(None, [self.config_dir])]

    def _files(self, group: Group) -> dict[str, Path]:
        """As in Hydra, ours come first."""
        roots = [*self._roots(), _CONTROLS]
        return {path.stem: path for root in reversed(roots) for path in (root / group).rglob("*.yaml")}

    def content(self, group: Group, name: str) -> dict[str, Any]:
        """The file's own settings. A map's are nested, as Hydra merges them into its level's descriptor."""
        config: dict[str, Any] = _read(self.file(group, name)) or {}
        if group != "semantic_map":
            return config
        if config.keys() - {"defaults"} != {group}:
            raise PictierError(f"{group}/{name}.yaml must have all its settings under the key `{group}:`.")
        nested = config.pop(group)
        return config | nested if isinstance(nested, dict) else config

    def target(self, group: Group, name: str) -> str | None:
        """Its own, or that of the last file that its Hydra defaults list extends."""
        config = self.content(group, name)
        extended = [Path(str(entry).partition("@")[0]).stem for entry in config.get("defaults", [])]
        inherited = (self.target(group, other) for other in reversed(extended) if other in self._files(group))
        return config.get("_target_") or next(filter(None, inherited), None)


def _read(path: Path) -> Any:
    import yaml  # most commands on a collection make no part

    return yaml.safe_load(path.read_bytes())


@cache
def _built_in_targets(group: Group) -> list[tuple[str, str]]:
    """Each of our files that names a class, and that class."""
    contents = ((path.stem, _read(path)) for path in (_BUILT_IN / group).rglob("*.yaml"))
    return [(name, content["_target_"]) for name, content in contents if "_target_" in content]


def is_control(group: str, name: str) -> bool:
    """A preset's control is found by name, but not offered."""
    return (_CONTROLS / group / f"{name}.yaml").is_file()


def import_class(target: str, name: str) -> type:
    try:
        found: type = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise PictierError(f"{name}: can't import {target}: {error}") from error
    return found


def _make_importable(config_dir: str | Path) -> Path:
    """The classes beside the user's YAML files, here and in the processes that we start."""
    folder = absolute(config_dir)
    if not folder.is_dir():
        raise PictierError(f"The config directory {config_dir} is not a folder.")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    return folder
