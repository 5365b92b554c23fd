"""What turns images into one level's vectors: a descriptor, then perhaps a semantic map."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pictier.pipeline.config.level_names import LevelName
from pictier.pipeline.model.cached_fit import Fitter
from pictier.pipeline.model.describer import Describer, share_pass
from pictier.pipeline.model.semantic_maps import Reduction
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.memory import copy_of_rows
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Ids, Vectors, blocks
from pictier.stages.errors import PictierError
from pictier.stages.index.embeddings import FEATURELESS_VERSION, Featureless
from pictier.stages.protocols import Learner

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Settings

_HASHED_ROWS = 256
MAX_VALUES = 2**31  # 8 GB of vectors


class Described(NamedTuple):
    vectors: Vectors
    featureless: Featureless


class Level:
    """`user_set` maps parameters to the keys that the user set them by; see Fitter."""

    def __init__(
        self,
        describer: Describer,
        reduction: Reduction | None = None,
        user_set: Mapping[str, str] | None = None,
    ) -> None:
        self.describer = describer
        self.reduction = reduction
        self.user_set = dict(user_set or {})
        self.shrunk: dict[str, int] = {}
        # Taken before fitting can shrink anything: results are keyed by what was asked for.
        self._reduction_settings = reduction.identity_without_seed() if reduction else {}

    @classmethod
    def from_settings(cls, settings: Settings, level: LevelName) -> Self:
        describer = Describer.from_settings(settings, level)
        reduction = Reduction.of_level(settings, level)
        keys = {name: [f"{level}.{name}"] for name in getattr(settings, level).arguments}
        keys |= {name: [f"lsa.{name}", f"lsa.{level}.{name}"] for name in ("k", "n")}
        for name in reduction.get_params() if reduction else ():
            keys.setdefault(name, []).append(f"{level}.semantic_map.{name}")
        user_set = {name: key for name in keys for key in keys[name] if key in settings.user_set}
        if reduction and (objection := reduction.objection(describer.name, describer.traits)):
            picked = getattr(settings, level).semantic_map
            advice = f"semantic_map@{level}=none" if picked else f"lsa.{level}.k=null"
            raise PictierError(f"{objection} Set {advice}.")
        return cls(describer, reduction, user_set)

    @classmethod
    def control(cls, settings: Settings, level: LevelName, reduction: Reduction | None) -> Self:
        """The level's descriptor, whole or reduced in another way, whose size may always shrink."""
        own = cls.from_settings(settings, level)
        return cls(
            own.describer, reduction, {n: key for n, key in own.user_set.items() if n not in ("k", "n")}
        )

    @property
    def name(self) -> str:
        return self.describer.name + (self.reduction.name_suffix if self.reduction else "")

    @property
    def lsa_suffix(self) -> str:
        """Of the sizes in use, which fitting may shrink."""
        sizes = [str(size) for size in map(self.size_used, ("k", "n")) if size]
        return f" {'-'.join(sizes)}" if sizes else ""

    @property
    def learners(self) -> dict[str, Learner]:
        """What is fitted, and so saved with a collection."""
        return self.describer.steps.learners | ({"semantic_map": self.reduction} if self.reduction else {})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that bears on the vectors, but for the data and the seed."""
        reduction = {f"reduction.{name}": value for name, value in self._reduction_settings.items()}
        return {
            "name": self.name,
            "featureless_version": FEATURELESS_VERSION,
            **self.describer.settings,
            **reduction,
        }

    @cached_property
    def key(self) -> str:
        return fingerprint(self.settings)

    def size_used(self, name: str) -> int | None:
        """The reduction's `k` or `n`, after any shrinking."""
        return self.reduction.size(name) if self.reduction else None

    def reduce(self, vectors: Vectors) -> Vectors:
        """From the describer's vectors to the level's."""
        finish = self.describer.steps.finish
        if not self.reduction:
            return finish(vectors)
        if self.reduction.traits.takes_raw_counts:
            return finish(self.reduction.transform(vectors))
        return self.reduction.transform(finish(vectors))

    def fit_reduction(self, runner: Runner, x: Vectors, rows: Ids) -> None:
        """On these rows of the describer's vectors."""
        if not self.reduction:
            return
        # In blocks, so that a cached fit costs no copy of the training vectors.
        data: list[Any] = [fingerprint(x[rows[part]]) for part in blocks(len(rows), _HASHED_ROWS)]
        finish: Callable[[Vectors], Vectors] = np.asarray
        if not self.reduction.traits.takes_raw_counts:
            data, finish = [data, self.key], self.describer.steps.finish
        fitter = Fitter(runner, self.user_set, self.shrunk)
        self.reduction.fit_cached(
            fitter, data, lambda: finish(copy_of_rows(x, rows)), lambda: self.name + self.lsa_suffix
        )


def level_pair(settings: Settings) -> tuple[Level, Level]:
    """The category level and the object level: one object, if their vectors would be equal."""
    category, objects = Level.from_settings(settings, "category"), Level.from_settings(settings, "object")
    if category.key != objects.key:
        share_pass(category.describer, objects.describer)
        return category, objects
    category.user_set |= objects.user_set
    return category, category
