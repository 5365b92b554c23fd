"""The labelled sets that categories are judged on: whole ones, and seeded subsets and mixtures of them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_data import DESCRIPTORS, Labelled

DOMAINS = ("aircraft", "birds", "cars", "dogs", "shoes")
AERIAL = ("ucmerced", "eurosat")
_DRAWN_FROM = ("birds", "dogs", "shoes", "ucmerced", "eurosat", "fashion", "five_domains")
_DRAWS = 36
_FEWEST_IMAGES = 100


class Case(NamedTuple):
    name: str
    descriptor: str
    load: Callable[[], Labelled]
    put_aside: bool = False  # no default is chosen on these


def whole_set(name: str, descriptor: str) -> Labelled:
    if name in DOMAINS or name in AERIAL:
        return (data.domain if name in DOMAINS else data.aerial)(name, descriptor)
    others = {"five_domains": data.five_domains, "leaves": data.leaves, "digits": data.digits}
    return (others | {"fashion": data.fashion_sample})[name](descriptor)


def whole_sets() -> Iterator[Case]:
    for descriptor in DESCRIPTORS:
        for name in ("five_domains", "leaves", *DOMAINS, *AERIAL, "fashion", "digits"):
            if (name, descriptor) not in [(AERIAL[0], "Fisher"), (AERIAL[1], "Fisher"), ("digits", "DINOv2")]:
                yield Case(name, descriptor, partial(whole_set, name, descriptor))


def drawn_sets() -> Iterator[Case]:
    """Every third draw is put aside. Each Fisher codebook is one set's, so those vectors are never mixed."""
    for seed in range(_DRAWS):
        random = np.random.default_rng(seed)
        sources = random.choice(_DRAWN_FROM, random.choice([1, 1, 2, 3]), replace=False).tolist()
        if "five_domains" in sources:  # its classes hold the others'
            sources = ["five_domains"]
        classes, uneven = round(3 * 40 ** random.random()), bool(seed % 2)
        name = f"{'+'.join(sources)} {seed}{', uneven' * uneven}"
        for descriptor in DESCRIPTORS:
            if descriptor != "Fisher" or set(sources) <= {*DOMAINS, "five_domains"} or sources == ["fashion"]:
                load = partial(_drawn, sources, descriptor, classes, uneven, seed)
                yield Case(name, descriptor, load, put_aside=seed % 3 == 2)


def _drawn(sources: list[str], descriptor: str, classes: int, uneven: bool, seed: int) -> Labelled:
    """About that many classes, and more if it takes more to reach 100 images."""
    random, sets = np.random.default_rng([seed, 1]), [whole_set(name, descriptor) for name in sources]
    offsets = np.cumsum([0, *(each.truth.max() + 1 for each in sets)])
    pool = Labelled(
        np.vstack([each.x for each in sets]),
        np.concatenate([each.truth + offset for each, offset in zip(sets, offsets, strict=False)]),
    )
    most, rows = int(random.choice([20, 40, 100, 200])), []
    for taken, label in enumerate(random.permutation(offsets[-1])):
        if taken >= classes and len(rows) >= _FEWEST_IMAGES:
            break
        members = random.permutation(np.flatnonzero(pool.truth == label))
        size = max(most, -(-_FEWEST_IMAGES // offsets[-1]) * (3 if uneven else 1))
        rows += members[: max(5, round(min(size, len(members)) * 8 ** -(random.random() * uneven)))].tolist()
    drawn = pool.rows(np.array(rows))
    return Labelled(drawn.x, np.unique(drawn.truth, return_inverse=True)[1])
