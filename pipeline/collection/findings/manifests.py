"""A table of exported images for `pictier run`, in which no picture is on both sides of a split."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.collection.findings.file_splits import splits_of
from pictier.pipeline.collection.storage.rows import FileRow
from pictier.pipeline.datasets import Item, make_split
from pictier.pipeline.datasets.item import SPLITS
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError


class Exportable(NamedTuple):
    file: FileRow
    digest: str
    label: str | None
    copies: Sequence[FileRow]  # itself among them, and those that are not exported


def manifest_text(images: Sequence[Exportable], paths: Mapping[int, str]) -> bytes:
    """`paths` are by file id. With no splits to keep, they are drawn as `pictier run` would."""
    groups = [str(image.copies[0].id) for image in images]
    columns: dict[str, Sequence[str | None]] = {
        "path": [paths[image.file.id] for image in images],
        "label": [image.label for image in images],
    }
    if splits := list(_given_splits(images)) or _drawn_splits(images, groups):
        columns["split"] = splits
    columns["group"] = groups
    return csv_text(columns, zip(*columns.values(), strict=True)).encode("utf-8", "surrogateescape")


def _given_splits(images: Sequence[Exportable]) -> Iterator[str]:
    """A set goes to the most held-out of its files' splits, so that the test split keeps every picture."""
    sets = {image.copies[0].id: image.copies for image in images}
    if given := splits_of([file for copies in sets.values() for file in copies]):
        chosen = {
            n: max((given.get(f.id, SPLITS[0]) for f in own), key=SPLITS.index) for n, own in sets.items()
        }
        yield from (chosen[image.copies[0].id] for image in images)


def _drawn_splits(images: Sequence[Exportable], groups: list[str]) -> list[str]:
    items = [
        Item(image.digest, Path(), image.label, group=g) for image, g in zip(images, groups, strict=True)
    ]
    with suppress(PictierError):  # too few images
        if len((split := make_split(items, seed=0)).test):
            named = {row: name for name, rows in zip(SPLITS, split, strict=True) for row in rows.tolist()}
            return [named[row] for row in range(len(items))]
    return []
