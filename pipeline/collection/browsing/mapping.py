"""Every file's place on the map. A file keeps its place while the collection changes around it."""

from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.browsing.overview import Overview
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.files import fingerprint
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.explore.map_2d import map_positions, positions_among
from pictier.stages.index.embeddings import comparable

MOST_MAPPED = 100_000
_LANDMARKS = 4000
_LEAST_KNOWN_SHARE = 0.5  # with fewer of the files on it, the earlier map has too little room for the rest


class Layout(NamedTuple):
    name: str  # a hash of the rest
    ids: Ids  # of files, with any that have gone since
    digests: Ids
    positions: Array  # (N, 2) in 0..1

    def inside(self, region: str) -> Ids:
        corners = np.array(region.split(","), float)
        return self.ids[((self.positions >= corners[:2]) & (self.positions <= corners[2:])).all(axis=1)]


def lay_out(snapshot: Snapshot, overview: Overview, earlier: Layout | None) -> Layout:
    """Files that the `earlier` layout lacks are put beside their nearest. With none, a sample is first."""
    if not len(overview.ids):
        return earlier or _layout(overview.ids, overview.digests, np.empty((0, 2)))
    shuffled = np.random.default_rng(0).permutation(len(overview.ids))
    least = _LEAST_KNOWN_SHARE * min(len(shuffled), MOST_MAPPED)
    if earlier is None or np.count_nonzero(np.isin(overview.digests, earlier.digests)) < least:
        earlier = _first_layout(snapshot, overview, shuffled[:_LANDMARKS])
    known = np.flatnonzero((rows := overview.rows_of(earlier.ids)) >= 0)
    new = shuffled[~np.isin(overview.ids[shuffled], earlier.ids)][: max(0, MOST_MAPPED - len(known))]
    if not len(new):
        return earlier
    if not len(known):  # the same pictures, in other files
        return lay_out(snapshot, overview, None)

    known, new = known[:_LANDMARKS], new[overview.slots[new].argsort()]
    landmarks, positions = snapshot.vectors.embeddings(overview.slots[rows[known]])[1], [earlier.positions]
    for part in blocks(len(new), 4 * _LANDMARKS):
        others = snapshot.vectors.embeddings(overview.slots[new[part]])[1]
        (x, _), (queries, _) = comparable(snapshot.state.reaches, landmarks, others)
        positions.append(positions_among(x, earlier.positions[known], queries))
    ids, digests = (
        np.append(earlier.ids, overview.ids[new]),
        np.append(earlier.digests, overview.digests[new]),
    )
    return _layout(ids, digests, np.concatenate(positions))


def _first_layout(snapshot: Snapshot, overview: Overview, rows: Ids) -> Layout:
    slots, places = np.unique(overview.slots[rows], return_inverse=True)
    positions = map_positions(comparable(snapshot.state.reaches, snapshot.vectors.embeddings(slots)[1])[0][0])
    return _layout(overview.ids[rows], overview.digests[rows], positions[places])


def _layout(ids: Ids, digests: Ids, positions: Array) -> Layout:
    positions = positions.round(4)
    return Layout(fingerprint(ids, positions)[:12], ids, digests, positions)
