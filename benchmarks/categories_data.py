"""The labelled sets of the category benchmark, described by the project's own stages and kept on disk."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH
from benchmarks.vectors import fashion_gist
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.datasets import Digits, FashionMnist, Folder, Item, Leaves, make_split
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.model.level import Level
from pictier.pipeline.model.training import Training, fit_transform, read_images
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.extract import LOADER_VERSION, Loading

DESCRIPTORS = {
    "GIST": ["descriptor@category=gist"],
    "Fisher": ["descriptor@category=fisher"],
    "DINOv2": ["descriptor@category=dinov2"],
}

_OVERRIDES = DESCRIPTORS | {"SigLIP": ["descriptor@category=siglip"]}  # too slow for every set


class Labelled(NamedTuple):
    x: Vectors
    truth: Ids

    def rows(self, which: Array) -> "Labelled":
        return Labelled(self.x[which], self.truth[which])


def _codes(names: Sequence[str | None]) -> Ids:
    return np.unique(np.array(names), return_inverse=True)[1]


def _described(name: str, items: Sequence[Item], descriptor_name: str, seen: Array | None = None) -> Labelled:
    """Whatever is learned is learned without labels, from the whole set or from its `seen` images."""
    rows = np.arange(len(items)) if seen is None else np.flatnonzero(seen)
    name += "" if seen is None else f"-{fingerprint(rows)[:8]}"
    level = Level.from_settings(Command(_OVERRIDES[descriptor_name]).settings(), "category")
    path = SCRATCH / "categories" / f"{name}-{descriptor_name}-{LOADER_VERSION}-{level.key[:8]}.npy"
    if not path.exists():
        training = Training(read_images(Listing(items, [], []), Loading(), Runner()), rows, None, 0)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial := path.with_suffix(".partial.npy"), fit_transform(level, Runner(), training).vectors)
        partial.replace(path)
    return Labelled(np.load(path), _codes([item.label for item in items]))


@cache
def _photos() -> list[Item]:
    return Folder(DATA / "five_domains").items()


@cache
def five_domains(descriptor: str) -> Labelled:
    return _described("five_domains", _photos(), descriptor)


def five_domains_sample(descriptor: str, seen: Array | None = None) -> Labelled:
    return _described("five_domains-quarter", _photos()[::4], descriptor, seen)


def five_domains_split(descriptor: str, seed: int) -> tuple[Labelled, Labelled]:
    """The experiments' training and test images."""
    split = make_split(_photos(), seed)
    return five_domains(descriptor).rows(split.train), five_domains(descriptor).rows(split.test)


def in_domain(name: str) -> Array:
    return np.array([item.label == name for item in _photos()])


def domain(name: str, descriptor: str) -> Labelled:
    """One of five_domains, by fine class."""
    items = [item for item in _photos() if item.label == name]
    if descriptor in DESCRIPTORS:
        x = five_domains(descriptor).x[in_domain(name)]
    else:
        x = _described(name, items, descriptor).x
    return Labelled(x, _codes([item.name.split("/")[1] for item in items]))


def leaves(descriptor: str) -> Labelled:
    return _described("leaves", Leaves(DATA / "leaves").items(), descriptor)


def fine_classes(descriptor: str) -> Labelled:
    """All of five_domains, by its 422 fine classes."""
    return Labelled(five_domains(descriptor).x, _codes([item.name.rpartition("/")[0] for item in _photos()]))


def digits(descriptor: str) -> Labelled:
    return _described("digits", Digits().items(), descriptor)


def fashion_sample(descriptor: str) -> Labelled:
    return _described("fashion-2000", FashionMnist(FASHION_MNIST).items()[:2000], descriptor)


def aerial(name: str, descriptor: str) -> Labelled:
    """ucmerced or eurosat, which come as GIST and DINOv2 vectors alone."""
    with np.load(DATA / "vectors" / f"{name}.npz") as saved:
        return Labelled(saved[descriptor.lower()].astype(np.float32), _codes(saved["labels"].tolist()))


def vectors224(name: str, model: str) -> Labelled:
    """One of the five sets that come as DINOv2 and SigLIP vectors."""
    with np.load(DATA / "vectors224" / f"{name}.npz") as saved:
        return Labelled(saved[model.lower()].astype(np.float32), _codes(saved["labels"].tolist()))


def mixed(sets: Sequence[Labelled]) -> Labelled:
    offsets = np.cumsum([0, *(each.truth.max() + 1 for each in sets[:-1])])
    truths = [each.truth + offset for each, offset in zip(sets, offsets, strict=True)]
    return Labelled(np.vstack([each.x for each in sets]), np.concatenate(truths))


@cache
def fashion() -> Labelled:
    return Labelled(fashion_gist(), _codes([item.label for item in FashionMnist(FASHION_MNIST).items()]))
