"""Each file's position on the 2-D map. A file keeps its position when other files come and go."""

from typing import NamedTuple

import numpy as np

from pictier.pipeline.app.file_table import FileTable
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.cached_arrays import cached_arrays
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.explore.map_2d import MAP_VERSION, map_positions, positions_among
from pictier.stages.index.embeddings import comparable

MOST_MAPPED = 100_000
_LANDMARKS = 4000  # files that are laid out together, which bounds the time; the rest are placed among them
_LEAST_KNOWN_SHARE = 0.5  # with fewer of the files on it, the earlier map has too little room for the rest


class Layout(NamedTuple):
    name: str  # a hash of the rest
    ids: Ids  # of files, with any that have gone since
    digests: Ids
    positions: Array  # (N, 2) in 0..1

    def inside(self, region: str) -> Ids:
        corners = np.array(region.split(","), float)
        return self.ids[((self.positions >= corners[:2]) & (self.positions <= corners[2:])).all(axis=1)]


def lay_out(snapshot: Snapshot, file_table: FileTable, earlier: Layout | None) -> Layout:
    """Adds new files to the `earlier` layout, beside their nearest. Without one, starts from a sample."""
    if not len(file_table.ids):
        return earlier or _layout(file_table.ids, file_table.digests, np.empty((0, 2)))
    shuffled = np.random.default_rng(0).permutation(len(file_table.ids))
    least = _LEAST_KNOWN_SHARE * min(len(shuffled), MOST_MAPPED)
    if earlier is None or np.count_nonzero(np.isin(file_table.digests, earlier.digests)) < least:
        earlier = _first_layout(snapshot, file_table, shuffled[:_LANDMARKS])
    known = np.flatnonzero((rows := file_table.rows_of(earlier.ids)) >= 0)
    new = shuffled[~np.isin(file_table.ids[shuffled], earlier.ids)][: max(0, MOST_MAPPED - len(known))]
    if not len(new):
        return earlier
    if not len(known):  # the same pictures, in other files
        return lay_out(snapshot, file_table, None)

    known, new = known[:_LANDMARKS], new[file_table.slots[new].argsort()]
    landmarks, positions = snapshot.vectors.embeddings(file_table.slots[rows[known]])[1], [earlier.positions]
    for part in blocks(len(new), 4 * _LANDMARKS):
        others = snapshot.vectors.embeddings(file_table.slots[new[part]])[1]
        (x, _), (queries, _) = comparable(snapshot.state.reaches, landmarks, others)
        inputs = x, earlier.positions[known], queries
        positions += cached_arrays(["placed", MAP_VERSION, *inputs], lambda: [positions_among(*inputs)])  # noqa: B023 - called at once
    ids, digests = (
        np.append(earlier.ids, file_table.ids[new]),
        np.append(earlier.digests, file_table.digests[new]),
    )
    return _layout(ids, digests, np.concatenate(positions))


def _first_layout(snapshot: Snapshot, file_table: FileTable, rows: Ids) -> Layout:
    slots, places = np.unique(file_table.slots[rows], return_inverse=True)
    ((x, _),) = comparable(snapshot.state.reaches, snapshot.vectors.embeddings(slots)[1])
    (positions,) = cached_arrays(["map", MAP_VERSION, x], lambda: [map_positions(x)])
    return _layout(file_table.ids[rows], file_table.digests[rows], positions[places])


def _layout(ids: Ids, digests: Ids, positions: Array) -> Layout:
    positions = positions.round(4)
    return Layout(fingerprint(ids, positions)[:12], ids, digests, positions)
