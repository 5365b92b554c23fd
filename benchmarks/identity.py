"""Whether a label follows an edit of its file, and never an unrelated photo that takes the file's name."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, SCRATCH, Row
from pictier.pipeline import Collection
from pictier.pipeline.collection.transactions import Storage
from tests.edits import EDITS, saved

_EACH_EDIT = 20
_SHOWN_BELOW = 0.9  # an edit is named if fewer of its labels stay


def label_following(photos: Path = DATA / "five_domains") -> Iterator[Row]:
    """Half of the files are edited. Each of the others is overwritten by another photo of its own class."""
    random, count = np.random.default_rng(0), _EACH_EDIT * len(EDITS)
    classes = [
        sorted(folder.glob("*.jpg")) for folder in sorted({path.parent for path in photos.rglob("*.jpg")})
    ]
    pairs = [own[n : n + 2] for own in classes for n in range(0, len(own) - 1, 2)]
    pairs = [pairs[row] for row in np.sort(random.permutation(len(pairs))[: 2 * count])]
    changes = random.permutation([*list(EDITS) * _EACH_EDIT, *["another photo"] * count])[: len(pairs)]
    shutil.rmtree(root := SCRATCH / "identity", ignore_errors=True)
    (root / "photos").mkdir(parents=True)
    paths = [Path(shutil.copy(first, root / f"photos/{n:04}.jpg")) for n, (first, _) in enumerate(pairs)]
    Collection.build(root / "photos", root / "new").label("mine", root / "photos")
    with Storage(shutil.copytree(root / "new", root / "upgraded")).changing() as snapshot:
        snapshot.catalogue.previews.replace_all([])
    for path, (first, other), change in zip(paths, pairs, changes, strict=True):
        if change in EDITS:
            saved(EDITS[change](Image.open(first).convert("RGB"), random)).save(path, quality=95)
        else:
            shutil.copy(other, path)

    totals = Counter(changes.tolist())
    for name, work in (("new", "with previews"), ("upgraded", "before an older collection's first sync")):
        (collection := Collection(root / name)).sync()
        labels = {member.path: member.label for member in collection.groups()}
        kept = Counter(str(own) for path, own in zip(paths, changes, strict=True) if labels[str(path)])
        jumped, edited = kept.pop("another photo", 0), totals.total() - totals["another photo"]
        weak = [
            f"{own} {kept[own] / totals[own]:.2f}" for own in EDITS if kept[own] < _SHOWN_BELOW * totals[own]
        ]
        yield Row(f"Labels that stay through an edit, {work}", "; ".join(weak), f"{kept.total()} of {edited}")
        yield Row(
            f"Labels that jump to another photo, {work}",
            "",
            f"{jumped} of {totals['another photo']}",
            "0",
            not jumped,
        )


PARTS = {"label_following": label_following}
