import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import homogeneity_score

from pictier.pipeline.datasets import list_images
from pictier.stages.extract import Gist, load_image
from pictier.stages.index import GraphRule
from pictier.stages.index.rules.graph import graph_rule as graph

X, KINDS = make_blobs([200] * 5, n_features=24, random_state=0)
OLD = (KINDS < 3) & (np.arange(len(X)) < 600)


def added(old, labels, new, batch=None):
    x, labels = np.vstack([old, new]), np.asarray(labels)
    while len(labels) < len(x):
        labels = np.append(labels, GraphRule().extend(x[: len(labels) + (batch or len(new))], labels))
    return labels[len(old) :]


@pytest.mark.parametrize("stored", [60, 300, 950])
def test_more_of_the_same_joins_the_old_categories(stored):
    np.testing.assert_array_equal(added(X[:stored], KINDS[:stored] * 3, X[stored:]), KINDS[stored:] * 3)


@pytest.mark.parametrize("batch", [1, 8, None])
def test_new_kinds_get_new_numbers_in_any_size_of_batch(batch):
    new, kinds = X[~OLD][-120:], KINDS[~OLD][-120:]
    labels = added(X[OLD], KINDS[OLD] * 3, new, batch)
    np.testing.assert_array_equal(labels[kinds < 3], kinds[kinds < 3] * 3)
    assert labels[kinds >= 3].min() == 7
    assert labels.max() < (15 if batch else 9)
    assert homogeneity_score(kinds, labels) == pytest.approx(1)


def test_a_kind_that_is_near_but_keeps_to_itself_is_found_in_a_batch():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(500, 40))
    kind = 0.4 * rng.normal(size=(60, 40)) + 0.8
    assert added(old, np.zeros(500, int), kind[:1]).tolist() == [0]
    labels = added(old, np.zeros(500, int), np.vstack([kind, rng.normal(size=(100, 40))]))
    assert labels[:60].min() > 0
    assert np.count_nonzero(labels[60:]) <= 5


def test_copies_take_their_originals_categories_even_arbitrary_ones():
    labels = np.arange(200) % 7
    np.testing.assert_array_equal(added(X[:200], labels, X[:200]), labels)


def test_a_burst_of_a_known_kind_starts_nothing():
    burst = X[900] + np.random.default_rng(0).normal(0, 0.1, (40, 24))
    assert set(added(X[:300], KINDS[:300], burst)) == {KINDS[900]}


def test_twins_among_the_old_rows_do_not_make_every_new_row_far():
    old, labels = np.vstack([X[:200], X[:200] + 0.01]), np.tile(KINDS[:200], 2)
    np.testing.assert_array_equal(added(old, labels, X[200:300]), KINDS[200:300])


def test_one_more_row_builds_no_graph(monkeypatch):
    monkeypatch.setattr(graph, "neighbour_graph", None)
    monkeypatch.setattr(graph, "neighbours_within", None)
    assert added(X[:-1], KINDS[:-1], X[-1:]).tolist() == [KINDS[-1]]


def test_with_no_old_rows_it_fits_and_with_no_new_rows_it_does_nothing():
    np.testing.assert_array_equal(GraphRule().extend(X, KINDS[:0]), GraphRule().fit_predict(X))
    assert GraphRule(categories=5).extend(X, KINDS).tolist() == []


@given(st.integers(0, 10_000), st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 3, 1000]))
def test_new_numbers_count_up_whatever_the_order(seed, stored, more, values):
    rng = np.random.default_rng(seed)
    old, labels = rng.integers(values, size=(stored, 4)), rng.choice([2, 5, 9], stored)
    new = rng.integers(values, size=(more, 4)) + values * rng.choice([0, 0, 3, 50], (more, 1))
    found, order = added(old, labels, new), rng.permutation(more)
    assert set(found) - set(labels) == set(range(labels.max() + 1, found.max() + 1))
    np.testing.assert_array_equal(added(old, labels, new[order]), found[order])


def test_leaves_added_to_other_photos_get_categories_of_their_own(real_data):
    photos, leaves = (
        Gist().transform([load_image(path, min_side=Gist.min_side) for path in paths])
        for paths in (list_images(real_data / "five_domains")[::8], list_images(real_data / "leaves"))
    )
    labels = GraphRule().fit_predict(photos)
    found = added(photos, labels, leaves)
    assert np.mean(found > labels.max()) >= 0.9
    assert found.max() - labels.max() <= 10
