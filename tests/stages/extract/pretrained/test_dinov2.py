import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scenes import scene

from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2

pytestmark = pytest.mark.slow

NAME = "facebook/dinov2-small"
IMAGES = [scene(0), scene(1, 300, 200, detail=40), scene(2, 224, 224, detail=12)]

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch, of the deep extra, is not installed")


@pytest.fixture(scope="module")
def network():
    import transformers

    return transformers.AutoModel.from_pretrained(NAME)


@pytest.fixture(scope="module")
def expected(network):
    import torch
    import transformers

    prepare = transformers.BitImageProcessorPil.from_pretrained(NAME)
    inputs = prepare(IMAGES, size={"height": 224, "width": 224}, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        tokens = network(**inputs).last_hidden_state[:, 0].numpy()
    return tokens / np.linalg.norm(tokens, axis=1, keepdims=True)


@needs_torch
def test_by_name_it_is_the_models_class_token(expected):
    x = Dinov2(batch=2).transform(IMAGES)
    assert (x.shape, x.dtype) == ((3, 384), np.float32)
    np.testing.assert_allclose(x, expected, atol=1e-4)


@needs_torch
def test_from_a_folder_it_is_the_same_descriptor(network, expected, tmp_path):
    network.save_pretrained(tmp_path)
    np.testing.assert_allclose(Dinov2(str(tmp_path)).transform(IMAGES[:1]), expected[:1], atol=1e-4)
    assert Dinov2(str(tmp_path)).identity() == Dinov2(batch=1).identity() != Dinov2(side=140).identity()


@needs_torch
def test_bad_settings_are_named(tmp_path):
    with pytest.raises(PictierError, match="Can't load the model"):
        Dinov2(str(tmp_path)).transform(IMAGES)
    with pytest.raises(PictierError, match="side=100"):
        Dinov2(side=100).check()


def test_without_the_extra_one_line_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(PictierError, match=r"\A[^\n]*pip install [^\n]*\[deep\][^\n]*\Z"):
        Dinov2().transform(IMAGES)
