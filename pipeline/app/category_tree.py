"""The categories as JSON: those of one tier as a list, and the children of one branch of their tree."""

from collections import defaultdict
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from pictier.pipeline.report.tier_tree import Branch, tier_tree
from pictier.stages.arrays import Ids
from pictier.stages.index.rules.tiers import Tiers

ROOT = ""  # the key of the branch that holds all
_MOST_NAMED = 3  # labels of a category, or names inside a branch
_SMALLEST_SHARE = 0.01  # of a label that is named

Json = dict[str, Any]


def key_of(branch: Branch) -> str:
    """How the page and its address name a branch."""
    return f"{branch.tier}.{branch.number}"


class CategoryTree:
    """`labels` has a code for each row of the `tiers`, which is a place in `label_texts`, or 0 for none."""

    def __init__(
        self, tiers: Tiers, names: dict[int, str], labels: Ids, label_texts: list[str | None]
    ) -> None:
        self.tiers, self._names, self._labels, self._label_texts = tiers, names, labels, label_texts
        self.root = tier_tree(tiers)
        self.branches = {key_of(branch): branch for branch in self.root.descendants()}
        self._described: dict[int, dict[int, Json]] = {}

    def relabelled(self, labels: Ids, label_texts: list[str | None]) -> Self:
        """A tree of the same categories."""
        tree = copy(self)
        tree._labels, tree._label_texts, tree._described = labels, label_texts, {}
        return tree

    def counts(self) -> list[int]:
        """Of each tier's categories."""
        return [int(np.count_nonzero(np.bincount(tier))) for tier in self.tiers.categories]

    def categories(self, tier: int) -> list[Json]:
        """The largest first. Those of the default tier have the keys of the branches `above` them."""
        found = list(self._by_number(tier).values())
        if tier != self.tiers.default:
            return found
        return [own | {"above": list(map(key_of, self._default(own["number"]).ancestors()))} for own in found]

    def children(self, key: str) -> list[Json]:
        """The largest first. A branch that has gone has none."""
        parent = self.root if key == ROOT else self.branches.get(key)
        return [
            self._by_number(branch.tier)[branch.number]
            | {"key": key_of(branch), "tier": branch.tier, "parts": len(branch.children)}
            | ({"names": self._names_inside[branch]} if branch in self._names_inside else {})
            for branch in (parent.children if parent else [])
        ]

    def _default(self, number: int) -> Branch:
        return self.branches[f"{self.tiers.default}.{number}"]

    @cached_property
    def _names_inside(self) -> dict[Branch, list[str]]:
        """For each branch above the default tier, the names of the largest named categories in it."""
        inside = defaultdict(list)
        for number, category in self._by_number(self.tiers.default).items():
            for branch in self._default(number).ancestors() if category["name"] else []:
                inside[branch].append(category["name"])
        return {branch: names[:_MOST_NAMED] for branch, names in inside.items()}

    def _by_number(self, tier: int) -> dict[int, Json]:
        if tier not in self._described:
            self._described[tier] = self._describe(tier)
        return self._described[tier]

    def _describe(self, tier: int) -> dict[int, Json]:
        own, texts = self.tiers.categories[tier].astype(np.int64), self._label_texts
        sizes, names = np.bincount(own), self._names if tier == self.tiers.default else {}
        found: dict[int, Json] = {
            number: {"number": number, "size": int(sizes[number]), "name": names.get(number), "labels": []}
            for number in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        }
        pairs, counts = np.unique((own * len(texts) + self._labels)[self._labels > 0], return_counts=True)
        for place in np.argsort(-counts, kind="stable").tolist():
            number, code = divmod(int(pairs[place]), len(texts))
            share, named = int(counts[place]) / found[number]["size"], found[number]["labels"]
            if share >= _SMALLEST_SHARE and len(named) < _MOST_NAMED:
                named.append([texts[code], round(share, 2)])
        return found
