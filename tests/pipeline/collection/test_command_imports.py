"""A command imports only the slow libraries that its answer needs."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SLOW = {"numba", "scipy", "sklearn", "pandas", "hydra", "mlflow", "torch", "transformers", "faiss", "cv2"}
PROGRAM = """
import atexit, sys
from pictier.pipeline.commands.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def slow_imports(*arguments):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *map(str, arguments)], text=True)
    return SLOW & set(printed.splitlines()[-1].split())


def test_commands_that_compute_on_no_vector_import_none_of_them(pictier, photos, tmp_path):
    saved, image = tmp_path / "saved", min(photos.rglob("*.png"))
    pictier("build", photos, saved)
    for name, *rest in [["label", "mine", image], ["category"], ["groups"], ["sync"]]:
        assert not slow_imports(name, saved, *rest), name


def test_words_need_no_torch_once_the_model_is_converted(pictier, photos, tmp_path, monkeypatch):
    from tiny_models import save_model

    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model.onnx_runner", lambda *_: None)
    pictier("build", photos, saved := tmp_path / "saved", "--model", save_model("siglip", tmp_path / "model"))
    pictier("search", saved, "--text", "dots")
    assert not slow_imports("search", saved, "--text", "a red bus") & {"torch", "transformers"}
