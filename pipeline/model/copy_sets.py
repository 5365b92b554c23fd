"""The copies and variants among a data set's images, through the cache.

A collection finds its own incrementally, in `audit/duplicate_scan.py`, and compares pairs with this module.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from pictier.pipeline.datasets.images import ImageSet, LostImage, Source, read_ahead, with_bytes
from pictier.pipeline.model.extractor import Task, each, extract_rows
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Arrays, Runner
from pictier.stages.arrays import Array, Ids, Image
from pictier.stages.explore.copies import COPIES_VERSION
from pictier.stages.explore.copies.candidate_pairs import Proposal, by_pair, proposals, quick_proposals
from pictier.stages.explore.copies.copy_sets import Pair
from pictier.stages.explore.copies.fixed_scene_search import close_up_of, crowds, likely_copies
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness, compare
from pictier.stages.explore.copies.quick_comparison import COMPARED_SIDE
from pictier.stages.explore.copies.signature import SIGNATURE, SIGNED_SIDE, signature_of
from pictier.stages.explore.copies.split_groups import split_groups
from pictier.stages.extract import Loading

Lookalikes = tuple[Source, Source, list[Array]]  # with the poses to try


def find_copies(images: ImageSet, runner: Runner, edited: bool = False) -> Ids:
    """(N,) numbers that are equal for the images that must share a split: copies, and most variants.

    Without `edited`, only images with the same framing are compared.
    """
    labels = [item.label for item in images.items]
    # Whatever size the descriptors get, these are the pictures as they are.
    images = images.with_range_from(range(len(images)))
    images = replace(images, loading=replace(images.loading, size=None))
    _, distinct, places = np.unique(images.ids, return_index=True, return_inverse=True)
    images = images.take(distinct)
    inputs = ["copies", COPIES_VERSION, images.pixel_settings]

    def propose() -> Arrays:
        found = quick_proposals(images.stats)
        if edited:
            signing = _task(signature_of, SIGNED_SIDE, SIGNATURE, inputs)
            signatures, _ = extract_rows(runner, "Finding keypoints", images, signing)
            found += proposals(signatures[:, 0], np.arange(len(images)))
        return {
            "pairs": np.array([each[:2] for each in found]),
            "poses": np.array([each.pose for each in found]),
        }

    arrays = runner.once("extract", [*inputs, images.ids if edited else images.stats], propose).arrays
    guesses = by_pair(
        Proposal(a, b, pose) for (a, b), pose in zip(arrays["pairs"].tolist(), arrays["poses"], strict=True)
    )

    compared = partial(_likenesses, images, runner, fingerprint(inputs))
    likeness = compared(guesses)
    closer = _likely_copies_in_crowds(images, runner, inputs, [pair for pair in likeness if likeness[pair]])
    likeness |= compared({pair: [np.eye(3)] for pair in closer if pair not in likeness})
    copies, variants = (
        distinct[np.array([pair for pair in likeness if likeness[pair] == kind], np.int64).reshape(-1, 2)]
        for kind in (Likeness.COPY, Likeness.VARIANT)
    )
    identical = np.column_stack([distinct[places], np.arange(len(places))])
    return split_groups(labels, np.vstack([identical, copies]), variants)


def compare_pairs(
    runner: Runner, loading: Loading, pairs: Sequence[Lookalikes]
) -> Iterator[tuple[slice, list[Comparison | LostImage]]]:
    """Yields each shard's place and comparisons, in any order. A pair that can't be read gives its error."""
    return runner.spread("Comparing lookalikes", partial(_compare_shard, loading), pairs, pack=with_bytes)


def _likely_copies_in_crowds(
    images: ImageSet, runner: Runner, inputs: list[object], alike: list[Pair]
) -> Iterator[Pair]:
    if not (found := crowds(len(images), np.array(alike))):
        return
    looking = _task(close_up_of, COMPARED_SIDE, np.uint8, inputs)
    close_ups, _ = extract_rows(runner, "Looking closer", images.take(np.concatenate(found)), looking)
    for rows, own in zip(found, np.split(close_ups, np.cumsum(list(map(len, found)))[:-1]), strict=True):
        yield from ((int(rows[a]), int(rows[b])) for a, b in likely_copies(own))


def _task(measure: Callable[[Image], Array], side: int, dtype: DTypeLike, inputs: list[object]) -> Task:
    return Task(partial(each, measure), side, fingerprint(inputs, measure.__name__), dtype)


def _likenesses(
    images: ImageSet, runner: Runner, key: str, guesses: Mapping[Pair, list[Array]]
) -> dict[Pair, int]:
    """Of pairs of rows, each with the poses to try."""
    if not guesses:
        return {}
    ids = {
        (a, b): f"{images.ids[a]} {images.ids[b]} {fingerprint(poses)}" for (a, b), poses in guesses.items()
    }
    with runner.exclusively(key):
        cached = runner.cache.get_rows(key, list(ids.values())) if runner.cache else []
        found = {pair: row for pair, row in zip(ids, cached, strict=False) if row}
        new = [pair for pair in guesses if pair not in found]
        tasks = [(images.sources[a], images.sources[b], guesses[a, b]) for a, b in new]
        for part, comparisons in compare_pairs(runner, images.loading, tasks):
            for pair, comparison in zip(new[part], comparisons, strict=True):
                if isinstance(comparison, LostImage):
                    raise comparison
                found[pair] = bytes([comparison.likeness])
            if runner.cache:
                runner.cache.put_rows(key, {ids[pair]: found[pair] for pair in new[part]})
    return {pair: found[pair][0] for pair in guesses}


def _compare_shard(loading: Loading, tasks: Sequence[Lookalikes]) -> list[Comparison | LostImage]:
    def compared(a: Source, b: Source, poses: list[Array]) -> Comparison | LostImage:
        try:
            return compare(partial(a.load, loading), partial(b.load, loading), poses)
        except LostImage as error:
            return error

    images = read_ahead(image for a, b, _ in tasks for image in (a, b))
    return [compared(next(images), next(images), poses) for _, _, poses in tasks]
