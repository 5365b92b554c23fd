"""Copies every sound row of a damaged catalogue into a new one, for `build --replace` to go on from."""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from pictier.pipeline.collection.migrations import format_2
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import CHECKSUM_COLUMN, CheckedTable, connect
from pictier.pipeline.collection.storage.schema import NEW_TABLES, PictureRow, numbers_in
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import DamagedFile
from pictier.pipeline.runtime.filesystem import status_of
from pictier.pipeline.runtime.stamps import digest_of, stamp_of

# What a table's rows hold of a person's work. The build makes all else anew.
_WORK = {
    "pictures": "a picture's label and category",
    "files": "the decisions on a file",
    "former_files": "the decisions on a file that is gone or removed",
    "left_out": "a folder that was removed or a file that was skipped",
    "names": "a category's name",
    "history": "a step to undo",
}
_MOST_MISSING_ROWS = 100_000  # one after another, before the rest of a table is given up
_FAILURES = (sqlite3.DatabaseError, UnicodeDecodeError)


def salvaged(damaged: Path, catalogue: Catalogue) -> tuple[Snapshot, list[str]]:
    """What can be saved, and a line for each kind of row that can't."""
    lost: Counter[str] = Counter()
    unreadable = []
    # Not read-only, so that SQLite takes in what its log holds.
    with closing(connect(damaged, "mode=rw")) as database:
        database.text_factory = lambda text: text.decode(errors="replace")
        with suppress(*_FAILURES):
            database.execute("PRAGMA writable_schema = ON")  # SQLite then reads past a bad schema or a cut
        for table in catalogue.tables:
            if table is not catalogue.segments and not _copy(database, table, lost):
                unreadable.append(table.name)
        state = _state(database, catalogue)
    snapshot = Snapshot.of(damaged.parent, catalogue, state)
    _replace_lost_pictures(snapshot)
    format_2.migrate_rows(snapshot)
    losses = [
        f"{counted(lost[name], 'record')}, each with {what}" for name, what in _WORK.items() if lost[name]
    ]
    return snapshot, losses + [
        f"an unknown number of records, each with {_WORK[n]}" for n in unreadable if n in _WORK
    ]


def _copy(database: sqlite3.Connection, table: CheckedTable[Any], lost: Counter[str]) -> bool:
    """False if a part of the table can't be read at all."""
    last = -1  # the number of the last sound row

    def keep(rows: Iterable[Any]) -> None:
        nonlocal last
        for number, *stored in rows:
            try:
                table.put([table.verified(stored)])
                last = number
            except DamagedFile:
                lost[table.name] += 1

    try:
        present = {column[1] for column in database.execute(f"PRAGMA table_info({table.name})")}
    except _FAILURES:
        return False
    if not present:
        return table.name in NEW_TABLES
    columns = ", ".join(name if name in present else "NULL" for name in (*table.fields, CHECKSUM_COLUMN))
    query = f"SELECT rowid, {columns} FROM {table.name}"
    with suppress(*_FAILURES):
        keep(database.execute(query))
        return True
    # Past a bad page, each row is asked for by its number.
    for asked in count(last + 1):
        if asked > last + _MOST_MISSING_ROWS:
            break
        with suppress(*_FAILURES):
            keep(database.execute(f"{query} WHERE rowid = ?", [asked]))
    return False


def _state(database: sqlite3.Connection, catalogue: Catalogue) -> State:
    """If its row is lost, the numbers that must not be used twice are counted from the other rows."""
    if row := catalogue.state.find("id", 0):
        return State.loads(row.json)
    state = State()
    state.next_file = 1 + max(catalogue.files.last_id(), catalogue.former_files.last_id())
    files = (file for table in catalogue.file_tables for file in table)
    state.next_picture = 1 + max([catalogue.pictures.last_id(), *(file.picture for file in files)])
    state.revision = 2**31  # later than any decision that it had numbered
    placed = {
        numbers_in(picture.categories) for picture in catalogue.pictures.select("WHERE categories NOTNULL")
    }
    highest = max([0, *catalogue.category_names(), *map(max, placed)])
    state.next_categories = [highest + 1] * max(map(len, placed), default=1)
    with suppress(*_FAILURES, TypeError):
        (text,) = database.execute("SELECT json FROM state").fetchone()
        tier = int(re.search(r'"default_tier": (\d+)', text)[1])  # type: ignore[index]
        state.default_tier = tier if tier < len(state.next_categories) else 0
    return state


def _replace_lost_pictures(snapshot: Snapshot) -> None:
    """A file that is unchanged tells which picture it had, and so keeps its decisions."""
    catalogue, orphans = snapshot.catalogue, "WHERE picture NOT IN (SELECT id FROM pictures)"
    for table in catalogue.file_tables:
        for file in list(table.select(orphans)):
            with suppress(OSError):
                if file.stamp == stamp_of(file.path, status_of(file.path)):
                    catalogue.pictures.put([PictureRow(file.picture, digest_of(file.path))], replace=False)
    for table in catalogue.file_tables:
        table.drop(list(table.select(orphans)))
