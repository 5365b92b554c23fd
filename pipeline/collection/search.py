"""Describes queries, and finds the files nearest to them."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.listing import tell_of_changed
from pictier.pipeline.collection.storage.schema import FileRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Skipped, Source, tell_of_skipped
from pictier.pipeline.datasets.sources import Listing
from pictier.pipeline.model.extractor import Embedder, facts_of, hash_images
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Ids
from pictier.stages.extract import has_deep_values
from pictier.stages.index.embeddings import Embeddings, concatenate

_QUIET_QUERIES = 100


class Match(NamedTuple):
    query: str
    rank: int
    path: str
    distance: float
    category: int


def describe_queries(
    snapshot: Snapshot, listing: Listing, model: Callable[[], Levels]
) -> tuple[list[str], Embeddings]:
    """A stored image gets its stored vectors, so it is at distance 0 from itself on any machine."""
    runner, paths = (
        Runner(show_progress=len(listing.items) > _QUIET_QUERIES),
        [item.name for item in listing.items],
    )
    for note in listing.notes:
        runner.tell(note)
    hashed = hash_images(runner, list(map(Source.of_file, paths)))
    found = [features for _, features in hashed]
    known = snapshot.catalogue.pictures.among("digest", [seen.digest for seen in found if seen.digest])
    slots = {picture.digest: picture.slot for picture in known if picture.slot is not None}
    stored = [row for row, seen in enumerate(found) if seen.digest in slots]
    parts = (
        [snapshot.vectors.embeddings(np.array([slots[str(found[row].digest)] for row in stored]))[1]]
        if stored
        else []
    )
    if new := [row for row, seen in enumerate(found) if seen.digest and seen.digest not in slots]:
        embedder = Embedder(model(), snapshot.loading, runner)
        with embedder.showing_progress(len(new)):
            for row, seen in zip(new, embedder.read([hashed[row][0] for row in new]), strict=True):
                found[row] = seen
        if new := [row for row in new if not found[row].reason]:
            parts.append(
                embedder.embeddings([paths[row] for row in new], read := [found[row] for row in new])
            )
            embedder.tell_of_blanks()
            if embedder.loading.value_range is None and has_deep_values(facts_of(read)).any():
                runner.tell(
                    "The collection has only 8-bit images, so deeper queries span their type's range."
                )
    unread = (Skipped(path, seen.reason) for path, seen in zip(paths, found, strict=True) if seen.reason)
    tell_of_skipped(runner, [*map(Skipped._make, listing.skipped), *unread], bool(parts))
    return [paths[row] for row in sorted(stored + new)], concatenate(parts).take(np.argsort(stored + new))


def matches(
    snapshot: Snapshot, queries: Sequence[str], k: int, nearest: Callable[[int], tuple[Array, Ids]]
) -> list[Match]:
    """Each query's k nearest files. `nearest` gives that many pictures for each query."""
    catalogue, depth, changed = snapshot.catalogue, k, set[str]()
    shown: dict[int, tuple[int, list[FileRow]]] = {}  # each picture's category and files

    def is_unchanged(file: FileRow, digest: str) -> bool:
        changed.update([file.path] if snapshot.has_changed(file, digest) else [])
        return file.path not in changed

    while True:
        distances, ids = nearest(depth)
        for picture in catalogue.pictures.with_keys(list(set(ids.ravel().tolist()) - shown.keys())):
            files = (
                file for file in catalogue.files.of_picture(picture.id) if is_unchanged(file, picture.digest)
            )
            shown[picture.id] = snapshot.category_of(picture), list(islice(files, k))
        ranked = [
            sorted(
                (distance, file, shown[picture][0])
                for distance, picture in zip(*own, strict=True)
                for file in shown[picture][1]
            )[:k]
            for own in zip(distances, ids.tolist(), strict=True)
        ]
        if depth >= len(snapshot.segments) or all(len(own) == k for own in ranked):
            break
        depth = 2 * depth + len(changed)
    tell_of_changed(list(changed))
    return [
        Match(query, rank, file.path, float(str(distance)), category)
        for query, own in zip(queries, ranked, strict=True)
        for rank, (distance, file, category) in enumerate(own, start=1)
    ]
