import numpy as np
import tifffile
from scenes import save, scene

from pictier.stages.extract import FACTS, Loading, inspect_image


def test_facts_do_not_depend_on_size_or_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", scene().astype(np.uint16) * 16)
    for path in (tmp_path / "a.tif", save(tmp_path / "a.jpg", scene(0, 500, 600))):
        facts = inspect_image(path)
        assert (facts.shape, facts.dtype) == ((FACTS,), np.float32)
        assert np.array_equal(facts, inspect_image(path, Loading(size=8, value_range=(0, 9))))
