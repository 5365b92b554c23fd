import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import EXACT_ENGINES, assert_same, clustered, insert_one_by_one, on_a_grid, seeds
from sklearn.base import clone

from pictier.stages.errors import PictierError
from pictier.stages.index import GraphRule, RadiusRule, TwoLevelIndex


def test_a_query_stays_inside_its_category():
    index = TwoLevelIndex(radius=2).fit([[0], [1], [10], [11]], [[5], [9], [1], [2]])
    assert index.labels_.tolist() == [0, 0, 1, 1]
    assert_same(index.search([[3]], [[1]], k=3), ([[4, 8, np.inf]], [[0, 1, -1]]))
    assert_same(index.set_params(probes=2).find([[3]], [[1]], k=3), ([[0, 1, 4]], [[2, 3, 0]], [0], [4]))


@given(
    seed=seeds,
    step=st.integers(1, 50),
    radius=st.sampled_from([0, 1, 1.5, 3]),
    engine=st.sampled_from(EXACT_ENGINES),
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
    np.testing.assert_array_equal(TwoLevelIndex().fit(x, x).labels_, GraphRule().fit_predict(x))


def test_state_round_trips():
    x = clustered(100, 5)
    index = TwoLevelIndex(rule=RadiusRule(1.0)).fit(x, x[:, :2])
    assert_same(clone(index).set_state(index.get_state()).find(None, None), index.find(None, None))


def test_misuse_is_explained():
    with pytest.raises(PictierError, match="fit first"):
        TwoLevelIndex(1.0).search([[0]], [[0]])
    with pytest.raises(PictierError, match="not both"):
        TwoLevelIndex(1.0, rule=GraphRule()).fit([[0]], [[0]])
    with pytest.raises(PictierError, match="NaN"):
        TwoLevelIndex(1.0).fit([[0]], [[np.nan]])
    with pytest.raises(PictierError, match="2 values"):
        TwoLevelIndex(1.0).fit([[0]], [[0]]).partial_fit([[0]], [[0, 1]])
