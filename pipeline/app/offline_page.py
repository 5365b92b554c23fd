"""`pictier report`: the app's page as one read-only file, with its data and thumbnails embedded."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from pictier.pipeline.app.category_tree import ROOT
from pictier.pipeline.app.file_table import DIGEST_DIGITS, FileTable
from pictier.pipeline.app.pages import app_page
from pictier.pipeline.app.screens import Json, Screens
from pictier.pipeline.app.views import View, annotation_json, image_json
from pictier.pipeline.collection.audit.duplicate_scan import MAX_SCANNED_FILES, load_unchanged
from pictier.pipeline.collection.storage.schema import FINDINGS, FileRow, PictureRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.collection.watched_folders import upwards
from pictier.pipeline.model.measurements import THUMBNAIL_SIDE, thumbnails_key
from pictier.pipeline.report.page import image_uri
from pictier.pipeline.report.text import distance
from pictier.pipeline.report.thumbnails import encoded_thumbnails
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.cached_arrays import cached_arrays
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.index.category_metric import LearnedVectors
from pictier.stages.index.embeddings import comparable
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.fused_search import fused_search

MOST_PICTURES = 3000
_MOST_LISTED = 200_000  # whose vectors are held at once
_FINDINGS_SHARE, _LISTED_SHARE = 0.5, 0.75  # of the pictures; the rest go to their neighbours
_MOST_CATEGORIES = 200  # of each tier, whose images are listed with the most typical first
_NEIGHBOURS, _PICKS = 6, 40
_NEIGHBOURS_VERSION = 1  # of what the cache keeps
_FEW_PICTURES, _LARGE_SIDE = 600, 200  # so few get larger thumbnails

Entry = tuple[FileRow, PictureRow]


def offline_page(folder: Path) -> str:
    return app_page(folder.name, Storage(folder).read(_embedded_data))


def _short_path(here: str, home: str, path: str) -> str:
    """A command takes it as it is. The page is made to be passed on, so it names few folders."""
    for start, mark in ((here, ""), (home, "~" + os.sep)):
        if (path + os.sep).startswith(prefix := f"{start}{os.sep}"):
            return (mark + path[len(prefix) :]).rstrip(os.sep) or os.curdir
    return path


def _embedded_data(snapshot: Snapshot) -> Json:
    short_path = partial(_short_path, str(Path.cwd()), str(Path.home()))
    screens = Screens(lambda *_: [], short_path)
    screens.queries.unsynced.scan(snapshot)
    if not len((file_table := screens.queries.file_table(snapshot)).ids):
        raise PictierError("Every file has changed, so there is nothing to report. Run pictier sync first.")
    is_surveyed = len(file_table.ids) <= MAX_SCANNED_FILES
    views = (
        {kind: View(finding=kind) for kind in FINDINGS} | {"pick": View(pick=_PICKS)} if is_surveyed else {}
    )
    rankings = {name: screens.image_list(snapshot, view).annotations for name, view in views.items()}
    copies = [
        screens.copies(snapshot, View(similar=s), 0, len(file_table.ids), None)
        for s in (False, True)
        if is_surveyed
    ]
    in_sets = ([member["id"] for own in found["sets"] for member in own["members"]] for found in copies)
    found = _interleaved([*rankings.values(), *in_sets])

    summary, tree = screens.summary(snapshot), file_table.tree
    tiers = list(map(tree.categories, range(len(file_table.tiers))))
    orders = [
        [
            screens.image_list(snapshot, View(tier=tier, category=own["number"])).ids
            for own in categories[:_MOST_CATEGORIES]
        ]
        for tier, categories in enumerate(tiers)
    ]
    samples = {key: screens.typical_ids(snapshot, key) for key in islice(tree.branches, MOST_PICTURES)}
    typical = _interleaved(samples.values())
    shuffled = np.random.default_rng(0).permutation(file_table.ids)[:_MOST_LISTED].tolist()
    named = sorted(_distinct([*found, *typical, *shuffled], max(_MOST_LISTED, len(found))))
    entries = {file.id: (file, picture) for file, picture in snapshot.catalogue.entries_among(named)}
    wanted = [*found[: int(_FINDINGS_SHARE * MOST_PICTURES)], *typical, *shuffled]
    near = _neighbours(snapshot, entries, [n for n in wanted if n in entries])

    thumbs = _thumbnails(snapshot.loading, {entries[n][1].digest: entries[n][0] for n in near})
    listed = [entries[n] for n in file_table.ids.tolist() if n in entries]
    in_tiers = snapshot.tiers_of([picture for _, picture in listed]).categories.T.tolist()
    return {
        "summary": summary,
        "images": [
            image_json(snapshot, *entry, short_path) | {"tiers": own}
            for entry, own in zip(listed, in_tiers, strict=True)
        ],
        "folders": _folder_members(file_table, named, short_path),
        "thumbnails": {digest[:DIGEST_DIGITS]: thumb for digest, thumb in thumbs.items()},
        "near": near,
        "categories": {tier: own for tier, own in enumerate(tiers) if tier != file_table.default_tier},
        "branches": {key: own for key in (ROOT, *tree.branches) if (own := tree.children(key))},
        "samples": {key: [n for n in own if n in near] for key, own in samples.items()},
        "typical": [
            [n for order in own for n in order[np.isin(order, list(near))].tolist()] for own in orders
        ],
        "rankings": {
            name: [(n, annotation_json(annotation)) for n, annotation in own.items()]
            for name, own in rankings.items()
        },
        "copies": copies,
        "unseen": screens.queries.unseen(snapshot, 0) if is_surveyed else len(file_table.ids),
        "map": screens.map(snapshot) | {"digests": []},  # its images have them
    }


def _thumbnails(loading: Loading, files: dict[str, FileRow]) -> dict[str, str | None]:
    """A data URI for each digest, from the cache or from its file. None if that is gone or has changed."""
    cache, side = user_cache(), _LARGE_SIDE if len(files) <= _FEW_PICTURES else THUMBNAIL_SIDE
    found = dict(zip(files, cache.get_rows(key := thumbnails_key(loading, side), list(files)), strict=True))
    missing = [digest for digest, encoded in found.items() if not encoded]
    loaders = [partial(load_unchanged, loading, files[digest], digest) for digest in missing]
    made = dict(zip(missing, encoded_thumbnails(loaders, side), strict=True))
    cache.put_rows(key, {digest: encoded for digest, encoded in made.items() if encoded})
    return {digest: image_uri(each, "webp") if each else None for digest, each in (found | made).items()}


def _distinct(ids: Iterable[int], most: int | None = None) -> list[int]:
    return list(islice(dict.fromkeys(ids), most))


def _interleaved(lists: Iterable[Iterable[int]]) -> list[int]:
    return _distinct(n for turn in zip_longest(*lists) for n in turn if n is not None)


def _folder_members(file_table: FileTable, ids: list[int], short_path: Callable[[str], str]) -> list[Json]:
    """Each folder's own files, and the listed folders that hold it. Short paths don't tell those."""
    listed, members = {folder for folder, _ in file_table.folder_sizes()}, defaultdict(list)
    for file_id, folder in zip(ids, file_table.folder_of(file_table.rows_of(ids)), strict=True):
        members[folder].append(file_id)
    return [
        {"ids": own, "within": [short_path(above) for above in upwards(folder) if above in listed]}
        for folder, own in members.items()
    ]


def _neighbours(
    snapshot: Snapshot, entries: dict[int, Entry], wanted: list[int]
) -> dict[int, list[tuple[int, str]]]:
    """Of the files that get a picture: the most wanted, and then their nearest."""
    ids = np.array(list(entries))
    slots = np.array([picture.slot for _, picture in entries.values()])
    images, metric = snapshot.vectors.embeddings(slots)[1], snapshot.segments.metric
    (pair,) = comparable(snapshot.state.reaches, images)
    depth, l1 = min(_NEIGHBOURS + 1, len(ids)), snapshot.state.settings.index.l1
    searched = fingerprint("neighbours", _NEIGHBOURS_VERSION, pair, metric and metric.get_state(), depth, l1)

    @cache
    def in_metric() -> Vectors | None:
        return metric and metric.transform(images)

    def search(rows: Ids) -> Neighbours:
        learned = None
        if metric and (stored := in_metric()) is not None:
            learned = LearnedVectors(stored, metric.transform_queries(images.take(rows)), metric.spacings)
        return fused_search(pair, (pair[0][rows], pair[1][rows]), depth, l1, learned=learned)

    def of(own: list[int]) -> dict[int, list[tuple[int, str]]]:
        rows = np.searchsorted(ids, own)
        lengths, found = cached_arrays([searched, rows], partial(search, rows))
        return {
            n: [(other, f"at {distance(length)}") for other, length in zip(*row, strict=True) if other != n][
                :_NEIGHBOURS
            ]
            for n, *row in zip(own, ids[found].tolist(), lengths.tolist(), strict=True)
        }

    near = of(
        _distinct(wanted, len(ids) if len(ids) <= MOST_PICTURES else int(_LISTED_SHARE * MOST_PICTURES))
    )
    others = [n for n in _interleaved([other for other, _ in own] for own in near.values()) if n not in near]
    return near | of(others[: MOST_PICTURES - len(near)]) if others else near
