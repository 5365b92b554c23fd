"""The catalogue: a collection's SQLite tables, with a named method for each query on them."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pictier.pipeline.collection.storage import schema
from pictier.pipeline.collection.storage.database import (
    CATALOGUE,
    CHECKSUM_COLUMN,
    IN_JSON_LIST,
    UNDER,
    CheckedTable,
    Subset,
    bounds_of,
)
from pictier.pipeline.collection.storage.schema import (
    FileRow,
    FolderRow,
    FormerFileRow,
    HistoryRow,
    LeftOutRow,
    PictureRow,
    numbers_in,
)
from pictier.pipeline.runtime.files import DamagedFile

T = TypeVar("T")
Entry = tuple[FileRow, PictureRow]  # a file with its picture
# A file's stored path and id, its picture's id, slot, digest and categories, and its label.
FileSummary = tuple[bytes, int, int, int, str, str, str | None]
# `label_of`, for queries that join the two tables.
_LABEL = """
CASE WHEN files.source = 'user' OR (files.source = 'csv' AND pictures.source != 'user')
OR pictures.source ISNULL THEN files.label ELSE pictures.label END
"""
# From the table, and from the index of its paths.
_FILE_COUNTS = "SELECT (SELECT COUNT(path) FROM files NOT INDEXED), COUNT(*) FROM files WHERE path >= x''"


class Pictures(CheckedTable[PictureRow]):
    def with_vectors(self) -> Subset[PictureRow]:
        """Those that are in the collection now. The others are kept only for the work done on them."""
        return Subset(self, "slot IS NOT NULL")

    def digests_with_vectors(self) -> set[str]:
        """For speed, it tests no checksums."""
        return {row[0] for row in self._database.execute("SELECT digest FROM pictures WHERE slot NOTNULL")}

    def without_vectors_among(self, ids: Sequence[int]) -> list[PictureRow]:
        return list(self._among("id", ids, "slot IS NULL"))

    def without_previews(self) -> Subset[PictureRow]:
        return Subset(self, "slot NOTNULL AND digest NOT IN (SELECT digest FROM previews)")

    def featureless(self) -> list[PictureRow]:
        """In the order of their slots."""
        return list(self.select("WHERE colours IS NOT NULL ORDER BY slot"))

    def former_with_pixels(self, checksum: int, other_than: str, most: int) -> list[PictureRow]:
        """Of `most` pictures whose pixels have this checksum, those that have a former file.

        The picture with the digest `other_than` is left out.
        """
        alike = "SELECT digest FROM previews WHERE checksum = ? AND digest != ? LIMIT ?"
        has_former = "EXISTS (SELECT 1 FROM former_files WHERE picture = pictures.id)"
        return list(self.select(f"WHERE digest IN ({alike}) AND {has_former}", checksum, other_than, most))

    def added_around(self, picture: int, count: int) -> list[PictureRow]:
        """The `count` pictures before this id, and as many after it."""
        before = self.select("WHERE id < ? ORDER BY id DESC LIMIT ?", picture, count)
        return [*before, *self.select("WHERE id > ? ORDER BY id LIMIT ?", picture, count)]

    def tier_sizes(self) -> list[int]:
        """The number of categories in each tier."""
        rows = self._database.execute("SELECT DISTINCT categories FROM pictures WHERE slot IS NOT NULL")
        return [len(set(tier)) for tier in zip(*(numbers_in(row[0]) for row in rows), strict=True)]


class Files(CheckedTable[FileRow]):
    def of_picture(self, picture: int) -> list[FileRow]:
        return self.all_with("picture", picture)

    def has_identical(self, file: FileRow) -> bool:
        """Whether another file holds the same picture."""
        return self.has_where("picture = ? AND id != ?", file.picture, file.id)

    def count_under(self, folder: str) -> int:
        return self.count_where(UNDER, *bounds_of(folder))

    def has_under(self, path: str) -> bool:
        return self.has_where(UNDER, *bounds_of(path))

    def picture_ids(self) -> Iterator[int]:
        """Of the pictures that have a file, in ascending order."""
        return (row[0] for row in self._database.execute("SELECT DISTINCT picture FROM files ORDER BY 1"))

    def with_label_cleared(self, pictures: Sequence[int]) -> Iterator[FileRow]:
        """Of these pictures' files, those whose label a person has cleared for that file alone."""
        return self._among("picture", pictures, "source = 'user'")

    def reviewed(self) -> list[FileRow]:
        return list(self.select("WHERE review IS NOT NULL"))


class FormerFiles(CheckedTable[FormerFileRow]):
    """Files that are gone from their paths, and files that a person has removed from the collection."""

    def of_picture(self, picture: int) -> list[FormerFileRow]:
        return self.all_with("picture", picture)

    def gone_among(self, pictures: Sequence[int]) -> list[FormerFileRow]:
        return list(self._among("picture", pictures, "left_at NOTNULL"))

    def gone_at(self, revision: int) -> Iterator[FormerFileRow]:
        return self.select("WHERE left_at = ?", revision)

    def gone_from(self, path: str, revision: int) -> Iterator[FormerFileRow]:
        return self.select("WHERE path = ? AND left_at = ?", os.fsencode(path), revision)

    def latest_at(self, path: str, most: int) -> list[FormerFileRow]:
        return list(self.select("WHERE path = ? ORDER BY left_at DESC LIMIT ?", os.fsencode(path), most))

    def count_gone(self, picture: int, revision: int) -> int:
        return self.count_where("picture = ? AND left_at = ?", picture, revision)

    def has_gone(self, picture: int, revision: int | None = None) -> bool:
        """Whether one of the picture's files has gone, at this revision or at any."""
        if revision is None:
            return self.has_where("picture = ? AND left_at NOTNULL", picture)
        return self.has_where("picture = ? AND left_at = ?", picture, revision)

    def count_deleted(self, revision: int) -> int:
        """The files that went at this revision, and whose path no other file has taken."""
        return self.count_where(
            "left_at = ? AND NOT is_removed AND path NOT IN (SELECT path FROM files)", revision
        )

    def has_removed(self, picture: int) -> bool:
        return self.has_where("picture = ? AND is_removed", picture)

    def removed_under(self, path: str) -> list[FormerFileRow]:
        return list(self.select(f"WHERE is_removed AND {UNDER}", *bounds_of(path)))

    def has_removed_under(self, path: str) -> bool:
        return self.has_where(f"{UNDER} AND is_removed", *bounds_of(path))

    def removed_in_place(self) -> Subset[FormerFileRow]:
        """Removed files that were still at their paths when they were last looked for."""
        return Subset(self, "left_at IS NULL")


class LeftOut(CheckedTable[LeftOutRow]):
    """Skipped files, exported copies and removed folders."""

    def skipped_unread_under(self, folder: str) -> list[LeftOutRow]:
        """Those that were skipped without being opened, such as for their suffix."""
        return list(self.select(f"WHERE {UNDER} AND kind = 'skipped' AND stamp IS NULL", *bounds_of(folder)))

    def skipped_or_exported(self) -> list[LeftOutRow]:
        return list(self.select("WHERE kind != 'removed'"))

    def removed_paths(self) -> list[str]:
        """The folders, and the unreadable files, that no scan is to look at."""
        return [row.path for row in self.select("WHERE kind = 'removed'")]

    def removed_under(self, path: str) -> list[LeftOutRow]:
        return list(self.select(f"WHERE kind = 'removed' AND {UNDER}", *bounds_of(path)))


class Folders(CheckedTable[FolderRow]):
    def watched_paths(self) -> list[str]:
        """Those that are scanned for new files."""
        return [row.path for row in self.select("WHERE kind != 'holding'")]

    def first_paths(self, most: int) -> list[str]:
        """Watched folders come first."""
        return [row.path for row in self.select("ORDER BY kind = 'holding', path LIMIT ?", most)]


class Catalogue:
    """The tables, and the queries that span several."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.pictures = Pictures(database, "pictures", PictureRow, ["digest"])
        self.files = Files(database, "files", FileRow, ["path", "picture"])
        self.former_files = FormerFiles(database, "former_files", FormerFileRow, ["path", "picture"])
        self.previews = CheckedTable(database, "previews", schema.PreviewRow, ["digest"])
        self.edits = CheckedTable(database, "edits", schema.EditRow)
        self.left_out = LeftOut(database, "left_out", LeftOutRow, ["path"])
        self.folders = Folders(database, "folders", FolderRow)
        self.names = CheckedTable(database, "names", schema.NameRow)
        self.segments = CheckedTable(database, "segments", schema.SegmentRow)
        self.history = CheckedTable(database, "history", HistoryRow)
        self.state = CheckedTable(database, "state", schema.StateRow)

    @property
    def file_tables(self) -> list[CheckedTable[Any]]:
        """A file keeps its id as it passes between these two."""
        return [self.files, self.former_files]

    @property
    def path_tables(self) -> list[CheckedTable[Any]]:
        return [*self.file_tables, self.left_out, self.folders]

    @property
    def tables(self) -> list[CheckedTable[Any]]:
        return [table for table in vars(self).values() if isinstance(table, CheckedTable)]

    def knows(self, path: str) -> bool:
        """Whether a file or a folder is at this path or below it, if only as skipped or removed."""
        return (
            self.files.has_under(path)
            or self.former_files.has_removed_under(path)
            or any(table.has_where(UNDER, *bounds_of(path)) for table in (self.left_out, self.folders))
        )

    def entries(self) -> Iterator[Entry]:
        """Every file with its picture, in the order of the files' ids."""
        return self._all_entries("files.id")

    def select_entries(self, clause: str, *parameters: Any) -> Iterator[Entry]:
        columns, split = f"{self.files.columns}, {self.pictures.columns}", len(self.files.fields) + 1
        query = f"SELECT {columns} FROM files LEFT JOIN pictures ON pictures.id = files.picture {clause}"
        for stored in self.database.execute(query, parameters):
            yield self.files.verified(stored[:split]), self.pictures.verified(stored[split:])

    def _all_entries(self, order: str) -> Iterator[Entry]:
        """No checksum shows a row that a damaged page has lost, but the table and its index then disagree."""
        if len(set(self.database.execute(_FILE_COUNTS).fetchone())) > 1:
            raise DamagedFile(f"{CATALOGUE} has lost one of its files")
        return self.select_entries(f"ORDER BY {order}")

    def entries_checksum(self) -> list[int]:
        """It changes with any of the `entries`, but reads only their checksums."""
        query = f"SELECT COUNT(*), SUM({CHECKSUM_COLUMN}) FROM"
        return [
            n for name in ("files", "pictures") for n in self.database.execute(f"{query} {name}").fetchone()
        ]

    def entries_by_path(self) -> Iterator[Entry]:
        return self._all_entries("path")

    def entries_by_category(self, tier: int) -> Iterator[Entry]:
        """And within a category, by path."""
        return self._all_entries(f"{_category_in(tier)}, path")

    def entries_in_category(self, tier: int, category: int) -> Iterator[Entry]:
        return self.select_entries(f"WHERE {_category_in(tier)} = ?", category)

    def entries_under(self, folder: str) -> Iterator[Entry]:
        return self.select_entries(f"WHERE {UNDER}", *bounds_of(folder))

    def entries_among(self, ids: Sequence[int]) -> list[Entry]:
        """Of the files with these ids, in their order, without those that have gone."""
        entries = self.select_entries(f"WHERE files.id {IN_JSON_LIST}", json.dumps(ids))
        found = {file.id: (file, picture) for file, picture in entries}
        return [found[file_id] for file_id in ids if file_id in found]

    def file_summaries(self, without: Sequence[int], digits: int) -> Iterator[FileSummary]:
        """Every file but these, in the order of their paths, with the first `digits` of its digest.

        For speed, it tests no checksums.
        """
        query = f"""
        SELECT path, files.id, picture, slot, substr(digest, 1, {int(digits)}), categories, {_LABEL}
        FROM files JOIN pictures ON pictures.id = picture WHERE files.id NOT {IN_JSON_LIST} ORDER BY path
        """
        return self.database.execute(query, [json.dumps(without)])

    def file_labels(self, pictures: Sequence[int]) -> list[tuple[int, str | None]]:
        """The id and the label of each of these pictures' files."""
        entries = self.select_entries(f"WHERE files.picture {IN_JSON_LIST}", json.dumps(pictures))
        return [(file.id, schema.label_of(file, picture)[0]) for file, picture in entries]

    def file_stamps(self) -> Iterator[tuple[int, bytes, int | None, str]]:
        """Each file's id, stored path, stamp and digest. For speed, it tests no checksums."""
        return self.database.execute(
            "SELECT files.id, path, stamp, digest FROM files JOIN pictures ON pictures.id = picture"
        )

    def has_label(self, label: str) -> bool:
        return bool(self.files.find("label", label) or self.pictures.find("label", label))

    def category_names(self) -> dict[int, str]:
        return dict(iter(self.names))

    def category_sizes(self, tier: int) -> dict[int, int]:
        """The number of files in each category."""
        joined = "files JOIN pictures ON pictures.id = picture"
        return dict(self.database.execute(f"SELECT {_category_in(tier)}, COUNT(*) FROM {joined} GROUP BY 1"))

    def skipped(self) -> dict[str, str]:
        """Each unreadable file's reason, by its path."""
        return {row.path: row.reason for row in self.left_out.select("WHERE kind = 'skipped' ORDER BY path")}

    def last_change(self) -> HistoryRow | None:
        return next(self.history.select("ORDER BY id DESC LIMIT 1"), None)

    def files_with_earlier_reviews(self) -> set[int]:
        """The ids of the files to which an undo could give a decision back."""
        changes = (
            schema.unpack_reviews(row.earlier) for row in self.history.select("WHERE kind = 'reviews'")
        )
        return {file for reviews in changes for file, review in reviews.items() if review}

    def push_change(self, description: str, kind: schema.ChangeKind, earlier: bytes) -> None:
        """Adds a change to the history. `earlier` is what `undo` needs to take it back."""
        self.history.put([HistoryRow(self.history.last_id() + 1, description, kind, earlier)])

    def pop_change(self, change: HistoryRow) -> None:
        """Drops the last change from the history, once it is undone."""
        self.history.drop([change])
        later, last = list(self.edits.select("WHERE last_change >= ?", change.id)), self.history.last_id()
        self.edits.put(edit._replace(last_change=last) for edit in later)

    def with_later_edits(self, by_picture: dict[int, T]) -> dict[int, T]:
        """Extends values by picture id to the edits made of those pictures since the last change."""
        extended = dict(by_picture)
        for edit in self.edits.select("WHERE last_change >= ? ORDER BY id", self.history.last_id()):
            if edit.earlier in extended:
                extended[edit.later] = extended[edit.earlier]
        return extended

    def verify(self, with_previews: bool = False) -> None:
        """Reads every row. The previews are large, and are otherwise checked when they are used."""
        tables = [table for table in self.tables if with_previews or table is not self.previews]
        # SQLite checks one table with its indexes, or given a number, the whole file until that many faults.
        for part in ["1"] if with_previews else [table.name for table in tables]:
            if (fault := self.database.execute(f"PRAGMA main.integrity_check({part})").fetchone()[0]) != "ok":
                raise DamagedFile(f"{CATALOGUE} is not sound ({' '.join(fault.split())})")
        for table in tables:
            table.verify()


def _category_in(tier: int) -> str:
    return f"json_extract(categories, '$[{int(tier)}]')"
