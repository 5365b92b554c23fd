import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import ENGINES
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.index import GraphRule
from pictier.stages.index.engines.vectors import LazyVectors
from pictier.stages.index.rules.graph import knn_graph


def blobs(sizes, seed=0):
    return make_blobs(sizes, n_features=24, random_state=seed)


def with_bursts(x, length):
    repeated = np.repeat(x, length, axis=0)
    return repeated + np.random.default_rng(0).normal(0, 0.1, repeated.shape)


def count(labels):
    return len(np.unique(labels))


@pytest.mark.parametrize(
    "sizes",
    [[2, 2], [3, 3], [10] * 3, [400, 400], [60] * 5, [25] * 40, [900, 60, 40], [500, 20]],
    ids=lambda sizes: f"{len(sizes)} of up to {sizes[0]}",
)
def test_one_default_finds_few_many_and_uneven_classes(sizes):
    x, truth = blobs(sizes)
    assert adjusted_rand_score(truth, GraphRule().fit_predict(x)) == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_serves(engine):
    x, truth = blobs([50] * 4)
    rule = GraphRule(engine=engine)
    labels = rule.fit_predict(x[:150])
    assert adjusted_rand_score(truth, np.append(labels, rule.extend(x, labels))) == 1


def test_pixels_of_digits_are_grouped_by_digit():
    x, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(truth, GraphRule().fit_predict(x)) > 0.75


def test_noise_is_not_shattered():
    assert count(GraphRule().fit_predict(np.random.default_rng(0).normal(size=(200, 32)))) <= 25


@given(st.integers(0, 10_000), st.integers(1, 70), st.sampled_from([2, 1000]))
def test_order_and_copies_change_nothing(seed, rows, values):
    rng = np.random.default_rng(seed)
    x = rng.integers(values, size=(rows, 5))
    labels = GraphRule().fit_predict(x)
    assert labels.dtype == np.int64
    assert set(labels) == set(range(labels.max() + 1))
    again = rng.permutation(np.append(np.arange(rows), rng.integers(rows, size=rows)))
    np.testing.assert_array_equal(GraphRule().fit_predict(x[again]), labels[again])


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_scale_of_the_vectors_does_not_matter(scale):
    x, truth = blobs([30] * 3)
    assert adjusted_rand_score(truth, GraphRule().fit_predict(x * scale)) == 1


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_equal_rows_make_one_category(rows):
    assert GraphRule().fit_predict(np.ones((rows, 4))).tolist() == [0] * rows


def test_bursts_of_near_copies_do_not_become_categories():
    x, truth = blobs([50] * 3)
    assert adjusted_rand_score(np.repeat(truth, 25), GraphRule().fit_predict(with_bursts(x, 25))) == 1


def test_rows_beyond_the_sample_follow_their_neighbours(monkeypatch):
    monkeypatch.setattr(knn_graph, "MOST_NODES", 100)
    x, truth = blobs([400, 300, 200])
    np.testing.assert_array_equal(GraphRule().fit_predict(x), truth)
    assert count(GraphRule(categories=150).fit_predict(x)) == 150


@pytest.mark.parametrize(("granularity", "expected"), [(1e-9, 1), (0.5, 3), (0.99, 5), (1.01, 7), (3, 18)])
def test_granularity_multiplies_the_count(granularity, expected):
    assert count(GraphRule(granularity).fit_predict(blobs([30] * 6)[0])) == expected


@given(st.integers(0, 10_000), st.integers(1, 60))
def test_a_count_is_met_exactly(seed, categories):
    x = np.repeat(blobs([10, 20, 30], seed)[0], 2, axis=0)
    assert set(GraphRule(categories=categories).fit_predict(x)) == set(range(categories))


def test_fewer_categories_than_islands_joins_the_closest():
    truth = np.arange(120) % 4
    x = np.random.default_rng(0).normal(size=(120, 24)) + np.array([0, 10, 100, 110])[truth, None]
    assert adjusted_rand_score(truth // 2, GraphRule(categories=2).fit_predict(x)) == 1


def test_more_categories_than_different_rows_is_refused():
    with pytest.raises(SettingTooLarge) as refusal:
        GraphRule(categories=4).fit_predict(np.repeat(np.eye(3), 5, axis=0))
    assert (refusal.value.setting, refusal.value.largest) == ("categories", 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"granularity": 0},
        {"granularity": float("nan")},
        {"granularity": "fine"},
        {"granularity": 2, "categories": 3},
        {"categories": 0},
        {"categories": 2.5},
        {"neighbours": 1},
        {"seed": -1},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(PictierError, match=next(iter(settings))):
        GraphRule(**settings).fit_predict(np.eye(5))


def test_vectors_that_are_read_in_parts_give_the_same_tiers(monkeypatch):
    random = np.random.default_rng(0)
    x = (
        random.normal(size=(6, 16))[random.integers(6, size=3000)] * 4 + random.normal(size=(3000, 16))
    ).astype("f4")
    for module in ("knn_graph", "graph_rule"):
        monkeypatch.setattr(f"pictier.stages.index.rules.graph.{module}.MOST_NODES", 500)
    whole, sizes = GraphRule().find_tiers(x), []
    monkeypatch.setattr("pictier.stages.index.engines.vectors._VALUES_AT_ONCE", 16 * 200)
    lazy = LazyVectors(np.arange(len(x)), 16, lambda rows: sizes.append(len(rows)) or x[rows])
    assert (GraphRule().find_tiers(lazy).categories == whole.categories).all() and max(sizes) <= 500
