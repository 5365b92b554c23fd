import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from pictier.stages.evaluate import neighbour_recall, retrieval_scores

LABELS = np.array([0, 0, 0, 1, 1, -1, 0])


@pytest.mark.parametrize(
    ("ranking", "label", "expected"),
    [
        pytest.param([0, 3, 1, 4, 2], 0, ((1 + 2 / 3 + 3 / 5) / 4, 2 / 3, 2 / 4), id="one never found"),
        pytest.param([5, 3, 4, 0, 1], 1, ((1 / 2 + 2 / 3) / 2, 2 / 3, 1), id="an unlabelled result misses"),
        pytest.param([0, -1, -1, -1, -1], 0, (1 / 4, 1 / 3, 1 / 4), id="padding misses"),
        pytest.param([0, 1, 2], 0, (1, 1, 3 / 4), id="a perfect ranking shorter than the class"),
    ],
)
def test_worked_examples(ranking, label, expected):
    scores = retrieval_scores(np.array([ranking]), np.array([label]), LABELS, k=3)
    assert (scores["map"], scores["precision_at_k"], scores["recall_at_k"]) == pytest.approx(expected)


@given(seed=st.integers(0, 10_000), leave_one_out=st.booleans())
def test_map_of_a_full_ranking_equals_scikit_learn(seed, leave_one_out):
    rng = np.random.default_rng(seed)
    labels = np.append([0, 0, 1, 1], rng.integers(0, 2, 4))
    others = [np.delete(np.arange(8), [row] if leave_one_out else []) for row in range(8)]
    ranking = rng.permuted(others, axis=1)
    expected = [
        average_precision_score(labels[ids] == label, -np.arange(len(ids)))
        for ids, label in zip(ranking, labels, strict=True)
    ]
    assert retrieval_scores(ranking, labels, labels, 5, leave_one_out)["map"] == pytest.approx(
        np.mean(expected)
    )


def test_queries_with_nothing_to_find_are_left_out():
    ranking = np.array([[3, 0], [5, -1], [0, 1]])
    scores = retrieval_scores(ranking, np.array([1, -1, 9]), LABELS, k=2)
    assert scores == {
        "map": 0.5,
        "precision_at_k": 0.5,
        "recall_at_k": 0.5,
        "hit_rate_at_1": 1,
        "hit_rate_at_2": 1,
    }
    assert np.isnan(list(retrieval_scores(ranking, np.array([-1, -1, 9]), LABELS, k=2).values())).all()


@pytest.mark.parametrize(
    ("found", "flat", "recall"),
    [
        ([[1, 3, 4]], [[1, 2, 3]], 2 / 3),
        ([[1, 2, 2]], [[1, 2, 2]], 1),
        ([[0, 0, np.inf]], [[0, 0, 0]], 2 / 3),
        ([[1, np.inf, np.inf], [1, 2, np.inf]], [[1, 2, np.inf], [1, 2, np.inf]], 3 / 4),
        ([[1, 2.0000002]], [[1, 2]], 1),
    ],
)
def test_neighbour_recall(found, flat, recall):
    assert neighbour_recall(np.float32(found), np.float32(flat)) == pytest.approx(recall)
