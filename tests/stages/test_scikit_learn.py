"""Our estimators inside scikit-learn's own checks and tools."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_clusterer
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_clustering, check_estimator
from synthetic import draw

from pictier.stages.codebook import LocalDescriptor
from pictier.stages.extract import Gist
from pictier.stages.index import (
    Discriminant,
    GraphRule,
    NeighbourMetric,
    RadiusRule,
    SlimTree,
    TwoLevelClassifier,
    TwoLevelIndex,
)
from pictier.stages.semantic_map import Lda, Nmf, Plsa, RandomMerge, SemanticMap

ON_ARRAYS = [
    *(SemanticMap(), SemanticMap(2, 2), RandomMerge(), NeighbourMetric(4), RadiusRule(), GraphRule()),
    *(Nmf(iterations=5), Plsa(iterations=5), Lda(iterations=1)),
    *(TwoLevelClassifier(), TwoLevelClassifier(rule=RadiusRule(), engine=SlimTree())),
    TwoLevelClassifier(classifier=Discriminant()),
]
IMAGES = [draw(kind, seed, (48 + seed, 48)) for kind in range(3) for seed in range(8)]
KINDS = np.repeat(["dots", "dashes", "stars"], 8)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize("estimator", ON_ARRAYS, ids=repr)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 35
    assert not {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"}


@pytest.mark.parametrize("rule", [RadiusRule(), GraphRule()], ids=repr)
def test_the_check_that_is_kept_for_subclasses_of_cluster_mixin(rule):
    assert is_clusterer(rule)
    check_clustering(type(rule).__name__, rule)


def test_a_pipeline_from_images_of_any_size_equals_its_steps_by_hand():
    pipeline = make_pipeline(Gist(), SemanticMap(3, 10), KNeighborsClassifier(1)).fit(IMAGES[::2], KINDS[::2])
    x = Gist().transform(IMAGES)
    np.testing.assert_array_equal(pipeline[:2].transform(IMAGES), SemanticMap(3, 10).fit(x[::2]).transform(x))
    assert cross_val_score(pipeline, IMAGES, KINDS, cv=2, error_score="raise").min() > 0.9
    assert make_pipeline(Gist()).fit(IMAGES).transform(IMAGES[:1]).shape == (1, 960)


def test_a_grid_search_reaches_every_nested_parameter():
    words = make_pipeline(LocalDescriptor(sampling="dense", words=12), SemanticMap(n=6))
    classifier = TwoLevelClassifier(Gist(), words, rule=RadiusRule(engine=SlimTree()), k=1)
    grid = {
        "object__localdescriptor__words": [8],
        "object__semanticmap__k": [2, 3],
        "rule__radius": [0.5, 99],
        "rule__engine__capacity": [5],
    }
    search = GridSearchCV(classifier, grid, cv=2, error_score="raise").fit(IMAGES, KINDS)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert search.best_score_ == best.score(IMAGES, KINDS) == 1
    assert (best.object_[0].transform(IMAGES[:1]).shape, best.rule.engine.capacity) == ((1, 8), 5)
    with pytest.raises(NotFittedError):
        words[0].transform(IMAGES)


def test_a_rule_is_tuned_by_a_clustering_score():
    x, truth = make_blobs(120, n_features=8, centers=4, random_state=0)
    pipeline = make_pipeline(RadiusRule())
    search = GridSearchCV(pipeline, {"radiusrule__radius": [0.1, 7, 99]}, scoring="adjusted_rand_score")
    assert search.fit(x, truth).best_params_ == {"radiusrule__radius": 7}
    assert cross_val_score(GraphRule(), x, truth, scoring="adjusted_rand_score").min() == 1


def test_with_one_category_the_classifier_is_scikit_learns_nearest_neighbour():
    x, y = load_digits(return_X_y=True)
    x += np.random.default_rng(0).random(x.shape)  # no ties
    ours = TwoLevelClassifier(rule=RadiusRule(np.inf), k=1).fit(x[:900], y[:900])
    expected = KNeighborsClassifier(1).fit(x[:900], y[:900]).predict(x[900:])
    np.testing.assert_array_equal(ours.predict(x[900:]), expected)


def test_each_level_can_take_its_own_columns():
    first, second = (ColumnTransformer([("own", "passthrough", [column])]) for column in range(2))
    classifier = TwoLevelClassifier(first, second, rule=RadiusRule(2), k=1)
    classifier.fit([[0, 5], [1, 9], [10, 1], [11, 2]], list("abcd"))
    assert classifier.predict([[3, 1], [9, 9]]).tolist() == ["a", "d"]
    assert clone(classifier).get_params()["rule__radius"] == 2


@pytest.mark.parametrize("rule", [KMeans(3, random_state=0), DBSCAN(2.5, min_samples=8)], ids=repr)
def test_any_clusterer_is_a_rule(rule):
    x, truth = make_blobs(150, n_features=8, random_state=0)
    index = TwoLevelIndex(rule=rule).fit(x[:120], x[:120]).partial_fit(x[120:], x[120:])
    assert adjusted_rand_score(truth, index.labels_) == 1
    assert not hasattr(rule, "labels_")
