"""One model from a result to a saved model, a server and a collection."""

import base64
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from PIL import Image
from running import only
from servers import free_port, serving
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from pictier.pipeline import Collection, load_model
from pictier.stages.errors import PictierError
from pictier.stages.index import TwoLevelClassifier

FIXTURE = Path(__file__).parents[2] / "fixtures" / "model-1"
RADIUS, GRAPH = ["index.quantiles=[0.8]"], ["index.rule=graph"]
BAG = ["descriptor@object=bag", "object.words=32", "lsa.k=5", "lsa.n=16"]
SETTINGS = {
    "the paper's": [*BAG, *RADIUS],
    "a tuned discriminant": [*BAG, *RADIUS, "classifier=discriminant"],
    "a fused vote": [*BAG, *GRAPH, "index.search=fused", "index.blend=true"],
    "the collection's": ["experiment=collection", "category.words=8", "category.pca=32"],
}


@pytest.fixture
def digits(tmp_path):
    """Noisy enough that many answers are close calls. Some files are identical, and some are blank."""
    images, labels = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).normal(0, 3, images.shape)
    for row in range(260):
        pixels = (images + noise)[row % 250].reshape(8, 8).clip(0, 16) * 15 * (row % 50 > 0) + row % 250 // 50
        (path := tmp_path / "digits" / f"d{labels[row % 250]}" / f"{row}.png").parent.mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(pixels.astype(np.uint8)).resize((48, 48), Image.Resampling.BICUBIC).save(path)
    return tmp_path / "digits"


def result_of(runs, images, overrides):
    """Its row, and its predictions.csv."""
    runs.run("--images", images, "evaluate.methods=[two_level]", *overrides)
    row = only(runs.results(), method="two_level")
    return row, pd.DataFrame(runs.table(row["run_id"], "predictions.csv"))


def requests(paths):
    return pd.DataFrame({"image": [Path(path).read_bytes() for path in paths]})


@pytest.mark.parametrize("name", SETTINGS)
def test_a_saved_model_and_a_collection_answer_as_the_result_did(runs, no_report, pictier, digits, name):
    row, logged = result_of(runs, digits, SETTINGS[name])
    assert 0.3 < (logged.label == logged.predicted).mean() < 0.95
    pictier("model", row["run_id"], "model")
    (indexed,) = runs.logged("stage", stage="index")
    categories = pd.DataFrame(runs.table(indexed.info.run_id, "categories.csv")).set_index("path").iloc[:, 0]
    # The training images get other names, by which they would be sampled and inserted otherwise.
    moved = {old: Path("training", Path(old).parent, f"x{n}.png") for n, old in enumerate(categories.index)}
    for old, new in moved.items():
        new.parent.mkdir(parents=True, exist_ok=True)
        (digits / old).rename(new)
    collection, tests = (
        Collection.build("training", "saved", run=row["key"]),
        [digits / p for p in logged.path],
    )

    found = {member.path: member.category for member in collection.groups()}
    assert adjusted_rand_score(categories, [found[str(new.absolute())] for new in moved.values()]) == 1
    classified = collection.classify(tests)
    assert [each.label for each in classified] == logged.predicted.tolist()

    shutil.rmtree("training")
    shutil.rmtree(runs.folder / "cache")
    model = load_model("model")
    assert isinstance(model, TwoLevelClassifier)
    assert model.predict(tests).tolist() == logged.predicted.tolist()
    served = mlflow.pyfunc.load_model("model").predict(requests(tests))
    assert list(served) == ["label", "confidence", "category"]
    assert served.label.tolist() == logged.predicted.tolist()
    assert served.confidence.tolist() == pytest.approx(logged.confidence.astype(float).tolist(), abs=1e-3)
    assert adjusted_rand_score(served.category, [each.category for each in classified]) == 1


def test_the_collection_preset_scores_what_build_does(runs, no_report, digits):
    overrides = SETTINGS["the collection's"]
    row, logged = result_of(runs, digits, overrides)
    assert row["search"] == "fused"
    for name in logged.path:
        Path("tests", name).parent.mkdir(parents=True, exist_ok=True)
        (digits / name).rename(Path("tests", name))
    found = Collection.build(digits, "saved", overrides[1:]).classify([Path("tests", p) for p in logged.path])
    assert [each.label for each in found] == logged.predicted.tolist()
    assert [each.confidence for each in found] == pytest.approx(logged.confidence.astype(float), abs=2e-3)


def test_a_registered_model_is_served_and_refuses_what_is_no_image(runs, no_report, pictier, digits):
    row, logged = result_of(runs, digits, RADIUS)
    assert "models:/digits/1" in pictier("model", row["key"], "model", "--register", "digits").err
    tests = [digits / name for name in logged.path]
    assert load_model("models:/digits/1").predict(tests).tolist() == logged.predicted.tolist()
    assert not Path("mlflow.db").exists()
    runs.folder.rename("gone")

    def post(address, images):
        body = json.dumps({"dataframe_records": [{"image": image} for image in images]}).encode()
        request = Request(f"{address}/invocations", body, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["predictions"]

    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "model", "--env-manager", "local"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with serving([*command, "--port", port := free_port()], port, env=os.environ | {"PATH": path}) as address:
        answers = post(address, [base64.b64encode(test.read_bytes()).decode() for test in tests])
        assert [answer["label"] for answer in answers] == logged.predicted.tolist()
        with pytest.raises(HTTPError, match="400") as refusal:
            post(address, [base64.b64encode(str(tests[0]).encode()).decode()])
        assert "image 0 can't be read: not an image" in refusal.value.read().decode()


def test_it_takes_images_in_any_form_but_no_path_from_a_request(runs, no_report, pictier, digits):
    row, logged = result_of(runs, digits, [*RADIUS, "classifier=discriminant"])
    pictier("model", row["key"], "model")
    model, tests = load_model("model"), [digits / name for name in logged.path[:20]]
    pictures = [Image.open(path) for path in tests]
    expected = model.classify(tests)
    for given in (pictures, [p.convert("P") for p in pictures], np.array(pictures), requests(tests).image):
        for ours, theirs in zip(model.classify(given), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    for one in (tests[0], str(tests[0]), pictures[0], np.array(pictures[0].convert("RGB"))):
        assert model.predict(one).tolist() == [expected.labels[0]]
    with pytest.raises(PictierError, match="not int"):
        model.predict([3])

    served = mlflow.pyfunc.load_model("model")
    assert len(served.predict(served.input_example)) == 1
    for cell, message in [(str(tests[0]), "must be the bytes"), (b"", "can't be read"), (None, "image")]:
        with pytest.raises(MlflowException, match=message):
            served.predict(pd.DataFrame({"image": [cell]}))

    kinds = {path.suffix for path in Path("model").rglob("*") if path.is_file()}
    assert kinds <= {"", ".json", ".npz", ".txt", ".whl", ".yaml"}
    *pinned, wheel = Path("model/requirements.txt").read_text().splitlines()
    assert f"numpy=={np.__version__}" in pinned and all("==" in line for line in pinned)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "-qt",
        "site",
    ]
    subprocess.run([*install, Path("model", wheel)], check=True)
    assert Path("site/pictier/conf/descriptor/gist.yaml").is_file() and Path("site/bin/pictier").is_file()
    assert not any("__pycache__" in name for name in zipfile.ZipFile(Path("model", wheel)).namelist())


def test_what_cannot_be_saved_or_loaded_is_explained(runs, no_report, pictier, photos):
    runs.run("--images", photos, "evaluate.methods=[two_level,flat]", "evaluate.controls=false", *RADIUS)
    key, flat = (only(runs.results(), method=method)["key"] for method in ("two_level", "flat"))
    assert "of a two_level result" in pictier("model", flat, "model", fails=True).err
    assert "new or empty folder" in pictier("model", key, photos, fails=True).err
    pictier("model", key[:12], "model")
    assert "is a saved model" in pictier("classify", "model", photos, fails=True).err
    assert "use --run ID" in pictier("build", photos, "saved", "--model", "model", fails=True).err
    next(Path("model").rglob("*.npz")).write_bytes(b"cut")
    with pytest.raises(PictierError, match="is damaged"):
        load_model("model")
    with pytest.raises(PictierError, match="no pictier model at"):
        load_model(photos)
    next(photos.rglob("*.png")).unlink()
    assert "1 image is missing" in pictier("model", key, "other", fails=True).err
    assert not Path("other").exists()


def test_a_model_of_format_1_gives_its_answers():
    expected = pd.read_csv(FIXTURE / "answers.csv")
    found = load_model(FIXTURE / "model").classify([FIXTURE / name for name in expected.path])
    assert found.labels.tolist() == expected.label.tolist()
    assert found.categories.tolist() == expected.category.tolist()
    assert found.confidences == pytest.approx(expected.confidence, abs=0.01)
    served = mlflow.pyfunc.load_model(str(FIXTURE / "model"), suppress_warnings=True)
    answers = served.predict(requests(FIXTURE / name for name in expected.path))
    assert answers.label.tolist() == expected.label.tolist()
