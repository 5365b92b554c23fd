"""The SQLite catalogue. SQLite keeps no checksums, so each row has its own, which every reading checks."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from xxhash import xxh32_intdigest

from pictier.pipeline.collection.storage import schema
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow
from pictier.pipeline.runtime.files import DamagedFile, disk_errors

CATALOGUE = "catalogue.sqlite"
BATCH_ROWS = 8192
_BUSY_SECONDS = 60  # SQLite's own locks last for moments
T = TypeVar("T")
R = TypeVar("R", bound=tuple[Any, ...])


class CheckedTable(Generic[R]):
    """Rows are named tuples, whose first field is the key. A `path` is stored as its bytes."""

    def __init__(self, database: sqlite3.Connection, name: str, row_type: type[R]) -> None:
        self._database, self.name = database, name
        self._make: Callable[[Iterable[Any]], R] = row_type._make  # type: ignore[attr-defined]
        self.fields: tuple[str, ...] = row_type._fields  # type: ignore[attr-defined]
        self.columns = ", ".join(f"{name}.{column}" for column in (*self.fields, "seal"))
        self._path = self.fields.index("path") if "path" in self.fields else None
        self._last_is_optional = self.fields[-1] == "group_name"  # so that format 2's checksums still hold
        self.relocate: Callable[[str], str] = str  # for the paths that are read

    def select(self, clause: str = "", *parameters: Any) -> Iterator[R]:
        query = f"SELECT {self.columns} FROM {self.name} {clause}"
        return map(self.verified, self._database.execute(query, parameters))

    def find(self, column: str, value: Any) -> R | None:
        stored = os.fsencode(value) if column == "path" else value
        return next(self.select(f"WHERE {column} = ? LIMIT 1", stored), None)

    def __getitem__(self, key: Any) -> R:
        return self.with_keys([key])[0]

    def with_keys(self, keys: Sequence[int]) -> list[R]:
        """A row for each, in their order."""
        found = {row[0]: row for row in self.among(self.fields[0], keys)}
        if not all(key in found for key in keys):
            raise DamagedFile(f"{CATALOGUE} has lost one of its {self.name}")
        return [found[key] for key in keys]

    def among(self, column: str, values: Sequence[int | str], condition: str = "1") -> Iterator[R]:
        return self.select(
            f"WHERE {column} IN (SELECT value FROM json_each(?)) AND {condition}", json.dumps(values)
        )

    def batches(self, condition: str = "1", *parameters: Any) -> Iterator[list[R]]:
        """In the order of their ids. The table may change between two of them."""
        clause, last = f"WHERE id > ? AND ({condition}) ORDER BY id LIMIT {BATCH_ROWS}", -1
        while batch := list(self.select(clause, last, *parameters)):
            yield batch
            last = batch[-1][0]

    def count(self, condition: str = "", *parameters: Any) -> int:
        query = f"SELECT COUNT(*) FROM {self.name} {condition and 'WHERE'} {condition}"
        return int(self._database.execute(query, parameters).fetchone()[0])

    def last_id(self) -> int:
        return int(self._database.execute(f"SELECT MAX(id) FROM {self.name}").fetchone()[0] or 0)

    def put(self, new: Iterable[R], on_conflict: str = "REPLACE") -> None:
        marks = ", ".join("?" * (len(self.fields) + 1))
        query = f"INSERT OR {on_conflict} INTO {self.name} ({', '.join(self.fields)}, seal) VALUES ({marks})"
        self._database.executemany(query, map(self._with_checksum, new))

    def change(self, changed: Iterable[R], *columns: str) -> None:
        """As `put`, for rows that differ only in these columns, whose other indexes are then spared."""
        places = {column: self.fields.index(column) for column in columns} | {"seal": len(self.fields)}
        query = f"UPDATE {self.name} SET {', '.join(f'{c} = ?' for c in places)} WHERE {self.fields[0]} = ?"
        wanted = [*places.values(), 0]
        self._database.executemany(
            query, ([row[n] for n in wanted] for row in map(self._with_checksum, changed))
        )

    def drop(self, unwanted: Iterable[R]) -> None:
        keys = [[os.fsencode(row[0]) if self._path == 0 else row[0]] for row in unwanted]
        self._database.executemany(f"DELETE FROM {self.name} WHERE {self.fields[0]} = ?", keys)

    def verified(self, stored: Sequence[Any]) -> R:
        *values, checksum = stored
        if checksum != self._checksum_of(values):
            raise DamagedFile(f"one of the {self.name} in {CATALOGUE} does not match its checksum")
        if self._path is not None:
            values[self._path] = self.relocate(os.fsdecode(values[self._path]))
        return self._make(values)

    def _with_checksum(self, row: R) -> list[Any]:
        values = list(row)
        if self._path is not None:
            values[self._path] = os.fsencode(values[self._path])
        return [*values, self._checksum_of(values)]

    def _checksum_of(self, values: list[Any]) -> int:
        is_absent = self._last_is_optional and values[-1] is None
        return xxh32_intdigest(ascii(values[:-1] if is_absent else values).encode())


class Catalogue:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.pictures = CheckedTable(database, "pictures", PictureRow)
        self.files = CheckedTable(database, "files", FileRow)
        self.former_files = CheckedTable(database, "former_files", schema.FormerFileRow)
        self.previews = CheckedTable(database, "previews", schema.PreviewRow)
        self.edits = CheckedTable(database, "edits", schema.EditRow)
        self.left_out = CheckedTable(database, "left_out", schema.LeftOutRow)
        self.folders = CheckedTable(database, "folders", schema.FolderRow)
        self.names = CheckedTable(database, "names", schema.NameRow)
        self.segments = CheckedTable(database, "segments", schema.SegmentRow)
        self.history = CheckedTable(database, "history", schema.HistoryRow)
        self.state = CheckedTable(database, "state", schema.StateRow)

    @property
    def file_tables(self) -> list[CheckedTable[Any]]:
        """A file has one id in both."""
        return [self.files, self.former_files]

    @property
    def with_paths(self) -> list[CheckedTable[Any]]:
        return [*self.file_tables, self.left_out, self.folders]

    @property
    def tables(self) -> list[CheckedTable[Any]]:
        return [table for table in vars(self).values() if isinstance(table, CheckedTable)]

    def knows(self, path: str) -> bool:
        """Whether a file or a folder is at this path or below it, if only as skipped or removed."""
        condition, *bounds = under(path)
        return any(
            any(
                table.select(
                    f"WHERE {condition} {'AND is_removed' * (table is self.former_files)} LIMIT 1", *bounds
                )
            )
            for table in self.with_paths
        )

    def entries(
        self, clause: str = "ORDER BY files.id", *parameters: Any
    ) -> Iterator[tuple[FileRow, PictureRow]]:
        """Files, each with its picture."""
        columns, split = f"{self.files.columns}, {self.pictures.columns}", len(self.files.fields) + 1
        query = f"SELECT {columns} FROM files LEFT JOIN pictures ON pictures.id = files.picture {clause}"
        for stored in self.database.execute(query, parameters):
            yield self.files.verified(stored[:split]), self.pictures.verified(stored[split:])

    def entries_among(self, ids: Sequence[int]) -> list[tuple[FileRow, PictureRow]]:
        """In their order, without those that have gone."""
        entries = self.entries("WHERE files.id IN (SELECT value FROM json_each(?))", json.dumps(ids))
        found = {file.id: (file, picture) for file, picture in entries}
        return [found[file_id] for file_id in ids if file_id in found]

    def files_of(self, picture: int) -> list[FileRow]:
        return list(self.files.select("WHERE picture = ? ORDER BY id", picture))

    def has_label(self, label: str) -> bool:
        return bool(self.files.find("label", label) or self.pictures.find("label", label))

    def category_names(self) -> dict[int, str]:
        return dict(self.names.select())

    def skipped(self) -> dict[str, str]:
        return {row.path: row.reason for row in self.left_out.select("WHERE kind = 'skipped' ORDER BY path")}

    def last_change(self) -> schema.HistoryRow | None:
        return next(self.history.select("ORDER BY id DESC LIMIT 1"), None)

    def remember(self, description: str, kind: schema.ChangeKind, earlier: bytes) -> None:
        self.history.put([schema.HistoryRow(self.history.last_id() + 1, description, kind, earlier)])

    def with_later_edits(self, by_picture: dict[int, T]) -> dict[int, T]:
        """Each value also for the edits that have taken over that picture's work since the last change."""
        spread = dict(by_picture)
        for edit in self.edits.select("WHERE last_change >= ? ORDER BY id", self.history.last_id()):
            if edit.earlier in spread:
                spread[edit.later] = spread[edit.earlier]
        return spread

    def forget(self, change: schema.HistoryRow) -> None:
        """The last one, once it is undone."""
        self.history.drop([change])
        later, last = list(self.edits.select("WHERE last_change >= ?", change.id)), self.history.last_id()
        self.edits.put(edit._replace(last_change=last) for edit in later)

    def verify(self, with_previews: bool = False) -> None:
        """Reads it all. The previews are large, and are otherwise checked when they are used."""
        if (fault := self.database.execute("PRAGMA main.integrity_check(1)").fetchone()[0]) != "ok":
            raise DamagedFile(f"{CATALOGUE} is not sound ({' '.join(fault.split())})")
        for table in self.tables:
            for _ in table.select() if with_previews or table is not self.previews else ():
                pass


def connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{sqlite_uri(path)}?{options}", _BUSY_SECONDS, isolation_level=None, uri=True)


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def connect_to_read(path: Path) -> sqlite3.Connection:
    """SQLite's log needs two more files. Where they can't be made, and are not there, there is no log."""
    log = path.with_name(f"{path.name}-wal")
    if log.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        database = connect(path, "mode=rw")
        try:
            with disk_errors(path):
                database.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")
            return database
        except BaseException as error:
            database.close()
            if isinstance(error, UnicodeDecodeError):  # in SQLite's own complaint
                raise DamagedFile(f"the schema of {CATALOGUE} can't be read") from error
            if not isinstance(error, OSError) or (log.exists() and log.stat().st_size):
                raise
    return connect(path, "immutable=1")


def under(path: str | os.PathLike[str]) -> tuple[str, bytes, bytes, bytes]:
    """A condition and its parameters, for this path and all below it."""
    folder, separator = os.fsencode(path).rstrip(os.sep.encode()), ord(os.sep)
    bounds = folder + bytes([separator]), folder + bytes([separator + 1])
    return "(path = ? OR (path >= ? AND path < ?))", os.fsencode(path), *bounds
