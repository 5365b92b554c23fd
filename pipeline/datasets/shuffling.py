"""Seeded shuffles that hold still when images come and go."""

import posixpath
from collections.abc import Iterable, Sequence

import numpy as np
import xxhash

from pictier.stages.arrays import Ids


def seeded_order(names: Iterable[str], seed: int, purpose: str) -> Ids:
    """Rows of `names`, shuffled. Names count without their suffix, so a.tif sorts as a.png does."""
    return hash_order(map(without_suffix, names), seed, purpose)


def hash_order(keys: Iterable[str], seed: int, purpose: str) -> Ids:
    """Rows of `keys` by the hash of (seed, purpose, key), so one more key leaves the others in order."""
    hashes = (seeded_hash(key, seed, purpose) for key in keys)
    return np.argsort(np.fromiter(hashes, np.uint64), kind="stable").astype(np.int64)


def seeded_hash(key: str, seed: int, purpose: str) -> int:
    return xxhash.xxh64_intdigest(f"{seed}/{purpose}/{key}".encode(errors="surrogatepass"))


def without_suffix(name: str) -> str:
    return posixpath.splitext(name)[0]


def insertion_order(names: Sequence[str], order: str, seed: int) -> Ids:
    """Shuffled by default, since a folder sorted by class would leak its labels into the categories."""
    return seeded_order(names, seed, "insertion") if order == "shuffle" else np.arange(len(names))
