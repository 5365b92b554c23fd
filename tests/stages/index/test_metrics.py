"""The metric that is learned from neighbours, and the ranking that the categories' metrics give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from pictier.stages.errors import PictierError
from pictier.stages.index import GraphRule, NeighbourMetric, RadiusRule, TwoLevelIndex
from pictier.stages.index.category_metric import CategoryMetric
from pictier.stages.index.embeddings import Embeddings, Featureless
from pictier.stages.index.fused_search import whole_ranking
from pictier.stages.index.rules.tiers import Tiers


def with_nuisance(rows, seed, width=48):
    """Two families of ten classes. Each family's classes differ in the values in which the other's vary."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    truth, half = random.integers(20, size=rows), np.arange(width) < width // 2
    own = half == (np.arange(20)[:, None] < 10)
    centres = own * (fixed.normal(size=(20, width)) + 3)
    noise = random.normal(size=(rows, width)) * np.where(own[truth], 0.45, 1.0)
    return (centres[truth] + noise).astype(np.float32), truth


def mean_average_precision(distances, truth, labels):
    return np.mean(
        [average_precision_score(labels == own, -row) for row, own in zip(distances, truth, strict=True)]
    )


@pytest.fixture(scope="module")
def index():
    x = with_nuisance(800, 1)[0]
    return TwoLevelIndex(ranking="fused").fit(x, x)


def test_a_metric_in_each_family_ranks_better_than_one_for_all_and_that_better_than_none(index):
    (x, labels), (queries, truth) = with_nuisance(800, 1), with_nuisance(100, 2)
    single = NeighbourMetric().fit(x)
    distances, ids = index.search(queries, queries, len(x))
    ours = np.take_along_axis(distances, ids.argsort(), axis=1)
    plain, one, each = (
        mean_average_precision(found, truth, labels)
        for found in (cdist(queries, x), cdist(single.transform(queries), single.transform(x)), ours)
    )
    assert plain + 0.01 < one < each - 0.01


@settings(max_examples=12)
@given(seed=st.integers(0, 999), k=st.integers(1, 300), same=st.booleans())
def test_the_ranking_equals_its_definition_and_its_start_does_not_depend_on_k(seed, k, same):
    (x, truth), queries = with_nuisance(300, seed), with_nuisance(6, seed + 1)[0]
    queries[0] = x[7]
    images, asked = (Embeddings.of(own, own if same else own[:, ::3] ** 2) for own in (x, queries))
    tiers = Tiers(np.array([truth // 10, truth]), 1)
    index = TwoLevelIndex(ranking="fused").adopt(images, tiers, metric := CategoryMetric.fit(images, tiers))
    plain = np.sqrt(
        np.prod([cdist(q, stored) for q, stored in zip(asked.pair, images.pair, strict=True)], axis=0)
    )
    learned = cdist(metric.transform(asked), metric.transform(images))
    expected = np.cbrt(np.minimum(learned, (plain / metric.spacings[0]) ** 2) ** 2 * plain)
    unfamiliar = ~metric.transform_queries(asked).any(axis=1)
    expected[unfamiliar] = plain[unfamiliar]
    distances, ids = index.search(*asked.pair, k)
    assert distances == pytest.approx(np.sort(expected)[:, :k], rel=1e-4)
    assert (ids[0, 0], distances[0, 0]) == (7, 0) and not unfamiliar.all()
    np.testing.assert_array_equal(
        ids, whole_ranking(images.pair, asked.pair, learned=index.learned(asked))[:, :k]
    )


def test_a_near_copy_is_the_first_hit_even_on_the_border_of_two_families():
    x = with_nuisance(800, 1)[0]
    x[:40] = (x[:40] + x[40:80]) / 2
    copies = x[:40] + np.random.default_rng(0).normal(0, 0.1, (40, 48)).astype(np.float32)
    ids = TwoLevelIndex(ranking="fused").fit(x, x).search(copies, copies, 1)[1]
    assert ids[:, 0].tolist() == list(range(40))


def test_a_copy_that_only_one_level_recognises_is_the_first_hit():
    (x, _), other, random = with_nuisance(400, 1), with_nuisance(40, 2)[0], np.random.default_rng(0)
    index = TwoLevelIndex(ranking="fused").fit(x, layouts := random.normal(size=(400, 16)))
    ids = index.search(other, layouts[:40] + random.normal(0, 0.1, (40, 16)), 1)[1]
    assert index.learned(Embeddings.of(other, layouts[:40])).asked.any(axis=1).all()
    assert ids[:, 0].tolist() == list(range(40))


def test_a_kind_that_the_metric_has_not_seen_is_ranked_by_the_plain_distance():
    x = np.pad(with_nuisance(800, 1)[0], ((0, 0), (0, 100)))
    x += np.random.default_rng(0).normal(0, 0.01, x.shape).astype(np.float32)
    new = np.pad(with_nuisance(60, 2, width=100)[0], ((0, 0), (48, 0)))
    index = TwoLevelIndex(ranking="fused").fit(x, x).partial_fit(new[10:], new[10:])
    assert index.metric_.images == 800
    expected = np.sort(cdist(new[:10], np.vstack([x, new[10:]])))[:, :5]
    assert index.search(new[:10], new[:10])[0] == pytest.approx(expected, rel=1e-4)


def test_a_growing_index_learns_its_metric_again():
    x = with_nuisance(500, 1)[0]
    index, sizes = TwoLevelIndex(ranking="fused"), []
    for part in np.split(x, 10):
        sizes.append(index.partial_fit(part, part).metric_ and int(index.metric_.images))
    assert sizes == [None, 100, 100, 200, 200, 200, 350, 350, 350, 350]


@pytest.mark.parametrize("width", [48, 900])
def test_order_repeats_and_batches_change_no_bit(width):
    x, truth = with_nuisance(260, 1, width)
    again = np.random.default_rng(0).permutation(np.append(np.arange(260), np.arange(30)))
    first = CategoryMetric.fit(images := Embeddings.of(x, x), Tiers(np.array([truth // 10, truth]), 1))
    second = CategoryMetric.fit(
        images.take(again), Tiers(np.array([1 - truth // 10, 19 - truth])[:, again], 1)
    )
    one_by_one = [
        CategoryMetric.from_state(second.get_state()).transform(images.take([n])) for n in range(20)
    ]
    np.testing.assert_array_equal(first.transform(images)[:20], np.vstack(one_by_one))


def test_featureless_images_come_last_and_find_only_each_other():
    x, mask = with_nuisance(300, 1)[0], np.arange(300) < 3
    images = Embeddings((x, x), Featureless.where(mask, np.zeros((3, 48))))
    index = TwoLevelIndex(ranking="fused").fit_images(images)
    ids = index.nearest(images.take([0, 5]), 300).ids
    assert index.metric_ and set(ids[0, :3]) == set(ids[1, -3:]) == {0, 1, 2}


def test_a_restored_index_ranks_as_it_did(index):
    queries = with_nuisance(20, 2)[0]
    restored = TwoLevelIndex(ranking="fused").set_state(index.get_state())
    np.testing.assert_array_equal(restored.search(queries, queries), index.search(queries, queries))


@pytest.mark.parametrize(("rule", "ranking"), [(RadiusRule(9.0), "fused"), (GraphRule(), "probed")])
def test_the_papers_rule_and_search_learn_no_metric(rule, ranking):
    x = with_nuisance(150, 1)[0]
    assert TwoLevelIndex(rule=rule, ranking=ranking).fit(x, x).metric_ is None


@pytest.mark.parametrize("rows", [1, 2, 30])
@pytest.mark.parametrize("scale", [0, 2.0**-60, 2.0**60])
def test_few_equal_tiny_or_huge_rows_give_unit_vectors(rows, scale):
    mapped = NeighbourMetric(8).fit_transform(with_nuisance(rows, 0)[0] * np.float32(scale))
    assert np.linalg.norm(mapped, axis=1) == pytest.approx(np.ones(rows), abs=1e-5)


@pytest.mark.parametrize("setting", [{"n": 1}, {"plain_weight": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(PictierError, match=next(iter(setting))):
        NeighbourMetric(**setting).fit(np.eye(5))
