"""Every picture's place on the map."""

from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.explore.image_map import map_positions, positions_among
from pictier.stages.index.embeddings import comparable

MOST_MAPPED = 100_000
_LANDMARKS = 4000


class Mapped(NamedTuple):
    pictures: Ids  # ascending
    positions: Array  # (N, 2) in 0..1


def mapped(snapshot: Snapshot) -> Mapped:
    """A sample is laid out, and the others are put beside their nearest in it."""
    slots = snapshot.segments.all_slots()
    slots = slots[np.random.default_rng(0).permutation(len(slots))[:MOST_MAPPED]]
    ids, landmarks = snapshot.descriptions(np.sort(slots[:_LANDMARKS]))
    pictures, positions = [ids], [map_positions(comparable(snapshot.state.reaches, landmarks)[0][0])]
    rest = np.sort(slots[_LANDMARKS:])
    for part in blocks(len(rest), 4 * _LANDMARKS):
        ids, others = snapshot.descriptions(rest[part])
        (x, _), (queries, _) = comparable(snapshot.state.reaches, landmarks, others)
        pictures.append(ids)
        positions.append(positions_among(x, positions[0], queries))
    order = np.concatenate(pictures).argsort()
    return Mapped(np.concatenate(pictures)[order], np.concatenate(positions)[order].round(4))
