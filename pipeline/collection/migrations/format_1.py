"""Reads a collection of format 1 into a catalogue, in memory to look at it, or on disk to migrate it."""

import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.relocation import Relocation
from pictier.pipeline.collection.storage.schema import (
    FileRow,
    FolderRow,
    LabelSource,
    LeftOutRow,
    PictureRow,
    as_categories,
)
from pictier.pipeline.collection.storage.segments import Segments
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.state import CollectionSettings, Json, Recipe, State
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.arrays import LAYOUT_VALUES, Array, Ids, Vectors, batched
from pictier.stages.extract import UnreadableImage
from pictier.stages.index.embeddings import diameter_of

_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(json|npz|npy)")
_FAINT = 0.5  # of the median vector's length
_MOST_LOOKED_AT = 100


class WholeArrays(Segments):
    """Format 1's vectors. A picture's slot, and its id, is its first file's row."""

    def __init__(
        self, folder: Path, state: State, paths: list[Path], slots: Ids, colours: Json | None
    ) -> None:
        super().__init__(folder, state, [])
        self._paths, self._slots = paths, slots
        self.colours = colours  # of the featureless images, by their ids; None if they were not stored

    def __len__(self) -> int:
        return len(self._slots)

    @cached_property
    def arrays(self) -> list[Vectors]:
        if damaged := [path.name for path in self._paths if not files.is_whole(path)]:
            raise files.DamagedFile(f"{damaged[0]} does not match its checksum")
        return [np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)) for path in self._paths]

    def all_slots(self) -> Ids:
        return self._slots

    def read(self, level: int, slots: Ids) -> tuple[Ids, Vectors]:
        return slots, self.arrays[level][slots]

    def sizes(self) -> dict[str, int]:
        return {path.name: 1 for path in self._paths}


def read_catalogue(folder: Path, names: dict[str, str], catalogue: Catalogue) -> Snapshot:
    """`names` are its files, by role. No vector is read yet."""
    if not all(map(_DATA_FILE.fullmatch, names.values())):
        raise ValueError("it names a file that is not the collection's")
    table = json.loads(files.read_checked(folder / names["table"]))
    tiers = [*table.get("coarser_tiers", []), table, *table.get("finer_tiers", [])]
    settings, paths = table["settings"], table["paths"]
    first_rows = _enter_images(catalogue, table, tiers)
    _enter_folders(catalogue, table)
    levels = {role: settings[role] for role in ("category", "object")}
    state = State(
        settings=CollectionSettings.from_json(settings),
        recipe=Recipe(levels),
        location=table["location"],
        models=names["models"],
        # Sizes were shrunk only where there was little to learn from.
        learned_from=0 if any(level and level["shrunk"] for level in levels.values()) else len(first_rows),
        grouped_from=len(first_rows),
        default_tier=len(table.get("coarser_tiers", [])),
        next_categories=[tier["next_category"] for tier in tiers],
        next_picture=len(paths),
        next_file=len(paths),
        unstamped_until=(folder / names["table"]).stat().st_mtime_ns,
    )
    vector_files = [folder / name for name in dict.fromkeys([names["x_category"], names["x_object"]])]
    # Two levels whose vectors happen to be equal share a file.
    vector_files *= 2 if settings["object"] and len(vector_files) == 1 else 1
    vectors = WholeArrays(folder, state, vector_files, first_rows, settings.get("featureless"))
    return Snapshot(folder, catalogue, state, vectors)


def read_vectors(snapshot: Snapshot, relocation: Relocation) -> None:
    """Completes what `read_catalogue` began."""
    assert isinstance(snapshot.segments, WholeArrays)
    state, arrays, pictures = snapshot.state, snapshot.segments.arrays, snapshot.catalogue.pictures
    state.widths, state.reaches = [x.shape[1] for x in arrays], [diameter_of(x) for x in arrays]
    if (stored := snapshot.segments.colours) is not None:
        colours = {image_id.split()[0]: layout for image_id, layout in stored.items()}
    else:
        colours = _colours_of_the_faintest(snapshot, arrays, relocation)
    featureless = list(pictures.among("digest", list(colours)))
    pictures.put(row._replace(colours=np.array(colours[row.digest], "<f4").tobytes()) for row in featureless)


def migrated(old: Snapshot) -> Snapshot:
    """With its vectors copied into segments."""
    new = Snapshot.of(old.folder, old.catalogue, old.state)
    for pictures in old.catalogue.pictures.batches():
        described = old.vectors.embeddings(np.array([picture.slot for picture in pictures]))[1]
        new.store_vectors([picture._replace(slot=None) for picture in pictures], described)
    return new


def _enter_images(catalogue: Catalogue, table: dict[str, Any], tiers: list[dict[str, Any]]) -> Ids:
    """Returns the first row of each picture."""
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, image_id in enumerate(table["ids"]):
        rows_of[image_id.split()[0]].append(row)  # a deep image's id ends in its range
    for batch in batched(rows_of.items(), BATCH_ROWS):
        pictures, entries = [], []
        for digest, rows in batch:
            labels, first = [_label(table, row) for row in rows], rows[0]
            categories = as_categories(tier["categories"][first] for tier in tiers)
            shared = labels[0] if labels[0][1] == "csv" and len(set(labels)) == 1 else (None, None)
            pictures.append(PictureRow(first, digest, first, None, categories, 0, *shared))
            for row, label in zip(rows, labels, strict=True):
                entries.append(
                    FileRow(row, table["paths"][row], first, None, *((None, None) if shared[1] else label))
                )
        catalogue.pictures.put(pictures)
        catalogue.files.put(entries)
    return np.array([rows[0] for rows in rows_of.values()], np.int64)


def _label(table: dict[str, Any], row: int) -> tuple[str | None, LabelSource | None]:
    """Format 1 kept no source. What no folder of the file can have given came from a table."""
    if not (label := normalised_name(table["labels"][row] or "")):
        return None, None
    folders = files.encodable(table["paths"][row]).split(os.sep)[:-1]  # noqa: PTH206
    return label, "folder" if table["settings"]["label_depth"] and label in map(
        normalised_name, folders
    ) else "csv"


def _enter_folders(catalogue: Catalogue, table: dict[str, Any]) -> None:
    followed, depth = table["folders"], table["settings"]["label_depth"]
    parents = {os.path.split(path)[0] for path in table["paths"]}
    outside = [parent for parent in parents if not any(map(Path(parent).is_relative_to, followed))]
    catalogue.folders.put(FolderRow(parent, "holding") for parent in outside)
    catalogue.folders.put(
        FolderRow(path, "added" if n else "built", depth) for n, path in enumerate(followed)
    )
    skipped = table["skipped"].items()
    catalogue.left_out.put(LeftOutRow(path, "skipped", files.encodable(reason)) for path, reason in skipped)


def _colours_of_the_faintest(
    snapshot: Snapshot, arrays: list[Vectors], relocation: Relocation
) -> dict[str, Array]:
    """Release 0.1.0 kept no colours, so the files that may be featureless are looked at again."""
    from pictier.stages.extract.image_stats import colour_layouts, inspect_image, is_flat

    lengths = [np.sqrt(np.einsum("ij,ij->i", x, x)) for x in arrays]
    strength = np.min([length / (np.median(length) or 1) for length in lengths], axis=0)
    faintest = np.argsort(strength, kind="stable")[: np.count_nonzero(strength == 0) + _MOST_LOOKED_AT]
    colours = {}
    for file in snapshot.catalogue.files.with_keys(faintest[strength[faintest] < _FAINT].tolist()):
        digest, path, stats = snapshot.catalogue.pictures[file.picture].digest, relocation(file.path), None
        with suppress(UnreadableImage):
            stats = inspect_image(Path(path), snapshot.loading)[None] if holds(path, digest) else None
        if stats is not None and (strength[file.id] == 0 or is_flat(stats)[0]):
            colours[digest] = colour_layouts(stats)[0]
        elif strength[file.id] == 0:
            colours.setdefault(digest, np.zeros(LAYOUT_VALUES))  # mid-grey
    return colours
