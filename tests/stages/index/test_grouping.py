import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pictier.stages.errors import SettingTooLarge
from pictier.stages.index import GraphRule, TwoLevelIndex
from pictier.stages.index.embeddings import Embeddings, Featureless


def images(photos, blanks):
    """Each blank one comes twice."""
    random, mask = np.random.default_rng(0), np.arange(photos + 2 * blanks) >= photos
    x = random.standard_normal((len(mask), 8), np.float32) * ~mask[:, None]
    return Embeddings((x, x), Featureless.where(mask, np.tile(random.random((blanks, 4)) / 2, (2, 1))))


@settings(max_examples=40)
@given(st.integers(0, 30), st.integers(1, 30), st.data())
def test_a_number_of_categories_counts_those_of_featureless_images(photos, blanks, data):
    wanted, embeddings = data.draw(st.integers(1, photos + blanks)), images(photos, blanks)
    tiers, featureless = (
        TwoLevelIndex(rule=GraphRule(categories=wanted)).group(embeddings),
        embeddings.featureless,
    )
    assert np.unique(tiers.labels).tolist() == list(range(wanted))
    assert wanted == 1 or not set(tiers.labels[featureless.mask]) & set(tiers.labels[~featureless.mask])
    for coarse, fine in zip(tiers.categories, tiers.categories[1:], strict=False):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))


def test_too_many_categories_names_the_most_for_all_images():
    with pytest.raises(SettingTooLarge, match=r"categories=14 .* works is 13"):
        TwoLevelIndex(rule=GraphRule(categories=14)).group(images(10, 3))
