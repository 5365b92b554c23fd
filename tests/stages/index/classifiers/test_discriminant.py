import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pictier.stages.evaluate.classification import calibration_error
from pictier.stages.index import Discriminant, Vote
from pictier.stages.index.classifiers.label_spreading import LabelSpreading
from pictier.stages.protocols import Examples, Queries


def classify(x, labels, queries, categories=None, validation=None, **settings):
    x, queries = np.float32(x), np.float32(queries)
    examples = Examples(
        x, x, np.zeros(len(x), np.int64) if categories is None else categories, labels, validation
    )
    return Discriminant(**settings).fit(examples).predict(Queries(queries, queries))


def test_with_one_category_it_is_scikit_learns_discriminant():
    x, y = load_digits(return_X_y=True)
    train = np.concatenate([np.flatnonzero(y == digit)[:50] for digit in range(10)])
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=0.3).fit(x[train], y[train])
    np.testing.assert_array_equal(classify(x[train], y[train], x, shrinkage=0.3).labels, theirs.predict(x))


def test_each_category_tells_the_classes_apart_in_its_own_way():
    random = np.random.default_rng(0)
    categories, labels = random.integers(2, size=(2, 1200))
    x = random.normal(size=(1200, 8))
    x[:, 0] += 20 * categories
    x[:, 1] += 6 * (labels ^ categories)  # no one plane parts the classes
    inside, flat = (classify(x[:800], labels[:800], x[800:], own) for own in (categories[:800], None))
    assert (flat.labels == labels[800:]).mean() < 0.7 < 0.98 < (inside.labels == labels[800:]).mean()


@pytest.mark.parametrize("spread", [2, 9, 14])
def test_the_confidence_is_the_chance_of_being_right(spread):
    x, y = make_blobs(3600, n_features=20, centers=6, cluster_std=spread, random_state=0)
    found = classify(x[:600], y[:600], x[600:], validation=np.arange(200))
    assert calibration_error(y[600:], found.labels, found.confidences) < 0.05


def test_one_label_a_class_spreads_along_the_graph():
    x, y = make_moons(600, noise=0.04, random_state=0)
    labels = np.full(600, -1)
    labels[x[:, 0].argmin()], labels[x[:, 0].argmax()] = 3, 8
    spread = LabelSpreading(np.float32(x))(labels).classes
    assert (spread >= 0).mean() > 0.25
    np.testing.assert_array_equal(spread[spread >= 0], 3 + 5 * y[spread >= 0])


def test_one_label_a_digit_beats_the_nearest_label():
    x, y = load_digits(return_X_y=True)
    labels = np.where(np.arange(len(y)) < 10, y, -1)
    nearest = np.linalg.norm(x[:, None] - x[:10], axis=2).argmin(axis=1)
    found = classify(x, labels, x, validation=np.arange(10))
    assert (found.labels == y).mean() > (nearest == y).mean() + 0.15
    assert found.confidences.mean() < (found.labels == y).mean()  # nothing could check it


@pytest.mark.parametrize("each", [1, 30])
def test_kinds_that_have_no_label_get_a_low_confidence(each):
    x, y = load_digits(return_X_y=True)
    given = np.concatenate([np.flatnonzero(y == digit)[:each] for digit in range(3)])
    labels = np.where(np.isin(np.arange(len(y)), given), y, -1)
    found = classify(x, labels, x, open_set=True)
    assert np.median(found.confidences[y >= 3]) < 0.5
    assert (found.confidences[y >= 3] >= 0.9).mean() < 0.05


@pytest.mark.parametrize(
    ("x", "labels", "expected"),
    [([[1, 1]], [4], 4), ([[1, 1], [1, 1]], [-1, 2], 2), ([[0, 0], [2, 2]], [0, 1], 1)],
)
def test_the_fewest_examples(x, labels, expected):
    found = classify(x, np.array(labels), [[1.5, 1.5]], validation=np.arange(1))
    assert found.labels.tolist() == [expected]
    assert 0 <= found.confidences[0] <= 1


def test_the_votes_confidence_is_its_share():
    examples = Examples(None, None, None, np.array([0, 1, 1, -1]))
    found = Vote().fit(examples).predict(Queries(None, None, np.array([[0, 1, 2, 3], [3, -1, -1, -1]])))
    assert (found.labels.tolist(), found.confidences.tolist()) == ([1, -1], [0.5, 0])


def test_calibration_error_by_hand():
    truth, predicted = np.array([0, 0, 0, 0, -1]), np.array([0, 1, 0, 0, 0])
    confidences = np.array([0.95, 0.95, 0.6, 0.6, 0.1])
    assert calibration_error(truth, predicted, confidences) == pytest.approx((0.45 + 0.4) / 2)


@pytest.mark.parametrize("width", [8, 300])
@pytest.mark.parametrize("lacking", [(), ("scales", "means", "covariance", "least_variance")])
def test_restored_it_answers_as_it_did_also_from_an_earlier_releases_state(width, lacking):
    random = np.random.default_rng(0)
    categories, labels = random.integers(3, size=(2, 120))
    a, b = (np.float32(random.normal(size=(120, width)) + each[:, None]) for each in (categories, labels))
    examples, queries = Examples(a[:100], b[:100], categories[:100], labels[:100]), Queries(a[100:], b[100:])
    fitted = Discriminant().fit(examples)
    state = {name: value for name, value in fitted.get_state().items() if name not in lacking}
    np.testing.assert_equal(Discriminant().restore(examples, state).predict(queries), fitted.predict(queries))
