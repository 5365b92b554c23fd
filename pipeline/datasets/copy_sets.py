"""The copies among a data set's images, through the cache."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pictier.pipeline.datasets.images import ImageSet, Source
from pictier.pipeline.runtime.runner import Arrays, Runner
from pictier.stages.arrays import Ids
from pictier.stages.connectivity import linked_groups
from pictier.stages.explore.copies import (
    COMPARED_SIDE,
    COPIES_VERSION,
    copy_candidates,
    same_picture,
)
from pictier.stages.extract import Loading


def find_copies(images: ImageSet, runner: Runner) -> Ids:
    """(N,) numbers that are equal for the images that show one picture."""
    # Whatever size the descriptors get, these are the pictures as they are.
    images = images.with_range_from(range(len(images)))
    images = replace(images, loading=replace(images.loading, size=None))
    _, distinct, places = np.unique(images.ids, return_index=True, return_inverse=True)
    images = images.take(distinct)
    inputs = ["copies", COPIES_VERSION, images.pixel_settings]
    pairs = runner.once(
        "extract", [*inputs, images.facts], lambda: {"pairs": copy_candidates(images.facts)}
    ).arrays["pairs"]
    if len(pairs):
        names = [f"{images.ids[a]} {images.ids[b]}" for a, b in pairs]
        sources = [(images.sources[a], images.sources[b]) for a, b in pairs]
        work = partial(_compare_shard, images.loading)
        pairs = pairs[runner.per_image("Comparing lookalikes", inputs, names, sources, work).arrays["same"]]
    return linked_groups(len(images), pairs)[places]


def _compare_shard(loading: Loading, pairs: Sequence[tuple[Source, Source]]) -> Arrays:
    same = [same_picture(a.load(loading, COMPARED_SIDE), b.load(loading, COMPARED_SIDE)) for a, b in pairs]
    return {"same": np.array(same)}
