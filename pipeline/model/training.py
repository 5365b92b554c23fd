"""Fits levels on training images, in the same way for an experiment and for a collection."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.datasets import seeded_order
from pictier.pipeline.datasets.images import (
    MAX_IMAGES,
    ImageSet,
    Skipped,
    Source,
    check_image_count,
    loading_of,
    tell_of_skipped,
)
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.model.cached_fit import Fitter
from pictier.pipeline.model.describer import Describer
from pictier.pipeline.model.extractor import (
    Extraction,
    Inspection,
    Task,
    describing,
    extract_all,
    extract_rows,
    hash_images,
    inspection_of,
    keep_rows,
    stats_of,
    stream_rows,
)
from pictier.pipeline.model.feature_drawings import drawing_files, drawings_of
from pictier.pipeline.model.level import MAX_VALUES, Described, Level
from pictier.pipeline.model.precomputed import Precomputed
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import pack_arrays
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Artifacts, Runner, StageRecord
from pictier.stages.arrays import Array, Ids, Image, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.extract.descriptor_steps import FitStep
from pictier.stages.extract.image_stats import colour_layouts
from pictier.stages.index.embeddings import Featureless

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import Settings

SAMPLING = "codebook"  # the purpose of the seeded order that every sample is drawn in


@dataclass(frozen=True)
class Training:
    """Images to describe. Only their `rows`, and any `vocabulary` images, may be learned from."""

    images: ImageSet
    rows: Ids
    vocabulary: ImageSet | None
    seed: int

    def sample_rows(self, count: int | None) -> Ids:
        """A seeded choice of the `rows`, which goes by the images' names. None is all, as they are."""
        if count is None:
            return self.rows
        names = [self.images.names[row] for row in self.rows]
        return self.rows[seeded_order(names, self.seed, SAMPLING)[:count]]

    def sample(self, count: int) -> ImageSet:
        return self.images.take(self.sample_rows(count))

    def vocabulary_sample(self, count: int) -> ImageSet:
        if self.vocabulary is None:
            return self.sample(count)
        return Training(self.vocabulary, np.arange(len(self.vocabulary)), None, self.seed).sample(count)

    def with_range(self, sample: int | None) -> Training:
        """Fits the range of deep values on that many images, or on all if none of those is deep."""
        images = self.images.with_range_from(self.sample_rows(sample)).with_range_from(self.rows)
        return replace(self, images=images)


class Extracted(NamedTuple):
    """A describer's vectors, before any semantic map."""

    vectors: Vectors
    key: str
    seconds: float


def read_images(listing: Listing, loading: Loading, runner: Runner) -> ImageSet:
    """Proves each image readable first, so that a broken file can't shift the split or a sample."""
    for note in listing.notes:
        runner.tell(note)
    check_image_count(len(listing.items), MAX_IMAGES)
    hashed = hash_images(runner, list(map(Source, listing.items)))
    sources = [source for source, own in hashed if not own.reason]
    extraction = Extraction(loading, inspection=Inspection())
    with runner.exclusively(extraction.inspection_key), runner.progress("Checking", len(sources)) as progress:
        inspected = list(zip(sources, extract_all(runner, extraction, sources, progress), strict=True))
    skipped = [Skipped(*pair) for pair in listing.skipped]
    skipped += [Skipped(source.item.name, own.reason) for source, own in hashed + inspected if own.reason]
    readable = [(source, own) for source, own in inspected if not own.reason]
    tell_of_skipped(runner, skipped, bool(readable))
    return ImageSet(
        [source for source, _ in readable], stats_of([own for _, own in readable]), loading, skipped
    )


def read_vocabulary(listings: Listings, settings: Settings, runner: Runner) -> ImageSet | None:
    if (listing := listings.of_vocabulary(settings)) is None:
        return None
    images = read_images(listing, loading_of(settings.dataset), runner)
    return images.with_range_from(range(len(images)))


def fit_level(level: Level, runner: Runner, training: Training) -> Extracted:
    """Fits the level's codebooks and then its semantic map. Returns what it extracted on the way."""
    describer, fitter = level.describer, Fitter(runner, level.user_set, level.shrunk)
    for position, step in enumerate(describer.steps.fits):
        size = step.sample_size()
        if step.is_vocabulary:
            sample = training.vocabulary_sample(size)
        else:
            sample = training.sample(min(size, describer.sample_limit or size))
        _fit_step(describer, fitter, step, sample, describer.steps.fits[:position])
    extracted = vectors_of(describer, runner, training.images)
    if level.reduction:
        level.fit_reduction(runner, extracted.vectors, training.sample_rows(describer.sample_limit))
    return extracted


def fit_transform(level: Level, runner: Runner, training: Training) -> Described:
    """Fits the level, and gives its vectors of all the images. It records the extract stage."""
    describer, images = level.describer, training.images
    if (dimensions := describer.traits.dimensions) * len(images) > MAX_VALUES:
        raise PictierError(
            f"{len(images):,} images of {dimensions:,} {level.name} values are more than the limit of "
            f"{MAX_VALUES:,} values. Reduce the descriptor, for instance with its pca setting."
        )
    vectors, key, seconds = fit_level(level, runner, training)
    stats = _stats_as_decoded(describer, runner, images)
    mask = describer.finds_nothing(vectors, stats)
    blank = [images.names[row] for row in np.flatnonzero(mask)]
    describer.tell_of_blanks(runner, blank)

    def artifacts() -> Artifacts:
        return {
            **drawing_files(drawings_of(describer, images)),
            "skipped.csv": csv_text(["path", "reason"], images.skipped),
            "no_features.csv": csv_text(["path"], ([name] for name in blank)),
        }

    metrics = {
        "seconds": seconds,
        "images": len(images),
        "dimensions": vectors.shape[1],
        "skipped": len(images.skipped),
        "no_features": len(blank),
    }
    settings = {**describer.descriptor.identity_without_seed(), **vars(images.loading)}
    key, is_learned = fingerprint(key, images.skipped, blank), bool(describer.steps.fits)
    runner.record(StageRecord("extract", describer.name, key, settings, metrics, artifacts, is_learned))
    return Described(level.reduce(vectors), Featureless.where(mask, colour_layouts(stats[mask])))


def vectors_of(describer: Describer, runner: Runner, images: ImageSet) -> Extracted:
    """A fitted describer's vectors. The runner may keep them in memory for the next job."""
    if isinstance(table := describer.descriptor.instance, Precomputed):
        start, vectors = time.perf_counter(), table.look_up(images.items)
        return Extracted(vectors, fingerprint(vectors), time.perf_counter() - start)
    task = describing(describer, images.loading)
    key = fingerprint(task.key, images.ids)

    def compute() -> Extracted:
        label = f"Extracting {describer.name}"
        vectors, seconds = extract_rows(runner, label, images, task, *_companions(describer, images))
        describer.check_finite(vectors, images.names)
        return Extracted(runner.hold(vectors), key, seconds)

    return runner.recent.get(key, compute)


def _companions(describer: Describer, images: ImageSet) -> list[Task]:
    return [describing(describer.companion, images.loading)] if describer.companion else []


def _stats_as_decoded(describer: Describer, runner: Runner, images: ImageSet) -> Array:
    """Those that an `Embedder` finds. In a JPEG, they depend a little on the size that it is decoded at."""
    if not describer.decodes_once:
        return images.stats
    extraction = Extraction(images.loading, inspection=inspection_of(describer))
    with runner.progress("Inspecting", len(images)) as progress:
        found = extract_all(runner, extraction, images.sources, progress)
    for name, own in zip(images.names, found, strict=True):
        own.require_readable(name)
    return stats_of(found)


def _fit_step(
    describer: Describer, fitter: Fitter, step: FitStep, sample: ImageSet, earlier: Sequence[FitStep]
) -> None:
    """Local features live only inside a worker, a few images at a time, but for a bounded sample."""
    runner, chain = fitter.runner, describer.steps.chain
    feeding = chain[: chain.index(step.part)] if step.part in chain else []
    ends_chain = len(feeding) == len(chain) - 1 > 0
    # A collection holds its sample shrunk, and a vocabulary's draw of features depends on the pixels.
    shrink = describer.steps.shrink if describer.decodes_once else np.asarray

    @cache
    def features() -> Any:
        transform = partial(_sampled, step.features, shrink, len(sample))
        task = describing(describer, sample.loading, is_cached=False)._replace(transform=transform)
        label = f"{'Extracting' if ends_chain else 'Sampling'} {describer.name}"
        found = dict(stream_rows(runner, label, sample, task, *_companions(describer, sample)))
        parts = [found[row].rows[0] for row in range(len(sample))]
        return np.concatenate(parts) if step.features else parts

    inputs = [describer.identity(earlier, feeding), sample.pixel_settings, sample.ids]
    if describer.decodes_once:
        inputs.append([describer.side])
    output = fitter.fit("codebook", step.part, inputs, lambda: step.part.fit(features()))
    if ends_chain and features.cache_info().currsize:  # the sample's vectors are then nearly made
        start, vectors = time.perf_counter(), chain[-1].transform(features())
        seconds = (time.perf_counter() - start) / len(sample)
        keep_rows(runner, describing(describer, sample.loading), sample.ids, ((x, seconds) for x in vectors))

    def artifacts() -> Artifacts:
        return {
            f"{step.role}.npz": pack_arrays(output.arrays),
            "images.csv": csv_text(["path"], ([name] for name in sample.names)),
        }

    subject, metrics = f"{describer.name} {step.role}", {"seconds": output.seconds, "images": len(sample)}
    runner.record(StageRecord("codebook", subject, output.key, identity_of(step.part), metrics, artifacts))


def _sampled(
    features: Callable[[Sequence[Image], int], Vectors] | None,
    shrink: Callable[[Image], Image],
    sample_size: int,
    images: Sequence[Image],
) -> list[Array]:
    """What a step learns from, in as many parts as there are images."""
    images = list(map(shrink, images))
    return np.array_split(features(images, sample_size), len(images)) if features else images
