"""Runs every docstring's examples, each docstring in a fresh folder.

An example may use the name `pictier` and these files, which are made only if it mentions them:

- `photos`: 12 drawn JPEGs in each of `bricks`, `dots` and `waves`, and `dots/copy.jpg` and `waves/blank.jpg`;
- `query.jpg`, another picture of dots, and `more-photos`, 8 pictures of a fourth kind;
- `mine.pictier`, a collection of `photos`, which is open as `collection`;
- `my-model`, a saved model of `photos`.
"""

import doctest
import importlib
import shutil
from pathlib import Path

import pytest
from PIL import Image
from synthetic import draw, write_folder

import pictier

REPOSITORY = Path(__file__).resolve().parents[2]
MODULES = [
    ".".join(["pictier", *path.relative_to(REPOSITORY).with_suffix("").parts]).removesuffix(".__init__")
    for pattern in ("__init__.py", "pipeline/**/*.py", "stages/**/*.py")
    for path in sorted(REPOSITORY.glob(pattern))
    if b">>> " in path.read_bytes()
]


def write_images():
    write_folder("photos", ["bricks", "dots", "waves"], suffix=".jpg")
    shutil.copy("photos/dots/003.jpg", "photos/dots/copy.jpg")
    Image.new("RGB", (48, 48), "grey").save("photos/waves/blank.jpg")
    Image.fromarray(draw(1, 99)).save("query.jpg")
    Path("more-photos").mkdir()
    for seed in range(8):
        Image.fromarray(draw(3, seed)).save(f"more-photos/{seed}.jpg")


def write_collection():
    write_images()
    pictier.Collection.build("photos", "mine.pictier")


def write_model(database):
    write_images()
    Path("runs").mkdir()
    shutil.copy(database, "runs")
    rows = pictier.run_experiment(["index.rule=graph", "evaluate.methods=[two_level]"], images="photos")
    pictier.save_model(rows.key[0], "my-model")


@pytest.fixture
def prepare(made_once, request):
    """Fills the working folder with what some examples mention, and gives their variables."""

    def variables(source):
        if "my-model" in source:
            made = made_once(write_model, request.getfixturevalue("empty_database"))
            shutil.copytree(made / "my-model", "my-model")
        if "run_experiment" in source:
            Path("runs").mkdir()
            shutil.copy(request.getfixturevalue("empty_database"), "runs")
        if "collection" in source or "mine.pictier" in source:
            shutil.copytree(made_once(write_collection), ".", dirs_exist_ok=True)
            (collection := pictier.Collection("mine.pictier")).sync()  # to the copied images
            return {"pictier": pictier, "collection": collection}
        if "photos" in source or "query.jpg" in source:
            shutil.copytree(made_once(write_images), ".", dirs_exist_ok=True)
        return {"pictier": pictier}

    return variables


@pytest.mark.parametrize("module", MODULES)
def test_examples(module, prepare, tmp_path, monkeypatch):
    docstrings = [
        each for each in doctest.DocTestFinder().find(importlib.import_module(module)) if each.examples
    ]
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    for docstring in docstrings:
        (folder := tmp_path / docstring.name).mkdir()
        monkeypatch.chdir(folder)
        source = "".join(example.source for example in docstring.examples)
        if "run_experiment" in source or "my-model" in source:
            monkeypatch.setattr("pictier.pipeline.report.sweep_report._report", lambda *_: None)  # it is slow
        docstring.globs = prepare(source)
        runner.run(docstring, out=report.append)
    assert runner.tries and not runner.failures, "".join(report)
