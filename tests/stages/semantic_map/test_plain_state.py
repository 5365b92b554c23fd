import io
import json

import numpy as np
import pytest
from sklearn import decomposition, manifold, preprocessing, random_projection
from sklearn.base import clone

from pictier.stages.errors import PictierError
from pictier.stages.semantic_map.plain_state import NotPlain, plain_state, restore_plain_state

TRAIN, NEW = np.random.default_rng(0).random((2, 40, 12), np.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transformer",
    [
        decomposition.PCA(4, whiten=True),
        decomposition.KernelPCA(4, kernel="rbf"),
        decomposition.NMF(4, max_iter=20),
        decomposition.LatentDirichletAllocation(4, max_iter=2),
        preprocessing.QuantileTransformer(n_quantiles=9),
        random_projection.SparseRandomProjection(4),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_a_restored_transformer_gives_the_fitted_one_s_values(transformer):
    restored, file = clone(transformer), io.BytesIO()
    np.savez(file, allow_pickle=False, **plain_state(transformer.fit(TRAIN)))
    restore_plain_state(restored, np.load(io.BytesIO(file.getvalue())))
    np.testing.assert_array_equal(restored.transform(NEW), transformer.transform(NEW))


def test_a_search_tree_is_refused_by_name():
    with pytest.raises(NotPlain, match="nbrs_ holds a KDTree"):
        plain_state(manifold.Isomap().fit(TRAIN))


def test_a_stored_file_can_name_only_an_estimator():
    layout = json.dumps({"inner": ["estimator", ["list", ["utils", "Bunch", ["dict", []]]]]})
    with pytest.raises(PictierError, match="Bunch, which is no estimator"):
        restore_plain_state(decomposition.PCA(), {"layout": np.asarray(layout)})
