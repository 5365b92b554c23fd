"""With a tiny random SigLIP: the answers mean nothing, but must be those of transformers' own recipe."""

import hashlib
import shutil

import numpy as np
import pytest
from running import QUICK, only
from stored import settings_of
from tiny_models import image_recipe, save_model, text_recipe, transformers

from pictier.pipeline import Collection
from pictier.stages.extract import load_image
from pictier.stages.index.classifiers.zero_shot import as_words

pytestmark = pytest.mark.slow

CLASSES = ["bricks", "dots", "waves"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_model("siglip", tmp_path_factory.mktemp("models") / "tiny, é")
    network = transformers.AutoModel.from_pretrained(folder)
    network.logit_scale.data.fill_(np.log(30))
    network.save_pretrained(folder)
    return folder


def zero_shot_chances(model, paths):
    prompts = text_recipe(model, [f"this is a photo of {name}." for name in CLASSES])
    odds = np.exp(30 * image_recipe("siglip", model, list(map(load_image, paths))) @ prompts.T)
    return odds / odds.sum(axis=1, keepdims=True)


def test_a_collection_searches_and_classifies_by_words(pictier, photos, model, tmp_path):
    assert "--model" not in pictier("build", photos, "saved", "--model", model, "dataset.label_depth=0").err
    paths = sorted(photos.rglob("*.png"))
    x = image_recipe("siglip", model, list(map(load_image, paths)))
    distances = np.linalg.norm(x - text_recipe(model, ["a red bus"]), axis=1)
    found = pictier("search", "saved", "--text", "A red  bus", "-k", 4).rows
    assert list(found[0]) == ["query", "rank", "path", "distance", "category"]
    assert [row["path"] for row in found] == [str(paths[row]) for row in distances.argsort()[:4]]
    np.testing.assert_allclose([float(row["distance"]) for row in found], np.sort(distances)[:4], atol=1e-4)

    (query := tmp_path / "new.png").write_bytes(paths[0].read_bytes() + b"\0")
    found = pictier("classify", "saved", query, paths[-1], "--words", "bricks, dots,waves,dots,").rows
    chances = zero_shot_chances(model, [query, paths[-1]])
    assert [row["label"] for row in found] == [CLASSES[code] for code in chances.argmax(axis=1)]
    np.testing.assert_allclose([float(row["confidence"]) for row in found], chances.max(axis=1), atol=2e-3)

    said = pictier("search", "saved", "a", "red", "bus", fails=True).err
    assert '--text "a red bus"' in said and "--model" not in said
    for arguments, named in [
        (["search", "saved"], "query images or --text"),
        (["search", "saved", query, "--text", "bus"], "query images or --text"),
        (["search", "saved", "--text", " "], "No word"),
        (["classify", "saved", query, "--words", "bus"], "two words or more"),
    ]:
        assert named in pictier(*arguments, fails=True).err


def test_words_find_the_one_level_that_knows_them(photos, model):
    both = Collection.build(photos, "both", model=model)
    one = Collection.build(photos, "one", ["descriptor@object=gist"], model=model)
    assert [match[:4] for match in one.search(text="dots")] == [
        match[:4] for match in both.search(text="dots")
    ]


def test_without_such_a_model_words_say_how_to_build(pictier, photos):
    assert "--model siglip" in pictier("build", photos, "saved").err.splitlines()[-1]
    for query in (
        ["search", "saved", "--text", "bus"],
        ["search", "saved", "a red bus."],
        ["classify", "saved", photos, "--words", "a,b"],
    ):
        assert "--model siglip" in pictier(*query, fails=True).err
    assert "--text" not in pictier("search", "saved", "my bus.jpg", fails=True).err


def test_a_collection_keeps_its_precision_and_refuses_other_preprocessing(pictier, photos, model, tmp_path):
    own = shutil.copytree(model, tmp_path / "own")
    built = Collection.build(photos, "saved", ["precision=int8", "index.categories=3"], model=own)
    settings = settings_of(built)
    assert settings["object"] is None
    assert settings["category"]["arguments"] == {"model": str(own), "revision": None, "precision": "int8"}
    original = next(photos.rglob("*.png"))
    (query := tmp_path / "new.png").write_bytes(original.read_bytes() + b"\0")
    assert Collection("saved").search(query, 1)[0][2:4] == (str(original), 0)

    processor = own / "preprocessor_config.json"
    processor.write_text(processor.read_text().replace("0.5", "0.4"))
    assert "have changed" in pictier("search", "saved", query, fails=True).err


def test_an_experiment_names_each_model_and_has_a_zero_shot_baseline(
    runs, photos, model, tmp_path, monkeypatch
):
    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model.onnx_runner", lambda *_: None)
    shutil.copytree(model, "words")
    other = save_model("resnet", tmp_path / "plain")
    overrides = [*QUICK, "evaluate.methods=[two_level,flat,zero_shot]", "descriptor@object=pretrained"]
    said = runs.run("-m", "--images", photos, *overrides, "object.model=words,plain")
    rows = runs.results()
    assert {row["object"] for row in rows if row["method"] == "two_level"} == {"words", "plain"}
    row = only(rows, method="zero_shot")
    assert row["name"] == "zero-shot words" and row["name"] in said.out + said.err
    predictions = runs.table(row["run_id"], "predictions.csv")
    expected = [
        CLASSES[code]
        for code in zero_shot_chances(model, [photos / p["path"] for p in predictions]).argmax(1)
    ]
    assert [each["predicted"] for each in predictions] == expected
    assert float(row["top1_accuracy"]) == pytest.approx(
        np.mean([p["label"] == e for p, e in zip(predictions, expected, strict=True)])
    )

    chosen = only(rows, method="two_level", object="plain")["run_id"]
    (logged,) = [run.data.params for run in runs.logged("result") if run.info.run_id == chosen]
    assert logged["object.weights"] == hashlib.sha256((other / "model.safetensors").read_bytes()).hexdigest()
    assert logged["object.precision"] == "float32" and not {"object.device", "object.batch"} & logged.keys()
    built = Collection.build(photos, "saved", run=chosen)
    assert settings_of(built)["object"]["arguments"]["model"] == str(other)
    assert "needs an image-and-text model" in runs.run("evaluate.methods=[zero_shot]", fails=True).err


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("012.Yellow_headed_Blackbird", "Yellow headed Blackbird"),
        ("n02085620-Chihuahua", "Chihuahua"),
        ("737-200", "737-200"),
        ("T-shirt/top", "T-shirt top"),
        ("_", "_"),
    ],
)
def test_a_folders_name_is_read_as_words(label, words):
    assert as_words(label) == words
