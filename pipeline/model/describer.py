"""A descriptor as the extractor sees it: its steps, the pixels that it needs, and its identity."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.config.factories import Part, make_descriptor
from pictier.pipeline.config.level_names import LEVELS, LevelName
from pictier.pipeline.model.precomputed import Precomputed, refuse_images
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.extract import Patches, Pretrained
from pictier.stages.extract.descriptor_steps import FitStep, steps_of
from pictier.stages.extract.image_stats import is_flat
from pictier.stages.protocols import Descriptor, DescriptorTraits

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Settings


class Describer:
    """`sample_limit` is the most training images that its PCA, and its level's semantic map, learn from."""

    def __init__(self, descriptor: Part[Any], sample_limit: int | None = None) -> None:
        self.descriptor, self.sample_limit = descriptor, sample_limit
        self.name: str = descriptor.instance.title if descriptor.name == "pretrained" else descriptor.name
        if not isinstance(descriptor.instance, Precomputed | Descriptor):
            raise PictierError(f"The descriptor {descriptor.name} has no transform(images) method.")
        self.traits = DescriptorTraits.of(descriptor.instance)
        self.patches = next((each for each in self.traits.local_features if isinstance(each, Patches)), None)
        if self.patches and "patch" not in self.name:
            self.name += "/patches"
        self.steps = steps_of(self.descriptor.instance)
        self.side = self.traits.min_side  # the `min_side` at which files are decoded for it
        self.decodes_once = False  # that decoding also gives the stats, and serves the other level
        self.companion: Describer | None = None  # the other level's, if this one's pass gives its vectors too

    @classmethod
    def from_settings(cls, settings: Settings, level: LevelName) -> Self:
        describer = cls(make_descriptor(settings, level), settings.sample.levels)
        if settings.decoded_side:
            describer.decode_once_at(decoded_side(settings))
        return describer

    def decode_once_at(self, side: int | None) -> None:
        self.side, self.decodes_once = side, True

    @property
    def sees_pixels(self) -> bool:
        """Vectors that come from a file need have nothing to do with the pixels."""
        return not isinstance(self.descriptor.instance, Precomputed)

    @property
    def settings(self) -> dict[str, Any]:
        """All that bears on its vectors, but for the data and the seed. Unused settings are left out."""
        return {
            **self.descriptor.identity_without_seed(),
            **({"decoded_side": self.side or "full"} if self.decodes_once else {}),
            **({"sample.levels": self.sample_limit} if self.sample_limit else {}),
        }

    def identity(
        self, fitted: Sequence[FitStep] | None = None, chain: Sequence[Any] | None = None
    ) -> list[Any]:
        """Of all its steps or of these, with what they learned, so that two fits never mix in the cache."""
        own = self.descriptor.instance
        fitted = self.steps.fits if fitted is None else fitted
        chain = self.steps.chain if chain is None else chain
        return [
            [[identity_of(step.part), step.part.get_state()] for step in fitted],
            [self.descriptor.identity() if part is own else identity_of(part) for part in chain],
        ]

    def check_finite(self, vectors: Vectors, names: Sequence[str]) -> None:
        refuse_images(names, ~np.isfinite(vectors).all(axis=1), f"{self.name} gave non-finite values for")

    def finds_nothing(self, vectors: Vectors, stats: Array) -> Array:
        """Of a flat image, a descriptor of gradients sees only the noise. Others may see its colour."""
        zero, flat = ~vectors.any(axis=1), is_flat(stats)
        return zero | flat if self.traits.sees_only_contrast else zero & flat

    def tell_of_blanks(self, runner: Runner, names: Sequence[str]) -> None:
        if names:
            runner.tell(
                f"{self.name} finds no features in {counted(len(names), 'image')}, which will not be matched "
                "with ordinary images:",
                names,
            )


def share_pass(*describers: Describer) -> None:
    """Where one level encodes a model's patch tokens and the other is that model, makes it the companion."""
    for encoder, other in permutations(describers):
        model = other.descriptor.instance
        if encoder.patches and isinstance(model, Pretrained):
            encoder.companion = other if model.identity() == encoder.patches.model.identity() else None


def decoded_side(settings: Settings) -> int | None:
    """The `min_side` of the one decoding that `decoded_side` asks for. None is the full size."""
    if isinstance(settings.decoded_side, int):
        return settings.decoded_side
    descriptors = (make_descriptor(settings, level).instance for level in LEVELS)
    return largest_side(DescriptorTraits.of(descriptor).min_side for descriptor in descriptors)


def largest_side(sides: Iterable[int | None]) -> int | None:
    return max(sides, key=lambda side: side or np.inf)
