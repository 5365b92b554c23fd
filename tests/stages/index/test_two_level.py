import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import assert_same, clustered, insert_one_by_one, on_a_grid, seeds
from sklearn.base import clone

from pictier.stages.errors import PictierError
from pictier.stages.index import ExactIndex, GraphRule, RadiusRule, TwoLevelIndex


def test_a_query_stays_inside_its_category():
    index = TwoLevelIndex(radius=2).fit([[0], [1], [10], [11]], [[5], [9], [1], [2]])
    assert index.labels_.tolist() == [0, 0, 1, 1]
    assert_same(index.search([[3]], [[1]], k=3), ([[4, 8, np.inf]], [[0, 1, -1]]))
    assert_same(index.set_params(probes=2).find([[3]], [[1]], k=3), ([[0, 1, 4]], [[2, 3, 0]], [0], [4]))


@given(
    seed=seeds,
    step=st.integers(1, 50),
    radius=st.sampled_from([0, 1, 1.5, 3]),
    engine=st.sampled_from(["exact", "slim"]),
)
def test_batch_equals_incremental(seed, step, radius, engine):
    x_category, x_object = on_a_grid(50, 2, seed, side=9), clustered(50, 3, seed)
    whole = TwoLevelIndex(radius, engine=engine).fit(x_category, x_object)
    grown = TwoLevelIndex(radius, engine=engine)
    for start in range(0, 50, step):
        grown.partial_fit(x_category[start : start + step], x_object[start : start + step])
        grown.search(x_category[:2], x_object[:2])
    assert_same([whole.labels_, grown.labels_], [insert_one_by_one(x_category, radius)] * 2)
    assert_same(grown.find(x_category + 0.4, x_object), whole.find(x_category + 0.4, x_object))


def test_the_default_rule_is_the_graph():
    x = clustered(200, 8)
    np.testing.assert_array_equal(TwoLevelIndex().fit(x, x).labels_, GraphRule().fit_predict(x, "exact"))


def test_state_round_trips():
    x = clustered(100, 5)
    index = TwoLevelIndex(rule=RadiusRule(1.0)).fit(x, x[:, :2])
    assert_same(clone(index).set_state(index.get_state()).find(None, None), index.find(None, None))


@pytest.mark.parametrize("engine", ["exact", "slim", "hnsw"])
def test_one_query_of_a_restored_index_copies_and_builds_nothing(engine):
    x = clustered(4000, 500)
    expected = ExactIndex().add(x).search(x[7:8])
    tracemalloc.start()
    index = TwoLevelIndex(1.0, engine=engine).restore(x, x, np.zeros(4000, int))
    found = index.search(x[7:8], x[7:8])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(found, expected)
    assert peak < x.nbytes / 10


def test_a_restored_index_builds_its_engine_for_many_queries():
    x = clustered(200, 5)
    index = TwoLevelIndex(1.0, engine="slim").restore(x, x, np.zeros(200, int))
    scanned = index.search(x[:3], x[:3])
    assert index.statistics()["category_vectors"] == 0
    assert_same([array[:3] for array in index.search(x, x)], scanned)
    assert index.statistics()["category_searches"] == 200


def test_misuse_is_explained():
    with pytest.raises(PictierError, match="fit first"):
        TwoLevelIndex(1.0).search([[0]], [[0]])
    with pytest.raises(PictierError, match="not both"):
        TwoLevelIndex(1.0, rule=GraphRule()).fit([[0]], [[0]])
    with pytest.raises(PictierError, match="NaN"):
        TwoLevelIndex(1.0).fit([[0]], [[np.nan]])
    with pytest.raises(PictierError, match="2 values"):
        TwoLevelIndex(1.0).fit([[0]], [[0]]).partial_fit([[0]], [[0, 1]])
