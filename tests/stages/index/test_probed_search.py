import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_reference import (
    ENGINES,
    EXACT_ENGINES,
    assert_same,
    clustered,
    insert_one_by_one,
    on_a_grid,
    query_one_by_one,
    search_each,
    seeds,
    true_distances,
)

from pictier.stages.errors import PictierError
from pictier.stages.index import (
    AUTO_QUANTILES,
    ExactIndex,
    categories_at,
    find_links,
    radius_at,
)
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.fused_search import whole_ranking
from pictier.stages.index.probed_search import AUTO_PROBE_NEIGHBOURS


def grid_distances(queries, x):
    """On whole numbers these are the engines' own to the bit. No queries: leave one out."""
    distances = true_distances(x if queries is None else queries, x).astype(np.float32)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return distances


@pytest.mark.parametrize("engine", EXACT_ENGINES)
@given(seed=seeds, count=st.integers(1, 150), dimensions=st.integers(1, 4), k=st.integers(1, 7))
def test_a_sweep_equals_one_by_one_insertion_and_query_at_every_radius(engine, seed, count, dimensions, k):
    x_category, q_category = np.split(on_a_grid(count + 20, dimensions, seed, side=7), [count])
    x_object, q_object = np.split(on_a_grid(count + 20, 3, seed + 1), [count])
    links = find_links(x_category, engine)
    lengths = np.unique(links.lengths[1:]).astype(float)
    radii = [*lengths, *np.nextafter(lengths, np.inf), np.inf]
    partitions = [categories_at(links, radius) for radius in radii]
    swept = search_each((x_category, x_object), partitions, (q_category, q_object), k, 1, engine)
    distances = grid_distances(q_category, x_category), grid_distances(q_object, x_object)
    for radius, categories, found in zip(radii, partitions, swept, strict=True):
        labels = insert_one_by_one(x_category, radius)
        np.testing.assert_array_equal(categories, labels)
        assert_same(found, query_one_by_one(labels, *distances, k, 1))


@pytest.mark.parametrize("engine", EXACT_ENGINES)
@pytest.mark.parametrize("probes", [1, 2, 5, "auto"])
@pytest.mark.parametrize("leave_one_out", [False, True])
def test_probes_equal_brute_force_where_bounds_and_trees_are_used(engine, probes, leave_one_out):
    count = 600
    x_category, q_category = np.split(np.round(clustered(count + 300, 20) * 2), [count])
    x_object, q_object = np.split(np.round(clustered(count + 300, 9, seed=1)), [count])
    if leave_one_out:
        q_category = q_object = None
    links = find_links(x_category)
    nested = [categories_at(links, radius_at(links, quantile)) for quantile in (0.9, 0.3, 0.995, 0.97)]
    partitions = [*nested, np.arange(count) % 6 * 10 + 3, np.zeros(count, int), np.arange(count)]
    results = search_each(
        (x_category, x_object),
        partitions,
        None if leave_one_out else (q_category, q_object),
        5,
        probes,
        engine,
    )
    distances = grid_distances(q_category, x_category), grid_distances(q_object, x_object)
    for labels, found in zip(partitions, results, strict=True):
        assert_same(found, query_one_by_one(labels, *distances, 5, probes, AUTO_PROBE_NEIGHBOURS))


@given(seed=seeds, count=st.integers(1, 40), probes=st.sampled_from([1, 2, 3, 50, "auto"]))
def test_leave_one_out_on_unrelated_small_partitions(seed, count, probes):
    x, random = on_a_grid(count, 2, seed), np.random.default_rng(seed)
    partitions = [random.integers(categories, size=count) for categories in (2, 5, 40)]
    distances = grid_distances(None, x)
    for labels, found in zip(partitions, search_each((x, x), partitions, None, 3, probes), strict=True):
        assert_same(found, query_one_by_one(labels, distances, distances, 3, probes, AUTO_PROBE_NEIGHBOURS))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("probes", [1, 3, "auto"])
def test_leave_one_out_leaves_whole_groups_out(engine, probes):
    random = np.random.default_rng(0)
    groups = random.integers(60, size=400)
    x = on_a_grid(60, 6, side=40)[groups] + on_a_grid(400, 6, seed=1)
    distances = np.where(groups[:, None] == groups, np.inf, grid_distances(None, x))
    partitions = [np.arange(400) % 2, np.arange(400) % 20]
    results = search_each((x, x), partitions, None, 5, probes, engine, groups=groups)
    for labels, found in zip(partitions, results, strict=True):
        assert_same(found, query_one_by_one(labels, distances, distances, 5, probes, AUTO_PROBE_NEIGHBOURS))


def test_slim_and_exact_agree_on_values_that_round():
    x_category, x_object = clustered(900, 150), clustered(900, 33, seed=1)
    x_category[300:400] = x_category[:100]
    results = []
    for engine in EXACT_ENGINES:
        links = find_links(x_category[:600], engine)
        partitions = [categories_at(links, radius_at(links, quantile)) for quantile in AUTO_QUANTILES]
        swept = search_each(
            (x_category[:600], x_object[:600]), partitions, (x_category[600:], x_object[600:]), 5, 2, engine
        )
        results.append([*links, *partitions, *(array for found in swept for array in found)])
    assert_same(results[0], results[-1])


@pytest.mark.parametrize("probes", [1, 3, "auto"])
def test_no_images_and_no_queries(probes):
    x = clustered(4, 3)
    (found,) = search_each((x[:0], x[:0]), [np.empty(0, int)], (x, x), 2, probes)
    assert_same(found, (np.full((4, 2), np.inf), np.full((4, 2), -1), [-1] * 4, [0] * 4))
    (found,) = search_each((x, x), [np.arange(4)], (x[:0], x[:0]), 2, probes)
    assert found.ids.shape == (0, 2)


def test_mismatched_input_is_refused():
    x, labels = clustered(10, 4), np.zeros(10, int)
    for message, arguments in {
        "10 category vectors and 9 object": ([labels], (x, x[:9]), 5),
        "4 values, but those in the index have 3": ([labels], (x, x), 5),
        "one category for each": ([labels[:9]], (x, x[:, :3]), 5),
        "k=0 must": ([labels], None, 0),
        "probes": ([labels], None, 5, "all"),
    }.items():
        with pytest.raises(PictierError, match=message):
            search_each((x, x[:, :3]), *arguments)


@pytest.mark.parametrize("engine", EXACT_ENGINES)
@pytest.mark.parametrize("probes", [1, 3, "auto"])
@pytest.mark.parametrize("depth", [0, 2, 30])
def test_hidden_images_are_as_absent_and_known_neighbours_change_nothing(engine, probes, depth):
    count, rng = 700, np.random.default_rng(depth)
    pairs = [np.split(np.round(clustered(count + 200, 9, seed)), [count]) for seed in (0, 1)]  # many ties
    (x, q), hidden = zip(*pairs, strict=True), rng.random(count) < 0.2
    links, shown = find_links(x[0]), np.flatnonzero(~hidden)
    partitions = [categories_at(links, radius_at(links, quantile)) for quantile in (0.5, 0.9, 0.995)]
    known = (None, None)
    if depth:
        order = rng.permutation(shown)
        found = (ExactIndex().add(stored[order]).search(asked, depth) for stored, asked in pairs)
        known = tuple(Neighbours(*each).renumbered(order) for each in found)
    results = search_each(x, partitions, q, 5, probes, engine, hidden=hidden, known=known)
    without = search_each((x[0][shown], x[1][shown]), [each[shown] for each in partitions], q, 5, probes)
    for found, expected in zip(results, without, strict=True):
        np.testing.assert_array_equal(found.ids, np.append(shown, -1)[expected.ids])
        for name in ("distances", "categories", "scanned"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@given(seed=seeds, count=st.integers(1, 60), dimensions=st.integers(1, 40))
def test_a_whole_ranking_is_the_engines(seed, count, dimensions):
    x, queries = map(as_vectors, np.split(on_a_grid(count + 5, dimensions, seed, side=3), [count]))
    np.testing.assert_array_equal(
        whole_ranking((x, x), (queries, queries)), ExactIndex().add(x).search(queries, count)[1]
    )
