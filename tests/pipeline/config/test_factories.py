import importlib
import sys

import numpy as np
import pytest

from pictier.pipeline import Collection
from pictier.pipeline.config.cache_keys import identity_of

LEARNER = """
import numpy as np
from pictier.stages.estimator import Estimator
from learner_scale import SCALE

class Centred(Estimator):
    def fit(self, images):
        self.mean_ = np.mean([image.mean(axis=(0, 1)) for image in images], axis=0)

    def transform(self, images):
        return [SCALE * np.abs(image.mean(axis=(0, 1)) - self.mean_) for image in images]
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine" / "descriptor").mkdir(parents=True)
    (tmp_path / "mine" / "descriptor" / "centred.yaml").write_text("name: centred\n_target_: learner.Centred")
    (tmp_path / "mine" / "learner.py").write_text(LEARNER)
    (tmp_path / "mine" / "learner_scale.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path / "mine")
    yield tmp_path / "mine"
    for name in ("learner", "learner_scale"):
        sys.modules.pop(name, None)


def test_editing_a_module_that_the_descriptor_imports_changes_its_identity(mine):
    before = identity_of(importlib.import_module("learner").Centred())
    assert identity_of(importlib.reload(sys.modules["learner"]).Centred()) == before
    (mine / "learner_scale.py").write_text("SCALE = 2")
    assert identity_of(importlib.reload(sys.modules["learner"]).Centred()) != before


def test_what_an_outside_descriptor_learns_is_saved_with_the_collection(mine, photos):
    from PIL import Image

    Collection.build(
        photos, "saved", ["descriptor@category=centred", "descriptor@object=centred"], config_dir=mine
    )
    Image.open(photos / "dots" / "000.png").save("twin.bmp")
    matches = Collection("saved", config_dir=mine).search("twin.bmp", 36)
    means = {str(p): np.asarray(Image.open(p)).mean(axis=(0, 1)) for p in photos.rglob("*.png")}
    centre = np.mean(list(means.values()), axis=0)
    x = {path: np.abs(mean - centre) for path, mean in means.items()}
    expected = [np.linalg.norm(x[match.path] - x[str(photos / "dots" / "000.png")]) for match in matches]
    assert [match.distance for match in matches] == pytest.approx(expected, abs=1e-3)
