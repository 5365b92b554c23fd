from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pictier.stages.index.rules.cluster_matching import Pin, match_tiers
from pictier.stages.index.rules.tiers import Tiers


def carried(old, found, pins=None, named=()):
    """Each is a string with a digit for each image; a dot had no category."""
    old, found, pins = (
        np.array([int(c) if c != "." else -1 for c in text]) for text in (old, found, pins or "0" * len(old))
    )
    return "".join(map(str, match_tiers(Tiers.single(old), [5], Tiers.single(found), pins, named).labels))


def test_what_mostly_stays_keeps_its_number_and_the_rest_are_new():
    assert carried("0000111122", "1112000000") == "0005111111"
    assert carried("000000....", "0011220000") == "5566775555"


def test_a_named_category_is_neither_scattered_nor_swallowed():
    assert carried("000000", "001122", named=[0]) == "000000"
    assert carried("0011111", "0000000", named=[0]) == "0011111"
    assert carried("000011..", "11120011", named=[0]) == "00051100"


def test_later_images_follow_a_merge_but_not_one_moved_image():
    assert carried("000011..", "00112201", "22220000") == "00001100"
    assert carried("000011..", "00011111", "00010000") == "00001111"


def random_tiers(random, count):
    finest, tiers = random.integers(12, size=count), random.integers(1, 4)
    return Tiers(
        np.array([np.unique(finest // 2**n, return_inverse=True)[1] for n in range(tiers)][::-1]),
        random.integers(tiers),
    )


@given(st.integers(0, 10**6))
def test_tiers_nest_and_pins_and_names_hold(seed):
    random = np.random.default_rng(seed)
    old, found = random_tiers(random, 60), random_tiers(random, 60)
    old.categories[:, 50:] = -1
    pins = random.choice(3, 60, p=[0.8, 0.1, 0.1]) * (old.labels >= 0)
    new = match_tiers(old, [20] * len(old.categories), found, pins, [int(old.labels[0])])
    assert (new.labels == old.labels)[pins != Pin.NONE].all() and old.labels[0] in new.labels
    assert all(
        len(set(zip(coarse, fine, strict=True))) == len(set(fine))
        for coarse, fine in pairwise(new.categories)
    )
    assert new.categories.min() >= 0 and set(new.labels[new.labels < 20]) <= set(old.labels)

    again = match_tiers(found, [20] * len(found.categories), found, np.zeros(60), [])
    assert (again.categories == found.categories).all()
