import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pictier.stages.arrays import unit_length
from pictier.stages.errors import PictierError
from pictier.stages.index import LocalMatching, QueryExpansion, rerank
from pictier.stages.index.embeddings import Embeddings, Featureless
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.rerank import Lookups, check_reranker, mutual_matches, reranked
from pictier.stages.protocols import Keypoints

GRID = (np.stack(np.meshgrid(np.arange(16), np.arange(16)), axis=-1).reshape(-1, 2) + 0.5) / 16


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rerank, "_IMAGES_AT_ONCE", 12)
    monkeypatch.setattr(rerank, "_ROWS_AT_ONCE", 50)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def search_in(stored):
    """By the object level, and padded as an index pads."""

    def search(queries, k):
        distances = cdist(queries.pair[1], stored.pair[1])
        distances = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
        ids = distances.argsort(axis=1, kind="stable")[:, :k]
        return Neighbours(np.take_along_axis(distances, ids, axis=1), np.where(ids < stored.size, ids, -1))

    return search


@pytest.mark.parametrize("alpha", [0, 3])
def test_expansion_searches_again_with_the_papers_weighted_mean(alpha):
    x, q = unit_length(normal(0, 60, 8) + 1), unit_length(normal(1, 9, 8) + 1)
    stored = Embeddings.of(unit_length(x[:, :4]), x)
    queries, found = reranked(
        QueryExpansion(4, alpha),
        Embeddings.of(unit_length(q[:, :4]), q),
        7,
        search_in(stored),
        Lookups(stored.take, None, None),
    )
    for row, query in enumerate(q):
        first = np.argsort(-x @ query)[:4]
        expanded = query + sum((x[n] @ query) ** alpha * x[n] for n in first)
        np.testing.assert_allclose(queries.pair[1][row], expanded / np.linalg.norm(expanded), atol=1e-6)
        assert found.ids[row].tolist() == np.argsort(-x @ expanded)[:7].tolist()
    assert not np.allclose(queries.pair[0], unit_length(q[:, :4]), atol=1e-3)


def test_expansion_keeps_the_vectors_scale_and_passes_over_featureless_images_and_padding():
    def with_blank_first(x):
        x = np.array(x, np.float32)
        return Embeddings((x, x), Featureless.where(np.arange(len(x)) == 0, np.zeros((1, 3))))

    stored, asked = with_blank_first([[9, 0], [0, 10]]), with_blank_first([[0, 0], [10, 0]])
    lookups = Lookups(stored.take, None, None)
    queries, _ = reranked(QueryExpansion(5, 0), asked, 1, search_in(stored), lookups)
    np.testing.assert_allclose(queries.pair[1], [[0, 0], [50**0.5, 50**0.5]], atol=1e-5)
    assert queries.pair[0] is queries.pair[1] and asked.pair[0][1].tolist() == [10, 0]


def test_mutual_matches_are_each_others_nearest():
    a, b = normal(0, 130, 6), 3 * normal(1, 70, 6)
    a[7], a[8] = a[100], 0
    distances = np.nan_to_num(cdist(a, b, "cosine"), nan=2)
    expected = {(i, j) for i, j in enumerate(distances.argmin(axis=1)) if distances[:, j].argmin() == i}
    ours, theirs, cosines = mutual_matches(a, b)
    assert set(zip(ours, theirs, strict=True)) == expected
    np.testing.assert_allclose(cosines, 1 - distances[ours, theirs], atol=1e-5)


def test_matches_count_only_where_their_neighbours_match_too():
    x, score = normal(0, 256, 64), LocalMatching().score
    query, is_left = Keypoints(GRID, x), GRID[:, 0] < 0.5
    assert score(query, query) == pytest.approx(256)
    assert score(query, Keypoints(GRID[is_left] + (0.5, 0), x[is_left])) == pytest.approx(128)
    assert score(query, Keypoints(GRID[:, ::-1], x)) == pytest.approx(256)
    sparse = np.flatnonzero((np.arange(256) % 2 == 0) & (np.arange(256) // 16 % 2 == 0))
    in_place, scattered = GRID[sparse], np.random.default_rng(0).permutation(GRID[sparse])
    assert score(query, Keypoints(scattered, x[sparse])) < 0.5 * score(query, Keypoints(in_place, x[sparse]))
    nothing = Keypoints(GRID[:0], x[:0])
    assert score(query, nothing) == score(nothing, query) == 0


class ByNumber:
    """Each image's only feature is a number."""

    def __init__(self, candidates):
        self.candidates = candidates

    def score(self, query, candidate):
        return query.descriptors * candidate.descriptors


def ranked(scorer, k, numbers, signs):
    """The search gives the images in the order of their ids."""
    line = np.arange(len(numbers), dtype=np.float32)[:, None]
    origin = np.zeros((len(signs), 1), np.float32)

    def reader(values):
        return lambda ids: [None if values[n] is None else Keypoints(None, values[n]) for n in ids]

    lookups = Lookups(None, reader(numbers), reader(signs))
    _, found = reranked(
        scorer, Embeddings.of(origin, origin), k, search_in(Embeddings.of(line, line)), lookups
    )
    assert (found.distances == np.where(found.ids < 0, np.inf, found.ids)).all()
    return found.ids.tolist()


def test_only_the_candidates_move_and_ties_and_unreadable_images_keep_their_ranks():
    numbers = [1, None, 5, 1, 3, 9]
    assert ranked(ByNumber(5), 6, numbers, [1, -1, None, 0, 1]) == [
        [2, 1, 4, 0, 3, 5],
        [0, 1, 3, 4, 2, 5],
        [0, 1, 2, 3, 4, 5],
        [0, 1, 2, 3, 4, 5],
        [2, 1, 4, 0, 3, 5],
    ]
    assert ranked(ByNumber(8), 1, numbers, [1]) == [[5, 1, 2, 4, 0, 3, -1, -1]]


def test_an_unsound_reranker_is_named():
    with pytest.raises(PictierError, match="needs `candidates`, and the method"):
        check_reranker(object())
    with pytest.raises(PictierError, match="candidates=0"):
        check_reranker(ByNumber(0))
    with pytest.raises(PictierError, match="score must return one finite number"):
        ranked(ByNumber(2), 2, [1, np.nan], [1])
