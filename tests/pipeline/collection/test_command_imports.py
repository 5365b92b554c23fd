"""A command imports only the slow libraries that its answer needs."""

import subprocess
import sys

import PIL.Image
import pytest

pytestmark = pytest.mark.slow

FOR_IMAGES = {"PIL", "cv2", "numba", "llvmlite", "scipy", "yaml"}
SLOW = FOR_IMAGES | {
    "faiss",
    "filelock",
    "hydra",
    "mlflow",
    "pandas",
    "pydantic",
    "rich",
    "sklearn",
    "torch",
    "transformers",
}
PROGRAM = """
import atexit, sys
from pictier.pipeline.commands.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def slow_imports(*arguments):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *map(str, arguments)], text=True)
    return SLOW & set(printed.splitlines()[-1].split())


def test_each_quick_command_imports_no_more_than_it_needs(pictier, photos, tmp_path):
    saved, image = tmp_path / "saved", min(photos.rglob("*.png"))
    pictier("build", photos, saved)
    PIL.Image.open(image).rotate(90).save(query := tmp_path / "query.png")
    pictier("classify", saved, query)  # it fits the classifier, which the collection keeps
    for (name, *rest), allowed in [
        (["category"], set()),
        (["groups"], set()),
        (["search", query], FOR_IMAGES),
        (["classify", query], FOR_IMAGES),
        (["label", "mine", image], {"filelock"}),
        (["sync"], {"filelock", "PIL"}),
    ]:
        assert slow_imports(name, saved, *rest) <= allowed, name


def test_queries_need_no_torch_once_the_model_is_converted(pictier, photos, tmp_path, monkeypatch):
    from tiny_models import save_model

    monkeypatch.setenv("PICTIER_DEVICE", "cpu")
    # A model that an earlier test left in memory would not be converted into this test's cache.
    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model._loaded", {})
    pictier("build", photos, saved := tmp_path / "saved", "--model", save_model("siglip", tmp_path / "model"))
    pictier("search", saved, "--text", "dots")
    PIL.Image.open(min(photos.rglob("*.png"))).rotate(90).save(query := tmp_path / "query.png")
    for arguments in (
        ["search", saved, "--text", "a red bus"],
        ["classify", saved, query, "--words", "dots,bus"],
    ):
        assert not slow_imports(*arguments) & {"torch", "transformers"}
