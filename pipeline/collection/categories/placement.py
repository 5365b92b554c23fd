"""Puts new pictures into the existing categories, and drops those without a file. No other one moves."""

from collections.abc import Iterable, Sequence

import numpy as np

from pictier.pipeline.collection.categories.assignments import Assignments
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.schema import PictureRow, PreviewRow, as_categories, numbers_in
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.stages.arrays import Ids, batched
from pictier.stages.index.embeddings import Embeddings, concatenate
from pictier.stages.protocols import Rule

# Up to this many stored pictures, the rule sees them all. Beyond, a sample and the new ones' neighbours.
_MOST_SEEN_WHOLE = 5000
_SAMPLE = 2000
_NEIGHBOURS, _NEIGHBOURS_IN_ALL = 20, 40_000


def place(snapshot: Snapshot, rule: Rule, batches: Iterable[tuple[list[PictureRow], Embeddings]]) -> None:
    """Stores the pictures' vectors and categories. One that has a category already keeps it."""
    returning = {}
    for pictures, new in batches:
        placed = []
        for picture, numbers in zip(pictures, _categories_of(snapshot, rule, new).T.tolist(), strict=True):
            has_every_tier = len(numbers_in(picture.categories or "[]")) == len(numbers)
            if picture.categories and not has_every_tier:
                returning[picture.id] = snapshot.category_of(picture)
            placed.append(picture if has_every_tier else picture._replace(categories=as_categories(numbers)))
        snapshot.store_vectors(placed, new)
    if returning:
        before = Assignments.load(snapshot)
        rows = np.searchsorted(before.ids, list(returning))
        before.with_categories(rows, np.array(list(returning.values()))).save(snapshot, before)


def without_files(catalogue: Catalogue, ids: Iterable[int]) -> list[int]:
    return [picture for picture in sorted(set(ids)) if not catalogue.files.find("picture", picture)]


def drop_pictures(snapshot: Snapshot, ids: Sequence[int]) -> None:
    """Discards their vectors. A person's work on them is kept, in case they come back."""
    catalogue, named = snapshot.catalogue, snapshot.catalogue.category_names()
    # An undo may give a file a decision again that it does not have now.
    may_regain = catalogue.files_with_earlier_reviews() if ids else set()
    for batch in batched(ids, BATCH_ROWS):
        snapshot.discard_vectors(pictures := catalogue.pictures.with_keys(batch))
        for picture in pictures:
            number = snapshot.category_of(picture) if picture.categories else -1
            categories = as_categories([number]) if picture.pin or number in named else None
            former = catalogue.former_files.of_picture(picture.id)
            if categories or picture.source or any(row.has_work or row.id in may_regain for row in former):
                catalogue.pictures.put([picture._replace(slot=None, colours=None, categories=categories)])
            else:
                catalogue.pictures.drop([picture])
                catalogue.former_files.drop(former)
                catalogue.previews.drop([PreviewRow(picture.digest, 0, b"")])


def _categories_of(snapshot: Snapshot, rule: Rule, new: Embeddings) -> Ids:
    """(tiers, pictures): the new pictures' categories."""
    state = snapshot.state
    ids, old = snapshot.vectors.embeddings(_slots_around(snapshot, new))
    tiers = snapshot.tiers_of(snapshot.catalogue.pictures.with_keys(ids.tolist()))
    grown = snapshot.index(rule).place(concatenate([old, new]), tiers, state.next_categories).categories
    state.next_categories = np.maximum(state.next_categories, grown.max(axis=1) + 1).tolist()
    return grown[:, len(ids) :]


def _slots_around(snapshot: Snapshot, new: Embeddings) -> Ids:
    if len(snapshot.segments) <= max(_MOST_SEEN_WHOLE, 2 * new.size):
        return snapshot.segments.all_slots()
    near = snapshot.index().nearest(new, min(_NEIGHBOURS, _NEIGHBOURS_IN_ALL // new.size), level=0)[1]
    slots = np.array(
        [picture.slot for picture in snapshot.catalogue.pictures.with_keys(np.unique(near).tolist())]
    )
    return np.union1d(slots, snapshot.segments.sample(max(_SAMPLE, new.size)))
