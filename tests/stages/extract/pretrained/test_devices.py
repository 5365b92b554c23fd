"""No GPU is needed: torch's answers about one are stand-ins, and the computing is done on the CPU."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import scene
from tiny_models import image_recipe, save_model, torch, transformers

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import torch_runner
from pictier.stages.extract.pretrained.towers import ImageTower

pytestmark = pytest.mark.slow

IMAGES = [scene(seed, 60 + 30 * seed, 150, detail=9) for seed in range(5)]
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def card(monkeypatch):
    """One GPU that torch calls available, and that can allocate. `fault` is what computing on it raises."""
    state, ones, convolve = SimpleNamespace(fault=None), torch.ones, torch.nn.functional.conv2d

    def conv2d(*arguments):
        if state.fault:
            raise state.fault
        return convolve(*arguments)

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch, "ones", lambda *shape, device=None, **options: ones(*shape, **options))
    monkeypatch.setattr(torch.nn.functional, "conv2d", conv2d)
    yield state
    torch_runner._lasting_fault_of.cache_clear()
    torch_runner._cpu_in_place_of.cache_clear()


def test_auto_takes_a_gpu_that_computes(card):
    assert str(torch_runner.chosen_device("auto")) == "cuda:0"


def test_auto_says_once_why_it_passes_a_gpu_over(card, tmp_path, caplog, unconverted):
    descriptor = Pretrained(str(save_model("vit", tmp_path)), precision="auto")
    card.fault = RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")
    assert descriptor.identity()["precision"] == "float32"
    with pytest.raises(PictierError, match=rf"\Adevice=cuda can't be used: {NO_KERNEL}\Z"):
        torch_runner.chosen_device("cuda")
    card.fault = None
    np.testing.assert_allclose(descriptor.transform(IMAGES), image_recipe("vit", tmp_path, IMAGES), atol=1e-5)
    assert caplog.messages.count(f"Using the CPU, as cuda:0 does not work: {NO_KERNEL}") == 1


def test_the_variable_stands_for_auto_and_yields_to_a_setting(card, tmp_path, monkeypatch):
    folder = str(save_model("vit", tmp_path))

    def precision(variable, **settings):
        monkeypatch.setenv("PICTIER_DEVICE", variable)
        return Pretrained(folder, precision="auto", **settings).provenance()["precision"]

    assert [precision(each) for each in ("", "auto", "cuda:1", "mps")] == ["float16"] * 4
    assert [precision("cpu"), precision(" CPU "), precision("cuda", device="cpu")] == ["float32"] * 3


def on_a_gpu(descriptor):
    """A runner that takes the CPU for a GPU, and so keeps to float16."""
    tower = ImageTower(descriptor.files())
    runner = torch_runner.TorchRunner(tower, descriptor._prepare(), torch.device("cpu"), True, 2)
    runner.half = True
    return runner


def test_a_model_that_overflows_in_float16_gives_float32s_vectors(tmp_path, caplog):
    model = transformers.AutoModelForImageClassification.from_pretrained(save_model("vit", tmp_path))
    model.vit.embeddings.patch_embeddings.projection.bias.data[0] = 2e5  # a massive activation
    model.save_pretrained(tmp_path)
    runner = on_a_gpu(descriptor := Pretrained(str(tmp_path)))
    in_half = torch_runner.run_tower(runner.tower, [descriptor._prepare()(IMAGES[0])], runner.device, True)
    assert not np.isfinite(in_half).all()
    found = runner(IMAGES)
    found /= np.linalg.norm(found, axis=1, keepdims=True)
    np.testing.assert_allclose(found, image_recipe("vit", tmp_path, IMAGES), atol=1e-5)
    assert caplog.messages.count("This model overflows in float16, so it runs in float32.") == 1


def test_values_that_are_never_finite_are_blamed_on_the_model(tmp_path, unconverted):
    model = transformers.AutoModelForImageClassification.from_pretrained(save_model("vit", tmp_path))
    model.vit.layernorm.bias.data[0] = torch.nan
    model.save_pretrained(tmp_path)
    with pytest.raises(PictierError, match=f"The model {tmp_path.name} gives values that are not finite"):
        Pretrained(str(tmp_path)).transform(IMAGES)


@pytest.mark.parametrize(
    "message",
    [
        "MPS backend out of memory (MPS allocated: 9.01 GB, other allocations: 1 MB, max allowed: 9.07 GB).",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 4 bytes.",
    ],
)
def test_any_backends_lack_of_memory_halves_the_batch(tmp_path, message):
    runner, limit = on_a_gpu(Pretrained(str(save_model("vit", tmp_path)))), 1

    def allocate(_, __, inputs):
        if len(inputs["pixel_values"]) > limit:
            raise RuntimeError(message)

    runner.tower.register_forward_pre_hook(allocate, with_kwargs=True)
    assert len(runner(IMAGES)) == len(IMAGES) and runner.batch == 1
    limit = 0
    with pytest.raises(PictierError, match="too little free memory"):
        runner(IMAGES)
    message = "an illegal instruction was encountered"
    with pytest.raises(RuntimeError, match=message):
        runner(IMAGES)


def test_float32_is_never_tf32_and_the_programs_own_choice_is_put_back(request):
    def precisions():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    def tower(x):
        seen.append(precisions())
        return x

    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    seen = [precisions()]
    torch_runner.run_tower(tower, [{"x": np.ones((1, 2), np.float32)}], torch.device("cpu"))
    assert [*seen, precisions()] == [("tf32", "tf32"), ("ieee", "ieee"), ("tf32", "tf32")]
