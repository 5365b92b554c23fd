import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import scene
from tiny_models import FAMILIES, TOKENS, image_recipe, save_model, text_recipe, torch, transformers

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import torch_runner, towers

pytestmark = pytest.mark.slow

IMAGES = [scene(seed, 60 + 30 * seed, 150, detail=9) for seed in range(7)]


def with_config(folder, name="config.json", **values):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | values))


@pytest.mark.parametrize("family", FAMILIES)
def test_vectors_are_those_of_the_librarys_recipe(family, tmp_path, unconverted):
    found = Pretrained(str(save_model(family, tmp_path))).transform(IMAGES)
    np.testing.assert_allclose(found, image_recipe(family, tmp_path, IMAGES), atol=1e-5)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_text_is_padded_to_the_models_length_whatever_else_is_in_the_batch(family, tmp_path, unconverted):
    descriptor, texts = Pretrained(str(save_model(family, tmp_path))), ["a red bus", "dots"]
    np.testing.assert_allclose(descriptor.transform_text(texts), text_recipe(tmp_path, texts), atol=1e-5)
    with pytest.raises(PictierError, match=f"too long: the model reads {TOKENS} tokens"):
        descriptor.transform_text(["red " * TOKENS])


def test_only_the_tower_that_is_needed_is_loaded(tmp_path):
    files = Pretrained(str(save_model("siglip", tmp_path))).files()
    for tower, own in [(towers.ImageTower(files), "vision_model"), (towers.TextTower(files), "text_model")]:
        assert {name.split(".")[0] for name, _ in tower.network.named_parameters() if "." in name} == {own}


TIMM = """
import sys, numpy as np, PIL.Image
from pictier.stages.extract import Patches, Pretrained
from pictier.stages.extract.pretrained import pretrained_model
from pictier.stages.extract.pretrained.safe_loading import import_transformers
import_transformers()
import timm, torch
pretrained_model.onnx_runner = lambda *given, run=pretrained_model.onnx_runner: not given[-1] and run(*given)

for name, options in [("test_resnet", {}), ("test_vit", {"global_pool": "avg"})]:
    folder = f"{sys.argv[1]}/{name}"
    saved = timm.create_model(name, **options)
    timm.models._hub.save_for_hf(saved, folder, model_args=options, safe_serialization=True)
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = list(np.random.default_rng(0).integers(0, 256, (3, 200, 300, 3), np.uint8))
    with torch.no_grad():
        expected = model(torch.stack([transform(PIL.Image.fromarray(image)) for image in images]))
    found = Pretrained(folder).transform(images)
    np.testing.assert_allclose(found, torch.nn.functional.normalize(expected), atol=1e-5)
    if name == "test_vit":
        with torch.no_grad():
            tokens = model.forward_features(transform(PIL.Image.fromarray(images[0]))[None])[0, 1:]
        (found,) = Patches(Pretrained(folder)).detect(images[:1])
        np.testing.assert_allclose(found.descriptors, torch.nn.functional.normalize(tokens), atol=1e-3)
    else:
        np.testing.assert_raises_regex(ValueError, "no patch tokens", Patches(Pretrained(folder)).check)
"""


def test_timms_models_give_the_vectors_of_timms_recipe(tmp_path):
    if not (beside := Path(sys.prefix, "timm")).is_dir():
        pytest.skip("needs the copy of timm that make test installs")
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(beside)]))
    subprocess.run([sys.executable, "-c", TIMM, tmp_path], env=os.environ | {"PYTHONPATH": paths}, check=True)


def test_without_timm_one_line_says_how_to_install_it(tmp_path, monkeypatch):
    with_config(save_model("resnet", tmp_path), pretrained_cfg={"input_size": [3, 32, 32]})
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(PictierError, match=r'pip install ".\[timm\]"\Z'):
        Pretrained(str(tmp_path)).transform(IMAGES)


def test_odd_shapes_give_finite_vectors(tmp_path, unconverted):
    descriptor = Pretrained(str(save_model("resnet", tmp_path)))
    odd = [np.full(shape, 90, np.uint8) for shape in [(1, 1, 3), (3, 50, 3), (1, 10**6), (40, 40)]]
    found = descriptor.transform(odd)
    np.testing.assert_allclose(found, found[[3, 3, 3, 3]], atol=1e-5)
    assert descriptor.transform([]).shape == (0, 16)


def test_the_identity_follows_weights_preprocessing_and_precision_alone(tmp_path):
    first, twin, other = (
        save_model("vit", tmp_path / name, seed) for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    identity = Pretrained(str(first)).identity()
    assert identity == Pretrained(str(twin), precision="auto", batch=3, device="cpu").identity()
    with_config(twin, "preprocessor_config.json", image_mean=[0, 0, 0])
    changed = [Pretrained(str(twin)), Pretrained(str(other)), Pretrained(str(first), precision="int8")]
    assert all(each.identity() != identity for each in changed)


def test_no_pickle_and_no_code_of_the_models_is_run(tmp_path):
    trace = tmp_path / "ran"
    coded = save_model("vit", tmp_path / "coded")
    (coded / "own.py").write_text(f"open({str(trace)!r}, 'w')")
    with_config(coded, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with pytest.raises(PictierError, match="needs its own code, which is never run"):
        Pretrained(str(coded)).transform(IMAGES)
    assert not trace.exists()

    pickled = save_model("vit", tmp_path / "pickled")
    torch.save({}, pickled / "pytorch_model.bin")
    (pickled / "model.safetensors.index.json").write_text('{"weight_map": {"w": "pytorch_model.bin"}}')
    with pytest.raises(PictierError, match=r"shard pytorch_model\.bin"):
        Pretrained(str(pickled)).transform(IMAGES)
    (pickled / "model.safetensors").unlink()
    with pytest.raises(PictierError, match="pickled weights are never loaded"):
        Pretrained(str(pickled)).transform(IMAGES)


def test_a_model_that_would_be_partly_random_or_takes_no_images_is_refused(tmp_path):
    with_config(deeper := save_model("vit", tmp_path / "deeper"), num_hidden_layers=2)
    with pytest.raises(PictierError, match="its weights lack"):
        Pretrained(str(deeper)).transform(IMAGES)
    config = transformers.BertConfig(hidden_size=4, num_hidden_layers=1, num_attention_heads=1, vocab_size=9)
    transformers.BertModel(config).save_pretrained(tmp_path / "text")
    with pytest.raises(PictierError, match="no image model"):
        Pretrained(str(tmp_path / "text")).transform(IMAGES)


def test_running_out_of_memory_halves_the_batch_and_changes_no_value(tmp_path, monkeypatch, unconverted):
    expected, run, sizes = (
        image_recipe("vit", save_model("vit", tmp_path), IMAGES),
        torch_runner.run_tower,
        [],
    )

    def with_room_for(most):
        def limited(tower, batch, *rest):
            sizes.append(len(batch))
            if len(batch) > most:
                raise torch.OutOfMemoryError
            return run(tower, batch, *rest)

        monkeypatch.setattr(torch_runner, "run_tower", limited)
        return Pretrained(str(tmp_path)).transform(IMAGES)

    np.testing.assert_allclose(with_room_for(3), expected, atol=1e-5)
    assert sizes == [4, 2, 2, 2, 1]
    with pytest.raises(PictierError, match="too little free memory"):
        with_room_for(0)


def test_half_precision_is_for_a_gpu_and_stays_near_full(tmp_path, monkeypatch):
    folder = str(save_model("vit", tmp_path))
    descriptor = Pretrained(folder)
    inputs = list(map(descriptor._prepare(), IMAGES))
    half = torch_runner.run_tower(
        towers.ImageTower(descriptor.files()), inputs, torch.device("cpu"), half=True
    )
    cosines = (half * image_recipe("vit", tmp_path, IMAGES)).sum(axis=1) / np.linalg.norm(half, axis=1)
    assert half.dtype == np.float32 and cosines.min() > 0.9999

    assert Pretrained(folder, precision="fast").provenance()["precision"] == "float32"
    monkeypatch.setattr(torch_runner, "chosen_device", lambda *_: "cuda:0")
    used = [
        Pretrained(folder, precision=each).provenance()["precision"] for each in ("auto", "fast", "float32")
    ]
    assert used == ["float16", "float16", "float32"]
