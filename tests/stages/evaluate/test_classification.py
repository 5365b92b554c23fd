from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, f1_score

from pictier.stages.evaluate import classification_scores, confusion, harmonic_mean, vote


@pytest.mark.parametrize(
    ("neighbours", "winner"),
    [
        pytest.param([0, 2, 3, -1, -1], 1, id="majority"),
        pytest.param([2, 0, 1, 3, -1], 1, id="a tie goes to the nearest"),
        pytest.param([6, 0, 2, 3, 1], 0, id="the nearest of the tied classes only"),
        pytest.param([0, -1, -1, -1, -1], 0, id="padding is not the last row"),
        pytest.param([4, 5, 2, -1, -1], 1, id="unlabelled neighbours abstain"),
        pytest.param([4, -1, -1, -1, -1], -1, id="no voter"),
    ],
)
def test_vote(neighbours, winner):
    assert vote(np.array([neighbours]), np.array([0, 0, 1, 1, -1, -1, 2])).tolist() == [winner]


@given(seed=st.integers(0, 10_000), k=st.integers(0, 9))
def test_vote_equals_counting_by_hand(seed, k):
    rng = np.random.default_rng(seed)
    labels, ids = rng.integers(-1, 4, 20), rng.integers(-1, 20, (30, k))
    ballots = [Counter(labels[i] for i in row if i >= 0 and labels[i] >= 0) for row in ids]
    assert vote(ids, labels).tolist() == [max(count, key=count.get, default=-1) for count in ballots]


@given(seed=st.integers(0, 10_000), size=st.integers(1, 40))
def test_f_equals_scikit_learn_over_the_true_classes(seed, size):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(0, 5, size), rng.integers(-1, 7, size)
    scores = classification_scores(np.append(truth, [-1, -1]), np.append(predicted, [0, -1]))
    for name, average in (("classification_f", "macro"), ("weighted_f", "weighted")):
        assert scores[name] == pytest.approx(
            f1_score(truth, predicted, labels=np.unique(truth), average=average)
        )


def test_a_class_that_is_only_predicted_costs_recall_but_is_not_averaged():
    scores = classification_scores(np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1]))
    assert scores["classification_f"] == pytest.approx((2 / 3 + 1) / 2)


def test_no_labels_give_no_score():
    assert np.isnan(list(classification_scores(np.array([-1]), np.array([0])).values())).all()


def test_confusion_has_a_last_column_for_no_vote():
    truth, predicted = np.random.default_rng(0).integers(-1, 3, (2, 200))
    expected = confusion_matrix(truth, predicted, labels=[0, 1, 2, 3, -1])[:-1]
    np.testing.assert_array_equal(confusion(truth, predicted, classes=4), expected)


def test_harmonic_mean():
    assert harmonic_mean(0.887, 0.5206) == pytest.approx(0.656, abs=5e-4)
    assert harmonic_mean(0, 0) == 0
    assert np.isnan(harmonic_mean(np.nan, 0.5))
