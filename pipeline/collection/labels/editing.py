"""Sets and clears labels, and undoes that. A label belongs to a picture, and so to all of its files."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import BATCH_ROWS, CheckedTable
from pictier.pipeline.collection.storage.schema import FileRow, LabelSource, PictureRow, label_of
from pictier.pipeline.runtime.console import counted
from pictier.stages.arrays import batched


class LabelCounts(NamedTuple):
    changed: int  # files that now show another label
    kept: int  # files whose label from a person differs, and stays


def set_labels(
    catalogue: Catalogue,
    labels: Iterable[tuple[FileRow, str | None]],
    source: LabelSource,
    overrules_people: bool = True,
    can_be_undone: bool = True,
) -> LabelCounts:
    """Labels each file's picture, as one change. A label of None clears.

    A table may give one picture's files different labels, which are then kept on the files. Clearing spares
    the picture's files that have another label than those being cleared. Without `overrules_people`, a
    label that a person gave stays.
    """
    changed = kept = 0
    by_picture = defaultdict(list)
    for file, label in labels:
        by_picture[file.picture].append((file, label))
    earlier: dict[str, list[list[object]]] = {"pictures": [], "files": []}

    def change(name: str, row: FileRow | PictureRow, label: str | None, source: LabelSource | None) -> None:
        if (row.label, row.source) != (label, source):
            earlier[name].append([row.id, row.label, row.source])
            getattr(catalogue, name).change([row._replace(label=label, source=source)], "label", "source")

    for ids in batched(by_picture, BATCH_ROWS):
        cleared = defaultdict(list)
        for file in catalogue.files.with_label_cleared(ids):
            cleared[file.picture].append(file)
        for picture in catalogue.pictures.with_keys(ids):
            given = by_picture[picture.id]
            differing = sum(label_of(file, picture)[0] != label for file, label in given)
            is_by_person = picture.source == "user" or any(file.source == "user" for file, _ in given)
            if is_by_person and source != "user" and not (overrules_people and differing):
                kept += differing
                continue
            changed += differing
            if given[-1][1] is None and (
                alone := _files_to_clear(catalogue.files.of_picture(picture.id), picture, given)
            ):
                for file in alone:
                    change("files", file, None, source)
                continue
            change("pictures", picture, given[-1][1], source)
            now = picture._replace(label=given[-1][1], source=source)
            others = [(file, now.label) for file in cleared[picture.id] if source == "user"]
            for file, label in (dict(others) | dict(given)).items():
                if file.source == "user" and source == "user":
                    change("files", file, None, None)
                elif label_of(file, now)[0] != label:
                    change("files", file, label, source)
    if can_be_undone and any(earlier.values()):
        count = counted(sum(map(len, by_picture.values())) - kept, "image")
        catalogue.push_change(f"labelling {count}", "labels", zlib.compress(json.dumps(earlier).encode()))
    return LabelCounts(changed, kept)


def _files_to_clear(
    files: list[FileRow], picture: PictureRow, cleared: list[tuple[FileRow, str | None]]
) -> list[FileRow]:
    """The files that have one of the labels being cleared, or none if that is all of the picture's files."""
    unwanted = {label_of(file, picture)[0] for file, _ in cleared} | {None}
    alone = [file for file in files if label_of(file, picture)[0] in unwanted]
    return alone if len(alone) < len(files) else []


def set_splits_and_groups(
    catalogue: Catalogue, given: Iterable[tuple[FileRow, str | None, str | None]]
) -> None:
    """Sets each file's split and group, from a table. None leaves the present one."""
    pairs = (
        (file, file._replace(split=split or file.split, group_name=group or file.group_name))
        for file, split, group in given
    )
    catalogue.files.change((now for file, now in pairs if now != file), "split", "group_name")


def restore_labels(catalogue: Catalogue, earlier: bytes) -> None:
    """Undoes `set_labels`, also for former files and for pictures that have since been edited."""
    rows = json.loads(zlib.decompress(earlier))
    files, pictures = ({key: given for key, *given in rows[name]} for name in ("files", "pictures"))
    tables: list[tuple[CheckedTable[Any], dict[int, list[Any]]]] = [
        (catalogue.pictures, catalogue.with_later_edits(pictures)),
        *((table, files) for table in catalogue.file_tables),
    ]
    for table, labels in tables:
        for ids in batched(labels, BATCH_ROWS):
            found = [
                row._replace(label=labels[row.id][0], source=labels[row.id][1])
                for row in table.among("id", ids)
            ]
            table.change(found, "label", "source")
