"""The extract and codebook stages, for each kind of descriptor."""

import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import PIL.Image

from pictier.pipeline.components import identity_of, is_outside
from pictier.pipeline.console import counted
from pictier.pipeline.datasets import seeded_order
from pictier.pipeline.files import fingerprint, pack_arrays
from pictier.pipeline.fitting import Fitter
from pictier.pipeline.images import ImageSet, Source, batches
from pictier.pipeline.precomputed import Precomputed, refuse_images
from pictier.pipeline.runner import Arrays, Artifacts, Output, Runner, StageRecord
from pictier.pipeline.tables import csv_text
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.codebook import LocalDescriptor
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.extract import Loading, draw_edge_keypoints
from pictier.stages.extract.flatness import colour_layouts, is_flat
from pictier.stages.index.featureless import Featureless

_FIT_IMAGES = 1000
_EDGE_PICTURES = 4


@dataclass(frozen=True)
class Training:
    """Images to describe. Only their `rows`, and any `vocabulary` images, may be learned from."""

    images: ImageSet
    rows: Ids
    vocabulary: ImageSet | None
    seed: int

    def sample(self, count: int) -> ImageSet:
        names = [self.images.names[row] for row in self.rows]
        return self.images.take(self.rows[seeded_order(names, self.seed, "codebook")[:count]])

    def vocabulary_sample(self, count: int) -> ImageSet:
        if self.vocabulary is None:
            return self.sample(count)
        return Training(self.vocabulary, np.arange(len(self.vocabulary)), None, self.seed).sample(count)


def make_describer(name: str, descriptor: Any, arguments: Mapping[str, Any]) -> "Describer":
    if isinstance(descriptor, LocalDescriptor):
        return LocalDescriber(name, descriptor, arguments)
    if isinstance(descriptor, Precomputed):
        return PrecomputedDescriber(name, descriptor, arguments)
    if not hasattr(descriptor, "transform"):
        raise PictierError(f"The descriptor {name} has no transform(images) method.")
    return Describer(name, descriptor, arguments)


class Describer:
    """A descriptor of whole images. One from outside may learn, if it is an Estimator with `fit`."""

    def __init__(self, name: str, descriptor: Any, arguments: Mapping[str, Any]) -> None:
        self.name, self.descriptor, self.arguments = name, descriptor, arguments

    @property
    def parts(self) -> dict[str, Estimator]:
        """What is fitted, and so saved with a collection."""
        learns = isinstance(self.descriptor, Estimator) and is_outside(type(self.descriptor))
        return {"descriptor": self.descriptor} if learns and hasattr(self.descriptor, "fit") else {}

    def identity(self) -> dict[str, Any]:
        return identity_of(self.descriptor, self.arguments)

    def fit(self, fitter: Fitter, training: Training) -> None:
        if not self.parts:
            return
        sample = training.vocabulary_sample(getattr(self.descriptor, "sample_images", _FIT_IMAGES))
        min_side = getattr(self.descriptor, "min_side", None)

        def learn() -> None:
            self.descriptor.fit([source.load(sample.loading, min_side) for source in sample.sources])

        self._fit_part(fitter, "model", self.descriptor, sample, [], learn)

    def describe(self, runner: Runner, images: ImageSet) -> tuple[Vectors, Featureless]:
        output = self._extract(runner, images)
        vectors = output.arrays["vectors"]
        refuse_images(
            images.items, ~np.isfinite(vectors).all(axis=1), f"{self.name} gave non-finite values for"
        )
        mask = self._finds_nothing(vectors, is_flat(images.facts))
        blank = [images.names[row] for row in np.flatnonzero(mask)]
        if blank:
            runner.tell(
                f"{self.name} finds no features in {counted(len(blank), 'image')}, kept apart from the rest:",
                blank,
            )

        def artifacts() -> Artifacts:
            return {
                **self._pictures(images),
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
        settings = {**self.identity(), **vars(images.loading)}
        key = fingerprint(output.key, images.skipped, blank)
        runner.record(StageRecord("extract", self.name, key, settings, metrics, artifacts))
        return vectors, Featureless.where(mask, colour_layouts(images.facts[mask]))

    def finish(self, vectors: Vectors) -> Vectors:
        return vectors

    def _steps(self) -> list[Any]:
        return [self.descriptor]

    def _extract(self, runner: Runner, images: ImageSet) -> Output:
        work = partial(_transform_shard, self._steps(), images.loading)
        uses_all_cores = getattr(self.descriptor, "uses_all_cores", False)
        inputs = [self._extraction_identity(), self._learned(), images.pixel_settings]
        return runner.per_image(
            f"Extracting {self.name}", inputs, images.ids, images.sources, work, uses_all_cores
        )

    def _extraction_identity(self) -> Any:
        return self.identity()

    def _learned(self) -> Any:
        """Vectors are keyed by the model's content, so that two fits can never mix in one table."""
        return {name: part.get_state() for name, part in self.parts.items()}

    def _finds_nothing(self, vectors: Vectors, flat: Array) -> Array:
        """Of a flat image, a descriptor of gradients sees only the noise. Others may see its colour."""
        zero = ~vectors.any(axis=1)
        return zero | flat if getattr(self.descriptor, "sees_only_contrast", False) else zero & flat

    def _pictures(self, images: ImageSet) -> Artifacts:
        return {}

    def _fit_part(
        self, fitter: Fitter, role: str, part: Any, sample: ImageSet, after: Any, learn: Any
    ) -> None:
        output = fitter.fit("codebook", part, [after, sample.pixel_settings, sample.ids], learn)
        metrics = {"seconds": output.seconds, "images": len(sample)}
        fitter.runner.record(
            StageRecord(
                "codebook",
                f"{self.name} {role}",
                output.key,
                identity_of(part),
                metrics,
                lambda: {
                    f"{role}.npz": pack_arrays(output.arrays),
                    "images.csv": csv_text(["path"], ([name] for name in sample.names)),
                },
            )
        )


class LocalDescriber(Describer):
    """Local features live only inside a worker, an image at a time, but for the codebook's bounded sample."""

    def __init__(self, name: str, descriptor: LocalDescriptor, arguments: Mapping[str, Any]) -> None:
        super().__init__(name, descriptor, arguments)
        self._vocabulary = descriptor.vocabulary()
        self._projection = descriptor.projection()

    @property
    def parts(self) -> dict[str, Estimator]:
        return {"codebook": self._vocabulary} | ({"projection": self._projection} if self._projection else {})

    def identity(self) -> dict[str, Any]:
        identity = identity_of(self.descriptor)
        del identity["seed"]
        return identity

    def fit(self, fitter: Fitter, training: Training) -> None:
        sample = training.vocabulary_sample(self._vocabulary.sample_images)
        work = partial(_sample_shard, self._vocabulary, len(sample), sample.loading)

        @cache
        def local_features() -> Vectors:
            return np.concatenate(fitter.runner.gather(f"Sampling {self.name}", work, sample.sources))

        def learn() -> None:
            self._vocabulary.fit(local_features())

        self._fit_part(fitter, "codebook", self._vocabulary, sample, [], learn)
        if self._projection:
            self._fit_projection(fitter, training, self._projection)

    def finish(self, vectors: Vectors) -> Vectors:
        finished: Vectors = self.descriptor.finish(vectors)
        return finished

    def _fit_projection(self, fitter: Fitter, training: Training, projection: Any) -> None:
        encoding = self.descriptor.encoding(self._vocabulary)
        sample = training.sample(projection.sample_rows(encoding.dimensions))
        work = partial(_transform_shard, [encoding], sample.loading)

        def learn() -> None:
            encoded = np.empty((len(sample), encoding.dimensions), np.float32)
            for rows, shard in fitter.runner.spread(f"Sampling {self.name} for PCA", work, sample.sources):
                encoded[rows] = shard["vectors"]
            projection.fit(encoded)

        after = [identity_of(self._vocabulary), self._vocabulary.get_state(), identity_of(encoding)]
        self._fit_part(fitter, "projection", projection, sample, after, learn)

    def _steps(self) -> list[Any]:
        return [self.descriptor.encoding(self._vocabulary), *filter(None, [self._projection])]

    def _extraction_identity(self) -> Any:
        return [identity_of(part) for part in (self._vocabulary, *self._steps())]

    def _pictures(self, images: ImageSet) -> Artifacts:
        """The edges and the keypoints kept on them, for a few images from across the set."""
        pictures = {}
        for feature in self.descriptor.encoding(self._vocabulary).features:
            if feature.sampling == "edges":
                for row in np.linspace(0, len(images) - 1, _EDGE_PICTURES, dtype=int):
                    drawn = draw_edge_keypoints(
                        images.sources[row].load(images.loading, feature.min_side), feature
                    )
                    buffer = io.BytesIO()
                    PIL.Image.fromarray(drawn).save(buffer, "JPEG", quality=92)
                    pictures[f"edges_{row}.jpg"] = buffer.getvalue()
        return pictures


class PrecomputedDescriber(Describer):
    def _extract(self, runner: Runner, images: ImageSet) -> Output:
        start = time.perf_counter()
        vectors = self.descriptor.look_up(images.items)
        return Output({"vectors": vectors}, fingerprint(vectors), time.perf_counter() - start)


def _sample_shard(vocabulary: Any, total: int, loading: Loading, sources: Sequence[Source]) -> Vectors:
    return np.concatenate([vocabulary.sample(s.load(loading, vocabulary.min_side), total) for s in sources])


def _transform_shard(steps: Sequence[Any], loading: Loading, sources: Sequence[Source]) -> Arrays:
    """The first step takes images; any later one takes the vectors of the step before."""
    parts = []
    for images in batches(sources, loading, getattr(steps[0], "min_side", None)):
        vectors = np.asarray(steps[0].transform(images), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(images):
            raise PictierError(
                f"{type(steps[0]).__name__}.transform must return a row per image: "
                f"{len(images)} images gave the shape {vectors.shape}."
            )
        for step in steps[1:]:
            vectors = step.transform(vectors)
        parts.append(vectors)
    return {"vectors": np.concatenate(parts)}
