"""`pick`: a varied subset with no copies, to label first."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.descriptions import comparable
from pictier.pipeline.collection.findings.duplicates import Version, leak_groups, versions
from pictier.pipeline.collection.findings.surveying import Survey
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.console import counted, say
from pictier.stages.explore.picking import representatives
from pictier.stages.index.blending import blended

_MOST_CLUSTERED = 30_000


class Pick(NamedTuple):
    path: str
    why: str


def picks(
    contents: Snapshot, survey: Survey, count: int, tell: Callable[[str], object] = say
) -> list[tuple[FileRow, Pick]]:
    def is_labelled(members: list[Version]) -> bool:
        return any(label_of(v.file, survey.pictures[v.picture].picture)[1] == "user" for v in members)

    pictured = [
        kept for own in versions(survey) if (kept := [v for v in own if not review_of(v.file).is_discarded])
    ]
    # By content, so that the files' names and order do not matter.
    pictured.sort(key=lambda own: survey.pictures[own[0].picture].picture.digest)
    # An image stands for its variants, unless they are of a fixed scene and so what the set is about.
    group_of = {file.id: number for number, group in enumerate(leak_groups(survey)) for file in group}
    groups = defaultdict(list)
    for own in pictured:
        groups[group_of[own[0].file.id]].append(own)
    sets = [[version for own in group for version in own] for group in groups.values()]
    if not sets:
        return []
    pictures = [survey.pictures[own[0].picture].picture for own in sets]
    categories = np.array(list(map(contents.category_of, pictures)))
    is_known = np.array(list(map(is_labelled, sets)))
    firsts = np.unique(categories, return_index=True)[1]
    rows = np.union1d(np.arange(min(len(sets), max(_MOST_CLUSTERED, 2 * count))), firsts)
    (pair,) = comparable(
        contents.state.reaches, contents.descriptions(np.array([pictures[r].slot for r in rows]))[1]
    )
    x = blended(*pair, contents.state.settings.index.blend)
    found = representatives(np.asarray(x), categories[rows], count, is_known[rows])

    covered = {*categories[is_known], *(categories[rows[row]] for row, _ in found)}
    if len(covered) < len(firsts):
        tell(f"These cover {len(covered):,} of the {len(firsts):,} categories. Pick more to cover all.")
    picked = []
    for row, share in found:
        file, like = sets[rows[row]][0].file, counted(round(share * len(sets) / len(rows)), "image")
        picked.append((file, Pick(file.path, f"stands for {like}, in category {categories[rows[row]]}")))
    offered = {file.id for file, _ in picked}
    rest = [own[0].file for own in pictured if own[0].file.id not in offered and not is_labelled(own)]
    picked += [(file, Pick(file.path, "a variant of another image")) for file in rest[: count - len(picked)]]
    if len(picked) < count:
        tell(f"Without copies and those that you labelled, that leaves only {counted(len(picked), 'image')}.")
    return picked
