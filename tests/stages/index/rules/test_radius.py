import numpy as np
import pytest
from index_reference import clustered

from pictier.stages.errors import PictierError
from pictier.stages.index import AUTO_QUANTILES, RadiusRule, categories_at, find_links, radius_at


def test_a_link_as_long_as_the_radius_is_cut_and_a_tie_goes_to_the_earlier_image():
    x = [[0], [4], [2], [9], [7]]
    assert RadiusRule(2).fit_predict(x).tolist() == [0, 1, 2, 3, 4]
    assert RadiusRule(2 + 1e-12).fit_predict(x).tolist() == [0, 1, 0, 2, 2]


def test_a_long_chain_is_one_category():
    assert not RadiusRule(1.5).fit_predict(np.arange(3000)[:, None]).any()


def test_automatic_radii_cut_their_share_of_the_links():
    links = find_links(clustered(2001, 6))
    assert len(AUTO_QUANTILES) == 14
    for quantile in AUTO_QUANTILES:
        cut = categories_at(links, radius_at(links, quantile)).max()
        assert cut == pytest.approx(2000 * (1 - quantile), abs=1.01)


@pytest.mark.parametrize("x", [[[1]], [[1], [1], [1]], [[1]] * 50 + [[3]]])
def test_copies_never_make_a_radius_of_zero(x):
    assert radius_at(find_links(x), 0.25) > 0


def test_extending_keeps_old_numbers_with_their_gaps():
    x = [[0], [10], [10.5], [30], [0.5], [30.5], [50]]
    assert RadiusRule(1).extend(x, np.array([7, 2])).tolist() == [2, 8, 7, 8, 9]
    assert RadiusRule(1).extend(x[:2], np.array([7, 2])).tolist() == []


@pytest.mark.parametrize("radius", [-1, np.nan, "auto"])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(PictierError, match="radius"):
        RadiusRule(radius).fit_predict([[0]])
