"""Shows a catalogue of format 2 as one of format 3, or migrates it. No row's checksum changes."""

import sqlite3

from pictier.pipeline.collection.storage.schema import (
    LONG_AGO,
    NEW_SCHEMA,
    NEW_TABLES,
    TRY_AGAIN,
    FormerFileRow,
    PictureRow,
)
from pictier.pipeline.collection.storage.snapshot import Snapshot


def is_format_2(database: sqlite3.Connection) -> bool:
    """The catalogue itself tells, as a change that broke off may have raised the manifest's number alone."""
    return not database.execute("SELECT 1 FROM main.sqlite_master WHERE name = 'former_files'").fetchone()


def show_as_format_3(database: sqlite3.Connection) -> None:
    """Adds temporary views and tables, and so writes nothing to the file."""
    database.execute("CREATE TEMP VIEW files AS SELECT *, NULL AS group_name FROM main.files")
    for name, columns in NEW_TABLES.items():
        database.execute(f"CREATE TEMP TABLE {name} ({columns})")


def add_tables(database: sqlite3.Connection) -> None:
    for statement in ("ALTER TABLE files ADD COLUMN group_name TEXT", *NEW_SCHEMA):
        database.execute(statement)


def migrate_rows(snapshot: Snapshot) -> None:
    """Removed files, and the decisions that pictures kept for their lost files, become former files."""
    catalogue, state = snapshot.catalogue, snapshot.state

    def add_former(path: str, picture: PictureRow, is_removed: bool) -> None:
        review = None if catalogue.files.find("picture", picture.id) else picture.review
        row = FormerFileRow(state.next_file, path, picture.id, None, review=review)
        catalogue.former_files.put(
            [row._replace(is_removed=1) if is_removed else row._replace(left_at=LONG_AGO)]
        )
        state.next_file += 1

    for row in list(catalogue.left_out.select("WHERE kind = 'removed' AND digest IS NOT NULL")):
        if not (picture := catalogue.pictures.find("digest", row.digest)):
            catalogue.pictures.put([picture := PictureRow(state.next_picture, str(row.digest))])
            state.next_picture += 1
        add_former(row.path, picture, is_removed=True)
        catalogue.left_out.drop([row])
    for picture in list(catalogue.pictures.select("WHERE review IS NOT NULL")):
        if picture.slot is None and not catalogue.former_files.find("picture", picture.id):
            add_former("", picture, is_removed=False)
        catalogue.pictures.change([picture._replace(review=None)], "review")
    # Format 2 did not note which failures might pass.
    skipped = list(catalogue.left_out.select("WHERE kind = 'skipped' AND stamp IS NOT NULL"))
    catalogue.left_out.put(row._replace(stamp=TRY_AGAIN, digest=None) for row in skipped)
