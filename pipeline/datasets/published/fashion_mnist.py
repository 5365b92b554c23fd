"""Zalando Research's Fashion-MNIST, from its four idx files."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from pictier.pipeline.datasets.folders.scanning import data_folder
from pictier.pipeline.datasets.item import Item
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
_CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
_CONTENTS = (
    "Fashion-MNIST's train- and t10k-images-idx3-ubyte and -labels-idx1-ubyte, gzipped or not "
    f"(`apt-get install dataset-fashion-mnist` puts them in {DEBIAN_FOLDER})"
)


class FashionMnist:
    def __init__(self, root: str | Path | None = DEBIAN_FOLDER) -> None:
        self.root = root

    def items(self) -> list[Item]:
        root = data_folder(self.root, _CONTENTS)
        items = []
        for split, prefix in (("train", "train"), ("test", "t10k")):
            images = _read_idx(root / f"{prefix}-images-idx3-ubyte", axes=3)
            labels = _read_idx(root / f"{prefix}-labels-idx1-ubyte", axes=1)
            if len(images) != len(labels) or labels.max(initial=0) >= len(_CLASSES):
                raise PictierError(f"The {prefix} labels in {root} do not fit the images. Fetch both again.")
            items += [
                Item(f"{split}/{row:05d}", images[row], _CLASSES[label], split)
                for row, label in enumerate(labels.tolist())
            ]
        return items


def _read_idx(path: Path, axes: int) -> Array:
    """The format: bytes 0, 0, 8 (for uint8) and the number of axes; big-endian sizes; the values."""
    zipped = path.with_name(f"{path.name}.gz")
    file = path if path.is_file() else zipped
    if not file.is_file():
        raise PictierError(f"{path.name} is not in {path.parent}. That folder should hold {_CONTENTS}.")
    try:
        content = gzip.decompress(file.read_bytes()) if file == zipped else file.read_bytes()
        if content[:4] != bytes([0, 0, 8, axes]):
            raise ValueError("not an idx file")
        shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise PictierError(f"{file} can't be read ({error}). Fetch it again.") from error
