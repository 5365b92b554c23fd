"""Published data sets, each in its own layout: digits, Fashion-MNIST, Caltech Leaves and FGComp 2013."""

import gzip
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from pictier.pipeline.datasets.folders.archive_names import top_folder
from pictier.pipeline.datasets.folders.scanning import data_folder
from pictier.pipeline.datasets.item import Item
from pictier.pipeline.datasets.tables.table_reader import read_text
from pictier.pipeline.runtime.cached_arrays import cached_arrays
from pictier.pipeline.runtime.filesystem import entries, is_file, open_file
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract import Box

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
_FASHION_CLASSES = (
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
_FASHION_FILES = (
    "Fashion-MNIST's train- and t10k-images-idx3-ubyte and -labels-idx1-ubyte, gzipped or not "
    f"(`apt-get install dataset-fashion-mnist` puts them in {DEBIAN_FOLDER})"
)

# The set has no label file. These ranges are model-labelled, and their sizes equal the paper's.
_SPECIES = {"A": range(1, 67), "B": range(67, 127), "C": range(127, 187)}
_LEAVES_FILES = "image_0001.jpg to image_0186.jpg of Caltech Leaves 1999 (leaves.tar)"

_DOMAINS = {"1": "aircraft", "2": "birds", "3": "cars", "4": "dogs", "5": "shoes"}
_TRAIN, _TEST, _TEST_WITHOUT_BOXES = "train_annos.txt", "test_annos_track1.txt", "test_annos_track2.txt"
_CLASS_NAMES = "class_meta.txt"
_BOX = ("xmin", "xmax", "ymin", "ymax")
_COLUMNS = {
    _TRAIN: ("image_index", "rel_path", "domain_index", "class", *_BOX),
    _TEST: ("image_index", "rel_path", "domain_index", *_BOX),
    _TEST_WITHOUT_BOXES: ("image_index", "rel_path", "domain_index"),
}
_FGCOMP_FILES = f"FGComp2013's {_TRAIN} and {_TEST}, beside train_images/ and test_images/"


class Digits:
    """scikit-learn's 1,797 handwritten digits, which need no download."""

    def items(self) -> list[Item]:
        # Importing scikit-learn would take a third of a sweep whose rows are all logged already.
        images, digits = cached_arrays(["scikit-learn's digits"], _load_digits)
        return [Item(f"{row:04d}", images[row], str(digit)) for row, digit in enumerate(digits)]


def _load_digits() -> tuple[Array, Array]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return np.rint(digits.images * (255 / 16)).astype(np.uint8), digits.target


class FashionMnist:
    """Zalando Research's Fashion-MNIST, from its four idx files."""

    def __init__(self, root: str | Path | None = DEBIAN_FOLDER) -> None:
        self.root = root

    def items(self) -> list[Item]:
        root = top_folder(data_folder(self.root, _FASHION_FILES))
        items = []
        for split, prefix in (("train", "train"), ("test", "t10k")):
            images = _read_idx(root / f"{prefix}-images-idx3-ubyte", axes=3)
            labels = _read_idx(root / f"{prefix}-labels-idx1-ubyte", axes=1)
            if len(images) != len(labels) or labels.max(initial=0) >= len(_FASHION_CLASSES):
                raise PictierError(f"The {prefix} labels in {root} do not fit the images. Fetch both again.")
            items += [
                Item(f"{split}/{row:05d}", images[row], _FASHION_CLASSES[label], split)
                for row, label in enumerate(labels.tolist())
            ]
        return items


def _read_idx(path: Path, axes: int) -> Array:
    """The format: bytes 0, 0, 8 (for uint8) and the number of axes; big-endian sizes; the values."""
    zipped = path.with_name(f"{path.name}.gz")
    file = path if is_file(path) else zipped
    if not is_file(file):
        raise PictierError(f"{path.name} is not in {path.parent}. That folder should hold {_FASHION_FILES}.")
    try:
        with open_file(file) as opened:
            content = gzip.decompress(opened.read()) if file == zipped else opened.read()
        if content[:4] != bytes([0, 0, 8, axes]):
            raise ValueError("not an idx file")
        shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise PictierError(f"{file} can't be read ({error}). Fetch it again.") from error


class Leaves:
    """Caltech Leaves 1999, photographed by Markus Weber: the edge-VLAD paper's data set."""

    def __init__(self, root: str | Path | None) -> None:
        self.root = root

    def items(self) -> list[Item]:
        root = top_folder(data_folder(self.root, _LEAVES_FILES))
        labels = {f"image_{n:04d}.jpg": label for label, numbers in _SPECIES.items() for n in numbers}
        files = {name.lower(): root / name for name in sorted(e.name for e in entries(root) if e.is_file())}
        items = [Item(files[name].name, files[name], labels[name]) for name in labels if name in files]
        if not items:
            raise PictierError(f"{root} holds none of the Leaves images. Put {_LEAVES_FILES} directly in it.")
        self.notes = []
        if missing := [name for name in labels if name not in files]:
            self.notes.append(f"Missing {len(missing)} of the {len(labels)} images, from {missing[0]} on.")
        return items


class FgComp2013:
    """The Fine-Grained Challenge 2013, by domain as in the two-level paper, or by its 569 classes.

    It lists the annotated images that are present. With `crop`, each is cut to its bounding box.
    `label_depth` 2 labels them by class. The test images are then left out, as no file has their classes.
    """

    def __init__(self, root: str | Path | None, crop: bool = False, label_depth: Literal[1, 2] = 1) -> None:
        self.root = root
        self.crop = crop
        self.label_depth = label_depth

    def items(self) -> list[Item]:
        root = top_folder(data_folder(self.root, _FGCOMP_FILES))
        annotated = read_annotations(root, self.crop, self.label_depth)
        items = [item for item in annotated if is_file(root / item.name)]
        splits = {item.split for item in items}
        if "train" not in splits:
            example = next((f", such as {item.name}" for item in annotated), "")
            raise PictierError(
                f"{root} holds none of the images that {_TRAIN} lists{example}. "
                "Unpack train_images/ and test_images/ there."
            )
        listed, found = (
            Counter((item.label_path[0], item.split) for item in some) for some in (annotated, items)
        )
        missing = listed - found
        self.notes = []
        for domain in sorted({str(label) for label, _ in missing}):
            counts = [
                f"{missing[domain, split]:,} of {listed[domain, split]:,} {split}"
                for split in ("train", "test")
                if missing[domain, split]
            ]
            self.notes.append(f"Images of {domain} are missing: {' and '.join(counts)} images.")
        if "test" not in splits and self.label_depth == 1:
            self.notes.append("There are no test images, so the test split is drawn from the training ones.")
        return items


def read_annotations(root: Path, crop: bool = False, label_depth: int = 1) -> list[Item]:
    """An item for every annotated image, whether or not its file is there."""
    if not is_file(root / _TRAIN):
        raise PictierError(f"{_TRAIN} is not in {root}. That folder should hold {_FGCOMP_FILES}.")
    test_file = next((name for name in (_TEST, _TEST_WITHOUT_BOXES) if is_file(root / name)), None)
    test_file, classes = (None, _class_names(root)) if label_depth == 2 else (test_file, {})
    if crop and test_file == _TEST_WITHOUT_BOXES:
        raise PictierError(f"dataset.crop needs the test images' boxes. Put {_TEST} in {root}.")
    domains = _DOMAINS
    if is_file(meta := root / "domain_meta.txt"):
        rows = _rows(meta, ("domain_name", "domain_index"))
        domains = {row["domain_index"]: row["domain_name"] for _, row in rows}

    items: dict[str, Item] = {}
    for split, file in (("train", _TRAIN), ("test", test_file)):
        for line, row in _rows(root / file, _COLUMNS[file]) if file else ():
            name, domain = row["rel_path"], row["domain_index"]
            if domain not in domains:
                raise PictierError(f"{root}/{file}, line {line}: there is no domain {domain!r}.")
            if name in items:
                raise PictierError(f"{root}/{file}, line {line}: {name} is listed a second time.")
            try:
                box = _box(*(int(row[side]) for side in _BOX)) if crop else None
            except ValueError as error:
                raise PictierError(f"{root}/{file}, line {line}: the box is not 4 whole numbers.") from error
            labels: tuple[str, ...] = (domains[domain],)
            if label_depth == 2:
                if row["class"] not in classes:
                    raise PictierError(f"{root}/{file}, line {line}: there is no class {row['class']!r}.")
                labels += (classes[row["class"]],)
            items[name] = Item(name, root / name, labels[-1], split, box=box, label_path=labels)
    return list(items.values())


def _class_names(root: Path) -> dict[str, str]:
    """By number. A name may hold commas, and two classes of one name get their numbers too."""
    if not is_file(meta := root / _CLASS_NAMES):
        raise PictierError(f"dataset.label_depth=2 needs the classes' names. Put {_CLASS_NAMES} in {root}.")
    lines = (line.partition(",") for line in read_text(meta).splitlines() if line.strip())
    names = {number.strip(): rest.rpartition(",")[0].strip() for number, _, rest in lines}
    counts = Counter(names.values())
    return {
        number: name if name and counts[name] == 1 else f"{name} {number}" for number, name in names.items()
    }


def _box(xmin: int, xmax: int, ymin: int, ymax: int) -> Box:
    """Annotations count from 1 and include both ends."""
    return max(xmin - 1, 0), max(ymin - 1, 0), xmax, ymax


def _rows(file: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(read_text(file).splitlines(), start=1):
        if not text.strip():
            continue
        cells = [cell.strip() for cell in text.split(",")]
        if len(cells) != len(columns):
            raise PictierError(f"{file}, line {line}: expected {','.join(columns)}, not {text[:80]!r}.")
        yield line, dict(zip(columns, cells, strict=True))
