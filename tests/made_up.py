"""Collections of made-up vectors, of any size, with no image files."""

from pathlib import Path

import numpy as np

from pictier.pipeline.collection.storage.schema import FileRow, FolderRow, PictureRow, as_categories
from pictier.stages.index.embeddings import Embeddings, Featureless

MISSING = Path("/made-up")


def append_rows(snapshot, xs, categories, blank=None):
    """`xs` has vectors for each level. Returns the new pictures' ids."""
    state, count = snapshot.state, len(categories)
    ids = range(state.next_picture, state.next_picture + count)
    tiers = len(state.next_categories)
    pictures = [
        PictureRow(
            n,
            f"{n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}",
            categories=as_categories([number] * tiers),
        )
        for n, number in zip(ids, categories.tolist(), strict=True)
    ]
    snapshot.catalogue.folders.put([FolderRow(str(MISSING), "holding")])
    snapshot.catalogue.pictures.put(pictures)
    snapshot.catalogue.files.put(
        FileRow(state.next_file + row, f"{MISSING}/{n // 1000:05}/{n:08}.jpg", n, 0)
        for row, n in enumerate(ids)
    )
    mask = np.zeros(count, bool) if blank is None else blank
    colours = np.random.default_rng(0).uniform(0, 0.1, (mask.sum(), 48))
    snapshot.store_vectors(pictures, Embeddings((xs[0], xs[-1]), Featureless.where(mask, colours)))
    state.next_picture, state.next_file = ids.stop, state.next_file + count
    state.next_categories = [max(*state.next_categories, int(categories.max()) + 1)] * tiers
    state.grouped_from = state.learned_from = state.next_picture
    return ids
