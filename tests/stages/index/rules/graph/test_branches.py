"""Categories that are found recursively, and tight classes beside bursts of copies."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pictier.stages.index import GraphRule
from pictier.stages.index.rules.tiers import Tiers, joined_branches


def tight_classes(classes, size, noise=0.3):
    random, truth = np.random.default_rng(0), np.repeat(np.arange(classes), size)
    x = random.normal(size=(classes, 128))[truth] + noise * random.normal(size=(len(truth), 128))
    return x / np.linalg.norm(x, axis=1, keepdims=True), truth


@pytest.mark.parametrize(
    ("classes", "size", "noise"), [(200, 15, 0.3), (200, 15, 0.4), (500, 10, 0.3), (150, 8, 0.02)]
)
def test_tight_classes_are_not_taken_for_bursts(classes, size, noise):
    x, truth = tight_classes(classes, size, noise)
    assert adjusted_rand_score(truth, GraphRule().fit_predict(x)) > 0.99


def test_the_images_decide_whether_close_rows_are_bursts_or_classes():
    centres, kinds = make_blobs([60] * 3, n_features=24, random_state=0)
    x = np.repeat(centres, 15, axis=0) + np.random.default_rng(0).normal(0, 0.1, (len(centres) * 15, 24))
    sets = np.arange(len(x)) // 15

    def tiers(are_different):
        def differ(pairs):
            assert (sets[pairs[:, 0]] == sets[pairs[:, 1]]).all()
            return np.full(len(pairs), are_different)

        return GraphRule().find_tiers(x, differ)

    copies, pictures = tiers(False), tiers(True)
    assert adjusted_rand_score(kinds[sets], copies.categories[-1]) == 1
    assert adjusted_rand_score(sets, pictures.labels) == 1
    assert adjusted_rand_score(kinds[sets], pictures.categories[0]) == 1


def test_each_branch_is_divided_as_far_as_its_own_classes_go():
    random = np.random.default_rng(0)
    truth = np.concatenate([np.arange(600) % 30, np.full(300, 30), 31 + np.arange(400) % 8])
    families = np.repeat([0, 1, 2], [30, 1, 8])
    centres = 3 * random.normal(size=(3, 64))[families] + 1.3 * random.normal(size=(39, 64))
    rule = GraphRule().fit(centres[truth] + random.normal(size=(len(truth), 64)))
    assert adjusted_rand_score(families[truth], rule.tiers_[0]) == 1
    assert adjusted_rand_score(truth, rule.labels_) > 0.99
    assert len(set(rule.tiers_[-1][truth == 30])) == 1


def test_families_that_lie_far_apart_are_not_the_default_if_each_holds_many_classes():
    random, truth = np.random.default_rng(0), np.arange(1080) % 72
    centres = 12 * random.normal(size=(3, 64))[np.arange(72) // 24] + 0.65 * random.normal(size=(72, 64))
    rule = GraphRule().fit(centres[truth] + random.normal(size=(1080, 64)))
    assert adjusted_rand_score(truth // 24, rule.tiers_[0]) == 1
    assert adjusted_rand_score(truth, rule.labels_) > 0.85


def test_branches_of_unequal_depth_are_joined_at_their_default_tiers():
    deep, shallow = Tiers(np.array([[0, 0, 1, 1], [0, 0, 1, 2], [0, 1, 2, 3]]), 1), Tiers.single([0, 1])
    trunk, branches = Tiers.single([0, 0, 0, 0, 1, 1]), [(np.arange(4), deep), (np.array([4, 5]), shallow)]
    joined = joined_branches(trunk, branches, keep_default=False)
    assert joined.categories[1:].tolist() == [[0, 0, 1, 1, 2, 2], [0, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]]
    assert joined.default == 2


def test_a_classifier_gets_the_finest_tier_with_large_categories():
    tiers = Tiers(np.array([np.arange(400) // size for size in (200, 100, 10, 5)]), 2)
    assert [tiers.finest_of_size(size).max() + 1 for size in (1, 100, 150, 999)] == [40, 4, 2, 2]
