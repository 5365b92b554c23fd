"""Caltech Leaves 1999, photographed by Markus Weber: the edge-VLAD paper's data set."""

from pathlib import Path

from pictier.pipeline.datasets.folders.scanning import data_folder
from pictier.pipeline.datasets.item import Item
from pictier.stages.errors import PictierError

# The set has no label file. These ranges are model-labelled, and their sizes equal the paper's.
_SPECIES = {"A": range(1, 67), "B": range(67, 127), "C": range(127, 187)}
_CONTENTS = "image_0001.jpg to image_0186.jpg of Caltech Leaves 1999 (leaves.tar, unpacked)"


class Leaves:
    def __init__(self, root: str | Path | None) -> None:
        self.root = root

    def items(self) -> list[Item]:
        root = data_folder(self.root, _CONTENTS)
        labels = {f"image_{n:04d}.jpg": label for label, numbers in _SPECIES.items() for n in numbers}
        files = {path.name.lower(): path for path in sorted(root.iterdir()) if path.is_file()}
        items = [Item(files[name].name, files[name], labels[name]) for name in labels if name in files]
        if not items:
            raise PictierError(f"{root} holds none of the Leaves images. Put {_CONTENTS} directly in it.")
        self.notes = []
        if missing := [name for name in labels if name not in files]:
            self.notes.append(f"Missing {len(missing)} of the {len(labels)} images, from {missing[0]} on.")
        return items
