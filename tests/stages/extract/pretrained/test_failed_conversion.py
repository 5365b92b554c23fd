"""With a stand-in for torch's exporter, which fails as that does and otherwise gives one real graph."""

import errno
import os
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import scene
from tiny_models import image_recipe, save_model, torch

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import onnx_export, onnx_runner, pretrained_model
from pictier.stages.extract.pretrained.towers import ImageTower

pytestmark = pytest.mark.slow

IMAGES = [scene(0), scene(1)]
PASSING = [
    (MemoryError(), "not enough memory"),
    (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"), "memory"),
    (OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    descriptor = Pretrained(str(folder := save_model("resnet", tmp_path_factory.mktemp("model"))))
    graph = onnx_export.exported(ImageTower(descriptor.files()), descriptor._prepare()(IMAGES[0]))
    return SimpleNamespace(folder=folder, graph=graph, expected=image_recipe("resnet", folder, IMAGES))


@pytest.fixture
def failures(converted, monkeypatch):
    """What stops the next exports."""
    waiting = []

    def export(*_, **__):
        if waiting:
            raise torch.onnx.OnnxExporterError(
                "Failed to export the model with torch.export."
            ) from waiting.pop()
        return SimpleNamespace(model=converted.graph.clone())

    monkeypatch.setattr(torch.onnx, "export", export)
    return waiting


@pytest.fixture
def runs_converted(converted):
    """As a new command would."""

    def run(precision="float32"):
        pretrained_model._loaded.clear()
        found = Pretrained(str(converted.folder), precision=precision).transform(IMAGES)
        np.testing.assert_allclose(found, converted.expected, atol=1e-5)  # it has no layer for int8
        return isinstance(*pretrained_model._loaded.values(), onnx_runner.OnnxRunner)

    return run


@pytest.mark.parametrize(("cause", "said"), PASSING)
def test_a_passing_failure_is_named_and_not_remembered(failures, runs_converted, caplog, cause, said):
    failures += [cause, cause]
    with pytest.raises(PictierError, match=f"int8: .*{said}. Run the same command again"):
        runs_converted("int8")
    assert not runs_converted() and said in caplog.text
    assert runs_converted() and runs_converted("int8")


def test_ctrl_c_stops_the_command_and_is_not_remembered(failures, runs_converted):
    failures.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        runs_converted()
    assert runs_converted()


def test_any_other_failure_is_named_each_time_and_tried_again_a_day_later(
    failures, runs_converted, caplog, own_cache
):
    failures += [NotImplementedError("aten::odd has no translation\nat line 3")] * 2
    with pytest.raises(PictierError, match=r"int8: aten::odd has no translation\. Use precision=float32"):
        runs_converted("int8")
    assert not runs_converted() and not runs_converted()
    assert caplog.text.count("not converted: aten::odd has no translation.") == 2
    assert runs_converted("int8")
    (note,) = own_cache.rglob("failure.txt")
    os.utime(note, (0, note.stat().st_mtime - 25 * 3600))
    assert runs_converted()


def test_a_full_disk_costs_only_time_and_leaves_no_part(failures, runs_converted, own_cache, monkeypatch):
    def fill(path, **_):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    assert runs_converted() and not list(own_cache.rglob("*.npz"))


def test_the_runtimes_lack_of_memory_is_a_memory_error(failures, runs_converted, monkeypatch):
    def fail(_):
        raise RuntimeError("[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : std::bad_alloc")

    assert runs_converted()
    monkeypatch.setattr(onnx_runner, "session_of", fail)
    with pytest.raises(MemoryError):
        runs_converted()
