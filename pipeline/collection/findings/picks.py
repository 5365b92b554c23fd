"""`pick`: a varied subset with no copies, to label first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.descriptions import comparable
from pictier.pipeline.collection.findings.duplicates import versions
from pictier.pipeline.collection.findings.surveying import Survey
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FileRow, label_of, review_of
from pictier.pipeline.runtime.console import counted, say
from pictier.stages.explore.picking import representatives
from pictier.stages.index.blending import blended

_MOST_CLUSTERED = 30_000


class Pick(NamedTuple):
    path: str
    why: str


def picks(
    contents: Contents, survey: Survey, count: int, tell: Callable[[str], object] = say
) -> list[tuple[FileRow, Pick]]:
    sets = [own for own in versions(survey) if not review_of(own[0].file).is_discarded]
    # By content, so that the files' names and order do not matter.
    sets.sort(key=lambda own: survey.pictures[own[0].picture].picture.digest)
    if not sets:
        return []
    pictures = [survey.pictures[own[0].picture].picture for own in sets]
    categories = np.array(list(map(contents.category_of, pictures)))
    is_known = np.array(
        [any(label_of(v.file, survey.pictures[v.picture].picture)[1] == "user" for v in own) for own in sets]
    )
    firsts = np.unique(categories, return_index=True)[1]
    rows = np.union1d(np.arange(min(len(sets), max(_MOST_CLUSTERED, 2 * count))), firsts)
    (pair,) = comparable(
        contents.state.reaches, contents.descriptions(np.array([pictures[r].slot for r in rows]))[1]
    )
    x = blended(*pair, contents.state.settings["index"].get("blend", 0))
    found = representatives(np.asarray(x), categories[rows], count, is_known[rows])

    covered = {*categories[is_known], *(categories[rows[row]] for row, _ in found)}
    if len(covered) < len(firsts):
        tell(f"These cover {len(covered):,} of the {len(firsts):,} categories. Pick more to cover all.")
    if len(found) < count:
        tell(f"Without copies and those that you labelled, that leaves only {counted(len(found), 'image')}.")
    picked = []
    for row, share in found:
        file, like = sets[rows[row]][0].file, counted(round(share * len(sets) / len(rows)), "image")
        picked.append((file, Pick(file.path, f"stands for {like}, in category {categories[rows[row]]}")))
    return picked
