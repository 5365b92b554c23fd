"""What every engine promises."""

import subprocess
import sys

import numpy as np
import pytest
from index_reference import (
    ENGINES,
    KdTree,
    assert_same,
    best_of,
    clustered,
    reported_distances,
)
from sklearn.neighbors import NearestNeighbors

from pictier.stages.errors import PictierError
from pictier.stages.index import ExactIndex, HnswIndex, SlimTree, engine_like, find_links, neighbours_within


@pytest.fixture(params=ENGINES)
def engine(request):
    return engine_like(request.param)


def test_neighbours_are_those_of_scikit_learn(engine):
    x, queries = np.split(clustered(700, 24).astype(np.float64), [400])
    distances, ids = engine.add(x).search(queries, k=5)
    expected = NearestNeighbors(n_neighbors=5).fit(x).kneighbors(queries)
    assert (distances.dtype, ids.dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(ids, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=1e-5)


def test_missing_neighbours_are_padding(engine):
    assert_same(engine.search([[1, 2]], 2), ([[np.inf, np.inf]], [[-1, -1]]))
    engine.add(np.empty((0, 2))).add([[4, 6], [1, 2]])
    assert_same(engine.search([[1, 2]], 3), ([[0, 5, np.inf]], [[1, 0, -1]]))
    assert engine.search(np.empty((0, 2)), 3)[1].shape == (0, 3)
    assert_same(neighbours_within([[1, 2]], 1, engine), ([[np.inf]], [[-1]]))
    assert_same(find_links([[1, 2]], engine), ([-1], [np.inf]))
    assert len(find_links(np.empty((0, 2)), engine).parents) == 0


def test_adding_between_searches_from_a_reused_array(engine):
    x, batch = clustered(400, 12), np.empty((100, 12), np.float32)
    distances = reported_distances(x[:200], x)
    for stop in range(100, 401, 100):
        batch[:] = x[stop - 100 : stop]
        assert_same(engine.add(batch).search(x[:200], 3), best_of(distances[:, :stop], 3))


def test_thousands_of_equal_vectors_come_in_order_and_hide_nothing(engine):
    others = clustered(200, 8)
    x = np.vstack([np.zeros((5000, 8)), others])
    assert_same(engine.add(x).search(x[:1], 4), ([[0] * 4], [range(4)]))
    np.testing.assert_array_equal(engine.search(others, 1)[1][:, 0], np.arange(5000, 5200))
    assert not find_links(x, engine).parents[1:5000].any()
    np.testing.assert_array_equal(neighbours_within(x, 2, engine)[1][[0, 1, 4999]], [[1, 2], [0, 2], [0, 1]])


def test_any_layout_in_memory(engine, tmp_path):
    x = clustered(90, 10)
    np.save(tmp_path / "x.npy", x)
    expected = best_of(reported_distances(x[::2], x), 3)
    for stored in (np.load(tmp_path / "x.npy", mmap_mode="r"), np.asfortranarray(x), x.tolist()):
        assert_same(engine_like(engine).add(stored).search(x[::2], 3), expected)


def test_state_round_trips_and_grows(engine):
    x = clustered(300, 10)
    state = engine.add(x[:200]).get_state()
    assert all(array.dtype != object for array in state.values())
    copy = engine_like(engine).set_state(state)
    assert_same(copy.search(x, 3), engine.search(x, 3))
    assert_same(copy.add(x[200:]).search(x, 1), (np.zeros((300, 1)), np.arange(300)[:, None]))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [np.nan, 0]], "Vector 1 holds NaN"),
        ([[-np.inf, 0]], "Vector 0 holds"),
        ([[1e300, 0]], "Vector 0 holds"),
        ([[1, 2, 3]], "3 values, but those in the index have 2"),
        ([1, 2], "shape"),
        ([[1, 2], [3]], "one length"),
    ],
)
def test_bad_vectors_are_refused_and_change_nothing(engine, bad, message):
    engine.add([[0, 0]])
    for call in (engine.add, engine.search):
        with pytest.raises(PictierError, match=message):
            call(bad)
    assert engine.count == 1


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (SlimTree, "capacity", 3),
        (SlimTree, "choice", "best"),
        (SlimTree, "metric", "cosine"),
        (SlimTree, "auto_slim_down", "no"),
        (HnswIndex, "links", 1),
        (HnswIndex, "build_effort", 0),
        (HnswIndex, "search_effort", 2.5),
        (HnswIndex, "seed", -1),
    ],
)
def test_bad_parameters_are_named(kind, name, value):
    with pytest.raises(PictierError, match=name):
        kind(**{name: value}).check()


def test_an_engine_like_another_keeps_parameters_but_no_vectors():
    copy = engine_like(SlimTree(capacity=7).add([[1.0]]))
    assert (copy.capacity, copy.count) == (7, 0)


@pytest.mark.slow
def test_a_search_imports_no_slow_library():
    script = (
        "import sys; from pictier.stages.index import TwoLevelIndex;"
        "TwoLevelIndex(1.0).fit([[0]], [[0]]).search([[0]], [[0]]);"
        "print(*{'faiss', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize("count", [3, 40, 700])
def test_candidates_alone_give_every_kind_of_search(count):
    x, groups = clustered(count, 6), np.arange(count) // 30
    assert_same(KdTree().add(x).search(x[:9] + 0.1, 4), ExactIndex().add(x).search(x[:9] + 0.1, 4))
    assert_same(find_links(x, KdTree()), find_links(x))
    assert_same(neighbours_within(x, 3, KdTree(), groups), neighbours_within(x, 3, None, groups))
