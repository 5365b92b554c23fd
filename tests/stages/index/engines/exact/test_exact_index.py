import os
import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from index_reference import AWKWARD, assert_same, awkward, best_of, clustered, reported_distances

from pictier.stages.index import ExactIndex, find_links, neighbours_within
from pictier.stages.index.engines.exact.pca_bounds import fit_basis
from pictier.stages.index.engines.top_k import empty_top_k, scan
from pictier.stages.index.engines.vectors import as_vectors

pytestmark = pytest.mark.usefixtures("bounds_in_small_sets")


def scanned(x, queries, k, **limits):
    nearest = empty_top_k(as_vectors(queries), k, **limits)
    scan(as_vectors(x), np.arange(len(x)), nearest, np.arange(len(queries)))
    return nearest.distances, nearest.ids


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_scan_equals_sorting_every_distance(kind):
    x = awkward(kind, 130, 300)
    assert_same(scanned(x[:120], x[110:], 7), best_of(reported_distances(x[110:], x[:120]), 7))


@pytest.mark.parametrize(("count", "dimensions"), [(700, 1), (700, 5), (900, 70), (400, 300), (2300, 270)])
@pytest.mark.parametrize("kind", AWKWARD)
def test_bounds_never_change_a_result(kind, count, dimensions):
    x = awkward(kind, count, dimensions)
    stored, queries = x[:-41], x[-61:]
    assert_same(ExactIndex().add(stored).prepare().search(queries, 6), scanned(stored, queries, 6))


@pytest.mark.parametrize("kind", AWKWARD)
def test_searches_within_a_set_equal_the_scan(kind):
    x, rows = awkward(kind, 600, 40), np.arange(600)
    assert_same(neighbours_within(x, 4), scanned(x, x, 4, skip=rows))
    lengths, parents = scanned(x, x, 1, before=rows)
    assert_same(find_links(x), (parents[:, 0], lengths[:, 0]))


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e6, 1e18, 1e30])
def test_queries_may_be_on_another_scale(scale):
    x = clustered(620, 40)
    assert_same(ExactIndex().add(x).prepare().search(x[:30] * scale, 3), scanned(x, x[:30] * scale, 3))


@pytest.mark.parametrize("dimensions", [60, 300])
def test_slabs_change_nothing(monkeypatch, dimensions):
    monkeypatch.setattr("pictier.stages.index.engines.exact.pca_bounds._SLAB_VALUES", 10_000)
    x = awkward("noise", 500, dimensions)
    assert_same(neighbours_within(x, 3), scanned(x, x, 3, skip=np.arange(500)))
    assert_same([find_links(x).parents], [scanned(x, x, 1, before=np.arange(500))[1][:, 0]])


def test_only_data_with_structure_is_rotated():
    assert fit_basis(as_vectors(clustered(2100, 500))).rotates
    assert not fit_basis(as_vectors(awkward("noise", 2100, 500))).rotates


@pytest.mark.parametrize("kind", AWKWARD)
def test_codes_never_change_a_result_where_axes_would_be_chosen(kind, monkeypatch):
    monkeypatch.setattr("pictier.stages.index.engines.exact.pca_bounds._axes_beat_codes", lambda *_: False)
    for dimensions in (1, 7, 130):
        x = awkward(kind, 1100, dimensions)
        assert_same(neighbours_within(x, 4), scanned(x, x, 4, skip=np.arange(1100)))


BYTE_PRODUCTS = """
import numpy as np
from pictier.stages.index.engines.exact.int8_products import add_byte_products, as_floats, unsigned_zero
from pictier.stages.simd import inlined, load, store

@inlined
def run(a, b, sums):
    store(sums, 0, as_floats(add_byte_products(load(a, 0), load(b, 0), load(sums, 0))))

random = np.random.default_rng(0)
a, b = random.integers(0, 2 * unsigned_zero(), (16, 4)), random.integers(-127, 128, (16, 4))
a[:2], b[0], b[1] = 2 * unsigned_zero() - 1, 127, -127
sums = np.arange(-8, 8, dtype=np.int32).view(np.float32)
run(a.astype(np.uint8).view(np.float32), b.astype(np.int8).view(np.float32), sums)
assert (sums == np.arange(-8, 8) + (a * b).sum(axis=1)).all()
"""


@pytest.mark.parametrize("features", [None, "+avx2", ""])
@pytest.mark.slow
def test_every_processors_product_of_codes_is_exact(features):
    if features and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86 processor")
    chosen = {} if features is None else {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", BYTE_PRODUCTS], env=os.environ | chosen, check=True)


@pytest.mark.parametrize("x", [clustered(4400, 200), awkward("noise", 4400, 400)], ids=["axes", "codes"])
def test_bounds_rule_out_most_pairs(x):
    index = ExactIndex().add(x[:4000])
    index.search(x[4000:], 5)
    assert index.statistics()["search_distances"] < 0.05 * index.statistics()["search_pairs"]


def test_a_few_queries_prepare_nothing_but_many_single_ones_do():
    x = clustered(1000, 30)
    index = ExactIndex().add(x)
    first = index.search(x[:1], 5)
    assert index.statistics()["search_distances"] == 1000
    for _ in range(99):
        assert_same(index.search(x[:1], 5), first)
    assert index.statistics()["search_distances"] < 50_000


def test_the_number_of_threads_changes_nothing(monkeypatch):
    x, results = clustered(1500, 50), []
    for threads in "14":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(neighbours_within(x, 5))
    assert_same(*results)


def test_memory_is_far_below_a_matrix_of_all_pairs():
    x = clustered(20_000, 20)
    find_links(x[:1000])
    tracemalloc.start()
    find_links(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
