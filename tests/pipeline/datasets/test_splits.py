from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pictier.pipeline.datasets import Item, make_split, seeded_order, subset
from pictier.stages.errors import PictierError, SettingTooLarge

SEEDS = st.integers(0, 10_000)


def make_items(sizes, split=None):
    return [
        Item(f"{split}/{label}/{i}.png", Path(), label, split) for label, n in sizes.items() for i in range(n)
    ]


def grouped_items(seed, size=300, groups=40):
    """Groups of uneven size, most of whose images share a class."""
    rng = np.random.default_rng(seed)
    members = (rng.random(size) ** 1.5 * groups).astype(int)
    labels = np.where(rng.random(size) < 0.8, members % 3, rng.integers(0, 3, size))
    return [Item(f"{i}.png", Path(), str(labels[i]), group=f"scan.{members[i]}") for i in range(size)]


def counts(items, rows=None):
    return Counter(item.label for item in (items if rows is None else [items[row] for row in rows]))


def groups(items, rows):
    return {items[row].group for row in rows}


def test_the_order_depends_on_seed_and_purpose_but_not_on_suffix_or_other_names():
    names = [f"v1.0/{i}.png" for i in range(50)]
    order = seeded_order(names, 0, "a").tolist()
    assert sorted(order) == list(range(50)) != order
    assert order != seeded_order(names, 1, "a").tolist()
    assert order != seeded_order(names, 0, "b").tolist()
    assert order == seeded_order([name.replace("png", "tif") for name in names], 0, "a").tolist()
    assert order == [row for row in seeded_order([*names, "new.png"], 0, "a") if row != 50]


def test_each_class_is_split_63_37_and_a_fifth_of_training_validates():
    items = make_items({"a": 100, "b": 27, "three": 3, "two": 2, "one": 1, None: 10})
    train, validation, test = make_split(items, seed=0)
    assert counts(items, test) == {"a": 37, "b": 10, "three": 1, "two": 1}
    assert counts(items, validation) == {"a": 13, "b": 3, "three": 1}
    assert sorted([*train, *test]) == list(range(len(items)))
    assert set(validation) < set(train)
    assert all((np.diff(rows) > 0).all() for rows in (train, validation, test))
    assert set(test) != set(make_split(items, seed=1).test)


@given(seed=SEEDS)
def test_one_more_image_moves_at_most_one_other(seed):
    items = make_items({"a": 30, "b": 30})
    before, after = (set(make_split(some, seed).test) for some in (items[:-1], items))
    assert len((before ^ after) - {59}) <= 1


@pytest.mark.parametrize(
    ("items", "options"),
    [
        (make_items({None: 4}), {"folds": 2}),
        (make_items({"a": 1, "b": 1}), {}),
        (make_items({"a": 5}), {"leave_one_out": True}),
        (make_items({"a": 5}), {"test_share": 0, "validation_share": 0}),
    ],
)
def test_nothing_is_held_out(items, options):
    assert [part.tolist() for part in make_split(items, 0, **options)] == [list(range(len(items))), [], []]


@given(seed=SEEDS)
def test_groups_stay_whole_and_classes_near_their_share(seed):
    items = grouped_items(seed)
    train, validation, test = make_split(items, seed)
    assert not groups(items, train) & groups(items, test)
    assert not groups(items, np.setdiff1d(train, validation)) & groups(items, validation)
    for label, size in counts(items).items():
        assert counts(items, test)[label] / size == pytest.approx(0.37, abs=0.08)


@given(seed=SEEDS)
def test_lopsided_groups_still_give_a_test_and_keep_every_class(seed):
    sizes = {("a", "huge"): 90, ("a", "large"): 80, ("b", "only"): 5, (None, "large"): 2}
    items = [Item(f"{key}{i}", Path(), key[0], group=key[1]) for key, n in sizes.items() for i in range(n)]
    train, _, test = make_split(items, seed, test_share=0.1)
    assert (groups(items, train), groups(items, test)) == ({"huge", "only"}, {"large"})


@given(seed=SEEDS, folds=st.integers(2, 6))
def test_folds_partition_the_labelled_images_evenly(seed, folds):
    items = make_items({"a": 23, "b": 8, "c": 2, "d": 1, None: 3})
    tests = [make_split(items, seed, folds=folds, fold=fold).test for fold in range(folds)]
    assert sorted(np.concatenate(tests)) == list(range(34))
    assert np.ptp([len(test) for test in tests]) <= 1
    assert all(np.ptp([counts(items, test)[label] for test in tests]) <= 1 for label in "abcd")


@given(seed=SEEDS)
def test_folds_partition_the_groups(seed):
    items = grouped_items(seed)
    tests = [make_split(items, seed, folds=3, fold=fold, leave_one_out=True).test for fold in range(3)]
    assert sorted(np.concatenate(tests)) == list(range(300))
    assert sum(len(groups(items, test)) for test in tests) == len(groups(items, range(300)))
    assert all(80 <= len(test) <= 120 for test in tests)


def test_a_given_split_is_kept_and_what_it_lacks_is_drawn():
    train, test = make_items({"a": 10, "b": 10}, "train"), make_items({"a": 2, None: 1}, "test")
    assert [len(part) for part in make_split(train + test, 0)] == [20, 4, 3]
    assert [len(part) for part in make_split(train, 0)] == [12, 2, 8]
    split = make_split(train + test + make_items({"a": 1}, "validation"), 0)
    assert [part.tolist() for part in split] == [[*range(20), 23], [23], [20, 21, 22]]


@given(seed=SEEDS, shares=st.sampled_from([None, {"a": 0.5}]))
def test_test_labels_have_no_bearing_on_training(seed, shares):
    train, test = make_items({"a": 40, "b": 25, "c": 9}, "train"), make_items({"a": 20, "b": 20}, "test")
    relabelled = [replace(item, label="abz"[i % 3]) for i, item in enumerate(test)]
    outcomes = []
    for items in (subset(train + test, 40, shares, seed), subset(train + relabelled, 40, shares, seed)):
        outcomes.append([[items[row].name for row in part] for part in make_split(items, seed)[:2]])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (make_items({"a": 3}), {"test_share": 37}, "test_share=37"),
        (make_items({"a": 3}), {"folds": 4}, "folds=4.*3"),
        (make_items({"a": 3}), {"folds": 2, "fold": 2}, "Fold 2"),
        (make_items({"a": 3}, "train") + make_items({"a": 3}, "test"), {"folds": 2}, "split of its own"),
        (make_items({"a": 3}, "dev"), {}, "the split 'dev'"),
        (grouped_items(0, groups=1), {}, "No group can be held out"),
    ],
)
def test_impossible_splits_are_refused(items, options, message):
    with pytest.raises(PictierError, match=message):
        make_split(items, 0, **options)


def test_a_subset_is_stratified_within_each_split_and_keeps_the_order():
    items = make_items({"a": 150, "b": 50}, "train") + make_items({"a": 20, "b": 80}, "test")
    kept = subset(items, 30, None, 0)
    expected = {("train", "a"): 15, ("train", "b"): 5, ("test", "a"): 2, ("test", "b"): 8}
    assert Counter((item.split, item.label) for item in kept) == expected
    assert kept == [item for item in items if item in kept] != subset(items, 30, None, 1)
    assert subset(items, 1000, None, 0) == subset(items, None, None, 0) == items


@given(seed=SEEDS, size=st.integers(4, 105))
def test_subsets_are_nested_and_keep_every_class(seed, size):
    items = make_items({"a": 90, "b": 10, "c": 1, None: 5})
    smaller, larger = subset(items, size, None, seed), subset(items, size + 1, None, seed)
    assert (len(smaller), len(counts(smaller))) == (size, 4)
    assert set(smaller) < set(larger)


@pytest.mark.parametrize(
    ("size", "shares", "expected"),
    [
        (None, {"dogs": 0.6}, {"dogs": 60, "cars": 30, "7": 10}),
        (50, {"dogs": 0.6}, {"dogs": 30, "cars": 15, "7": 5}),
        (None, {"dogs": 0.33, "cars": 0.33, 7: 0.33}, {"dogs": 30, "cars": 30, "7": 30}),
        (None, {"dogs": 0.5, "cars": 0.5}, {"dogs": 60, "cars": 60}),
        (None, {"dogs": 0}, {"cars": 90, "7": 30}),
    ],
)
def test_shares(size, shares, expected):
    assert counts(subset(make_items({"dogs": 60, "cars": 90, "7": 30}), size, shares, 0)) == expected


@pytest.mark.parametrize(
    ("size", "shares", "message"),
    [
        (0, None, "subset=0"),
        (None, {"dog": 0.5}, "'dog' is not a class.*cars, dogs"),
        (None, {"dogs": 54}, "from 0 to 1, not 54"),
        (None, {"dogs": 0.7, "cars": 0.7}, "add up to 1.4"),
        (None, {"dogs": 0.2, "cars": 0.2}, "add up to 0.4"),
    ],
)
def test_impossible_subsets_are_refused(size, shares, message):
    with pytest.raises(PictierError, match=message):
        subset(make_items({"dogs": 60, "cars": 90}), size, shares, 0)


@given(seed=SEEDS)
def test_a_subset_too_large_for_its_shares_names_a_size_that_works(seed):
    a, b, c, d = np.random.default_rng(seed).integers(3, 60, 4)
    items = make_items({"a": a, "b": b}, "train") + make_items({"a": c, "b": d}, "test")
    with pytest.raises(SettingTooLarge) as caught:
        subset(items, 1000, {"a": 0.7}, seed)
    assert len(subset(items, caught.value.largest, {"a": 0.7}, seed)) == caught.value.largest
