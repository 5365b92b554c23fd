"""Patch tokens, against what hooks on transformers' own classes see."""

import pickle

import cv2
import numpy as np
import PIL.Image
import pytest
from scenes import scene
from scipy.spatial.distance import cdist
from tiny_models import FAMILIES, save_dinov2, save_model, torch, transformers

from pictier.stages.codebook import LocalDescriptor
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2, Patches, Pretrained
from pictier.stages.extract.pretrained import onnx_runner, pretrained_model
from pictier.stages.extract.pretrained.shared_passes import sharing_passes

pytestmark = pytest.mark.slow

IMAGES = [scene(seed, 60 + 30 * seed, 150, detail=9) for seed in range(4)]
SIDE = 70  # five patches


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each call of a model."""
    sizes, run = [], Pretrained._run
    monkeypatch.setattr(
        Pretrained, "_run", lambda self, images, *rest: sizes.append(len(images)) or run(self, images, *rest)
    )
    return sizes


def descriptors(feature, images=IMAGES):
    return np.array([found.descriptors for found in feature.detect(images)])


def unit(x):
    return torch.nn.functional.normalize(x, dim=-1).numpy()


def block_outputs(network, run):
    """Of each transformer block that `run` goes through."""
    seen = []
    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList):
            for block in module:
                block.register_forward_hook(lambda _, __, out: seen.append(out))
    with torch.no_grad():
        return seen, run()


def dinov2_outputs(folder):
    network, prepare = transformers.AutoModel.from_pretrained(folder), Dinov2(folder, SIDE)._prepare()
    pixels = torch.from_numpy(np.concatenate([prepare(image)["pixel_values"] for image in IMAGES]))
    return block_outputs(network, lambda: network(pixels))


@pytest.mark.parametrize(("layer", "block"), [(1, 0), (2, 1), (-2, 1), (-3, 0), (3, None), (-1, None)])
def test_a_layers_tokens_are_its_output_without_class_token_and_registers(folder, unconverted, layer, block):
    blocks, output = dinov2_outputs(folder)
    expected = output.last_hidden_state if block is None else blocks[block]
    found = descriptors(Patches(Dinov2(folder, SIDE), layer))
    np.testing.assert_allclose(found, unit(expected[:, 3:]), atol=1e-3)


def test_onnx_runtime_gives_the_tokens_and_the_class_token_in_one_pass(folder, passes):
    (blocks, output), model = dinov2_outputs(folder), Dinov2(folder, SIDE)
    with sharing_passes():
        tokens, vectors = descriptors(Patches(model, 2)), model.transform(IMAGES)
    assert passes == [4] and isinstance(*pretrained_model._loaded.values(), onnx_runner.OnnxRunner)
    np.testing.assert_allclose(tokens, unit(blocks[1][:, 3:]), atol=1e-3)
    np.testing.assert_allclose(vectors, unit(output.pooler_output), atol=1e-5)


@pytest.mark.parametrize("family", ["vit", "clip", "siglip"])
def test_other_vision_transformers_give_their_tokens_and_their_usual_vector(family, tmp_path, unconverted):
    model = Pretrained(str(save_model(family, tmp_path, layers=2)))
    network = getattr(transformers, FAMILIES[family][0]).from_pretrained(tmp_path)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    inputs = processor(list(map(PIL.Image.fromarray, IMAGES)), return_tensors="pt")
    blocks, _ = block_outputs(network, lambda: getattr(network, "vision_model", network)(**inputs))
    with sharing_passes():
        tokens, vectors = descriptors(Patches(model, 1)), model.transform(IMAGES)
    np.testing.assert_allclose(tokens, unit(blocks[0][:, -16:]), atol=1e-3)
    np.testing.assert_allclose(vectors, model.transform(IMAGES), atol=1e-6)
    assert descriptors(Patches(model)).shape == (4, 16, 32)


def test_a_masked_autoencoders_tokens_are_put_back_in_their_places(tmp_path, unconverted):
    model = Pretrained(str(save_model("vit_mae", tmp_path)))
    network = transformers.AutoModel.from_pretrained(tmp_path, mask_ratio=0.0)
    pixels = torch.from_numpy(model._prepare()(IMAGES[0])["pixel_values"])
    with torch.no_grad():
        in_order = network(pixels, noise=torch.arange(16.0)[None]).last_hidden_state[:, 1:]
    np.testing.assert_allclose(descriptors(Patches(model), IMAGES[:1]), unit(in_order), atol=1e-3)


@pytest.mark.parametrize("family", ["resnet", "swin", "naflex"])
def test_a_model_with_no_grid_of_tokens_is_refused_before_it_is_loaded(family, tmp_path):
    with pytest.raises(PictierError, match="model has no patch tokens"):
        LocalDescriptor("patches", model=str(save_model(family, tmp_path))).check()
    assert not pretrained_model._loaded


@pytest.mark.parametrize("layer", [0, 4, -4])
def test_a_layer_that_does_not_exist_is_named(folder, layer):
    with pytest.raises(PictierError, match=f"layer={layer} does not exist.*1 to 3"):
        LocalDescriptor("patches", model=folder, layer=layer).check()


def test_the_edge_test_keeps_the_patches_whose_centre_is_near_an_edge(folder, unconverted):
    image = np.zeros((2 * SIDE, 4 * SIDE, 3), np.uint8)
    image[:, 4 * 21 :] = 255  # through the middle of the second column of patches
    model = Dinov2(folder, SIDE)
    (every,), (kept,) = (Patches(model, sampling=each).detect([image]) for each in ("dense", "edges"))
    np.testing.assert_allclose(kept.positions, [[0.3, y] for y in (0.1, 0.3, 0.5, 0.7, 0.9)])
    np.testing.assert_array_equal(kept.descriptors, every.descriptors[1::5])
    assert len(descriptors(Patches(model, sampling="edges", edge_distance=15), [image])[0]) == 15
    assert descriptors(Patches(model, sampling="edges"), [image * 0]).shape == (1, 0, 16)
    drawn = Patches(model, sampling="edges").drawings()["edges"].draw(image)
    is_orange = (drawn[..., 0] > 200) & (drawn[..., 2] < 100)
    assert cv2.connectedComponents(cv2.dilate(np.uint8(is_orange), np.ones((5, 5))))[0] == 1 + 5


def test_edges_are_found_in_the_crop_that_the_model_sees(tmp_path, unconverted):
    image = np.zeros((32, 96, 3), np.uint8)
    image[:, 32 + 20 :] = 255  # through the middle of the third column of the central square
    (kept,) = Patches(Pretrained(str(save_model("clip", tmp_path))), sampling="edges").detect([image])
    assert kept.positions[:, 0].tolist() == [0.625] * 4


def test_a_pyramid_level_averages_blocks_of_tokens(folder, unconverted):
    model = Dinov2(folder, SIDE)
    grid = torch.from_numpy(descriptors(Patches(model)).reshape(4, 5, 5, 16)).permute(0, 3, 1, 2)
    pooled = torch.nn.functional.avg_pool2d(grid, 2, ceil_mode=True).flatten(2).transpose(1, 2)
    np.testing.assert_allclose(descriptors(Patches(model, sampling="pyramid")), unit(pooled), atol=1e-6)
    assert descriptors(Patches(model, sampling="pyramid", halvings=99)).shape == (4, 1, 16)


def test_vlad_of_patches_is_the_sum_of_their_residuals(folder, unconverted):
    made = LocalDescriptor("patches", model=folder, side=SIDE, encoder="vlad", words=3, word_l2=True)
    found, centres = made.fit(IMAGES).transform(IMAGES), made.get_state()["codebook.centres_"]
    for vector, x in zip(found, descriptors(Patches(Dinov2(folder, SIDE))), strict=True):
        words = cdist(x, centres).argmin(axis=1)
        sums = torch.tensor(np.array([(x[words == word] - centres[word]).sum(axis=0) for word in range(3)]))
        np.testing.assert_allclose(vector, unit(torch.tensor(unit(sums)).flatten()), atol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(made)).transform(IMAGES), found)


def test_both_halves_of_edge_vlad_take_one_pass_and_equal_images_go_once(folder, unconverted, passes):
    made = LocalDescriptor("patches", ["edges", "pyramid"], model=folder, side=SIDE, encoder="vlad", words=3)
    assert made.fit(IMAGES).transform([*IMAGES, IMAGES[0].copy()]).shape == (5, 2 * 3 * 16)
    assert passes == [4, 4]


def test_only_the_settings_of_the_feature_in_use_are_in_its_identity(folder, tmp_path):
    def identity(feature, **settings):
        return LocalDescriptor(feature, **{"model": folder} | settings).identity()

    assert identity("sift") == identity("sift", model="no such model", layer=99, precision="int8")
    same = identity("patches", model=save_dinov2(tmp_path), layer=3, root_sift=True, batch=2)
    assert identity("patches") == same
    for change in ({"layer": 2}, {"side": 112}, {"precision": "int8"}):
        assert identity("patches", **change) != same
