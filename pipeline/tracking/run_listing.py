"""A copy of the finished runs, which answers for a runs folder's database until that changes.

Importing MLflow and opening its store take seconds, which a command that only reads can save.
"""

import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pictier.pipeline.runtime.files import absolute, write_atomically
from pictier.pipeline.tracking.records import KIND_TAG, RunIdentity, RunValues, StoredRun
from pictier.pipeline.tracking.settings import DATABASE, FORMAT

if TYPE_CHECKING:
    from pictier.pipeline.tracking.store import Store

_LISTING = "finished_runs.json"


def runs_of_kind(kind: str, runs_dir: str | Path, tracking_uri: str | None = None) -> list[StoredRun]:
    """The finished ones, oldest first. A store that is not there is an error."""
    runs = None if tracking_uri else listed_runs(absolute(runs_dir))
    if runs is None:
        from pictier.pipeline.tracking.store import Store

        store = Store(runs_dir, tracking_uri, create=False)
        if tracking_uri:
            return list(map(StoredRun.of, store.runs_of_kind(kind)))
        runs = renew_listing(store)
    return [run for run in runs if run.values.tags.get(KIND_TAG) == kind]


def listed_runs(runs_dir: Path) -> list[StoredRun] | None:
    """Every finished run, oldest first, or None if the listing is missing, damaged or out of date."""
    with suppress(OSError, KeyError, TypeError, ValueError), (runs_dir / _LISTING).open("rb") as file:
        if (state := _state(runs_dir)) and json.loads(file.readline()) == state:
            return [StoredRun(RunIdentity(*info), RunValues(*values)) for info, values in json.load(file)]
    return None


def renew_listing(store: "Store") -> list[StoredRun]:
    """Lists the finished runs of a runs folder's own store, and returns them."""
    state = _state(store.runs_dir)  # first, so that a change during the search outdates the listing
    runs = store.all_finished()
    with suppress(OSError):  # the folder may be read-only
        write_atomically(store.runs_dir / _LISTING, f"{json.dumps(state)}\n{json.dumps(runs)}".encode())
    return runs


def _state(runs_dir: Path) -> list[object] | None:
    """With the folder's place, as MLflow's store has to be told of a move."""
    uri = f"{(runs_dir / DATABASE).as_uri()}?mode=ro"
    # Through SQLite, which waits for a writer. Closing the plain file would drop this process's locks on it.
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, timeout=60, uri=True)) as database:
        return [FORMAT, uri, hashlib.sha256(database.serialize()).hexdigest()]
    return None
