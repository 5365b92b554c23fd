"""Every picture's categories as arrays: loaded, changed as a whole, saved, and restored by `undo`."""

import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.schema import NameRow, as_categories
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.files import pack_arrays, unpack_arrays
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.index.rules.cluster_matching import commonest, nested, unused_after
from pictier.stages.index.rules.tiers import Tiers


@dataclass(frozen=True)
class Assignments:
    """A row for each picture that has vectors, in the order of their ids."""

    ids: Ids
    slots: Ids
    pins: Array
    tiers: Tiers
    unused: list[int]  # each tier's first free number
    names: dict[int, str]

    @classmethod
    def load(cls, snapshot: Snapshot) -> Self:
        columns, tiers = [], []
        for batch in snapshot.catalogue.pictures.with_vectors().batches():
            columns.append(np.array([(picture.id, picture.slot, picture.pin) for picture in batch]).T)
            tiers.append(snapshot.tiers_of(batch).categories)
        (ids, slots, pins), state = np.hstack(columns), snapshot.state
        names = snapshot.catalogue.category_names()
        return cls(
            ids, slots, pins, Tiers(np.hstack(tiers), state.default_tier), state.next_categories, names
        )

    @property
    def first_free(self) -> int:
        return self.unused[self.tiers.default]

    def with_tiers(self, tiers: Tiers) -> Self:
        unused = unused_after(self.unused, self.tiers.default, tiers)
        return replace(
            self, tiers=tiers, unused=np.maximum(unused, tiers.categories.max(axis=1) + 1).tolist()
        )

    def with_categories(self, rows: Ids, numbers: Ids | int, pin: int | Array | None = None) -> Self:
        """With these rows put in those categories of the default tier, and the other tiers nested again."""
        categories, pins = self.tiers.categories.copy(), self.pins.copy()
        categories[self.tiers.default, rows] = numbers
        pins[rows] = pins[rows] if pin is None else pin
        return replace(self.with_tiers(nested(Tiers(categories, self.tiers.default), self.unused)), pins=pins)

    def save(self, snapshot: Snapshot, before: Self, description: str | None = None) -> None:
        """Writes what differs from `before`. With a `description`, the change can be undone."""
        catalogue, state = snapshot.catalogue, snapshot.state
        is_reshaped = _shape(self.tiers) != _shape(before.tiers)
        differs = is_reshaped or (self.tiers.categories != before.tiers.categories).any(axis=0)
        changed = np.flatnonzero(differs | (self.pins != before.pins))
        for rows in (changed[part] for part in blocks(len(changed), BATCH_ROWS)):
            now = self.tiers.categories[:, rows].T.tolist(), self.pins[rows].tolist()
            pictures = zip(catalogue.pictures.with_keys(self.ids[rows].tolist()), *now, strict=True)
            catalogue.pictures.change(
                (row._replace(categories=as_categories(numbers), pin=pin) for row, numbers, pin in pictures),
                "categories",
                "pin",
            )
        catalogue.names.drop(NameRow(*pair) for pair in before.names.items() - self.names.items())
        catalogue.names.put(NameRow(*pair) for pair in self.names.items() - before.names.items())
        state.default_tier, state.next_categories = self.tiers.default, self.unused
        if description and (len(changed) or self.names != before.names):
            earlier = {
                "id_steps": np.diff(self.ids[changed], prepend=0),
                "categories": before.tiers.categories[:, changed],
                "pins": before.pins[changed],
                "rest": json.dumps(
                    [before.tiers.default, before.unused, list(before.names.items()), is_reshaped]
                ),
            }
            catalogue.push_change(description, "categories", pack_arrays(earlier, compress=True))


def restore_assignments(snapshot: Snapshot, packed: bytes) -> None:
    """Undoes a `save`. Pictures that have since joined a category that it made follow the other members."""
    now, earlier = Assignments.load(snapshot), unpack_arrays(packed)
    default, unused, names, was_reshaped = json.loads(earlier["rest"].item())
    if "rule_arguments" in earlier:
        snapshot.state.settings.index.rule_arguments = json.loads(earlier["rule_arguments"].item())
    places = snapshot.catalogue.with_later_edits(
        {n: place for place, n in enumerate(earlier["id_steps"].cumsum().tolist())}
    )
    _, rows, kept = np.intersect1d(now.ids, np.fromiter(places, np.int64), return_indices=True)
    kept, pictures = np.fromiter(places.values(), np.int64)[kept], snapshot.catalogue.pictures
    for away in pictures.without_vectors_among(list(places)):
        number, pin = (
            int(earlier["categories"][default, places[away.id]]),
            int(earlier["pins"][places[away.id]]),
        )
        stays = pin or number in dict(names)
        pictures.put([away._replace(categories=as_categories([number]) if stays else None, pin=pin)])
    old, numbers = Tiers(earlier["categories"][:, kept], default), now.tiers.labels.copy()

    origins = np.full(numbers.max() + 1, -1)
    origins[: numbers[rows].max(initial=0) + 1] = commonest(numbers[rows], old.labels)
    numbers = np.where((numbers >= unused[default]) & (origins[numbers] >= 0), origins[numbers], numbers)
    numbers[rows] = old.labels

    tiers = Tiers(now.tiers.categories.copy(), now.tiers.default)
    if was_reshaped and _shape(old) != _shape(tiers):
        tiers = Tiers(np.full((len(unused), len(numbers)), -1), default)
    if _shape(old) == _shape(tiers):
        tiers.categories[:, rows] = old.categories
    tiers.categories[tiers.default] = numbers
    pins = now.pins.copy()
    pins[rows] = earlier["pins"][kept]
    free = np.maximum(
        unused_after(unused, default, tiers), unused_after(now.unused, now.tiers.default, tiers)
    )
    restored = Assignments(now.ids, now.slots, pins, tiers, free.tolist(), dict(names))
    restored.with_tiers(nested(tiers, restored.unused)).save(snapshot, now)


def _shape(tiers: Tiers) -> tuple[int, int]:
    return len(tiers.categories), tiers.default
