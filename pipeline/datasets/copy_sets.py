"""The copies among a data set's images, through the cache."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pictier.pipeline.datasets.images import ImageSet, Source
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.runner import Arrays, Runner
from pictier.stages.arrays import Array, Ids
from pictier.stages.connectivity import linked_groups
from pictier.stages.explore.copies import COPIES_VERSION
from pictier.stages.explore.copies.comparing import Likeness, compare
from pictier.stages.explore.copies.proposals import Proposal, by_pair, proposals, quick_proposals
from pictier.stages.explore.copies.signature import SIGNED_SIDE, signature_of
from pictier.stages.extract import Loading


def find_copies(images: ImageSet, runner: Runner, edited: bool = False) -> Ids:
    """(N,) numbers that are equal for the images that copies link, since any chain of them could leak.

    Without `edited`, only images whose thumbnails are nearly equal are compared.
    """
    # Whatever size the descriptors get, these are the pictures as they are.
    images = images.with_range_from(range(len(images)))
    images = replace(images, loading=replace(images.loading, size=None))
    _, distinct, places = np.unique(images.ids, return_index=True, return_inverse=True)
    images = images.take(distinct)
    inputs = ["copies", COPIES_VERSION, images.pixel_settings]

    def propose() -> Arrays:
        found = quick_proposals(images.facts)
        if edited:
            work = partial(_sign_shard, images.loading)
            signed = runner.per_image(
                "Finding keypoints", [*inputs, "signatures"], images.ids, images.sources, work
            )
            found += proposals(signed.arrays["signatures"], np.arange(len(images)))
        return {
            "pairs": np.array([each[:2] for each in found]),
            "poses": np.array([each.pose for each in found]),
        }

    arrays = runner.once("extract", [*inputs, images.ids if edited else images.facts], propose).arrays
    guesses = by_pair(
        Proposal(a, b, pose) for (a, b), pose in zip(arrays["pairs"].tolist(), arrays["poses"], strict=True)
    )
    pairs = np.array(list(guesses), np.int64)
    if guesses:
        names = [f"{images.ids[a]} {images.ids[b]} {fingerprint(poses)}" for (a, b), poses in guesses.items()]
        tasks = [(images.sources[a], images.sources[b], poses) for (a, b), poses in guesses.items()]
        work = partial(_compare_shard, images.loading)
        pairs = pairs[runner.per_image("Comparing lookalikes", inputs, names, tasks, work).arrays["same"]]
    return linked_groups(len(images), pairs)[places]


def _sign_shard(loading: Loading, sources: Sequence[Source]) -> Arrays:
    return {"signatures": np.array([signature_of(source.load(loading, SIGNED_SIDE)) for source in sources])}


def _compare_shard(loading: Loading, tasks: Sequence[tuple[Source, Source, list[Array]]]) -> Arrays:
    found = (compare(partial(a.load, loading), partial(b.load, loading), poses) for a, b, poses in tasks)
    return {"same": np.array([comparison.likeness == Likeness.COPY for comparison in found])}
