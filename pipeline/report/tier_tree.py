"""The tiers as a tree, for the app and for a sweep's page, and the images that stand for each branch."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pictier.pipeline.report.best_setting import Gallery
from pictier.pipeline.report.category_samples import names_of
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.explore.representatives import most_typical_first
from pictier.stages.index.rules.tiers import Tiers

_COMPARED_FOR_EACH = 250  # vectors read for each typical image, so that a large branch costs no more
_IMAGES_A_BRANCH = 4  # on a sweep's page
_MOST_CHILDREN = 60  # of one branch on a sweep's page


@dataclass(eq=False)
class Branch:
    """A category, together with its repeats: the categories of other tiers that have the same members.

    It has the default tier's number if it is in that tier, and otherwise that of the coarsest.
    """

    tier: int
    number: int
    size: int
    parent: "Branch | None" = field(default=None, repr=False)
    children: list["Branch"] = field(default_factory=list)  # the largest first; none if it is never divided

    def descendants(self) -> Iterator["Branch"]:
        """Its children, then all of theirs, and so on."""
        level = self.children
        while level:
            yield from level
            level = [child for branch in level for child in branch.children]

    def ancestors(self) -> list["Branch"]:
        """From the top down, without the root."""
        return [*self.parent.ancestors(), self.parent] if self.parent and self.parent.parent else []

    def members(self, tiers: Tiers) -> Ids:
        return np.flatnonzero(tiers.categories[self.tier] == self.number)


def tier_tree(tiers: Tiers) -> Branch:
    """The root, whose children are the coarsest tier. Others' are in the first tier that divides them."""
    finest = tiers.categories[-1]
    counts = np.bincount(finest)
    examples = np.zeros(len(counts), np.int64)
    examples[finest] = np.arange(len(finest))
    # As the tiers nest, one member of each of the finest categories tells the whole shape.
    paths, counts = tiers.categories[:, examples[counts > 0]], counts[counts > 0]
    root = Branch(-1, 0, len(finest))
    holders = [root] * len(counts)
    for tier, path in enumerate(paths):
        numbers, firsts, places = np.unique(path, return_index=True, return_inverse=True)
        sizes, branches = np.bincount(places, counts).astype(int), {}
        for place in np.argsort(-sizes, kind="stable").tolist():
            branch, number, size = holders[firsts[place]], int(numbers[place]), int(sizes[place])
            if branch is root or size < branch.size:
                parent, branch = branch, Branch(tier, number, size, branch)
                parent.children.append(branch)
            elif tier == tiers.default:
                branch.tier, branch.number = tier, number
            branches[place] = branch
        holders = [branches[place] for place in places.tolist()]
    return root


def typical_members(
    branch: Branch, tiers: Tiers, vectors_of: Callable[[Ids], Vectors], count: int
) -> list[int]:
    """Up to `count` rows that stand for a branch. Its children share them out in proportion to their sizes.

    Those nearest to the mean of a broad category would all be of one kind, and hide what else it holds.
    """
    if count == 1 or not branch.children:
        members = branch.members(tiers)
        sample = members[:: -(-len(members) // (count * _COMPARED_FOR_EACH))]
        return list(most_typical_first(vectors_of, sample)[:count].tolist())
    # Sainte-Laguë's method: a child's next turn comes the sooner, the larger it is and the fewer it has had.
    turns = [(child, turn) for child in branch.children[:count] for turn in range(min(count, child.size))]
    turns = sorted(turns, key=lambda own: (own[1] + 0.5) / own[0].size)[:count]
    shares = Counter(child for child, _ in turns)
    found = {child: typical_members(child, tiers, vectors_of, share) for child, share in shares.items()}
    return [found[child][turn] for child, turn in turns]


class ShownBranch(NamedTuple):
    rows: list[int]  # of the gallery
    names: list[tuple[str, float]]


class TreeSample(NamedTuple):
    """What a sweep's page has room for. A branch that is shown has at least one image."""

    counts: list[int]  # of each tier's categories
    default: int
    root: Branch
    shown: dict[Branch, ShownBranch]

    @property
    def rows(self) -> list[int]:
        return [row for branch in self.shown.values() for row in branch.rows]


def sample_tree(gallery: Gallery, most_branches: int, most_images: int) -> TreeSample | None:
    """The coarsest branches, with one image each and more for the largest. None for a single tier."""
    tiers = gallery.tiers
    if len(tiers.categories) == 1:
        return None
    root = tier_tree(tiers)
    kept = dict.fromkeys(root.children[:_MOST_CHILDREN])
    for branch in root.descendants():
        children = branch.children[:_MOST_CHILDREN]
        if branch in kept and len(kept) + len(children) <= most_branches:
            kept |= dict.fromkeys(children)
    shown, spare = {}, max(most_images - len(kept), 0)
    for branch in sorted(kept, key=lambda branch: -branch.size):
        rows = typical_members(
            branch, tiers, gallery.x_category.__getitem__, min(_IMAGES_A_BRANCH, 1 + spare)
        )
        spare -= len(rows) - 1
        names = names_of([gallery.pictures[row] for row in branch.members(tiers)])
        shown[branch] = ShownBranch(rows, names)
    return TreeSample([len(np.unique(tier)) for tier in tiers.categories], tiers.default, root, shown)
