"""A level's semantic map: any transformer, made from its settings, fitted through the cache and stored."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.config.factories import Part, class_of, make_part, seeded_part
from pictier.pipeline.config.level_names import LevelName
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.model.cached_fit import Fitter
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, StageRecord
from pictier.stages.arrays import Array, Vectors
from pictier.stages.errors import PictierError, first_line
from pictier.stages.protocols import DescriptorTraits, Learner, MapTraits, VectorTransformer
from pictier.stages.semantic_map import PAPERS_CONCEPTS, SemanticMap
from pictier.stages.semantic_map.plain_state import NotPlain, plain_state, restore_plain_state

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Component, Settings

DEFAULT_MAP = "lsa"  # what `lsa.k` alone asks for
CONTROL_MAPS = ("pca", "random")
# A trial fit shows what a transformer learns. Its data must be larger than the sizes that it was given.
_TRIAL_SIZES = (64, 512)  # the least and the most values in a row


class Reduction:
    """A transformer with its name and arguments. It is a `Learner`, whether or not the transformer is."""

    def __init__(self, part: Part[Any]) -> None:
        if not isinstance(part.instance, VectorTransformer):
            raise PictierError(f"The semantic map {part.name} needs fit(x) and transform(x) methods.")
        self.part, self.name = part, part.name
        self.traits = MapTraits.of(part.instance)
        self._saves_itself = isinstance(part.instance, Learner)
        # These can't be stored, and need not be: the constructor makes them again.
        self._functions = {name: value for name, value in vars(part.instance).items() if callable(value)}

    @classmethod
    def of_level(cls, settings: Settings, level: LevelName) -> Self | None:
        """The map that `semantic_map@LEVEL` picks, or else LSA if the level has an `lsa.k`."""
        picked = getattr(settings, level).semantic_map
        if picked is None and getattr(settings.lsa, level).k is not None:
            return cls.built_in(DEFAULT_MAP, settings, level)
        return cls._of_component(picked, settings, level) if picked and picked != "none" else None

    @classmethod
    def built_in(cls, name: str, settings: Settings, level: LevelName) -> Self:
        from pictier.pipeline.config.schema import Component

        return cls._of_component(Component(**Registry().content("semantic_map", name)), settings, level)

    @classmethod
    def _of_component(cls, component: Component, settings: Settings, level: LevelName) -> Self:
        lsa = getattr(settings.lsa, level)
        sizes = {"k": lsa.k or PAPERS_CONCEPTS, "n": lsa.n}
        arguments = {name: sizes[name] for name in MapTraits.of(class_of(component)).lsa_sizes}
        section, seed = f"{level}.semantic_map", settings.seed_of("codebook")
        return cls(seeded_part(component, arguments | component.arguments, section, seed))

    def stored(self) -> dict[str, Any]:
        """Its keys among a stored level's settings. The default map needs only its arguments."""
        kind = {"name": self.name, "algorithm": self._algorithm()}
        named = {} if self.name == DEFAULT_MAP else {"semantic_map_kind": kind}
        return {"semantic_map": self.part.parameters, **named}

    @classmethod
    def from_stored(cls, level: Mapping[str, Any], registry: Registry) -> Self | None:
        """Unfitted, from a stored level's settings."""
        if level["semantic_map"] is None:
            return None
        name = _stored_name(level)
        kind = registry.class_named("semantic_map", name)
        return cls(make_part(name, kind, level["semantic_map"], "semantic_map"))

    def is_unchanged(self, level: Mapping[str, Any]) -> bool:
        """Whether its code is that of the stored level's map."""
        return self.stored().get("semantic_map_kind") == level.get("semantic_map_kind")

    @property
    def name_suffix(self) -> str:
        """Follows the descriptor's name. LSA has none, as the paper names it by its sizes alone."""
        return "" if type(self.part.instance) is SemanticMap else f"/{self.name}"

    def size(self, name: str) -> int | None:
        """What became of `lsa.k` or `lsa.n`, if the map takes it."""
        return self.part.parameters[name] if name in self.traits.lsa_sizes else None

    def identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        identity = self.part.identity()
        return (
            identity | {"source": f"scikit-learn {version('scikit-learn')}"}
            if self._is_sklearns
            else identity
        )

    def identity_without_seed(self) -> dict[str, Any]:
        return {name: value for name, value in self.identity().items() if name != self.part.seed_parameter}

    def objection(self, descriptor: str, traits: DescriptorTraits) -> str | None:
        """Why it can't follow this descriptor, if it can't."""
        title, most = self.name_suffix[1:] or "LSA", self.traits.max_terms
        if self.traits.needs_summable and not traits.summable:
            return (
                f"{title} makes no sense for {descriptor}: it adds up the descriptor's values, and positive "
                "and negative ones would cancel."
            )
        if self.traits.needs_non_negative and not traits.summable:
            return f"{title} makes no sense for {descriptor}: it models counts, and some values are negative."
        if most and traits.dimensions > most:
            return (
                f"{title} of {descriptor}'s {traits.dimensions:,} terms would not fit in memory; "
                f"the limit is {most:,}, so it needs fewer words."
            )
        return None

    def check_storable(self) -> None:
        """Refuses a map whose state only a pickle could hold, as a trial fit on a little noise shows."""
        if type(self.part.instance).__module__.startswith("pictier."):
            return
        twin = Reduction(make_part(self.name, type(self.part.instance), self.part.parameters, "semantic_map"))
        counts = [v for name, v in self.part.parameters.items() if name.startswith("n") and type(v) is int]
        width = int(np.clip(max(counts, default=0) + 1, *_TRIAL_SIZES))
        # If it can't learn from noise, the real fit will tell.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            twin.fit(np.random.default_rng(0).random((2 * width, width), np.float32))
        try:
            twin.get_state()
        except NotPlain as error:
            raise PictierError(
                f"The semantic map {self.name} can't be stored: {error}. "
                "Give it get_state and set_state, or use it only in experiments."
            ) from None

    def fit_cached(
        self, fitter: Fitter, data: Any, x: Callable[[], Vectors], subject: Callable[[], str]
    ) -> None:
        """Fits on `x()`, which `data` identifies, and logs that as a stage named `subject()`."""
        instance, parts, metrics = self.part.instance, [self.part.instance], {}
        if self.traits.has_basis:
            parts.insert(0, basis := instance.make_basis())
            shared = fitter.fit("semantic_map", basis, data, lambda: basis.fit(x()))
            output = fitter.fit("semantic_map", self, shared.arrays, lambda: instance.fit_from_basis(basis))
            key, metrics = (
                output.key,
                {"seconds": shared.seconds + output.seconds, "svd_seconds": shared.seconds},
            )
        else:
            start = time.perf_counter()
            try:
                output = fitter.fit("semantic_map", self, data, lambda: self.fit(x()))
                key, metrics = output.key, {"seconds": output.seconds}
            except NotPlain:  # it is fitted all the same, but can't be cached
                key, metrics = fingerprint(self.identity(), data), {"seconds": time.perf_counter() - start}
        for part in parts:
            metrics |= getattr(part, "metrics", dict)()

        def artifacts() -> Artifacts:
            tables = {
                name: table for part in parts for name, table in getattr(part, "tables", dict)().items()
            }
            return {f"{name}.csv": csv_text(header, rows) for name, (header, rows) in tables.items()}

        fitter.runner.record(
            StageRecord("semantic_map", subject(), key, identity_of(self), metrics, artifacts)
        )

    def fit(self, x: Vectors) -> Self:
        try:
            self.part.instance.fit(x)
        except PictierError:
            raise
        except ValueError as error:  # as scikit-learn refuses its settings or its input
            raise PictierError(
                f"The semantic map {self.name} can't be fitted: {first_line(error)}"
            ) from error
        return self

    def transform(self, x: Vectors) -> Vectors:
        """(N, terms) -> (N, values) float32."""
        if not len(x):  # scikit-learn refuses no rows
            return self.transform(np.ones((1, x.shape[1]), np.float32))[:0]
        mapped = self.part.instance.transform(x)
        mapped = np.ascontiguousarray(mapped.toarray() if hasattr(mapped, "toarray") else mapped, np.float32)
        if mapped.ndim != 2 or len(mapped) != len(x) or not np.isfinite([mapped.min(), mapped.max()]).all():
            raise PictierError(
                f"The semantic map {self.name} must give a row of finite numbers for each vector."
            )
        return mapped

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.part.parameters)

    def set_params(self, **params: Any) -> Self:
        vars(self.part.instance).update(params)
        self.part = replace(self.part, parameters=self.part.parameters | params)
        return self

    def get_state(self) -> dict[str, Array]:
        if not self._saves_itself:
            own = vars(self.part.instance)
            return plain_state(self.part.instance, [n for n, v in self._functions.items() if own.get(n) is v])
        state: dict[str, Array] = self.part.instance.get_state()
        for name, value in state.items():
            if value.dtype.hasobject:
                raise NotPlain(name, "Python object")
        return state

    def set_state(self, state: Mapping[str, Array]) -> Self:
        if self._saves_itself:
            self.part.instance.set_state(state)
        else:
            restore_plain_state(self.part.instance, state)
        return self

    @property
    def _is_sklearns(self) -> bool:
        return type(self.part.instance).__module__.startswith("sklearn.")

    def _algorithm(self) -> dict[str, Any]:
        """What, beside the stored arguments and arrays, decides the vectors. scikit-learn may be upgraded."""
        names = ("algorithm", "version") if self._is_sklearns else ("algorithm", "version", "source")
        identity = identity_of(self.part.instance, {})
        return {name: identity.get(name) for name in names}


def stored_level_name(level: Mapping[str, Any]) -> str:
    """As result rows name it: "gist", "gist 25-100" or "gist/pca 100"."""
    if level["semantic_map"] is None:
        return str(level["name"])
    name = _stored_name(level)
    sizes = "-".join(str(level["semantic_map"][size]) for size in ("k", "n") if size in level["semantic_map"])
    return f"{level['name']}{'' if name == DEFAULT_MAP else f'/{name}'} {sizes}".rstrip()


def _stored_name(level: Mapping[str, Any]) -> str:
    return str(level.get("semantic_map_kind", {"name": DEFAULT_MAP})["name"])
