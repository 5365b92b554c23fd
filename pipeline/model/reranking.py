"""A re-ranker for a model: making it, choosing the local features that it matches, and reading those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.config.factories import Part, class_of, make_part, named_under
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets.images import Source, pixel_settings_of
from pictier.pipeline.model.describer import Describer
from pictier.pipeline.model.extractor import Extraction, Inspection, Task, extract_all
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Progress, Runner
from pictier.stages.arrays import Array, Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, Patches, Pretrained
from pictier.stages.extract.pretrained.patch_layout import NoPatchTokens, patch_layout
from pictier.stages.index.rerank import check_reranker
from pictier.stages.protocols import Checked, Keypoints, LocalFeature, PairScorer, Reranker

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Settings

# The last layers tell what a patch shows, and earlier ones which point it is. This share of DINOv2-small's
# layers was chosen on the sets that docs/results/patches.md names.
_MATCHED_DEPTH = 2 / 3


@dataclass(frozen=True)
class Reranking:
    """`feature` is what a re-ranker that scores pairs is given."""

    part: Part[Reranker]
    feature: LocalFeature | None

    @classmethod
    def of(cls, part: Part[Any], levels: Callable[[], Levels]) -> Self:
        """Refuses a re-ranker that is unsound, or that needs pixels where there are only vectors."""
        with named_under("rerank"):
            check_reranker(reranker := part.instance)
        if not isinstance(reranker, PairScorer):
            return cls(part, None)
        describers = [level.describer for level in reversed(levels().levels)]
        if not any(describer.sees_pixels for describer in describers):
            raise PictierError(
                f"rerank={part.name} matches the images' local features, and precomputed vectors have none. "
                "Use rerank=expand, or another descriptor at either level."
            )
        features = (_feature_of(describer, getattr(reranker, "layer", None)) for describer in describers)
        feature = next(filter(None, features), None) or _features_of_fisher()
        with named_under("rerank"):
            feature.check()
        return cls(part, feature)

    @classmethod
    def from_settings(cls, settings: Settings, levels: Levels) -> Self | None:
        if not (chosen := settings.rerank):
            return None
        return cls.of(make_part(chosen.name, class_of(chosen), chosen.arguments, "rerank"), lambda: levels)

    @classmethod
    def chosen(
        cls, given: str | Reranker | None, config_dir: str | Path | None, levels: Callable[[], Levels]
    ) -> Self | None:
        """By the name of its file, or as an object."""
        if given in (None, "none"):
            return None
        if not isinstance(given, str):
            if isinstance(given, Checked):
                given.check()
            return cls.of(Part(type(given).__name__, given, {}), levels)
        registry = Registry(config_dir)
        content = registry.content("rerank", given)
        arguments = {name: value for name, value in content.items() if name not in ("name", "_target_")}
        return cls.of(make_part(given, registry.class_named("rerank", given), arguments, "rerank"), levels)

    @property
    def settings(self) -> dict[str, Any]:
        """All that bears on its results, as an experiment logs it."""
        feature = {"feature_key": fingerprint(identity_of(self.feature))} if self.feature else {}
        own = {f"rerank.{name}": value for name, value in (self.part.identity() | feature).items()}
        return own | {"rerank": self.part.name}

    def keypoints(
        self, runner: Runner, loading: Loading, sources: Sequence[Source]
    ) -> list[Keypoints | None]:
        """Of these few images; None for one that can't be read. They are cached, in float16."""
        feature = self.feature
        assert feature
        side = feature.min_side
        key = fingerprint("keypoints", identity_of(feature), pixel_settings_of(loading), side)
        task = Task(partial(_packed, feature), side, key, "<f2", feature.uses_all_cores)
        extraction = Extraction(loading, [task], Inspection(side, shares_decoding=True))
        found, width = extract_all(runner, extraction, sources, Progress()), feature.dimensions
        return [None if own.reason else _unpacked(own.rows[0], width) for own in found]


def _feature_of(describer: Describer, layer: int | None) -> LocalFeature | None:
    """The first kind that its vectors are made of, or all of its model's patch tokens."""
    model = describer.patches.model if describer.patches else describer.descriptor.instance
    if isinstance(model, Pretrained):
        with suppress(NoPatchTokens):
            layers = patch_layout(model.files()).layers
            return Patches(model, round(_MATCHED_DEPTH * layers) if layer is None else layer)
    return next(iter(describer.traits.local_features), None)


def _features_of_fisher() -> LocalFeature:
    """For a model with no local features of its own: those of a default collection's Fisher vectors."""
    from pictier.pipeline.config.overrides import composed  # most searches need no Hydra

    return Describer.from_settings(composed(["descriptor@object=fisher"]), "object").traits.local_features[0]


def _packed(feature: LocalFeature, images: Sequence[Image]) -> list[Array]:
    return [np.hstack(found, dtype=np.float16).ravel() for found in feature.detect(images)]


def _unpacked(row: Array, width: int) -> Keypoints:
    return Keypoints(*np.hsplit(row.reshape(-1, 2 + width).astype(np.float32), [2]))
