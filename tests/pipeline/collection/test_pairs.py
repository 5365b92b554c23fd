import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def test_pairs_hold_each_images_nearest_once_and_join_all(of_photos, photos, pictier):
    collection = of_photos()
    pairs = [tuple(line.split(" ")) for line in pictier("pairs", "saved", "-k", "2").out.splitlines()]
    assert pairs == collection.pairs(2) == sorted(set(pairs)) and all(a < b for a, b in pairs)

    names = [Path(path).relative_to(photos).as_posix() for path in collection.table().path]
    levels = [collection.vectors(level) for level in ("category", "object")]
    nearest = (cdist(levels[0], levels[0]) * cdist(levels[1], levels[1])).argsort()[:, 1:3]
    linked = np.array([[(min(a, b), max(a, b)) in pairs for b in names] for a in names])
    assert np.take_along_axis(linked, nearest, axis=1).all()
    assert connected_components(linked)[0] == 1 and len(pairs) < 2 * len(names)
    assert collection.pairs(100) == list(combinations(sorted(names), 2))


def test_an_identical_file_gets_its_twins_pairs_and_a_changed_one_none(of_photos, photos):
    collection = of_photos()
    shutil.copy(photos / "dots/000.png", photos / "dots/twin.png")
    collection.sync()
    (photos / "waves/003.png").write_bytes(b"changed")
    pairs = collection.pairs(3)
    one, twin, changed = (
        {other for pair in pairs if name in pair for other in pair} - {name}
        for name in ("dots/000.png", "dots/twin.png", "waves/003.png")
    )
    assert one == twin and len(one) >= 3 and not changed


@pytest.mark.parametrize("name", ["dots/my photo.png", "#1.png", "dots/a\nb.png"])
def test_a_name_that_the_format_cannot_hold_is_an_error(of_photos, photos, pictier, name):
    collection = of_photos()
    (photos / "dots/000.png").rename(photos / name)
    collection.sync()
    _, out, err = pictier("pairs", "saved", fails=True)
    assert repr(name) in err and "Rename" in err and not out
