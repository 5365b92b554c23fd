"""What turns images into one level's vectors: a descriptor, then perhaps a semantic map."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.pipeline.config.identity import identity_of
from pictier.pipeline.config.parts import make_descriptor
from pictier.pipeline.config.schema import LevelName, Settings
from pictier.pipeline.model.describer import Describer, make_describer
from pictier.pipeline.model.fitting import Fitter
from pictier.pipeline.model.training import Training
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, Runner, StageRecord
from pictier.stages.arrays import Ids, Vectors, blocks
from pictier.stages.codebook import Pca
from pictier.stages.errors import PictierError
from pictier.stages.index.featureless import FEATURELESS_VERSION, Featureless
from pictier.stages.protocols import Learner
from pictier.stages.semantic_map import MAX_TERMS, Lsa, RandomMerge, SemanticMap

Reduction = SemanticMap | RandomMerge | Pca
_CONTROL_SUFFIXES = {RandomMerge: "/random", Pca: "/pca"}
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
        self._reduction_settings = identity_of(reduction) if reduction else {}
        self._reduction_settings.pop("seed", None)

    @classmethod
    def from_settings(cls, settings: Settings, level: LevelName) -> Self:
        describer, lsa = make_describer(make_descriptor(settings, level)), getattr(settings.lsa, level)
        keys = {name: [f"{level}.{name}"] for name in getattr(settings, level).arguments}
        keys |= {name: [f"lsa.{name}", f"lsa.{level}.{name}"] for name in ("k", "n")}
        user_set = {name: key for name in keys for key in keys[name] if key in settings.user_set}
        if lsa.k is None:
            return cls(describer, None, user_set)
        _check_lsa(describer, level)
        return cls(describer, SemanticMap(lsa.k, lsa.n, settings.seed_of("codebook")), user_set)

    @classmethod
    def control(cls, settings: Settings, level: LevelName, reduction: Reduction | None) -> Self:
        """The level's descriptor, whole or reduced in another way, whose size may always shrink."""
        own = cls.from_settings(settings, level)
        return cls(
            own.describer, reduction, {n: key for n, key in own.user_set.items() if n not in ("k", "n")}
        )

    @property
    def name(self) -> str:
        return self.describer.name + _CONTROL_SUFFIXES.get(type(self.reduction), "")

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
            **self.describer.descriptor.identity_without_seed(),
            **reduction,
        }

    @cached_property
    def key(self) -> str:
        return fingerprint(self.settings)

    def size_used(self, name: str) -> int | None:
        """The reduction's `k` or `n`, after any shrinking."""
        return getattr(self.reduction, name, None)

    def fit_transform(self, runner: Runner, training: Training) -> Described:
        images = training.images
        dimensions = self.describer.traits.dimensions
        if dimensions * len(images) > MAX_VALUES:
            raise PictierError(
                f"{len(images):,} images of {dimensions:,} {self.name} values are more than the limit of "
                f"{MAX_VALUES:,} values. Reduce the descriptor, for instance with its pca setting."
            )
        self.fit_describer(runner, training)
        vectors, featureless = self.describer.describe(runner, images)
        self.fit_reduction(runner, vectors, training.rows)
        return Described(self.reduce(vectors), featureless)

    def fit_describer(self, runner: Runner, training: Training) -> None:
        self.describer.fit(Fitter(runner, self.user_set, self.shrunk), training)

    def reduce(self, vectors: Vectors) -> Vectors:
        """From the describer's vectors to the level's."""
        # Words merge as raw counts. PCA, their control, gets the finished descriptor, as anyone would use it.
        if isinstance(self.reduction, Pca):
            return self.reduction.transform(self.describer.steps.finish(vectors))
        return self.describer.steps.finish(self.reduction.transform(vectors) if self.reduction else vectors)

    def fit_reduction(self, runner: Runner, x: Vectors, rows: Ids) -> None:
        """On these rows of the describer's vectors."""
        if not (reduction := self.reduction):
            return
        fitter = Fitter(runner, self.user_set, self.shrunk)
        # In blocks, so that a cached fit costs no copy of the training vectors.
        data = [fingerprint(x[rows[part]]) for part in blocks(len(rows), _HASHED_ROWS)]
        if not isinstance(reduction, SemanticMap):
            finish = self.describer.steps.finish if isinstance(reduction, Pca) else np.asarray
            fitter.fit("semantic_map", reduction, [data, self.key], lambda: reduction.fit(finish(x[rows])))
            return
        lsa = Lsa()
        svd = fitter.fit("semantic_map", lsa, data, lambda: lsa.fit(x[rows]))
        words = fitter.fit("semantic_map", reduction, svd.arrays, lambda: reduction.fit_concepts(lsa))

        def artifacts() -> Artifacts:
            return {
                "singular_values.csv": csv_text(
                    ["concept", "value"], enumerate(lsa.singular_values_.tolist())
                ),
                "word_map.csv": csv_text(["term", "word"], enumerate(reduction.word_of_term_.tolist())),
            }

        metrics = {
            "seconds": svd.seconds + words.seconds,
            "svd_seconds": svd.seconds,
            "rank": len(lsa.singular_values_),
        }
        subject = self.name + self.lsa_suffix
        fitter.runner.record(
            StageRecord("semantic_map", subject, words.key, identity_of(reduction), metrics, artifacts)
        )


def level_pair(settings: Settings) -> tuple[Level, Level]:
    """The category level and the object level: one object, if their vectors would be equal."""
    category, objects = Level.from_settings(settings, "category"), Level.from_settings(settings, "object")
    if category.key != objects.key:
        return category, objects
    category.user_set |= objects.user_set
    return category, category


def _check_lsa(describer: Describer, level: LevelName) -> None:
    advice = f"Set lsa.{level}.k=null"
    if not describer.traits.summable:
        raise PictierError(
            f"LSA makes no sense for {describer.name}: it sums terms, and signed values cancel. {advice}."
        )
    terms = describer.traits.dimensions
    if terms > MAX_TERMS:
        raise PictierError(
            f"LSA of {describer.name}'s {terms:,} terms would not fit in memory; the limit is {MAX_TERMS:,}. "
            f"{advice}, or use fewer words."
        )
