import numpy as np
import PIL.Image
import pytest
from tiny_models import save_model, transformers

from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import preprocessing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("processor", "settings", "has_recipe"),
    [
        ("Siglip", {"size": {"height": 24, "width": 40}}, True),
        ("ViT", {"size": {"height": 32, "width": 32}, "do_normalize": False}, True),
        ("CLIP", {"size": {"shortest_edge": 37}, "crop_size": 32}, True),
        ("ConvNext", {"size": {"shortest_edge": 32}}, True),
        ("CLIP", {"size": {"shortest_edge": 24}, "crop_size": 32}, False),  # it pads
        ("CLIP", {"size": {"shortest_edge": 32, "longest_edge": 640}, "crop_size": 32}, False),
        ("CLIP", {"size": {"shortest_edge": 32}, "do_center_crop": False}, False),
        ("MobileViT", {"size": {"shortest_edge": 32}, "crop_size": 32}, False),  # it swaps red and blue
        ("Siglip2", {"patch_size": 8, "max_num_patches": 16}, False),
    ],
)
def test_inputs_are_the_processors_to_the_last_bit(processor, settings, has_recipe, tmp_path, monkeypatch):
    theirs = getattr(transformers, f"{processor}ImageProcessorPil")(**settings)
    theirs.save_pretrained(save_model("vit", tmp_path))
    files, random = Pretrained(str(tmp_path)).files(), np.random.default_rng(1)
    preprocessing.published_preprocessing(files)
    if has_recipe:
        monkeypatch.delattr(preprocessing, "load")
    prepare = preprocessing.published_preprocessing(files)
    for shape in random.integers(5, 300, (60, 2)):
        image = random.integers(0, 256, (*shape, 3), np.uint8)
        expected = theirs([PIL.Image.fromarray(image)], return_tensors="np")
        np.testing.assert_equal(prepare(image), dict(expected))
