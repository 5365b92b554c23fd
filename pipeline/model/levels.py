"""A model's two fitted levels, to and from the plain values that collections and saved models store."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

from pictier.pipeline.config.factories import make_part
from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.model.describer import Describer, largest_side, share_pass
from pictier.pipeline.model.dinov2_checksums import parameter_hashes
from pictier.pipeline.model.level import Level
from pictier.pipeline.model.semantic_maps import Reduction
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2
from pictier.stages.extract.descriptor_steps import restore_state, state_of
from pictier.stages.protocols import DescriptorTraits, Downloaded, Learner

_SAMPLE_OF_OLDER_COLLECTIONS = 4096  # before `sample.levels` was a setting


@dataclass(frozen=True)
class Levels:
    category: Level
    object: Level

    @property
    def levels(self) -> list[Level]:
        return [self.category] if self.object is self.category else [self.category, self.object]

    def decode_like(self, other: "Levels") -> None:
        """If files are decoded once, makes that decoding large enough for both of the other's levels."""
        side = largest_side(level.describer.side for level in other.levels)
        for level in self.levels:
            if level.describer.decodes_once:
                level.describer.decode_once_at(side)

    def settings(self) -> dict[str, Any]:
        """An object level that is the category level is stored as null."""
        return dict(zip_longest(LEVELS, map(_stored_level, self.levels)))

    def check_storable(self) -> None:
        """Refuses, before any fitting, a semantic map that can't be saved as arrays and JSON."""
        for level in self.levels:
            if level.reduction:
                level.reduction.check_storable()

    def learned_arrays(self) -> dict[str, Array]:
        return state_of(self._learners())

    def adopt(self, settings: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Takes on what a model like it has learned, given its `settings` and `learned_arrays`."""
        for role, level in zip(LEVELS, self.levels, strict=False):
            level.shrunk = shrunk = settings[role]["shrunk"]
            for part in level.learners.values():
                part.set_params(**{key: value for key, value in shrunk.items() if key in part.get_params()})
        restore_state(self._learners(), arrays)
        return self

    @classmethod
    def unfitted(cls, settings: dict[str, Any], registry: Registry) -> Self:
        roles = [role for role in LEVELS if settings[role]]
        levels = [_unfitted_level(role, settings[role], registry) for role in roles]
        share_pass(levels[0].describer, levels[-1].describer)
        return cls(levels[0], levels[-1])

    @classmethod
    def restore(
        cls, settings: dict[str, Any], arrays: dict[str, Array], registry: Registry, since: str
    ) -> Self:
        """`since` ends the error for a part that has changed: since when, and what to do."""
        model = cls.unfitted(settings, registry)
        for role, level in zip(LEVELS, model.levels, strict=False):
            if not _is_unchanged(level, settings[role]):
                raise PictierError(
                    f"New vectors would not match the stored ones, as the code or weights of {level.name} "
                    f"have changed since {since}"
                )
        return model.adopt(settings, arrays)

    def _learners(self) -> dict[str, Learner]:
        levels = zip(LEVELS, self.levels, strict=False)
        return {f"{role}.{name}": part for role, level in levels for name, part in level.learners.items()}


def _algorithm(level: Level) -> dict[str, Any]:
    """What, beside the stored arguments and arrays, decides the vectors.

    Not the loader's version: a new loader only mends how files are read.
    """
    identity = level.describer.descriptor.identity()
    return {name: identity.get(name) for name in ("version", "source", "weights", "configuration")}


def _is_unchanged(level: Level, stored: dict[str, Any]) -> bool:
    if level.reduction and not level.reduction.is_unchanged(stored):
        return False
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
        **(level.reduction.stored() if level.reduction else {"semantic_map": None}),
        "shrunk": level.shrunk,
        "decoded_side": level.describer.side,
        "decodes_once": level.describer.decodes_once,
        "sample_limit": level.describer.sample_limit,
        "knows_words": level.describer.traits.knows_words,
    }


def _unfitted_level(role: str, stored: dict[str, Any], registry: Registry) -> Level:
    name = stored["name"]
    kind = registry.class_named("descriptor", stored["kind"] or name)
    descriptor = make_part(name, kind, _for_any_machine(kind, stored["arguments"]), role)
    describer = Describer(descriptor, stored.get("sample_limit", _SAMPLE_OF_OLDER_COLLECTIONS))
    if stored.get("decodes_once", True):
        describer.decode_once_at(stored.get("decoded_side", describer.side))
    return Level(describer, Reduction.from_stored(stored, registry))
