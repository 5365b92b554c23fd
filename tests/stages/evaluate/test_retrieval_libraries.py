"""The retrieval scores against trec_eval, NIST's reference program, through pytrec_eval."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trec import trec_scores

from pictier.stages.evaluate import retrieval_scores
from pictier.stages.evaluate.retrieval import relevant_counts, scores_to_r


@given(seed=st.integers(0, 10_000), count=st.integers(12, 90), classes=st.integers(1, 6), k=st.integers(1, 9))
def test_every_score_of_a_ranking_inside_categories(seed, count, classes, k):
    rng = np.random.default_rng(seed)
    labels = np.append(np.arange(classes), rng.integers(-1, classes, count - classes))
    truth, categories = rng.integers(0, classes, 7), np.append([0, 1, 2], rng.integers(0, 3, count - 3))
    probed = np.array([[first, rng.choice([-1, (first + 1) % 3])] for first in rng.integers(0, 3, 7)])
    ranking = rng.permuted(np.tile(np.arange(count), (7, 1)), axis=1)
    reached = [row[np.isin(categories[row], own)] for row, own in zip(ranking, probed, strict=True)]
    expected = trec_scores(reached, [np.flatnonzero(labels == label) for label in truth], k)

    padded = np.array([np.pad(row, (0, count - len(row)), constant_values=-1) for row in reached])
    found = retrieval_scores(padded, truth, labels, k)
    for lists in (ranking, padded):
        deep = scores_to_r(lists, truth, relevant_counts(truth, labels), labels, categories, probed).mean(
            axis=0
        )
        assert found | {"r_precision": deep[0], "map_at_r": deep[1]} == pytest.approx(expected.scores)
        assert deep[2:] == pytest.approx(expected.curve)


def test_the_worked_examples_of_map_at_r():
    """Table 3 of Musgrave, Belongie and Lim, "A Metric Learning Reality Check" (2020), where R is 10."""
    labels = np.repeat([0, 1], 10)
    hits = np.zeros((4, 10), bool)
    hits[0, 0] = hits[1, [0, 9]] = hits[2, :2] = hits[3] = True
    one = np.zeros((4, 1), int)
    found = scores_to_r(np.arange(10) + 10 * ~hits, one[:, 0], np.full(4, 10), labels, 0 * labels, one)
    assert found[:, :2] == pytest.approx(np.array([[10, 10], [20, 12], [20, 20], [100, 100]]) / 100)


def test_a_hit_rate_beyond_the_ranking_is_not_given():
    scores = retrieval_scores(np.array([[0, 1, 2]]), np.array([0]), np.arange(20) % 2, 1)
    assert {name for name in scores if "hit" in name} == {"hit_rate_at_1", "hit_rate_at_2"}
