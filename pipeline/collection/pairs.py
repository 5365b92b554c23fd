"""The pairs of images to match for 3-D reconstruction, named as COLMAP and hloc read them."""

from collections import Counter
from itertools import chain, product
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.listing import unchanged_entries
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.stages.errors import PictierError
from pictier.stages.explore.image_pairs import connected_pairs
from pictier.stages.index import TwoLevelIndex


def pairs_of(snapshot: Snapshot, k: int) -> list[tuple[str, str]]:
    """In the order of their names. Identical files count as one image, and each gets that image's pairs."""
    folders = WatchedFolders(snapshot.catalogue)
    names: dict[int, list[str]] = {}
    slots: dict[int, int] = {}
    for file, picture in unchanged_entries(snapshot):
        assert picture.slot is not None
        names.setdefault(picture.id, []).append(_checked(folders.relative_name(file.path)))
        slots[picture.id] = picture.slot
    if len(slots) < 2:
        return []
    files = list(names.values())
    if twice := [name for name, count in Counter(chain(*files)).items() if count > 1]:
        raise PictierError(f"Two archives each hold a file {twice[0]!r}, so a list of pairs can't name them.")
    images = snapshot.vectors.embeddings(np.array(list(slots.values())))[1]
    rows = connected_pairs(TwoLevelIndex().adopt(images).comparable(images)[0], k, snapshot.vectors.l1)
    found = [pair for a, b in rows.tolist() for pair in product(files[a], files[b])]
    return sorted((min(pair), max(pair)) for pair in found)


def _checked(path: str) -> str:
    """Readers split a line at white space, and skip one that starts with #."""
    name = Path(path).as_posix()
    if len(name.split()) != 1 or name != name.strip() or name.startswith("#") or not name.isprintable():
        raise PictierError(
            f"A list of pairs can't hold the name {name!r}. COLMAP and hloc take only printable text, "
            "with no spaces and no # at its start. Rename the file or its folder, and run pictier sync."
        )
    return name
