import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_score

from pictier.stages.index import Discriminant, RadiusRule, TwoLevelClassifier, Vote
from pictier.stages.index.embeddings import Embeddings, Featureless


@pytest.fixture(scope="module")
def digits():
    x, y = load_digits(return_X_y=True)
    return np.float32(x[:600]) / 16, y[:600]


@pytest.mark.parametrize("theirs", [LogisticRegression(max_iter=500), RidgeClassifier()], ids=repr)
def test_any_scikit_learn_classifier_gives_its_own_answers(digits, theirs):
    x, y = digits
    ours = TwoLevelClassifier(classifier=theirs).fit(x[:400], y[:400].astype(str)).classify(x[400:])
    assert not hasattr(theirs, "classes_")
    expected = theirs.fit(x[:400], y[:400].astype(str))
    np.testing.assert_array_equal(ours.labels, expected.predict(x[400:]))
    if hasattr(expected, "predict_proba"):
        assert ours.confidences == pytest.approx(expected.predict_proba(x[400:]).max(axis=1), abs=0.02)
    else:
        accuracy = cross_val_score(theirs, x[:400], y[:400], cv=KFold(shuffle=True, random_state=0)).mean()
        assert ours.confidences == pytest.approx(accuracy, abs=0.05)
        assert ours.confidences.max() < 1


@pytest.mark.parametrize("ranking", ["probed", "fused"])
@pytest.mark.parametrize(
    "classifier", [Vote(), Discriminant(), Discriminant(open_set=True), LogisticRegression()], ids=repr
)
def test_its_arrays_alone_give_the_same_answers(digits, classifier, ranking):
    (x, y), random = digits, np.random.default_rng(0)
    mask, wide = random.random(600) < 0.1, np.tile(x, 9)  # wide enough to need PCA
    images = Embeddings((x, wide), Featureless.where(mask, random.random((mask.sum(), 4)) / 2))
    stored, queries = images.take(slice(400)), images.take(slice(400, None))

    def unfitted():
        return TwoLevelClassifier(
            rule=RadiusRule(1.6), ranking=ranking, classifier=classifier, max_examples=300
        )

    index, labels = unfitted().make_index(), np.where(random.random(400) < 0.8, y[:400], -1)
    first = unfitted().fit_index(index.adopt(stored, index.group(stored)), labels)
    state = {name: value.copy() for name, value in first.get_state().items()}
    assert not any(value.dtype.hasobject for value in state.values())
    found, again = first.predict_codes(queries), unfitted().set_state(state).predict_codes(queries)
    np.testing.assert_array_equal(again.labels, found.labels)
    np.testing.assert_array_equal(again.confidences, found.confidences)
    assert (found.labels == y[400:])[~mask[400:]].mean() > 0.7


def test_a_featureless_image_with_no_example_like_it_has_no_confidence(digits):
    x, y = digits
    model = TwoLevelClassifier(classifier=Discriminant()).fit(x, y)
    blank = Featureless.none(2)._replace(mask=np.array([False, True]))
    found = model.predict_codes(Embeddings((x[:2], x[:2]), blank))
    assert found.confidences[0] > 0.5 and found.confidences[1] == 0
