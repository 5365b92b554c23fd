"""The order in which the index is given a collection's pictures, which is that of an experiment."""

import numpy as np

from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.datasets.shuffling import insertion_order
from pictier.pipeline.runtime import files
from pictier.stages.arrays import Ids


def insertion_ranks(snapshot: Snapshot) -> Ids:
    """Each picture's place, by its id. It follows the files' names, after any order that a result gave."""
    state, name_of = snapshot.state, WatchedFolders(snapshot.catalogue).relative_name
    named = [(file.picture, name_of(file.path)) for file in snapshot.catalogue.files]
    order = insertion_order([name for _, name in named], state.recipe.order, state.recipe.order_seed)
    pictures = np.array([picture for picture, _ in named], np.int64)[order]
    if state.first_pictures:
        first = files.unpack_arrays(files.read_checked(snapshot.folder / state.first_pictures))["ids"]
        pictures = np.concatenate([first, pictures])
    ranks = np.full(state.next_picture, len(pictures))
    np.minimum.at(ranks, pictures, np.arange(len(pictures)))
    return ranks


def put_first(snapshot: Snapshot, digests: list[str]) -> None:
    """From now on, the pictures with these digests come first, in this order."""
    ids = {picture.digest: picture.id for picture in snapshot.catalogue.pictures.among("digest", digests)}
    first = np.array([ids[digest] for digest in digests if digest in ids], np.int64)
    packed = files.pack_arrays({"ids": first})
    snapshot.state.first_pictures = files.write_checked(snapshot.folder, packed, ".npz").name if ids else ""
