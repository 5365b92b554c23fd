"""A collection of a pretrained model's vectors, on another device or after the model is read differently."""

import shutil

import numpy as np
import pytest
from PIL import Image
from running import QUICK
from stored import settings_of
from synthetic import write_folder
from tiny_models import FAMILIES, save_model, transformers

from pictier.pipeline import Collection
from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained import pretrained_model, torch_runner
from pictier.stages.extract.pretrained.model_files import ModelFiles

pytestmark = pytest.mark.slow

FLOAT = ["precision=auto", "index.categories=2"]


@pytest.fixture(autouse=True)
def on_torch(monkeypatch):
    """It saves the seconds that a conversion takes."""
    monkeypatch.delenv("PICTIER_DEVICE", raising=False)
    monkeypatch.setattr(pretrained_model, "_loaded", {})
    monkeypatch.setattr(pretrained_model, "onnx_runner", lambda *_: None)


@pytest.fixture
def images(tmp_path):
    return write_folder(tmp_path / "images", ["bricks", "dots"])


def test_every_command_takes_the_device_that_the_variable_names(tmp_path, images, pictier, monkeypatch):
    model, later = save_model("vit", tmp_path / "model"), images.pop()
    query = shutil.move(later, tmp_path / later.name)
    Collection.build("images", "saved", FLOAT, model=model)
    shutil.copy(query, later)
    monkeypatch.setenv("PICTIER_DEVICE", "cuda:99")
    for command in (
        ["run", "--images", "images", *QUICK, "descriptor@object=pretrained", f"object.model={model}"],
        ["build", "images", "other", "--model", model],
        ["add", "saved", query],
        ["sync", "saved"],
        ["search", "saved", query],
        ["classify", "saved", query],
    ):
        assert "PICTIER_DEVICE=cuda:99 can't be used" in pictier(*command, fails=True).err.splitlines()[-1]
    monkeypatch.setenv("PICTIER_DEVICE", "cpu")
    assert Collection("saved").sync().new == 1


def test_a_collection_from_a_gpu_answers_and_grows_on_a_cpu(tmp_path, images, monkeypatch):
    model, later = save_model("vit", tmp_path / "model"), shutil.move(images.pop(), "later.png")
    with monkeypatch.context() as gpu:
        run, cpu = torch_runner.run_tower, torch_runner.chosen_device("cpu")
        gpu.setenv("PICTIER_DEVICE", "cuda")
        gpu.setattr(torch_runner, "chosen_device", lambda *_: cpu)
        gpu.setattr(torch_runner, "run_tower", lambda tower, batch, *_: run(tower, batch, cpu, True))
        built = Collection.build("images", "saved", FLOAT, model=model)
    assert settings_of(built)["category"]["arguments"]["precision"] == "float16"

    pretrained_model._loaded.clear()
    monkeypatch.setenv("PICTIER_CACHE_DIR", str(tmp_path / "other-machine"))
    assert Collection("saved").add(later).added == 1
    Image.open(images[0]).save("same-pixels.bmp")
    itself, resaved = (Collection("saved").search(query, 1)[0] for query in (images[0], "same-pixels.bmp"))
    assert itself.path == resaved.path == str(images[0])
    assert itself.distance == 0 < resaved.distance  # the devices round differently


def test_a_collection_in_int8_keeps_to_the_cpu_whatever_device_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PICTIER_DEVICE", "cuda:99")
    monkeypatch.setattr(
        pretrained_model, "onnx_runner", lambda _, __, int8, layer: lambda _: np.ones((1, 4)) * int8
    )
    descriptor = pretrained_model.Pretrained(str(save_model("vit", tmp_path)), precision="int8")
    assert descriptor.transform([np.zeros((9, 9, 3), np.uint8)]).tolist() == [[0.5] * 4]
    assert "Using the CPU, not cuda:99" in caplog.text


def test_vectors_without_a_projection_are_never_mixed_with_projected_ones(tmp_path, images, monkeypatch):
    model, later = save_model("vit", tmp_path / "model"), shutil.move(images.pop(), "later.png")
    config = transformers.CLIPVisionConfig(**FAMILIES["vit"][1], projection_dim=32)  # as wide as before it
    transformers.CLIPVisionModelWithProjection(config).save_pretrained(model)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(ModelFiles, "embedding", "encoder")
        Collection.build("images", "saved", FLOAT, model=model)

    assert len(Collection("saved").groups()) == len(images)
    for use in (Collection("saved").add, Collection("saved").search):
        with pytest.raises(PictierError, match=r"would not match the stored ones.*--replace"):
            use(later)
    assert Collection.build("images", "saved", FLOAT, model=model, replace=True).add(later).added == 1
