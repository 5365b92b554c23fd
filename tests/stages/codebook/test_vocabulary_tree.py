import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pictier.stages.codebook import VocabularyTree


def plain_descent(tree, point, node=0):
    children = range(tree.first_child_[node], tree.first_child_[node + 1])
    if not children:
        return tree.nodes_[node]
    return plain_descent(tree, point, min(children, key=lambda i: np.linalg.norm(point - tree.nodes_[i])))


def test_a_word_is_reached_by_descent():
    x, queries = np.random.default_rng(0).normal(size=(2, 600, 7)).astype(np.float32)
    tree = VocabularyTree(50, branching=3).fit(x)
    assert np.diff(tree.first_child_).max() == 3
    np.testing.assert_array_equal(
        tree.centres_[tree.predict(queries)], [plain_descent(tree, point) for point in queries]
    )


def test_groups_within_groups_become_the_leaves():
    groups = np.array([[100 * outer + 10 * inner, 0] for outer in range(3) for inner in range(3)])
    x = (np.repeat(groups, 20, axis=0) + np.random.default_rng(0).normal(0, 0.1, (180, 2))).astype(np.float32)
    tree = VocabularyTree(9, branching=3).fit(x)
    np.testing.assert_allclose(np.sort(tree.nodes_[1:4, 0]), [10, 110, 210], atol=0.1)
    np.testing.assert_allclose(tree.centres_[tree.predict(x)], np.repeat(groups, 20, axis=0), atol=0.1)


@given(
    arrays(np.int8, st.tuples(st.integers(1, 60), st.just(2)), elements=st.integers(-3, 3)),
    st.integers(1, 20),
    st.integers(2, 5),
)
def test_the_tree_has_as_many_words_as_asked_or_as_points(x, words, branching):
    tree = VocabularyTree(words, branching).fit(x.astype(np.float32))
    assert len(tree.centres_) == min(words, len(np.unique(x, axis=0)))
