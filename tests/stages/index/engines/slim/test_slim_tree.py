import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import (
    AWKWARD,
    assert_same,
    awkward,
    best_of,
    clustered,
    on_a_grid,
    search_each,
    seeds,
    true_distances,
)
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from pictier.stages.errors import PictierError
from pictier.stages.index import ExactIndex, SlimTree, find_links
from pictier.stages.index.engines.slim.insertion import CHOICES
from pictier.stages.index.engines.slim.nodes import HEIGHT, NODES, ROOT

ORDERS = {"l2": 2, "l1": 1}
trees = st.builds(
    SlimTree,
    capacity=st.integers(4, 12),
    choice=st.sampled_from(CHOICES),
    metric=st.sampled_from(list(ORDERS)),
    auto_slim_down=st.booleans(),
    seed=seeds,
)


def entries(index, node):
    """Each entry's object, child, radius and distance to the parent."""
    return list(zip(*(array[node, : index.tree.sizes[node]] for array in index.tree[:4]), strict=True))


def check_invariants(index, x):
    distances, visited = true_distances(x, x, ORDERS[index.metric]), []

    def objects_under(node, centre, level):
        visited.append(node)
        assert 1 <= index.tree.sizes[node] <= index.capacity
        found = []
        for row, child, radius, to_parent in entries(index, node):
            assert (child < 0) == (level == index.tree.header[HEIGHT])
            assert math.isclose(to_parent, 0 if centre is None else distances[centre, row], rel_tol=1e-5)
            below = [row] if child < 0 else objects_under(child, row, level + 1)
            assert row in below
            assert distances[row, below].max() <= radius * (1 + 1e-5)
            found += below
        return found

    assert sorted(objects_under(index.tree.header[ROOT], None, 1)) == list(range(len(x)))
    assert sorted(visited) == list(range(index.tree.header[NODES]))


def leaves(index):
    children = [child for _, child, *_ in entries(index, index.tree.header[ROOT])]
    return sorted(sorted(row for row, *_ in entries(index, child)) for child in children)


@given(index=trees, seed=seeds, count=st.integers(1, 250), make=st.sampled_from([clustered, on_a_grid]))
def test_invariants_hold_after_inserts_and_slim_down(index, seed, count, make):
    x = make(count + 30, 3, seed)
    check_invariants(index.add(x[:count]), x[:count])
    radii = index.tree.radii.copy()
    index.slim_down()
    check_invariants(index, x[:count])
    used = np.arange(index.capacity + 1) < index.tree.sizes[:, None]
    assert (index.tree.radii <= radii * (1 + 1e-5))[used].all()
    check_invariants(index.add(x[count:]), x)


@given(index=trees, seed=seeds, count=st.integers(1, 300), radius=st.sampled_from([0, 1, 2, 3.5, np.inf]))
def test_queries_equal_brute_force(index, seed, count, radius):
    x, queries = np.split(on_a_grid(count + 15, 3, seed, side=6), [count])
    distances = true_distances(queries, x, ORDERS[index.metric]).astype(np.float32)
    assert_same(index.add(x).search(queries, 6), best_of(distances, 6))
    for found, row in zip(index.within(queries, radius), distances, strict=True):
        assert_same(found, [array[0] for array in best_of(row[None], (row <= radius).sum())])


@pytest.mark.parametrize("dimensions", [1, 140])
@pytest.mark.parametrize("kind", AWKWARD)
def test_slim_equals_exact(kind, dimensions):
    x = awkward(kind, 500, dimensions)
    assert_same(SlimTree(8).add(x[:400]).search(x[350:], 5), ExactIndex().add(x[:400]).search(x[350:], 5))
    assert_same(find_links(x, SlimTree(8)), find_links(x))


@given(index=trees, seed=seeds, step=st.integers(1, 60))
def test_batches_build_the_same_tree(index, seed, step):
    x = clustered(120, 4, seed)
    whole = SlimTree(**index.set_params(auto_slim_down=False).get_params()).add(x)
    for start in range(0, len(x), step):
        index.add(x[start : start + step])
    assert_same(index.get_state().values(), whole.get_state().values())


@given(seed=seeds)
def test_a_split_cuts_the_longest_edge_that_leaves_a_quarter_on_each_side(seed):
    x = clustered(16, 2, seed)
    distances = true_distances(x, x)
    spanning = minimum_spanning_tree(distances).toarray()
    for length in np.sort(spanning[spanning > 0])[::-1]:
        sides = connected_components(np.where(spanning == length, 0, spanning), directed=False)[1]
        if 4 <= sides.sum() <= 12:
            break
    index = SlimTree(15, auto_slim_down=False).add(x)
    assert leaves(index) == sorted(np.flatnonzero(sides == side).tolist() for side in (0, 1))
    for row, _, radius, _ in entries(index, index.tree.header[ROOT]):
        side = sides == sides[row]
        assert radius == pytest.approx(distances[side][:, side].max(axis=1).min(), rel=1e-5)


@pytest.mark.parametrize(
    "x", [np.ones((4096, 2)), np.vstack([np.zeros(500), np.eye(500)])], ids=["equal", "star"]
)
def test_the_tree_stays_shallow(x):
    assert SlimTree(16).add(x).statistics()["height"] <= math.log(len(x), 4) + 1


def test_the_subtree_choices():
    """Both balls cover 24. That around 40 is nearer and fuller."""
    x = np.array([0, 1, 2, 40, 41, 39, 42, 38, 60, -26, 24])[:, None]

    def beside_zero(**parameters):
        return 10 in leaves(SlimTree(7, auto_slim_down=False, **parameters).add(x))[0]

    assert not beside_zero(choice="distance")
    assert beside_zero(choice="occupancy")
    assert 10 <= sum(beside_zero(choice="random", seed=seed) for seed in range(40)) <= 30


def test_fat_and_bloat_factors_follow_their_definitions():
    x = clustered(300, 3)
    index, distances = SlimTree(6).add(x), true_distances(x, x)

    def entered(node, point):
        balls = [entry for entry in entries(index, node) if entry[1] >= 0]
        return 1 + sum(
            entered(child, point) for row, child, r, _ in balls if distances[point, row] <= r * 1.000001
        )

    root, nodes, height = index.tree.header
    visits = sum(entered(root, point) for point in range(300))
    fat = (visits - height * 300) / (300 * (nodes - height))
    bloat = (visits - 4 * 300) / (300 * (50 + 9 + 2 + 1 - 4))
    assert index.overlap() == pytest.approx((fat, bloat), rel=2e-3)
    assert SlimTree(6).add(np.ones((300, 3))).overlap()[0] == 1
    assert (
        SlimTree(6).add(np.arange(300)[:, None] % 2 * 9 + np.arange(300)[:, None] / 1e3).overlap()[0] < 0.05
    )


def test_slim_down_lessens_overlap():
    index = SlimTree(12, "random", auto_slim_down=False).add(clustered(1500, 2))
    fat = index.overlap()[0]
    assert index.slim_down() == index.statistics()["slim_down_moves"] > 0
    assert index.overlap()[0] < 0.9 * fat


def test_counts():
    x = clustered(3000, 3)
    small = SlimTree(10).add(x[:10])
    small.search(x[10:14], 1)
    assert small.statistics().items() >= {"searches": 4, "search_distances": 40, "search_nodes": 4}.items()
    assert SlimTree(10, auto_slim_down=False).add(x[:11]).statistics()["build_distances"] == 55
    index = SlimTree().add(x)
    index.search(x[:100], 5)
    assert index.statistics()["search_distances"] < 0.1 * 100 * 3000


def test_l1_holds_at_both_levels_and_after_a_change_of_metric():
    x = on_a_grid(230, 4, side=9)
    labels = np.repeat([0, 1], [200, 30])
    distances = true_distances(x, x, 1)
    np.fill_diagonal(distances, np.inf)
    (found,) = search_each((x, x), [labels], None, 4, 2, SlimTree(metric="l1"))
    assert_same(found[:2], best_of(distances, 4))
    assert_same(SlimTree(5).add(x).set_params(metric="l1").search(x, 4), best_of(true_distances(x, x, 1), 4))


def test_a_loaded_tree_grows_as_the_saved_one_does(tmp_path):
    x = clustered(400, 5)
    index = SlimTree(np.int64(6), "random", "l1", seed=3).add(x[:300])
    index.save(tmp_path / "tree")
    loaded = SlimTree.load(tmp_path / "tree")
    assert loaded.get_params() == index.get_params()
    assert_same(loaded.add(x[300:]).get_state().values(), index.add(x[300:]).get_state().values())
    SlimTree().save(tmp_path / "empty")
    assert SlimTree.load(tmp_path / "empty").count == 0


def test_damaged_files_are_refused(tmp_path):
    path = tmp_path / "tree.npz"
    SlimTree(5).add(clustered(100, 3)).save(path)
    saved, whole = dict(np.load(path)), path.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(PictierError, match="not a saved Slim-tree"):
            SlimTree.load(path)
    for name, value in {
        "format": 2,
        "children": saved["children"] * 0,
        "objects": saved["objects"] + 1,
        "vectors_": saved["vectors_"][:50],
        "sizes": np.array([{}]),
    }.items():
        np.savez(path, **saved | {name: value})
        with pytest.raises(PictierError, match="not a saved Slim-tree"):
            SlimTree.load(path)
