"""A collection's fitted levels and index settings, to and from plain values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pictier.pipeline.collection.parameter_hashes import parameter_hashes
from pictier.pipeline.config.parts import Part, make_part, with_engine
from pictier.pipeline.config.registry import Group, Registry
from pictier.pipeline.config.schema import LEVELS
from pictier.pipeline.datasets.images import ImageSet
from pictier.pipeline.describe.describer import make_describer
from pictier.pipeline.describe.level import Described, Level
from pictier.pipeline.describe.training import Training
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2
from pictier.stages.extract.steps import restore_state, state_of
from pictier.stages.index import Engine
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import Pair
from pictier.stages.protocols import DescriptorTraits, Downloaded, Rule
from pictier.stages.semantic_map import SemanticMap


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
        arrays = state_of(
            {
                f"{role}.{name}": part
                for role, level in levels.items()
                for name, part in level.learners.items()
            }
        )
        return {role: _stored_level(levels[role]) if role in levels else None for role in LEVELS}, arrays

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, Array], registry: Registry) -> Self:
        levels = [
            _restored_level(role, settings[role], arrays, registry) for role in LEVELS if settings[role]
        ]
        return cls(levels[0], levels[-1])


def stored_index(rule: Part[Rule], engine: Part[Engine], blend: float) -> dict[str, Any]:
    return {
        "rule": rule.name,
        "rule_arguments": rule.parameters,
        "engine": engine.name,
        "engine_arguments": engine.parameters,
        "l1": engine.instance.l1,
        "blend": blend,
    }


def restored_rule(stored: dict[str, Any], registry: Registry) -> Rule:
    def part(group: Group) -> Part[Any]:
        name = stored[group]
        return make_part(
            name, registry.class_named(group, name), stored[f"{group}_arguments"], f"index.{name}"
        )

    return with_engine(part("rule"), part("engine").instance).instance


def uses_l1(stored: dict[str, Any]) -> bool:
    """A collection from 0.1.0 says so only in the Slim-tree's arguments."""
    return bool(stored.get("l1", stored["engine_arguments"].get("metric") == "l1"))


def _algorithm(level: Level) -> dict[str, Any]:
    """What, beside the stored arguments and arrays, decides the vectors.

    Not the loader's version: a new loader only mends how files are read.
    """
    identity = level.describer.descriptor.identity()
    return {name: identity.get(name) for name in ("version", "source", "weights", "configuration")}


def _is_unchanged(level: Level, stored: dict[str, Any]) -> bool:
    descriptor = level.describer.descriptor.instance
    changed = {name for name, value in _algorithm(level).items() if value != stored["algorithm"].get(name)}
    if changed == {"weights"} and type(descriptor) is Dinov2 and "revision" not in stored["arguments"]:
        return stored["algorithm"]["weights"] in parameter_hashes(descriptor.files())
    return not changed


def _for_any_machine(kind: type, arguments: dict[str, Any]) -> dict[str, Any]:
    left_out = DescriptorTraits.of(kind).machine_settings
    return {name: value for name, value in arguments.items() if name not in left_out}


def _stored_level(level: Level) -> dict[str, Any]:
    descriptor = level.describer.descriptor
    kind, arguments = type(descriptor.instance), descriptor.parameters
    if isinstance(descriptor.instance, Downloaded):
        arguments = arguments | descriptor.instance.provenance()
    return {
        "name": descriptor.name,
        "kind": Registry().built_in_name("descriptor", kind),
        "algorithm": _algorithm(level),
        "arguments": _for_any_machine(kind, arguments),
        "semantic_map": level.reduction.get_params() if level.reduction else None,
        "shrunk": level.shrunk,
    }


def _restored_level(role: str, stored: dict[str, Any], arrays: dict[str, Array], registry: Registry) -> Level:
    name = stored["name"]
    kind = registry.class_named("descriptor", stored["kind"] or name)
    describer = make_describer(make_part(name, kind, _for_any_machine(kind, stored["arguments"]), role))
    level = Level(describer, SemanticMap(**stored["semantic_map"]) if stored["semantic_map"] else None)
    if not _is_unchanged(level, stored):
        raise PictierError(
            f"The code or weights of {name} have changed since this collection was built, so new vectors "
            "would not match the stored ones. Use the earlier ones, or build it again with --replace."
        )
    for part in level.learners.values():
        part.set_params(**{key: value for key, value in stored["shrunk"].items() if key in part.get_params()})
    restore_state({f"{role}.{name}": part for name, part in level.learners.items()}, arrays)
    return level
