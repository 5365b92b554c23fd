"""Which images must share a split. Experiments and exported manifests both ask here."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Ids, component_labels

# A scene with fewer pictures in a class is a photo and its edits, even in a class that has nothing else.
_FEWEST_OF_A_FIXED_SCENE = 5


def split_groups(labels: Sequence[str | None], copies: Ids, variants: Ids) -> Ids:
    """(N,) numbers that are equal for the images that must share a split, from (M, 2) pairs of rows.

    Any chain of copies and variants could leak, so it is one group. The exception is a fixed scene, such
    as parts on a rig or receipts of one layout, which shows in most pictures of a class or of the whole
    set. There the scene is what all examples have in common, and no split could hold it out, so only true
    copies stay together.
    """
    copies, variants = (np.asarray(pairs, np.int64).reshape(-1, 2) for pairs in (copies, variants))
    pictures, scenes = (
        component_labels(len(labels), pairs) for pairs in (copies, np.vstack([copies, variants]))
    )
    # Copies count once, so that leaving them out of a set does not change its groups.
    fixed = _fixed_scenes(set(zip(pictures.tolist(), scenes.tolist(), labels, strict=True)))
    fixed |= _fixed_scenes({(*ids, None) for ids in zip(pictures.tolist(), scenes.tolist(), strict=True)})
    tying = variants[~np.isin(scenes[variants[:, 0]], list(fixed))]
    return component_labels(len(labels), np.vstack([copies, tying]))


def _fixed_scenes(pictures: set[tuple[int, int, str | None]]) -> set[int]:
    """Each picture comes with its scene and its class."""
    class_sizes = Counter(label for _, _, label in pictures)
    return {
        scene
        for (scene, label), count in Counter(picture[1:] for picture in pictures).items()
        if count >= _FEWEST_OF_A_FIXED_SCENE and 2 * count > class_sizes[label]
    }
