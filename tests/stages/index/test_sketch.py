import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pictier.stages.index.quantised_bounds import Sketcher


@given(
    st.integers(0, 99),
    st.sampled_from([1, 5, 200]),
    st.sampled_from([1, 3, 300]),
    st.sampled_from([1e-20, 1, 1e20]),
)
def test_no_bound_exceeds_its_distance_whatever_it_learned_from(seed, width, learned_from, scale):
    random = np.random.default_rng(seed)
    x = random.normal(size=(320, width)) * random.lognormal(0, 2, width) + 100 * (seed % 2)
    x[-5:] *= 1e6
    x[-10:-5] = x[0]
    x = (x * scale).astype(np.float32)
    sketcher = Sketcher.fit(x[:learned_from])
    assert (sketcher.lower_bounds(sketcher.sketch(x), x[::7]) <= cdist(x[::7], x)).all()


def test_bounds_are_tight_where_few_axes_hold_most_of_the_spread():
    x = (np.random.default_rng(0).normal(size=(2000, 384)) / np.arange(1, 385) ** 0.75).astype(np.float32)
    sketcher = Sketcher.fit(x[:1000])
    shares = sketcher.lower_bounds(sketcher.sketch(x[1000:]), x[:20]) / cdist(x[:20], x[1000:])
    assert np.median(shares) > 0.95 and sketcher.dtype.itemsize < 0.1 * x[0].nbytes
