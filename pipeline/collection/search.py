"""Searches a collection: embeds query images, checks text queries, and lists the nearest files."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.ingest.ingester import readable_files
from pictier.pipeline.collection.listing import warn_of_changed
from pictier.pipeline.collection.storage.schema import FileRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Skipped, Source, tell_of_skipped
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.model.extractor import QUIET_QUERIES, Embedder, FileFeatures, hash_images, stats_of
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.reranking import Reranking
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import encodable, user_path
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, has_deep_values, inspect_image, load_image
from pictier.stages.extract.image_stats import thumbnails_of
from pictier.stages.index.embeddings import Embeddings, concatenate
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.rerank import Lookups, reranked
from pictier.stages.protocols import Keypoints, WordDescriptor

_QUIET_MATCHING = 10  # queries; up to this many, no progress is shown
_COMPARED_WITH_AN_ARRAY = (
    3  # nearest pictures, as a recompressed copy may be nearer than the array's own file
)
_THUMBNAIL_TOLERANCE = 4  # grey levels; decoding a JPEG at a reduced size moves its thumbnail by far less
_HOW_TO_BUILD = (
    'Text queries need a collection built with an image-and-text model: pip install ".[deep]", then '
    "pictier build IMAGES COLLECTION --model siglip."
)


class Match(NamedTuple):
    """One file that `Collection.search` found for one query.

    Attributes
    ----------
    query : str
        The query's path or text, or `image N` for the image in memory at position N, counted from 0.
    rank : int
        The file's place among that query's results, counted from 1.
    path : str
        The file's absolute path or URL.
    distance : float
        How far it is from the query. An image is at distance 0 from itself.
    category : int
        Its category.

    Examples
    --------
    >>> collection.search("query.jpg")[0]
    Match(query='...query.jpg', rank=1, path='...photos/dots/...', distance=..., category=...)
    """

    query: str
    rank: int
    path: str
    distance: float
    category: int


def describe_queries(
    snapshot: Snapshot, listing: Listing, model: Callable[[], Levels]
) -> tuple[list[Source], Embeddings]:
    """The sources and embeddings of the queries that can be read.

    A stored image gets its stored vectors, so it is at distance 0 from itself on any machine.
    """
    runner = Runner(show_progress=len(listing.items) > QUIET_QUERIES)
    names = [item.name for item in listing.items]
    for note in listing.notes:
        runner.tell(note)
    hashed = hash_images(runner, list(map(Source, listing.items)))
    found = [features for _, features in hashed]
    known = snapshot.catalogue.pictures.among(
        "digest", [features.digest for features in found if features.digest]
    )
    slots = {picture.digest: picture.slot for picture in known if picture.slot is not None}
    stored = [row for row, features in enumerate(found) if features.digest in slots]
    parts = (
        [snapshot.vectors.embeddings(np.array([slots[str(found[row].digest)] for row in stored]))[1]]
        if stored
        else []
    )
    if new := [row for row, features in enumerate(found) if features.digest and features.digest not in slots]:
        embedder = Embedder(model(), snapshot.loading, runner)
        with embedder.showing_progress(len(new)):
            for row, features in zip(new, embedder.read([hashed[row][0] for row in new]), strict=True):
                found[row] = features
        if new := [row for row in new if not found[row].reason]:
            read = [found[row] for row in new]
            computed = embedder.embeddings([names[row] for row in new], read)
            parts.append(_stored_where_equal(snapshot, [hashed[row][0] for row in new], read, computed))
            embedder.tell_of_blanks()
            if embedder.loading.value_range is None and has_deep_values(stats_of(read)).any():
                runner.tell(
                    "The collection has only 8-bit images, so queries with more bits are scaled from the "
                    "full range of their data type."
                )
    unread = (
        Skipped(name, features.reason) for name, features in zip(names, found, strict=True) if features.reason
    )
    tell_of_skipped(runner, [*map(Skipped._make, listing.skipped), *unread], bool(parts))
    return [hashed[row][0] for row in sorted(stored + new)], concatenate(parts).take(np.argsort(stored + new))


def _stored_where_equal(
    snapshot: Snapshot, queries: Sequence[Source], read: Sequence[FileFeatures], computed: Embeddings
) -> Embeddings:
    """An array has no digest to find its file by, so its pixels are compared with the nearest files'."""
    arrays = [row for row, query in enumerate(queries) if isinstance(query.item.source, np.ndarray)]
    if not arrays:
        return computed
    rows, slots = np.arange(len(queries)), list[int | None]()
    nearest = snapshot.index().nearest(computed.take(np.array(arrays)), _COMPARED_WITH_AN_ARRAY).ids
    for row, ids in zip(arrays, nearest.tolist(), strict=True):
        for picture in snapshot.catalogue.pictures.with_keys(ids):
            files = readable_files(snapshot.catalogue, [picture])
            if files and _has_same_pixels(files[0], queries[row], stats_of([read[row]]), snapshot.loading):
                rows[row] = len(queries) + len(slots)
                slots.append(picture.slot)
                break
    return (
        concatenate([computed, snapshot.vectors.embeddings(np.array(slots))[1]]).take(rows)
        if slots
        else computed
    )


def _has_same_pixels(file: Source, query: Source, query_stats: Array, loading: Loading) -> bool:
    """A look at its thumbnail spares most files a full decoding."""
    loading = replace(loading, size=None)
    with suppress(PictierError, OSError), file.open() as (_, content):
        stats = inspect_image(content, loading)[None]
        if np.abs(thumbnails_of(stats)[0] - thumbnails_of(query_stats)[0]).mean() <= _THUMBNAIL_TOLERANCE:
            return np.array_equal(load_image(content, loading), query.load(loading, None))
    return False


def nearest_pictures(
    snapshot: Snapshot, reranking: Reranking | None, sources: Sequence[Source], queries: Embeddings, k: int
) -> Neighbours:
    """At least the k first pictures for each query, whose image is at its place in `sources`.

    A re-ranker gets the candidates' local features from their files, as a collection stores none.
    """
    if not reranking:
        return snapshot.index().nearest(queries, k)
    runner = Runner(user_cache(), show_progress=len(sources) > _QUIET_MATCHING)
    catalogue, unread = snapshot.catalogue, set[int]()

    def vectors(ids: Ids) -> Embeddings:
        slots = [picture.slot for picture in catalogue.pictures.with_keys(ids.tolist())]
        return snapshot.vectors.embeddings(np.array(slots))[1]

    def keypoints(ids: Ids) -> list[Keypoints | None]:
        files = {
            picture.id: file.with_digest(picture.digest)
            for picture in catalogue.pictures.with_keys(ids.tolist())
            for file in readable_files(catalogue, [picture])
        }
        found = dict(
            zip(files, reranking.keypoints(runner, snapshot.loading, [*files.values()]), strict=True)
        )
        unread.update(picture for picture in ids.tolist() if not found.get(picture))
        return list(map(found.get, ids.tolist()))

    def query_keypoints(places: Ids) -> list[Keypoints | None]:
        return reranking.keypoints(runner, snapshot.loading, [sources[place] for place in places.tolist()])

    with runner.progress("Matching", len(sources)) as progress:
        lookups = Lookups(vectors, keypoints, query_keypoints, progress.advance)
        _, found = reranked(reranking.part.instance, queries, k, snapshot.index().nearest, lookups)
    if unread:
        runner.tell(
            f"The files of {counted(len(unread), 'candidate')} are unavailable or have changed, so those "
            "keep their original ranks."
        )
    return found


def matches(
    snapshot: Snapshot, queries: Sequence[str], k: int, nearest: Callable[[int], tuple[Array, Ids]]
) -> list[Match]:
    """Each query's k nearest files. `nearest` gives that many pictures for each query, in their order."""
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
        # Pictures that follow each other at one distance share a place, and their files are sorted together.
        places = np.cumsum(distances != np.roll(distances, 1, axis=1), axis=1)
        ranked = [
            sorted(
                (place, distance, file, shown[picture][0])
                for place, distance, picture in zip(*result, strict=True)
                for file in shown[picture][1]
            )[:k]
            for result in zip(places.tolist(), distances, ids.tolist(), strict=True)
        ]
        if depth >= len(snapshot.segments) or all(len(found) == k for found in ranked):
            break
        depth = 2 * depth + len(changed)
    warn_of_changed(list(changed))
    return [
        Match(query, rank, file.path, float(str(distance)), category)
        for query, found in zip(queries, ranked, strict=True)
        for rank, (_, distance, file, category) in enumerate(found, start=1)
    ]


def word_level(model: Levels) -> tuple[int, WordDescriptor]:
    """The level that text can be compared with, and its descriptor. The object level is preferred."""
    for place, level in reversed(list(enumerate(model.levels))):
        if level.describer.traits.knows_words:
            return place, level.describer.descriptor.instance
    raise PictierError(_HOW_TO_BUILD)


def phrases(texts: Iterable[str]) -> list[str]:
    """The texts, once each, without stray spaces or empty ones."""
    found = list(dict.fromkeys(filter(None, (" ".join(encodable(text).split()) for text in texts))))
    if not found:
        raise PictierError("No word was given.")
    return found


def typed_words(queries: Sequence[str | Path]) -> str:
    """The queries that were probably meant as text: they are no files, and have no folder or suffix."""
    missing = [str(query) for query in queries if not (is_url(query) or filesystem.exists(user_path(query)))]
    is_path = any(os.sep in query or Path(query).suffix[1:].isalnum() for query in missing)
    return "" if is_path else " ".join(missing)


def advice_on_words(typed: str, model: Levels) -> str:
    advice = f'To search by words, write --text "{typed}".'
    knows_words = model.category.describer.traits.knows_words or model.object.describer.traits.knows_words
    return advice if knows_words else f"{advice} {_HOW_TO_BUILD}"
