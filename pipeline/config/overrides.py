"""From command-line overrides to checked settings, one for each job of a sweep."""

import difflib
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pictier.pipeline.config.hydra_state import own_hydra
from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.registry import Group, Registry, is_control
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.runtime.console import without_passwords
from pictier.pipeline.runtime.files import absolute, encodable, is_table
from pictier.pipeline.runtime.filesystem.locations import absolute_location, is_url
from pictier.stages.errors import PictierError

CONFIG_MODULE = "pictier.conf"
_CONTROLS = "pkg://pictier.conf.controls"
# See conf/controls.
_HIDDEN_KEYS = (
    "normalise_bag",
    "aggregate_sampling",
    "halvings",
    "open_set",
    "category_follows_object",
    "config_dir",
)
_USUAL_HYDRA_PARTS = {"launcher": "basic", "sweeper": "basic", "job_logging": "none", "hydra_logging": "none"}
_SHARED_KEYS = ("precision",)  # descriptors take them in
_INDEX_GROUPS: tuple[Group, ...] = ("rule", "engine")
_PATH_KEYS = {
    *("runs_dir", "tracking_uri", "dataset.root", "dataset.relevant", "vocabulary.root", "compute.address"),
    *(f"{level}.{key}" for level in ("category", "object") for key in ("path", "model")),
}


def quoted(text: str | Path) -> str:
    """Any text as the value of an override."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))
    return QuotedString(escaped, Quote.single).with_quotes()


def literal(value: Any) -> str:
    """Any plain value, or list of them, as the value of an override."""
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    return "null" if value is None else quoted(value) if isinstance(value, str) else str(value)


def settings_of(config: DictConfig) -> Settings:
    with _plain_errors():
        ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        _fill_in_index_parts(ours)
        if ours.category_follows_object and "descriptor@category" not in ours.user_set:
            _repeat_object_settings(ours)
        values: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    return Settings.parse(
        {key: value for key, value in values.items() if key not in _HIDDEN_KEYS + _SHARED_KEYS}
    )


def _repeat_object_settings(config: DictConfig) -> None:
    """The category level has the object level's descriptor, so it takes that one's settings from the user."""
    for name in set(config.category) & set(config.object) - {"semantic_map"}:
        if f"object.{name}" in config.user_set and f"category.{name}" not in config.user_set:
            config.category[name] = config.object[name]


def _fill_in_index_parts(config: DictConfig) -> None:
    """`rule` and `engine`: the files that `index` names, with any settings under `index.NAME`."""
    registry, index = Registry(config.config_dir), config.index
    with open_dict(config):
        for group in _INDEX_GROUPS:
            name = str(index[group])
            try:
                defaults = OmegaConf.load(registry.file(group, name))
            except PictierError as error:
                raise PictierError(f"index.{group}: {error}") from None
            config[group] = OmegaConf.merge(defaults, index.get(name, {}), {"name": name})
        for name in (name for group in _INDEX_GROUPS for name in registry.names(group)):
            if OmegaConf.is_dict(index.get(name)):
                del index[name]


class Command:
    """What the user asked for, as overrides that Hydra parses whatever the paths in them."""

    def __init__(
        self,
        overrides: Sequence[str],
        images: str | Path | None = None,
        config_dir: str | Path | None = None,
        multirun: bool = False,
        defaults: Sequence[str] = (),
    ) -> None:
        """`defaults` are overrides too, but give way to the user's, and may shrink to fit the data."""
        root = None if images is None else absolute_location(images)
        options = ["-m"] * multirun + [f"--images={root if is_url(root or '') else images}"] * bool(images)
        options += [f"--config-dir={config_dir}"] * bool(config_dir)
        self.line = encodable(shlex.join(["pictier", "run", *options, *map(without_passwords, overrides)]))
        typed = [as_addition(_with_path_quoted(override, multirun)) for override in overrides]
        keys = [override.get_key_element().lstrip("+~") for override in _parse(typed)]
        if "descriptor@category" in keys:
            defaults = [*defaults, "index.blend=false"]  # the descriptor that was asked for groups alone
        self.overrides = [*defaults, *typed, f"user_set=[{','.join(map(quoted, keys))}]"]
        self.config_dir = Registry(config_dir).config_dir
        if self.config_dir:
            folders = f"{quoted(_CONTROLS)},{quoted(f'file://{self.config_dir}')}"
            self.overrides += [f"hydra.searchpath=[{folders}]", f"config_dir={quoted(self.config_dir)}"]
        self._hydra = self._hydra_settings()
        if root is not None:
            if "dataset" not in keys and self._hydra.runtime.choices.dataset == "digits":
                self.overrides.insert(0, f"dataset={'manifest' if is_table(root) else 'folder'}")
            self.overrides.append(f"dataset.root={quoted(root)}")
        self.multirun = multirun or self._hydra.mode == RunMode.MULTIRUN

    def jobs(self) -> list[Settings]:
        """Every job's settings, so that a mistake shows before the first job starts."""
        return list(map(composed, self.job_overrides()))

    def job_overrides(self) -> list[list[str]]:
        if not self.multirun:
            for override in _parse(self.overrides):
                if override.is_sweep_override():
                    raise PictierError(
                        f"{override.input_line} is a sweep over several values. Use pictier run -m to run "
                        "each, or write [a,b] to give one list."
                    )
            return [self.overrides]
        presets = self._hydra.sweeper.get("params") or {}
        swept = [f"{key}={values}" for key, values in presets.items()]
        overrides = _parse([*swept, *self.overrides], self._config_loader())
        with _plain_errors():
            (batch,) = BasicSweeper.split_arguments(overrides, None)
        if not batch:
            sweeps = [override for override in overrides if override.is_sweep_override()]
            empty = next(sweep for sweep in sweeps if not list(sweep.sweep_string_iterator()))
            raise PictierError(f"{empty.input_line} matches nothing, so there is no job to run.")
        return list(map(list, batch))

    def settings(self) -> Settings:
        if self.multirun:
            raise PictierError(
                "This command can't run a sweep. Use a preset that has one value for each setting."
            )
        return self.jobs()[0]

    @property
    def uses_hydras_runtime(self) -> bool:
        """Whether it asks Hydra for more than settings: for a launcher, callbacks, logging or variables."""
        own, usual = self._hydra, _USUAL_HYDRA_PARTS
        has_other_parts = any(own.runtime.choices[f"hydra/{group}"] != name for group, name in usual.items())
        return has_other_parts or bool(own.callbacks or own.job.env_set or own.verbose)

    def _config_loader(self) -> ConfigLoader:
        """Lists a group's options for glob(), which doesn't look in hydra.searchpath."""
        search_path = create_config_search_path(f"pkg://{CONFIG_MODULE}")
        if self.config_dir:
            search_path.append("command-line", f"file://{self.config_dir}")
        return ConfigLoaderImpl(search_path)

    def _hydra_settings(self) -> DictConfig:
        """They depend on the config groups chosen."""
        chosen = [
            str(override.input_line)
            for override in _parse(self.overrides)
            if not override.is_sweep_override()
            and re.fullmatch(r"experiment|dataset|hydra([./].*)?", override.key_or_group)
        ]
        return _compose(chosen).hydra if self.config_dir else _built_in_hydra_settings(tuple(chosen))


@cache
def _built_in_hydra_settings(chosen: tuple[str, ...]) -> DictConfig:
    """Unlike a user's files, ours don't change while a program runs, and composing them takes 0.1 s."""
    return _compose(chosen).hydra


def composed(overrides: Sequence[str]) -> Settings:
    config = _compose(overrides)
    for level in LEVELS:
        if name := config.hydra.runtime.choices.get(f"semantic_map@{level}"):
            # Refuses a file whose settings would overwrite the descriptor's.
            Registry(config.config_dir).content("semantic_map", name)
    return settings_of(config)


def is_sweep(overrides: Sequence[str]) -> bool:
    return any(
        override.is_sweep_override() for override in _parse([_with_path_quoted(o, True) for o in overrides])
    )


def _compose(overrides: Sequence[str]) -> DictConfig:
    with _plain_errors(overrides), own_hydra(), initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        return compose("config", list(overrides), return_hydra_config=True)


def _parse(overrides: Sequence[str], config_loader: ConfigLoader | None = None) -> list[Override]:
    parser = OverridesParser.create(config_loader)
    parsed = []
    for override in overrides:
        try:
            parsed += parser.parse_overrides([override])
        except HydraException as error:
            if "=" not in override and absolute(override).exists():
                raise PictierError(
                    f"{override} is not key=value. To run on it, write --images {override}"
                ) from error
            raise PictierError(
                f"Can't read {without_passwords(override)!r}: "
                "write key=value, with quotes around a value with odd characters."
            ) from error
    return parsed


def _with_path_quoted(override: str, multirun: bool) -> str:
    key, _, value = override.partition("=")
    can_be_swept = multirun and key not in ("runs_dir", "tracking_uri")
    is_swept = can_be_swept and "," in value and not absolute(value).exists()
    if key not in _PATH_KEYS or value in ("", "null") or value.startswith(("'", '"', "${")) or is_swept:
        return override
    return f"{key}={quoted(value)}"


def as_addition(override: str) -> str:
    """Hydra never sees a rule's or an engine's file, so it takes any `index.NAME.SETTING` for a new key."""
    return re.sub(r"^\+*(?=index\.[^.=]+\.)", "++", override)


def _descriptor_settings(wrong: str, overrides: Sequence[str]) -> str:
    """For a key such as `object.cells`, names this job's descriptor and the settings that it does have."""
    level, _, setting = wrong.partition(".")
    if level not in LEVELS or not setting or "." in setting:
        return ""
    others = [each for each in overrides if not each.lstrip("+~").startswith(f"{level}.")]
    if len(others) == len(overrides):
        return ""
    descriptor = _compose(others)[level]
    names = [name for name in descriptor if name not in ("name", "_target_", "semantic_map")]
    return f" The descriptor {descriptor.name} has {'only ' + ', '.join(names) if names else 'no settings'}."


def _nearest_key(wrong: str) -> str:
    def keys(section: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, value in section.items():
            yield from keys(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]

    fullest = composed(["descriptor@category=bag", "descriptor@object=bag", "dataset=folder"])
    groups = [f"{group}@{level}" for group in ("descriptor", "semantic_map") for level in LEVELS]
    known = [*groups, *_SHARED_KEYS, *keys(fullest.model_dump(), "")]
    if wrong.startswith("classifier.") or ".semantic_map." in wrong:
        return " A component accepts only the settings that its YAML file lists."
    if wrong in known:
        return " It belongs to another descriptor or data set."
    near = [key for key in known if key.endswith(f".{wrong}")] or difflib.get_close_matches(wrong, known, 1)
    return f" Did you mean {' or '.join(near)}?" if near else ""


@contextmanager
def _plain_errors(overrides: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '(.+?)'", str(error)):
            advice = _descriptor_settings(unknown[1], overrides) or _nearest_key(unknown[1])
            raise PictierError(f"There is no setting {unknown[1]} here.{advice}") from error
        if isinstance(error, MissingConfigException) and error.options:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            choices = ", ".join(option for option in error.options if not is_control(group, option))
            raise PictierError(f"There is no {group} {name}. Choose from: {choices}.") from error
        message = str(error).partition("Config search path")[0].partition("full_key")[0]
        raise PictierError(without_passwords(" ".join(message.split()))) from error
