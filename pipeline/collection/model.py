"""A collection's fitted levels and index settings, to and from plain values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pictier.pipeline.collection.parameter_hashes import parameter_hashes
from pictier.pipeline.components import class_of, construct, is_outside
from pictier.pipeline.describers import Training, make_describer
from pictier.pipeline.images import ImageSet
from pictier.pipeline.level import Described, Level
from pictier.pipeline.runner import Runner
from pictier.pipeline.settings import LEVELS
from pictier.stages.arrays import Array
from pictier.stages.codebook import LocalDescriptor
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2, Gist
from pictier.stages.index import ENGINES, GraphRule, RadiusRule, TwoLevelIndex
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import Pair
from pictier.stages.semantic_map import SemanticMap

# A collection holds these names, never an import path. Any other descriptor is found by its config's name.
_DESCRIPTORS: dict[str, type] = {"gist": Gist, "dinov2": Dinov2, "local": LocalDescriptor}
_RULES: dict[str, type] = {"graph": GraphRule, "radius": RadiusRule}


@dataclass(frozen=True)
class Model:
    category: Level
    object: Level

    def describe(self, runner: Runner, images: ImageSet) -> tuple[Pair, Featureless]:
        return self._both(lambda level: level.transform(runner, images))

    def fit(self, runner: Runner, training: Training) -> tuple[Pair, Featureless]:
        return self._both(lambda level: level.fit_transform(runner, training))

    def _both(self, describe: Callable[[Level], Described]) -> tuple[Pair, Featureless]:
        category = describe(self.category)
        objects = category if self.object is self.category else describe(self.object)
        return (category.vectors, objects.vectors), category.featureless.union(objects.featureless)

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Settings and learned arrays. An object level that is the category level is stored as null."""
        levels = {role: getattr(self, role) for role in LEVELS[: 1 if self.object is self.category else 2]}
        arrays = {
            f"{role}.{part_name}.{name}": value
            for role, level in levels.items()
            for part_name, part in level.parts.items()
            for name, value in part.get_state().items()
        }
        return {role: _stored_level(levels[role]) if role in levels else None for role in LEVELS}, arrays

    @classmethod
    def restore(
        cls, settings: dict[str, Any], arrays: dict[str, Array], config_dir: str | Path | None
    ) -> Self:
        levels = [
            _restored_level(role, settings[role], arrays, config_dir) for role in LEVELS if settings[role]
        ]
        return cls(levels[0], levels[-1])


def stored_index(index: TwoLevelIndex, k: int) -> dict[str, Any]:
    engine: Any = index.engine
    return {
        "rule": _name_in(_RULES, index.rule),
        "rule_arguments": index.rule.get_params(),
        "engine": _name_in(ENGINES, engine),
        "engine_arguments": engine.get_params(),
        "probes": index.probes,
        "k": k,
    }


def restored_index(stored: dict[str, Any]) -> TwoLevelIndex:
    return TwoLevelIndex(
        rule=_RULES[stored["rule"]](**stored["rule_arguments"]),
        engine=ENGINES[stored["engine"]](**stored["engine_arguments"]),
        probes=stored["probes"],
    )


def registered_class(name: str, config_dir: str | Path | None) -> type:
    from pictier.pipeline.configuration import Command, quoted

    try:
        return class_of(
            Command([f"descriptor@category={quoted(name)}"], config_dir=config_dir).settings().category
        )
    except PictierError as error:
        raise PictierError(
            f"The descriptor {name} is not registered. Give --config-dir with descriptor/{name}.yaml in it."
        ) from error


def _name_in(kinds: dict[str, Any], value: object) -> str | None:
    return next((name for name, kind in kinds.items() if type(value) is kind), None)


def _algorithm(level: Level) -> dict[str, Any]:
    """What, beside the stored arguments and arrays, decides the vectors.

    Not the loader's version: a new loader only mends how files are read.
    """
    identity = level.describer.identity()
    return {name: identity.get(name) for name in ("version", "source", "weights")}


def _is_unchanged(level: Level, stored: dict[str, Any]) -> bool:
    descriptor = level.describer.descriptor
    changed = {name for name, value in _algorithm(level).items() if value != stored["algorithm"].get(name)}
    if changed == {"weights"} and type(descriptor) is Dinov2 and "revision" not in stored["arguments"]:
        return stored["algorithm"]["weights"] in parameter_hashes(descriptor.files())
    return not changed


def _for_any_machine(kind: type, arguments: dict[str, Any]) -> dict[str, Any]:
    left_out = Dinov2.machine_settings if kind is Dinov2 else ()
    return {name: value for name, value in arguments.items() if name not in left_out}


def _stored_level(level: Level) -> dict[str, Any]:
    describer = level.describer
    outside = is_outside(type(describer.descriptor))
    arguments = dict(describer.arguments) if outside else describer.descriptor.get_params()
    if type(describer.descriptor) is Dinov2:
        arguments |= describer.descriptor.provenance()
    return {
        "name": describer.name,
        "kind": _name_in(_DESCRIPTORS, describer.descriptor),
        "algorithm": _algorithm(level),
        "arguments": _for_any_machine(type(describer.descriptor), arguments),
        "semantic_map": level.reduction.get_params() if level.reduction else None,
        "shrunk": level.shrunk,
    }


def _restored_level(
    role: str, stored: dict[str, Any], arrays: dict[str, Array], config_dir: str | Path | None
) -> Level:
    name = stored["name"]
    kind = _DESCRIPTORS[stored["kind"]] if stored["kind"] else registered_class(name, config_dir)
    arguments = _for_any_machine(kind, stored["arguments"])
    describer = make_describer(name, construct(kind, arguments, role), arguments)
    level = Level(describer, SemanticMap(**stored["semantic_map"]) if stored["semantic_map"] else None)
    if not _is_unchanged(level, stored):
        raise PictierError(
            f"The code or weights of {name} have changed since this collection was built, so new vectors "
            "would not match the stored ones. Use the earlier ones, or build it again with --replace."
        )
    for part_name, part in level.parts.items():
        part.set_params(**{key: value for key, value in stored["shrunk"].items() if key in part.get_params()})
        prefix = f"{role}.{part_name}."
        part.set_state(
            {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}
        )
    return level
