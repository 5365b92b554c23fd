"""The labelled sets of the category benchmark, described by the project's own stages and kept on disk."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH
from benchmarks.vectors import fashion_gist
from pictier.pipeline.datasets import Digits, FashionMnist, Folder, Item, Leaves, make_split
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.extract import LOADER_VERSION, Gist, load_image
from pictier.stages.extract.dinov2 import Dinov2

DESCRIPTORS = {"GIST": Gist, "DINOv2": Dinov2}
_IMAGES_AT_ONCE = 64


class Labelled(NamedTuple):
    x: Vectors
    truth: Ids

    def rows(self, which: Array) -> "Labelled":
        return Labelled(self.x[which], self.truth[which])


def _codes(names: Sequence[str | None]) -> Ids:
    return np.unique(np.array(names), return_inverse=True)[1]


def _described(name: str, items: Sequence[Item], descriptor_name: str) -> Labelled:
    descriptor = DESCRIPTORS[descriptor_name]()
    path = SCRATCH / "categories" / f"{name}-{descriptor_name}-{LOADER_VERSION}-{descriptor.version}.npy"
    if not path.exists():
        batches = (items[start : start + _IMAGES_AT_ONCE] for start in range(0, len(items), _IMAGES_AT_ONCE))
        x = [
            descriptor.transform([load_image(item.source, min_side=descriptor.min_side) for item in batch])
            for batch in batches
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, np.vstack(x))
        partial.replace(path)
    return Labelled(np.load(path), _codes([item.label for item in items]))


@cache
def _photos() -> list[Item]:
    return Folder(DATA / "five_domains").items()


@cache
def five_domains(descriptor: str) -> Labelled:
    return _described("five_domains", _photos(), descriptor)


def five_domains_split(descriptor: str, seed: int) -> tuple[Labelled, Labelled]:
    """The experiments' training and test images."""
    split = make_split(_photos(), seed)
    return five_domains(descriptor).rows(split.train), five_domains(descriptor).rows(split.test)


def in_domain(name: str) -> Array:
    return np.array([item.label == name for item in _photos()])


def domain(name: str, descriptor: str) -> Labelled:
    """One of five_domains, by fine class."""
    classes = [item.name.split("/")[1] for item in _photos() if item.label == name]
    return Labelled(five_domains(descriptor).x[in_domain(name)], _codes(classes))


def leaves(descriptor: str) -> Labelled:
    return _described("leaves", Leaves(DATA / "leaves").items(), descriptor)


def digits() -> Labelled:
    return _described("digits", Digits().items(), "GIST")


@cache
def fashion() -> Labelled:
    return Labelled(fashion_gist(), _codes([item.label for item in FashionMnist(FASHION_MNIST).items()]))
