"""Confidence where some classes have no labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge

from pictier.stages.index import Discriminant
from pictier.stages.index.classifiers.label_spreading import SpreadLabels
from pictier.stages.index.classifiers.membership import Membership
from pictier.stages.index.classifiers.positive_unlabelled import chances_of_a_known_class
from pictier.stages.protocols import Examples, Queries


@pytest.fixture(scope="module")
def digits():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))[:1000]
    return np.float32(x[order]), y[order]


def classify(x, labels, queries, open_set=True):
    examples = Examples(x, x, np.zeros(len(x), np.int64), labels, np.flatnonzero(labels >= 0)[::5])
    return Discriminant(open_set=open_set).fit(examples).predict(Queries(queries, queries))


def some_labels(y, classes, each):
    given = np.concatenate([np.flatnonzero(y == code)[:each] for code in classes])
    return np.where(np.isin(np.arange(len(y)), given), y, -1)


@pytest.mark.parametrize(("classes", "each"), [([3], 30), ([0, 1, 2, 3, 4], 5), ([5, 6, 7, 8, 9], 15)])
def test_sure_suggestions_are_right_and_not_rare(digits, classes, each):
    x, y = digits
    rest = (labels := some_labels(y, classes, each)) < 0
    found = classify(x, labels, x[rest])
    sure = found.confidences >= 0.9
    assert (found.labels == y[rest])[sure].mean() >= 0.9
    assert sure.sum() > 0.05 * np.isin(y[rest], classes).sum()
    assert np.median(found.confidences[~np.isin(y[rest], classes)]) < 0.2


def test_with_every_class_labelled_most_are_sure_however_uneven_the_labels(digits):
    x, y = digits
    shares = []
    for start in range(0, 500, 100):
        x, y = np.roll(x, start, axis=0), np.roll(y, start)
        rest = (labels := np.maximum(some_labels(y, range(10), 5), some_labels(y, [0, 1], 60))) < 0
        shares.append((classify(x, labels, x[rest]).confidences >= 0.9).mean())
    assert np.mean(shares) > 0.6


@pytest.mark.parametrize("classes", [[0], [0, 1], [2, 3, 4, 5]])
def test_a_fully_labelled_set_doubts_new_images_of_other_classes(digits, classes):
    x, y = digits
    stored, is_known = np.flatnonzero(np.isin(y[:600], classes)), np.isin(y[600:], classes)
    closed, found = (classify(x[stored], y[stored], x[600:], open_set) for open_set in (False, True))
    assert (found.labels == closed.labels)[is_known].mean() > 0.99
    sure = found.confidences >= 0.9
    assert sure[~is_known].mean() < 0.1
    assert found.confidences[~is_known].mean() < closed.confidences[~is_known].mean() - 0.2
    assert sure[is_known].mean() > 0.75


def test_a_class_whose_images_all_have_labels_claims_no_others_but_knows_its_new_ones(digits):
    x, y = digits
    found = classify(x[:600], np.where(y[:600] == 4, 4, -1), x)
    assert found.confidences[:600][y[:600] != 4].max() < 0.5
    assert np.median(found.confidences[600:][y[600:] == 4]) > 0.9


@pytest.mark.parametrize("each", [1, 3, 15])
def test_a_weak_classifier_is_not_sure_without_proof(digits, each):
    """A third of the images show another digit than their label, so no answer is right 9 times in 10."""
    x, y = digits
    random = np.random.default_rng(0)
    y = np.where(random.random(len(y)) < 1 / 3, random.permutation(y), y)
    rest = (labels := some_labels(y, range(10), each)) < 0
    assert classify(x, labels, x[rest]).confidences.max() < 0.9


def test_weak_descriptors_are_not_sure_beside_classes_without_labels(real_data):
    with np.load(real_data / "vectors/ucmerced.npz") as saved:
        x, y = np.float32(saved["gist"]), np.unique(saved["labels"], return_inverse=True)[1]
    rest = (labels := some_labels(y, np.random.default_rng(1).permutation(21)[:10], 50)) < 0
    found = classify(x, labels, x[rest])
    assert 0.5 < found.confidences.max() < 0.9


def test_membership_is_a_kernel_ridge_regression_without_the_rows_left_out(digits):
    x, y, without = digits[0][:150], np.where(np.arange(150) % 9, digits[1][:150], -1), np.full((4, 3), -1)
    without[1, 1], without[2], without[3, :2] = 1, [7, 2, 30], [3, 9]
    membership = Membership.fit(x.__getitem__, y)
    found = membership.scores(x[:4], x.__getitem__, y, without)
    for row, left_out in enumerate(without):
        kept = np.setdiff1d(np.arange(150), left_out)
        ridge = KernelRidge(alpha=0.2, kernel="rbf", gamma=1 / membership.variance)
        expected = ridge.fit(x[kept], y[kept, None] == np.arange(10)).predict(x[[row]])[0]
        assert found[row] == pytest.approx(expected, abs=0.02)


def test_copies_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    originals, labels = random.standard_normal((40, 64), np.float32), np.arange(40) % 2  # nothing to learn
    x = np.repeat(originals, 4, axis=0) + 0.05 * random.standard_normal((160, 64), np.float32)
    found = classify(x, np.repeat(labels, 4), random.standard_normal((200, 64), np.float32))
    assert found.confidences.mean() < 0.6


def test_the_chances_follow_a_known_mixture():
    """Members' log-strengths are N(0, 1) and the others' N(-3, 1), so Bayes's rule gives the answer."""
    random = np.random.default_rng(0)
    logs = np.append(random.normal(-3, 1, 1000), random.normal(0, 1, 1200))
    turn = np.arange(2000, 2200), SpreadLabels(np.zeros(2200, np.int64), np.exp(logs))
    exact = 1 / (1 + np.exp(-3 * (logs[:2000] + 1.5)))
    assert np.abs(chances_of_a_known_class(np.arange(2000), [turn]) - exact).mean() < 0.06


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-1, 2)), min_size=1, max_size=30))
def test_any_examples_give_a_chance(rows):
    x, labels = np.float32(rows)[:, :2], np.array(rows)[:, 2]
    labels[0] = max(labels[0], 0)
    found = classify(x, labels, np.vstack([x, x + 0.5, x * 1e6]))
    assert ((found.confidences >= 0) & (found.confidences <= 1)).all()
