"""`pick`: chooses a diverse subset with no duplicates, as the images to label first."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.audit.duplicate_scan import DuplicateScan
from pictier.pipeline.collection.audit.duplicate_sets import Version, leak_groups, versions
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.cached_arrays import cached_arrays
from pictier.pipeline.runtime.console import counted, say
from pictier.stages.explore.representatives import REPRESENTATIVES_VERSION, representatives
from pictier.stages.index.embeddings import comparable
from pictier.stages.index.grouping import blended

_MOST_CLUSTERED = 30_000  # bounds the pictures that are chosen from, unless more are asked for


class Pick(NamedTuple):
    """One image that `Collection.pick` chose.

    Attributes
    ----------
    path : str
        The file's absolute path or URL.
    why : str
        The reason for choosing it, in words.

    Examples
    --------
    >>> collection.pick(3)[0]
    Pick(path='...jpg', why='...')
    """

    path: str
    why: str


def picks(
    snapshot: Snapshot, scan: DuplicateScan, count: int, tell: Callable[[str], object] = say
) -> list[tuple[FileRow, Pick]]:
    """Up to `count` files that represent the collection. Those that a person has labelled count as chosen."""

    def is_labelled(members: list[Version]) -> bool:
        return any(label_of(v.file, scan.pictures[v.picture].picture)[1] == "user" for v in members)

    copy_sets = [
        kept
        for copies in versions(scan)
        if (kept := [v for v in copies if not review_of(v.file).is_discarded])
    ]
    # By content, so that the files' names and order do not matter.
    copy_sets.sort(key=lambda copies: scan.pictures[copies[0].picture].picture.digest)
    # An image stands for its variants, unless they are of a fixed scene and so what the set is about.
    group_of = {file.id: number for number, group in enumerate(leak_groups(scan)) for file in group}
    groups = defaultdict(list)
    for copies in copy_sets:
        groups[group_of[copies[0].file.id]].append(copies)
    sets = [[version for copies in group for version in copies] for group in groups.values()]
    if not sets:
        return []
    pictures = [scan.pictures[copies[0].picture].picture for copies in sets]
    categories = np.array(list(map(snapshot.category_of, pictures)))
    is_known = np.array(list(map(is_labelled, sets)))
    firsts = np.unique(categories, return_index=True)[1]
    rows = np.union1d(np.arange(min(len(sets), max(_MOST_CLUSTERED, 2 * count))), firsts)
    (pair,) = comparable(
        snapshot.state.reaches, snapshot.vectors.embeddings(np.array([pictures[r].slot for r in rows]))[1]
    )
    x = blended(*pair, snapshot.state.settings.index.blend)
    inputs = np.asarray(x), categories[rows], count, is_known[rows]
    (found,) = cached_arrays(
        ["picks", REPRESENTATIVES_VERSION, *inputs], lambda: [np.array(representatives(*inputs))]
    )

    covered = {*categories[is_known], *(categories[rows[row]] for row, _ in found)}
    if len(covered) < len(firsts):
        tell(f"These cover {len(covered):,} of the {len(firsts):,} categories. Pick more to cover all.")
    picked = []
    for row, share in found.tolist():
        file, like = sets[rows[row]][0].file, counted(round(share * len(sets) / len(rows)), "image")
        picked.append((file, Pick(file.path, f"stands for {like}, in category {categories[rows[row]]}")))
    picked_ids = {file.id for file, _ in picked}
    rest = [
        copies[0].file
        for copies in copy_sets
        if copies[0].file.id not in picked_ids and not is_labelled(copies)
    ]
    picked += [(file, Pick(file.path, "a variant of another image")) for file in rest[: count - len(picked)]]
    if len(picked) < count:
        tell(
            "Copies and images that you have labelled are never picked, which leaves only "
            f"{counted(len(picked), 'image')}."
        )
    return picked
