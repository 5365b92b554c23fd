import numpy as np
import pytest
from retrieval_protocols import haversine_metres, scores_of
from sklearn.neighbors import NearestNeighbors

from pictier.stages.evaluate.relevance import JUNK, RELEVANT, Listed, SameClass, WithinDistance, query_scores


def test_a_ranking_worked_out_by_hand():
    # Without the junk it reads wrong, right, right; and a third relevant image is never found.
    scores = query_scores(np.array([[0, 1, 2, -1, 3]]), np.array([[0, JUNK, 1, 1, 1]]))
    assert scores.average_precision == pytest.approx([((0 + 1 / 2) / 2 + (1 / 2 + 2 / 3) / 2) / 3])
    assert (scores.relevant[0], scores.first_rank[0], scores.first_hit[0]) == (3, 2, 2)
    assert scores.r_precision == pytest.approx([2 / 3])
    assert scores.ap_at_r == pytest.approx([(1 / 2 + 2 / 3) / 3])


@pytest.mark.parametrize("seed", range(20))
def test_map_with_junk_follows_the_oxford_protocol(seed):
    random = np.random.default_rng(seed)
    grades = random.choice([RELEVANT, 0, JUNK], (30, 40), p=[0.06, 0.74, 0.2]).astype(np.int8)
    ranking = np.argsort(random.normal(size=grades.shape) - grades)[:, : random.integers(5, 41)]
    ranking[random.random(ranking.shape) < 0.1] = -1
    found = query_scores(ranking, grades)
    queries = [
        (list(row[row >= 0]), set(np.flatnonzero(own == RELEVANT)), set(np.flatnonzero(own == JUNK)))
        for row, own in zip(ranking, grades, strict=True)
    ]
    ours = {f"hit_rate_at_{n}": found.hit_rate(n) for n in (1, 5, 10)}
    assert ours | {"map": np.nanmean(found.average_precision)} == pytest.approx(
        scores_of(queries, (1, 5, 10))
    )
    assert list(np.isnan(found.average_precision)) == [not good for _, good, _ in queries]


@pytest.mark.parametrize("seed", range(10))
def test_recall_at_n_follows_the_place_recognition_protocol(seed):
    random = np.random.default_rng(seed)
    places = random.integers(0, 200, (140, 2)).astype(float)  # whole numbers, so some lie at exactly 25
    queries, database = np.arange(40), np.arange(40, 140)
    positives = NearestNeighbors().fit(places[database]).radius_neighbors(places[queries], 25, False)
    seen = places + random.normal(0, 25, places.shape)
    ranking = NearestNeighbors().fit(seen[database]).kneighbors(seen[queries], 20, False)
    found = query_scores(ranking, WithinDistance(places, 25).grades(queries, database))
    for n in (1, 5, 10, 20):
        hits = [np.isin(row[:n], own).any() for row, own in zip(ranking, positives, strict=True) if len(own)]
        assert found.hit_rate(n) == pytest.approx(np.mean(hits))


@pytest.mark.parametrize(("centre", "spread", "metres"), [((48.85, 2.29), 4e-4, 25), ((70, 180), 30, 2e6)])
def test_distances_on_earth_are_metres_along_it(centre, spread, metres):
    places = centre + np.random.default_rng(0).uniform(-spread, spread, (50, 2)) / 2
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    expected = np.array([[haversine_metres(a, b) <= metres for b in places] for a in places])
    assert 0.1 < expected.mean() < 0.9
    assert (WithinDistance(places, metres, True).grades(np.arange(50), np.arange(50)) == expected).all()


def test_each_kind_of_relevance_grades_the_rows_that_it_is_asked_for():
    queries, images = np.array([3, 0]), np.array([2, 1])
    assert SameClass(np.array([-1, -1, 4, 4])).grades(queries, images).tolist() == [[1, 0], [0, 0]]
    listed = Listed(np.array([[3, 1, RELEVANT], [0, 2, JUNK]]), 4)
    assert listed.grades(queries, images).tolist() == [[0, 1], [JUNK, 0]]
    within = WithinDistance(np.array([[9, 0], [np.nan, np.nan], [0.1, 0], [0.4, 0]]), 0.3)
    assert within.grades(queries, images).tolist() == [[1, JUNK], [0, JUNK]]
