"""Tiers, noise and rare kinds."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from pictier.stages.errors import PictierError
from pictier.stages.index import GraphRule
from pictier.stages.index.rules.apply_rule import find_tiers, grown_tiers
from pictier.stages.index.rules.graph import graph_rule, knn_graph
from pictier.stages.index.rules.graph.partition_quality import silhouette
from pictier.stages.index.rules.tiers import Tiers


def families(each=40, spread=1.0, seed=0):
    """Three families of four kinds."""
    random = np.random.default_rng(seed)
    centres = np.repeat(4 * random.normal(size=(3, 32)), 4, axis=0) + spread * random.normal(size=(12, 32))
    kinds = np.repeat(np.arange(12), each)
    return (centres[kinds] + random.normal(size=(len(kinds), 32))).astype(np.float32), kinds


def is_nested(tiers):
    pairs = pairwise(tiers)
    return all(len(set(zip(coarse, fine, strict=True))) == len(set(fine)) for coarse, fine in pairs)


@pytest.mark.parametrize("spread", [0.8, 2])
def test_families_and_their_kinds_are_the_tiers_and_nothing_is_shattered(spread):
    x, kinds = families(spread=spread)
    coarse, fine = GraphRule().fit(x).tiers_
    assert adjusted_rand_score(kinds // 4, coarse) == 1
    assert adjusted_rand_score(kinds, fine) > 0.97


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 500), st.sampled_from([None, 1, 2]))
def test_tiers_nest_and_count_from_their_largest_category(seed, count, categories):
    x = np.random.default_rng(seed).permutation(load_digits().data)[:count]
    rule = GraphRule(categories=categories).fit(x)
    counts = (rule.tiers_.max(axis=1) + 1).tolist()
    assert len(counts) <= 4 and counts == sorted(set(counts)) and is_nested(rule.tiers_)
    assert all((np.diff(np.bincount(tier)) <= 0).all() for tier in rule.tiers_)
    assert rule.labels_.tolist() == rule.tiers_[rule.default_tier_].tolist() == rule.predict(x).tolist()
    assert categories in (None, counts[rule.default_tier_])


@pytest.mark.parametrize("shape", [(40, 16), (300, 8), (300, 384), (1500, 64)], ids=str)
def test_noise_is_one_category(shape):
    random = np.random.default_rng(7)
    for x in (random.normal(size=shape), random.uniform(size=shape)):
        assert GraphRule().fit(x).tiers_.tolist() == [[0] * shape[0]]


def test_another_seed_or_a_few_other_images_change_little():
    x = load_digits().data
    kept = np.random.default_rng(0).random(len(x)) > 0.03
    labels = GraphRule().fit_predict(x)
    assert adjusted_rand_score(labels, GraphRule(seed=1).fit_predict(x)) > 0.9
    assert adjusted_rand_score(labels[kept], GraphRule().fit_predict(x[kept])) > 0.9


@pytest.mark.parametrize("spread", [1, 0.02])
@pytest.mark.parametrize("most_nodes", [100, 600, 20_000])
def test_a_rare_kind_is_found_whatever_the_sample_holds_of_it(monkeypatch, spread, most_nodes):
    for module in (graph_rule, knn_graph):
        monkeypatch.setattr(module, "MOST_NODES", most_nodes)
    x, truth = make_blobs([2000] * 3 + [30], n_features=32, cluster_std=[1, 1, 1, spread], random_state=0)
    for tier in GraphRule().fit(x).tiers_:
        assert set(np.flatnonzero(tier == tier[truth == 3][0])) == set(np.flatnonzero(truth == 3))


def test_later_rows_get_a_place_in_every_tier():
    x = np.array([[0], [1], [5], [20], [0.9], [4], [50], [19]], np.float32)
    old = Tiers(np.array([[0, 0, 0, 1], [0, 0, 1, 2], [0, 1, 2, 3]]), default=1)
    grown = grown_tiers(old, x, np.array([0, 1, 3, 2]), unused=[2, 7, 4])
    assert grown.categories[:, 4:].tolist() == [[0, 0, 2, 1], [0, 1, 7, 2], [1, 2, 4, 3]]
    assert is_nested(grown.categories)


def test_the_silhouette_is_scikit_learns():
    x, kinds = families(each=5)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    labels = np.append(kinds[:-1] % 5, 5)
    assert silhouette(x, labels) == pytest.approx(silhouette_score(x, labels, metric="cosine"), abs=1e-5)


def test_a_new_kind_is_cut_no_finer_than_the_old_ones():
    x, digits = load_digits(return_X_y=True)
    old, ones = x[digits == 0], x[digits == 1][:60]  # on their own, the ones fall into several styles
    assert GraphRule().fit_predict(ones).max() > 1
    assert set(GraphRule().extend(np.vstack([old, ones]), np.zeros(len(old), int))) == {1}


@pytest.mark.parametrize(
    ("answer", "named"), [(([[0, 0, 1], [0, 1, 1]], 0), "must nest"), (np.zeros((2, 3), int), "default one")]
)
def test_tiers_from_outside_are_checked(answer, named):
    rule = SimpleNamespace(fit_predict=list, find_tiers=lambda _: answer)
    with pytest.raises(PictierError, match=named):
        find_tiers(rule, np.eye(3, dtype=np.float32))
