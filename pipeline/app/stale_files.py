"""Finds the files that have changed or gone since the last sync. The app hides the changed ones."""

import os
import threading

import numpy as np

from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.filesystem import status_of
from pictier.pipeline.runtime.stamps import holds, version_of


class UnsyncedFiles:
    """As of the last `scan`, since asking the disk about every file is too slow for each request."""

    def __init__(self) -> None:
        self.changes = 0  # how often the set of changed files has changed
        self.away = 0  # how many files can't be reached
        self._changed: dict[int, str] = {}  # each one's id, and the digest of what it no longer holds
        self._seen = np.zeros(
            0, np.int64
        )  # by id, a hash of each file's status, so that it is read only once
        self._lock = threading.Lock()

    def scan(self, snapshot: Snapshot) -> None:
        catalogue, state = snapshot.catalogue, snapshot.state
        with self._lock:
            seen, changed, away = np.zeros(state.next_file, np.int64), {}, 0
            for file_id, stored_path, stamp, digest in catalogue.file_stamps():
                try:
                    status = status_of(path := catalogue.files.relocate(os.fsdecode(stored_path)))
                except OSError:
                    away += 1
                    continue
                seen[file_id] = now = hash((digest, version_of(status)))
                if file_id < len(self._seen) and self._seen[file_id] == now:
                    has_changed = file_id in self._changed
                else:
                    has_changed = holds(path, digest, stamp, state.unstamped_until) is False
                if has_changed:
                    changed[file_id] = digest
            if changed != self._changed:
                self._changed, self.changes = changed, self.changes + 1
            self._seen, self.away = seen, away

    def changed_ids(self, snapshot: Snapshot) -> list[int]:
        """Without those that a sync has taken in since."""
        changed = self._changed
        entries = snapshot.catalogue.entries_among(list(changed))
        return [file.id for file, picture in entries if picture.digest == changed[file.id]]
