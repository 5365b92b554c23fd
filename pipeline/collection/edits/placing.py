"""Gives later pictures their categories, and lets go of those without a file. No other picture moves."""

from collections.abc import Iterable, Sequence

import numpy as np

from pictier.pipeline.collection.descriptions import Descriptions, joined
from pictier.pipeline.collection.edits.grouping import Grouping
from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.lookup import nearest_pictures
from pictier.pipeline.collection.storage.rows import PictureRow, as_categories
from pictier.stages.arrays import Ids, batched
from pictier.stages.index.blending import blended
from pictier.stages.index.featureless import grown_apart
from pictier.stages.protocols import Rule

# Up to this many stored pictures, the rule sees them all. Beyond, a sample and the new ones' neighbours.
_MOST_SEEN_WHOLE = 5000
_SAMPLE = 2000
_NEIGHBOURS, _NEIGHBOURS_IN_ALL = 20, 40_000


def place(contents: Contents, rule: Rule, batches: Iterable[tuple[list[PictureRow], Descriptions]]) -> None:
    """Stores their vectors too. One that a person has placed, and that was edited or away, stays there."""
    returning = {}
    for pictures, new in batches:
        placed = []
        for picture, numbers in zip(pictures, _categories_of(contents, rule, new).T.tolist(), strict=True):
            if picture.slot is None and picture.categories:
                returning[picture.id] = contents.category_of(picture)
            stays = picture.pin and picture.slot is not None
            placed.append(picture if stays else picture._replace(categories=as_categories(numbers)))
        contents.store_vectors(placed, new)
    if returning:
        before = Grouping.load(contents)
        rows = np.searchsorted(before.ids, list(returning))
        before.placing(rows, np.array(list(returning.values()))).save(contents, before)


def without_files(contents: Contents, ids: Iterable[int]) -> list[int]:
    return [picture for picture in sorted(set(ids)) if not contents.catalogue.files.find("picture", picture)]


def retire(contents: Contents, ids: Sequence[int]) -> None:
    """Their vectors go. A person's work on them stays, for the day that they come back."""
    table, named = contents.catalogue.pictures, contents.catalogue.category_names()
    for batch in batched(ids, BATCH_ROWS):
        contents.discard_vectors(pictures := table.with_keys(batch))
        table.drop(pictures)
        for picture in pictures:
            number = contents.category_of(picture) if picture.categories else -1
            categories = as_categories([number]) if picture.pin or number in named else None
            if categories or picture.source or picture.review:
                table.put([picture._replace(slot=None, colours=None, categories=categories)])


def _categories_of(contents: Contents, rule: Rule, new: Descriptions) -> Ids:
    """(T, N)"""
    state = contents.state
    ids, old = contents.descriptions(_slots_around(contents, new))
    both = joined([old, new])
    x = blended(*both.pair, state.settings["index"].get("blend", 0))
    tiers = contents.tiers_of(contents.catalogue.pictures.with_keys(ids.tolist()))
    grown = grown_apart(rule, x, both.featureless, tiers, state.next_categories).categories
    state.next_categories = np.maximum(state.next_categories, grown.max(axis=1) + 1).tolist()
    return grown[:, len(ids) :]


def _slots_around(contents: Contents, new: Descriptions) -> Ids:
    if len(contents.segments) <= max(_MOST_SEEN_WHOLE, 2 * new.size):
        return contents.segments.all_slots()
    near = nearest_pictures(contents, new, min(_NEIGHBOURS, _NEIGHBOURS_IN_ALL // new.size), level=0)[1]
    slots = np.array(
        [picture.slot for picture in contents.catalogue.pictures.with_keys(np.unique(near).tolist())]
    )
    return np.union1d(slots, contents.segments.sample(max(_SAMPLE, new.size)))
