"""The extract and codebook stages: a descriptor's steps, through the cache and the workers."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from pictier.pipeline.config.identity import identity_of
from pictier.pipeline.config.parts import Part
from pictier.pipeline.datasets.images import ImageSet, LazyImages, Source, batches
from pictier.pipeline.model.drawings import Drawn, drawing_files, drawings_of
from pictier.pipeline.model.fitting import Fitter
from pictier.pipeline.model.precomputed import Precomputed, refuse_images
from pictier.pipeline.model.training import Training
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import fingerprint, pack_arrays
from pictier.pipeline.runtime.runner import Arrays, Artifacts, Output, Runner, StageRecord
from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.extract.flatness import colour_layouts, is_flat
from pictier.stages.extract.steps import FitStep, run_chain, steps_of
from pictier.stages.index.featureless import Featureless
from pictier.stages.protocols import Descriptor, DescriptorTraits

_Transform = Callable[[Sequence[Image]], Vectors]


def make_describer(descriptor: Part[Any]) -> "Describer":
    if isinstance(descriptor.instance, Precomputed):
        return PrecomputedDescriber(descriptor)
    if not isinstance(descriptor.instance, Descriptor):
        raise PictierError(f"The descriptor {descriptor.name} has no transform(images) method.")
    return Describer(descriptor)


class Describer:
    """Local features live only inside a worker, a few images at a time, but for a bounded sample."""

    def __init__(self, descriptor: Part[Any]) -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.instance.title if descriptor.name == "pretrained" else descriptor.name
        self.traits = DescriptorTraits.of(descriptor.instance)
        self.steps = steps_of(descriptor.instance)

    def fit(self, fitter: Fitter, training: Training) -> None:
        for position, step in enumerate(self.steps.fits):
            draw = training.vocabulary_sample if step.is_vocabulary else training.sample
            self._fit_step(fitter, step, draw(step.sample_size()), self.steps.fits[:position])

    def describe(self, runner: Runner, images: ImageSet) -> tuple[Vectors, Featureless]:
        inputs = [self._inputs(self.steps.fits, self.steps.chain, images), images.ids, images.names]
        output, mask = runner.recent.get(inputs, partial(self._checked, runner, images))
        vectors = output.arrays["vectors"]
        blank = [images.names[row] for row in np.flatnonzero(mask)]
        self.tell_of_blanks(runner, blank)

        def artifacts() -> Artifacts:
            return {
                **drawing_files(self.drawings(images)),
                "skipped.csv": csv_text(["path", "reason"], images.skipped),
                "no_features.csv": csv_text(["path"], ([name] for name in blank)),
            }

        metrics = {
            "seconds": output.seconds,
            "images": len(images),
            "dimensions": vectors.shape[1],
            "skipped": len(images.skipped),
            "no_features": len(blank),
        }
        settings = {**self.descriptor.identity_without_seed(), **vars(images.loading)}
        key = fingerprint(output.key, images.skipped, blank)
        learned = bool(self.steps.fits)
        runner.record(StageRecord("extract", self.name, key, settings, metrics, artifacts, learned))
        return vectors, Featureless.where(mask, colour_layouts(images.facts[mask]))

    def vectors(self, runner: Runner, images: ImageSet) -> Vectors:
        """As `describe` gives them, but unchecked and untracked."""
        return self._extract(runner, images).arrays["vectors"]

    def tell_of_blanks(self, runner: Runner, names: Sequence[str]) -> None:
        if names:
            runner.tell(
                f"{self.name} finds no features in {counted(len(names), 'image')}, kept apart from the rest:",
                names,
            )

    def identity(self) -> list[Any]:
        """All that its vectors depend on, once it is fitted, but for the pixels."""
        return self._identity(self.steps.fits, self.steps.chain)

    def finds_nothing(self, vectors: Vectors, facts: Array) -> Array:
        """Of a flat image, a descriptor of gradients sees only the noise. Others may see its colour."""
        zero, flat = ~vectors.any(axis=1), is_flat(facts)
        return zero | flat if self.traits.sees_only_contrast else zero & flat

    def drawings(self, images: ImageSet) -> list[Drawn]:
        return drawings_of(self.steps, images, self.traits.min_side)

    def _checked(self, runner: Runner, images: ImageSet) -> tuple[Output, Array]:
        """The vectors, and which images are featureless."""
        output = self._extract(runner, images)
        vectors = output.arrays["vectors"]
        refuse_images(
            images.items, ~np.isfinite(vectors).all(axis=1), f"{self.name} gave non-finite values for"
        )
        mask = self.finds_nothing(vectors, images.facts)
        return output._replace(arrays={"vectors": runner.hold(vectors)}), mask

    def _fit_step(self, fitter: Fitter, step: FitStep, sample: ImageSet, earlier: Sequence[FitStep]) -> None:
        chain = self.steps.chain
        feeding = chain[: chain.index(step.part)] if step.part in chain else []
        ends_chain = len(feeding) == len(chain) - 1 > 0

        @cache
        def features() -> Any:
            if step.features is None:
                return [source.load(sample.loading, self.traits.min_side) for source in sample.sources]
            work = self._work(partial(_of_sample, step.features, len(sample)), sample)
            label = f"{'Extracting' if ends_chain else 'Sampling'} {self.name}"
            return np.concatenate(
                [rows["vectors"] for rows in fitter.runner.gather(label, work, sample.sources)]
            )

        inputs = [*self._inputs(earlier, feeding, sample), sample.ids]
        output = fitter.fit("codebook", step.part, inputs, lambda: step.part.fit(features()))
        if ends_chain and features.cache_info().currsize:
            inputs = self._inputs(self.steps.fits, chain, sample)
            fitter.runner.keep(inputs, sample.ids, lambda: {"vectors": chain[-1].transform(features())})

        def artifacts() -> Artifacts:
            return {
                f"{step.role}.npz": pack_arrays(output.arrays),
                "images.csv": csv_text(["path"], ([name] for name in sample.names)),
            }

        subject, metrics = f"{self.name} {step.role}", {"seconds": output.seconds, "images": len(sample)}
        fitter.runner.record(
            StageRecord("codebook", subject, output.key, identity_of(step.part), metrics, artifacts)
        )

    def _extract(self, runner: Runner, images: ImageSet) -> Output:
        inputs = self._inputs(self.steps.fits, self.steps.chain, images)
        work = self._work(partial(run_chain, self.steps.chain), images)
        return runner.per_image(
            f"Extracting {self.name}", inputs, images.ids, images.sources, work, self.traits.uses_all_cores
        )

    def _inputs(self, fitted: Sequence[FitStep], chain: Sequence[Any], images: ImageSet) -> list[Any]:
        return [*self._identity(fitted, chain), images.pixel_settings]

    def _identity(self, fitted: Sequence[FitStep], chain: Sequence[Any]) -> list[Any]:
        """With all that was learned, so that two fits can never mix in one table."""
        own = self.descriptor.instance
        return [
            [[identity_of(step.part), step.part.get_state()] for step in fitted],
            [self.descriptor.identity() if part is own else identity_of(part) for part in chain],
        ]

    def _work(self, transform: _Transform, images: ImageSet) -> Callable[[Sequence[Source]], Arrays]:
        return partial(_transform_shard, transform, images.loading, self.traits)


class PrecomputedDescriber(Describer):
    def _extract(self, runner: Runner, images: ImageSet) -> Output:
        start = time.perf_counter()
        vectors = self.descriptor.instance.look_up(images.items)
        return Output({"vectors": vectors}, fingerprint(vectors), time.perf_counter() - start)


def _of_sample(
    features: Callable[[Sequence[Image], int], Vectors], size: int, images: Sequence[Image]
) -> Vectors:
    return features(images, size)


def _transform_shard(
    transform: _Transform, loading: Loading, traits: DescriptorTraits, sources: Sequence[Source]
) -> Arrays:
    if traits.decodes_in_threads:
        return {"vectors": transform(LazyImages(sources, loading, traits.min_side))}
    return {"vectors": np.concatenate(list(map(transform, batches(sources, loading, traits.min_side))))}
