"""Runs the `pictier` command, in this process where that is enough: starting one takes seconds."""

import csv
import io
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

PICTIER = str(Path(sys.executable).with_name("pictier"))

# Enough of an experiment for most tests, and quick.
QUICK = ["index.radii=[1.5]", "evaluate.methods=[two_level,flat]", "evaluate.controls=false"]

SCORES = ["categories", "classification_f", "clustering_f", "harmonic_f", "ari", "nmi", "accuracy", "map"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return parse_csv(self.out)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def scores_by_key(rows):
    return {row["key"]: [row[name] for name in (*SCORES, "radius", "validation_f")] for row in rows}


def only(rows, **wanted):
    (row,) = [row for row in rows if all(row[name] == value for name, value in wanted.items())]
    return row


def cached_rows(path):
    """The rows in one of the cache's rows.sqlite files, by key."""
    with closing(sqlite3.connect(path)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return {}
        return dict(database.execute("SELECT key, value FROM rows"))
