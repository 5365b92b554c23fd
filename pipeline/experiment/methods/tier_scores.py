"""Each tier's scores, against the labels at each depth."""

from collections.abc import Sequence
from typing import Any

from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.item import label_codes
from pictier.stages.arrays import Ids
from pictier.stages.evaluate import clustering_scores
from pictier.stages.index.rules.tiers import Tiers

TIER_SCORES = ("ari", "nmi", "clustering_f")
_DEEPEST = 3


def tier_scores(tiers: Tiers, items: Sequence[Item]) -> list[dict[str, Any]]:
    """A line for each tier and label depth. The depth is None where the labels have only one."""
    depths = _labels_by_depth(items)
    lines = []
    for tier, categories in enumerate(tiers.categories):
        for depth, truth in depths.items():
            scores = clustering_scores(truth, categories)
            about = {"tier": tier, "default": tier == tiers.default, "categories": int(categories.max()) + 1}
            lines.append(
                about | {"label_depth": depth} | {n: round(scores[n], 4) for n in TIER_SCORES if n in scores}
            )
    return lines


def _labels_by_depth(items: Sequence[Item]) -> dict[int | None, Ids]:
    """A depth counts if most images have a label there, and those are not all one."""
    depths: dict[int | None, Ids] = {}
    for depth in range(1, _DEEPEST + 1):
        paths = (item.label_path for item in items)
        classes, codes = label_codes([path[depth - 1] if len(path) >= depth else None for path in paths])
        if len(classes) > 1 and (codes >= 0).mean() > 0.5:
            depths[depth] = codes
    return depths if len(depths) > 1 else {None: label_codes([item.label for item in items])[1]}
