"""SQLite connections, and tables whose rows carry checksums, as SQLite itself keeps none."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from xxhash import xxh32_intdigest

from pictier.pipeline.collection.storage.schema import SCHEMA
from pictier.pipeline.runtime.files import DamagedFile, disk_errors

CATALOGUE = "catalogue.sqlite"
BATCH_ROWS = 8192  # bounds the rows held in memory at once
CHECKSUM_COLUMN = "seal"
UNDER = "(path = ? OR (path >= ? AND path < ?))"  # a path and all below it; it takes `bounds_of` that path
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
_BUSY_SECONDS = 60  # SQLite's own locks last for moments
_WRITERS_CACHE_KB = 256_000
R = TypeVar("R", bound=tuple[Any, ...])


class CheckedTable(Generic[R]):
    """A table whose rows are named tuples, with the key first. Each row's checksum is tested as it is read.

    A `path` column is stored as bytes. The methods that take SQL are for subclasses, which name each query.
    `indexed` are the columns by whose stored indexes rows are looked up.
    """

    def __init__(
        self, database: sqlite3.Connection, name: str, row_type: type[R], indexed: Sequence[str] = ()
    ) -> None:
        self._database, self.name, self._indexed = database, name, indexed
        self._make: Callable[[Iterable[Any]], R] = partial(
            tuple.__new__, row_type
        )  # as its `_make`, but quicker
        self.fields: tuple[str, ...] = row_type._fields  # type: ignore[attr-defined]
        self.columns = ", ".join(f"{name}.{column}" for column in (*self.fields, CHECKSUM_COLUMN))
        self._path = self.fields.index("path") if "path" in self.fields else None
        self._last_is_optional = self.fields[-1] == "group_name"  # so that format 2's checksums still hold
        self.relocate: Callable[[str], str] = str  # applied to each path that is read

    def __iter__(self) -> Iterator[R]:
        return self.select()

    def __getitem__(self, key: Any) -> R:
        return self.with_keys([key])[0]

    def find(self, column: str, value: Any) -> R | None:
        """Any one row with this value."""
        stored = os.fsencode(value) if column == "path" else value
        if (row := next(self.select(f"WHERE {column} = ? LIMIT 1", stored), None)) is None:
            self._verify_beside(column, stored)
        return row

    def all_with(self, column: str, value: int) -> list[R]:
        """In the order of their keys."""
        self._verify_beside(column, value)
        return list(self.select(f"WHERE {column} = ? ORDER BY {self.fields[0]}", value))

    def with_keys(self, keys: Sequence[int]) -> list[R]:
        """The row of each key, in their order. A missing one counts as damage."""
        found = {row[0]: row for row in self.among(self.fields[0], keys)}
        if not all(key in found for key in keys):
            raise DamagedFile(f"{CATALOGUE} has lost one of its {self.name}")
        return [found[key] for key in keys]

    def among(self, column: str, values: Sequence[int | str]) -> Iterator[R]:
        """The rows that have one of these values."""
        return self._among(column, values, "1")

    def under(self, path: str) -> list[R]:
        """The rows at this path or below it."""
        rows = list(self.select(f"WHERE {UNDER}", *(bounds := bounds_of(path))))
        # A damaged key amid them would have ended the search early.
        last = max((os.fsencode(row[self._path or 0]) for row in rows), default=bounds[0])
        for bound in {*bounds, last}:
            self._verify_beside("path", bound)
        return rows

    def batches(self) -> Iterator[list[R]]:
        return Subset(self, "1").batches()

    def count(self) -> int:
        return self.count_where("")

    def is_empty(self) -> bool:
        return not self.has_where("1")

    def last_id(self) -> int:
        """0 if the table is empty."""
        return int(self._database.execute(f"SELECT MAX(id) FROM {self.name}").fetchone()[0] or 0)

    def put(self, rows: Iterable[R], replace: bool = True) -> None:
        """Inserts the rows. One whose key is taken replaces the stored one, or else is ignored."""
        columns, marks = ", ".join((*self.fields, CHECKSUM_COLUMN)), ", ".join("?" * (len(self.fields) + 1))
        query = (
            f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO {self.name} ({columns}) VALUES ({marks})"
        )
        self._database.executemany(query, map(self._with_checksum, rows))

    def change(self, rows: Iterable[R], *columns: str) -> None:
        """As `put`, for rows that differ only in these columns. It spares the other columns' indexes."""
        places = {column: self.fields.index(column) for column in columns}
        places[CHECKSUM_COLUMN] = len(self.fields)
        query = f"UPDATE {self.name} SET {', '.join(f'{c} = ?' for c in places)} WHERE {self.fields[0]} = ?"
        wanted = [*places.values(), 0]
        self._database.executemany(
            query, ([row[n] for n in wanted] for row in map(self._with_checksum, rows))
        )

    def drop(self, rows: Iterable[R]) -> None:
        keys = [[os.fsencode(row[0]) if self._path == 0 else row[0]] for row in rows]
        self._database.executemany(f"DELETE FROM {self.name} WHERE {self.fields[0]} = ?", keys)

    def replace_all(self, rows: Iterable[R]) -> None:
        """Makes these the table's only rows, and writes only those that differ."""
        stored, wanted = set(self), set(rows)
        self.drop(stored - wanted)
        self.put(wanted - stored)

    def select(self, clause: str = "", *parameters: Any) -> Iterator[R]:
        query = f"SELECT {self.columns} FROM {self.name} {clause}"
        return map(self.verified, self._database.execute(query, parameters))

    def count_where(self, condition: str, *parameters: Any) -> int:
        query = f"SELECT COUNT(*) FROM {self.name} {condition and 'WHERE'} {condition}"
        return int(self._database.execute(query, parameters).fetchone()[0])

    def has_where(self, condition: str, *parameters: Any) -> bool:
        return any(self.select(f"WHERE {condition} LIMIT 1", *parameters))

    def verified(self, stored: Sequence[Any]) -> R:
        """The row for the values of all `columns`."""
        *values, checksum = stored
        if checksum != self._checksum_of(values):
            raise self._damage()
        if self._path is not None:
            values[self._path] = self.relocate(os.fsdecode(values[self._path]))
        return self._make(values)

    def verify(self) -> None:
        """Tests every row's checksum."""
        for *values, checksum in self._database.execute(f"SELECT {self.columns} FROM {self.name}"):
            if checksum != self._checksum_of(values):
                raise self._damage()

    def _damage(self) -> DamagedFile:
        return DamagedFile(f"one of the {self.name} in {CATALOGUE} does not match its checksum")

    def _verify_beside(self, column: str, value: Any) -> None:
        """Reads the rows before and after this value in the column's index.

        A damaged key there hides rows from a search, and so from their checksums. But a binary search that it
        misleads ends beside it, and SQLite takes the column from the index, so that key's row fails its test.
        """
        for side, order in (("<", "DESC"), (">", "ASC")) if column in self._indexed else ():
            next(self.select(f"WHERE {column} {side} ? ORDER BY {column} {order} LIMIT 1", value), None)

    def _among(self, column: str, values: Sequence[int | str], condition: str) -> Iterator[R]:
        return self.select(f"WHERE {column} {IN_JSON_LIST} AND {condition}", json.dumps(values))

    def _with_checksum(self, row: R) -> list[Any]:
        values = list(row)
        if self._path is not None:
            values[self._path] = os.fsencode(values[self._path])
        return [*values, self._checksum_of(values)]

    def _checksum_of(self, values: list[Any]) -> int:
        is_absent = self._last_is_optional and values[-1] is None
        return xxh32_intdigest(ascii(values[:-1] if is_absent else values).encode())


class Subset(Generic[R]):
    """The rows that meet a condition, in the order of their ids.

    They are read a batch at a time, so the table may be changed while they are gone through.
    """

    def __init__(self, table: CheckedTable[R], condition: str) -> None:
        self._table, self._condition = table, condition

    def __iter__(self) -> Iterator[R]:
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[list[R]]:
        clause, last = f"WHERE id > ? AND ({self._condition}) ORDER BY id LIMIT {BATCH_ROWS}", -1
        while batch := list(self._table.select(clause, last)):
            yield batch
            last = batch[-1][0]

    def count(self) -> int:
        return self._table.count_where(self._condition)


def bounds_of(path: str) -> tuple[bytes, bytes, bytes]:
    """The parameters of `UNDER`."""
    folder, separator = os.fsencode(path).rstrip(os.sep.encode()), ord(os.sep)
    return os.fsencode(path), folder + bytes([separator]), folder + bytes([separator + 1])


def connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{sqlite_uri(path)}?{options}", _BUSY_SECONDS, isolation_level=None, uri=True)


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def connect_to_read(path: Path) -> sqlite3.Connection:
    """A connection that sees the last commit, whatever is committed later.

    SQLite's write-ahead log needs two more files. A read-only folder without them has no log to read.
    """
    log = path.with_name(f"{path.name}-wal")
    if log.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        database = connect(path, "mode=rw")
        try:
            with disk_errors(path):
                database.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")
            return database
        except BaseException as error:
            database.close()
            if isinstance(error, UnicodeDecodeError):  # in SQLite's own error message
                raise DamagedFile(f"the schema of {CATALOGUE} can't be read") from error
            if not isinstance(error, OSError) or (log.exists() and log.stat().st_size):
                raise
    return connect(path, "immutable=1")


@contextmanager
def write_transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection to an existing catalogue, with SQLite's write lock. The caller commits."""
    with closing(connect(path, "mode=rw")) as database:
        database.executescript(f"PRAGMA synchronous = FULL; PRAGMA cache_size = -{_WRITERS_CACHE_KB}")
        database.execute("BEGIN IMMEDIATE")
        yield database


def checkpoint(database: sqlite3.Connection) -> None:
    """Moves the log into the file. Unlike the checkpoint on closing, it does not keep readers out."""
    database.execute("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def new_database(path: Path) -> Iterator[sqlite3.Connection]:
    """An empty catalogue, which has no journal until the caller has filled and committed it."""
    with closing(connect(path, "mode=rwc")) as database:
        database.executescript(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF;"
            f"PRAGMA cache_size = -{_WRITERS_CACHE_KB}; BEGIN; {SCHEMA}"
        )
        yield database
        database.execute("PRAGMA journal_mode = WAL")


def memory_database() -> sqlite3.Connection:
    """An empty catalogue. The app's threads share it, and must not share its statements."""
    database = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
    database.executescript(SCHEMA)
    return database
