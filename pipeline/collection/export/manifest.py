"""Writes an export's manifest: a CSV for `pictier run`, in which no split divides duplicates or a group."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.audit.duplicate_scan import DuplicateScan
from pictier.pipeline.collection.audit.duplicate_sets import Kept, leak_groups, splits_of
from pictier.pipeline.collection.storage.schema import FileRow, review_of
from pictier.pipeline.datasets import Item, make_split
from pictier.pipeline.datasets.item import SPLITS
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.arrays import component_labels
from pictier.stages.errors import PictierError

_DIGITS = 12  # of a hash that names a group


def manifest_text(scan: DuplicateScan, images: Sequence[Kept], paths: Sequence[str]) -> bytes:
    """The CSV, with `paths` for the images."""
    splits, groups = splits_and_groups(scan, images)
    columns: dict[str, Sequence[str | None]] = {"path": paths, "label": [image.label for image in images]}
    columns |= ({"split": splits} if splits else {}) | {"group": groups}
    return csv_text(columns, zip(*columns.values(), strict=True)).encode("utf-8", "surrogateescape")


def splits_and_groups(scan: DuplicateScan, images: Sequence[Kept]) -> tuple[list[str], list[str]]:
    """If the images have no splits, these are drawn as `run` would. Too few images get none."""
    digests = {file.id: picture.digest for picture, files, _ in scan.pictures.values() for file in files}
    alike = leak_groups(scan) + [[image.file] for image in images if image.file.id not in digests]
    files, group_of = [file for group in alike for file in group], _groups(alike, digests)
    groups = [group_of[image.file.id] for image in images]
    if given := _given_splits(files, group_of):
        return [given[group] for group in groups], groups
    return _drawn_splits(images, digests, groups), groups


def _groups(alike: list[list[FileRow]], digests: dict[int, str]) -> dict[int, str]:
    """Each file's group, by its id. Duplicates join their tables' groups into one, named as the first."""
    firsts: dict[str, int] = {}
    links = [
        (number, firsts.setdefault(file.group_name, number))
        for number, files in enumerate(alike)
        for file in files
        if file.group_name and not review_of(file).is_discarded
    ]
    joined = component_labels(len(alike), np.array(links, np.int64)).tolist()
    names = {joined[firsts[name]]: name for name in sorted(firsts, reverse=True)}
    groups: dict[int, str] = {}
    for number, files in zip(joined, alike, strict=True):
        name = names.get(number) or min(digests.get(file.id, str(file.id))[:_DIGITS] for file in files)
        groups |= {file.id: name for file in files}
    return groups


def _given_splits(files: list[FileRow], group_of: dict[int, str]) -> dict[str, str]:
    """A group takes the most held-out of its files' splits, so that the test split keeps every picture.

    A discarded file has no say, as discarding the test copy is how a person settles a leak.
    """
    given, chosen = splits_of(files), dict[str, str]()
    for file in files if given else ():
        if not review_of(file).is_discarded:
            splits = chosen.get(group := group_of[file.id], SPLITS[0]), given.get(file.id, SPLITS[0])
            chosen[group] = max(splits, key=SPLITS.index)
    return chosen


def _drawn_splits(images: Sequence[Kept], digests: dict[int, str], groups: list[str]) -> list[str]:
    items = [
        Item(digests.get(image.file.id, group), Path(), image.label, group=group)
        for image, group in zip(images, groups, strict=True)
    ]
    with suppress(PictierError):  # too few images
        if len((split := make_split(items, seed=0)).test):
            named = {row: name for name, rows in zip(SPLITS, split, strict=True) for row in rows.tolist()}
            return [named[row] for row in range(len(items))]
    return []
