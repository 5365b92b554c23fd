from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from pictier.stages.evaluate import class_rates, cluster_table, clustering_scores
from pictier.stages.evaluate.clustering import adjusted_rand_index

# The edge-VLAD paper's Table 1 (a row per cluster), then the accuracy, AR and ER that follow from it.
TABLE_1 = {
    "fisher": ([[9, 10, 5], [56, 50, 40], [1, 0, 15]], 0.435, [0.384, 0.417, 0.938], [0.384, 0.708, 0.406]),
    "vlad": ([[12, 12, 1], [50, 46, 48], [4, 2, 11]], 0.392, [0.347, 0.480, 0.647], [0.448, 0.660, 0.585]),
    "edge": ([[4, 53, 27], [60, 5, 17], [2, 2, 16]], 0.694, [0.732, 0.631, 0.800], [0.180, 0.243, 0.467]),
}


@pytest.mark.parametrize(("table", "accuracy", "ar", "er"), TABLE_1.values(), ids=TABLE_1)
def test_the_edge_vlad_papers_table(table, accuracy, ar, er):
    clusters, truth = np.divmod(np.repeat(np.arange(9), np.ravel(table)), 3)
    assert cluster_table(truth, clusters).tolist() == table
    assert clustering_scores(truth, clusters)["accuracy"] == pytest.approx(accuracy, abs=6e-4)
    rates = class_rates(table)
    assert rates.cluster.tolist() == [1, 0, 2]
    assert rates.ar == pytest.approx(ar, abs=6e-4)
    assert rates.er == pytest.approx(er, abs=6e-4)


@given(
    seed=st.integers(0, 10_000), size=st.integers(1, 50), classes=st.integers(1, 6), most=st.integers(1, 12)
)
def test_scores_equal_independent_ones(seed, size, classes, most):
    rng = np.random.default_rng(seed)
    truth, categories = 2 * rng.integers(0, classes, size), 3 * rng.integers(0, most, size)
    same_class, same_category = (
        {pair for pair in combinations(range(size), 2) if ids[pair[0]] == ids[pair[1]]}
        for ids in (truth, categories)
    )
    either = len(same_class) + len(same_category)
    table = contingency_matrix(truth, categories)
    assert clustering_scores(truth, categories) == pytest.approx(
        {
            "clustering_f": 2 * len(same_class & same_category) / either if either else 1,
            "ari": adjusted_rand_score(truth, categories),
            "nmi": normalized_mutual_info_score(truth, categories),
            "ami": adjusted_mutual_info_score(truth, categories) if either else 1,
            "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / size,
            "largest_share": table.sum(axis=0).max() / size,
        },
        abs=1e-9,
    )


def test_one_cluster_on_fgcomp2013s_domain_sizes_is_the_papers_plateau():
    truth = np.repeat(np.arange(5, dtype=np.int32), [6667, 4150, 8144, 26580, 3511])
    scores = clustering_scores(truth, np.zeros_like(truth))
    assert round(scores["clustering_f"], 4) == 0.5206
    assert (scores["ari"], scores["nmi"], scores["largest_share"]) == (0, 0, 1)


def test_pair_counts_do_not_overflow():
    truth = (np.arange(400_000) % 2).astype(np.int32)
    categories = np.where(np.arange(400_000) < 40_000, 0, truth).astype(np.int32)
    assert clustering_scores(truth, categories)["ari"] == pytest.approx(
        adjusted_rand_score(truth, categories)
    )


def test_a_category_per_image():
    scores = clustering_scores(np.arange(40_000) % 5, np.arange(40_000))
    assert (scores["clustering_f"], scores["ari"], scores["accuracy"]) == (0, 0, 5 / 40_000)


def test_unlabelled_images_count_only_for_the_largest_share():
    truth, categories = np.array([0, 0, 1, -1, -1]), np.array([0, 0, 1, 0, 2])
    perfect = dict.fromkeys(["clustering_f", "ari", "nmi", "ami", "accuracy"], 1)
    assert clustering_scores(truth, categories) == pytest.approx({**perfect, "largest_share": 0.6})
    assert clustering_scores(np.full(5, -1), categories) == {"largest_share": 0.6}
    assert cluster_table(truth, categories).tolist() == [[2, 0], [0, 1], [0, 0]]


def test_a_class_without_a_cluster():
    rates = class_rates([[6, 2], [0, 0]])
    assert (rates.cluster.tolist(), rates.ar.tolist(), rates.er.tolist()) == ([0, -1], [0.75, 0], [0.125, 1])


@pytest.mark.parametrize("labels", [np.zeros(9, np.int64), np.arange(9)])
def test_the_ari_of_equal_trivial_partitions_is_the_callers_choice(labels):
    assert adjusted_rand_index(labels, labels) == 1
    assert adjusted_rand_index(labels, labels, trivial=0) == 0


def test_images_in_no_category_pair_with_nothing_and_are_never_right():
    truth, found = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, -1, 1, 1, -1])
    scores = clustering_scores(truth, found)
    assert (scores["accuracy"], scores["largest_share"]) == pytest.approx((4 / 6, 2 / 6))
    assert scores["clustering_f"] == pytest.approx(2 * 2 / (4 + 2))
    rates = class_rates(cluster_table(truth, found), np.array([1, 0, 1]))
    assert (list(rates.ar), list(rates.er)) == ([1, 1, 0], pytest.approx([1 / 6, 0, 1]))
