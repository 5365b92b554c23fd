import numpy as np
import pytest
from running import QUICK, SCORES, only

PRECOMPUTED = [
    *(f"descriptor@{level}=precomputed" for level in ("category", "object")),
    *(f"{level}.path=saved.npz" for level in ("category", "object")),
]


@pytest.fixture
def saved(pictier, photos):
    pictier("vectors", "saved.npz", "--images", photos)
    return dict(np.load("saved.npz"))


@pytest.mark.parametrize("prefix", ["", "photos/", "{photos}/"])
def test_saved_vectors_score_as_their_descriptor_in_any_order(runs, no_report, photos, saved, prefix):
    paths = [prefix.format(photos=photos) + path for path in saved["paths"]]
    np.savez("saved.npz", paths=paths[::-1], vectors=saved["vectors"][::-1].astype(np.float64))
    runs.run("--images", photos, *QUICK)
    runs.run("--images", photos, *QUICK, *PRECOMPUTED)
    own, read = (only(runs.results(), method="two_level", category=name) for name in ("gist", "precomputed"))
    assert [own[name] for name in SCORES] == [read[name] for name in SCORES]


def test_missing_repeated_and_non_finite_rows_are_refused_by_name(runs, photos, saved):
    paths, vectors = saved["paths"], saved["vectors"]
    broken = vectors.copy()
    broken[3, 7] = np.nan
    for arrays, complaint in [
        ({"paths": paths[1:], "vectors": vectors[1:]}, f"no vector for 1 image: {paths[0]}"),
        ({"paths": paths, "vectors": broken}, f"non-finite values for 1 image: {paths[3]}"),
        (
            {"paths": [*paths, paths[2]], "vectors": [*vectors, vectors[0]]},
            f"one vector for 1 image: {paths[2]}",
        ),
        ({"paths": paths, "vectors": vectors[1:]}, "each of the 36 paths"),
        ({"paths": paths.astype(object), "vectors": vectors}, "must be an .npz with text"),
        ({"x": vectors}, "must be an .npz with text"),
    ]:
        np.savez("saved.npz", **arrays)
        assert complaint in runs.run("--images", photos, *QUICK, *PRECOMPUTED, fails=True).err
