"""The labelled sets that categories are judged on: whole ones, and seeded subsets and mixtures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_data import DESCRIPTORS, Labelled

DOMAINS = ("aircraft", "birds", "cars", "dogs", "shoes")
AERIAL = ("ucmerced", "eurosat")
FIVE = ("cifar100", "dtd10", "ucmerced", "birds", "shoes")
FURTHER = ("dogs", "cars", "aircraft", "eurosat", "fashion", "leaves")  # by fine class, with DINOv2
PUT_ASIDE = ("dogs", "cars", "leaves")  # with SigLIP
_FEWEST_IMAGES = 100


class Case(NamedTuple):
    name: str
    descriptor: str
    load: Callable[[], Labelled]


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


def drawn(sets: Sequence[Labelled], seed: int) -> Labelled:
    """From 3 to 120 classes of up to three of the sets, and at least 100 images. Odd seeds are uneven."""
    random = np.random.default_rng(seed)
    pool = data.mixed([sets[n] for n in random.choice(len(sets), random.choice([1, 1, 2, 3]), replace=False)])
    classes, rows = round(3 * 40 ** random.random()), []
    for taken, label in enumerate(random.permutation(pool.truth.max() + 1)):
        if taken >= classes and len(rows) >= _FEWEST_IMAGES:
            break
        members = random.permutation(np.flatnonzero(pool.truth == label))
        rows += members[: max(5, round(len(members) * 5 ** -(random.random() * (seed % 2))))].tolist()
    own = pool.rows(np.array(rows))
    return Labelled(own.x, np.unique(own.truth, return_inverse=True)[1])
