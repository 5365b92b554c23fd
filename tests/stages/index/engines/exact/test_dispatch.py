"""Which search the shipped thresholds choose, on both sides of each, and that it is right."""

import numpy as np
import pytest
from index_reference import clustered
from scipy.spatial import KDTree

from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.exact.pca_bounds import fit_basis
from pictier.stages.index.engines.vectors import as_vectors


@pytest.mark.parametrize(
    ("rows", "queries", "is_scanned"),
    [(2700, 400, True), (3000, 400, False), (7000, 400, False), (7000, 20, True)],
    ids=["small set", "larger set", "large enough for axes", "few queries"],
)
def test_only_many_queries_in_a_large_set_use_the_bounds(rows, queries, is_scanned):
    x, asked = np.split(clustered(rows + queries, 32), [rows])
    index = ExactIndex().add(x)
    distances, ids = index.search(asked, 5)
    assert (index.statistics()["search_distances"] == rows * queries) == is_scanned
    np.testing.assert_allclose(distances, KDTree(x).query(asked, 5)[0], rtol=1e-5)
    np.testing.assert_allclose(distances, np.linalg.norm(x[ids] - asked[:, None], axis=2), rtol=1e-5)


@pytest.mark.parametrize(("rows", "rotates"), [(5900, False), (6100, True)])
def test_axes_are_sought_only_in_thousands_of_rows(rows, rotates):
    assert fit_basis(as_vectors(clustered(rows, 500))).rotates == rotates
