import numpy as np
import pytest
from index_reference import (
    assert_same,
    awkward,
    clustered,
    reported_distances,
    search_each,
)

from pictier.stages.index import ExactIndex, HnswIndex, TwoLevelIndex, find_links
from pictier.stages.index.embeddings import Embeddings

WEAK = {"links": 3, "build_effort": 6, "search_effort": 6}


def recall(found, true):
    return np.mean([np.isin(theirs, ours) for ours, theirs in zip(found, true, strict=True)])


@pytest.mark.parametrize("kind", ["clustered", "offset", "huge", "tiny", "counts"])
def test_recall_is_high_and_distances_are_exact(kind):
    x, queries = np.split(awkward(kind, 1050, 30), [1000])
    distances, ids = HnswIndex().add(x).search(queries, 5)
    assert recall(ids, ExactIndex().add(x).search(queries, 5)[1]) >= 0.97
    np.testing.assert_array_equal(distances[0], reported_distances(queries[:1], x[ids[0]])[0])


def test_the_logged_recall_is_that_of_the_queries():
    x, queries = np.split(awkward("noise", 2200, 30), [2000])
    index = HnswIndex(**WEAK).add(x)
    assert 0 < index.statistics()["recall_at_5"] < 0.9
    expected = recall(index.search(queries, 5)[1], ExactIndex().add(x).search(queries, 5)[1])
    assert index.statistics()["recall_at_5"] == pytest.approx(expected)


def test_a_seed_fixes_the_graph():
    x = awkward("noise", 3000, 20)
    first, again, other = (HnswIndex(**WEAK, seed=seed).add(x).search(x[:300], 5) for seed in (1, 1, 2))
    assert_same(first, again)
    assert not np.array_equal(first[1], other[1])


def test_a_query_that_overflows_in_the_graph_is_scanned():
    x = clustered(100, 8)
    assert_same(HnswIndex().add(x).search(x[:3] * 1e25, 2), ExactIndex().add(x).search(x[:3] * 1e25, 2))


@pytest.mark.parametrize("start", [0, 700])
def test_links_point_back_and_are_nearly_all_exact(monkeypatch, start):
    monkeypatch.setattr("pictier.stages.index.engines.hnsw._BATCH", 300)
    x = clustered(1500, 20)
    links, true = find_links(x, HnswIndex(), start), find_links(x, None, start)
    assert (links.parents < np.arange(start, 1500)).all()
    assert (links.lengths >= true.lengths).all()
    assert (links.parents == true.parents).mean() >= 0.99


@pytest.mark.parametrize("probes", [1, 3, "auto"])
def test_both_levels(monkeypatch, probes):
    monkeypatch.setattr(HnswIndex, "largest_scanned", 50)
    x_category, x_object = clustered(900, 20), clustered(900, 12, seed=1)
    labels = np.minimum(np.arange(900) % 6, 3)
    levels = TwoLevelIndex(engine=HnswIndex(), probes=probes).adopt(Embeddings.of(x_category, x_object))
    (found,) = levels.search_each([labels], None, 5)
    (true,) = search_each((x_category, x_object), [labels], None, 5, probes)
    assert recall(found.ids, true.ids) >= 0.99
    assert min(levels.statistics()[f"{level}_recall_at_5"] for level in ("category", "object")) >= 0.99
