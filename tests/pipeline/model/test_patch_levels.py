"""Patch tokens at a level: in experiments, collections and saved models, with one pass through the model."""

import numpy as np
import pytest
from running import only
from tiny_models import save_dinov2, save_model

from pictier.pipeline import Collection, load_model
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2, Patches, Pretrained, load_image
from pictier.stages.extract.pretrained import pretrained_model
from pictier.stages.index import LocalMatching

pytestmark = pytest.mark.slow

TWO_LEVEL = ["index.quantiles=[0.9]", "evaluate.methods=[two_level]"]


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """The number of images in each call of a model. It runs on torch, which saves a conversion."""
    sizes, run = [], Pretrained._run
    monkeypatch.setattr(pretrained_model, "_loaded", {})
    monkeypatch.setattr(pretrained_model, "onnx_runner", lambda *_: None)
    monkeypatch.setattr(
        Pretrained, "_run", lambda self, images, *rest: sizes.append(len(images)) or run(self, images, *rest)
    )
    return sizes


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture
def paths(photos):
    return sorted(photos.rglob("*.*"))


def levels(model, **descriptors):
    return [
        override
        for level, name in descriptors.items()
        for override in (f"descriptor@{level}={name}", f"{level}.model={model}", f"{level}.side=70")
    ]


def test_a_sweep_of_encoders_and_splits_runs_the_model_once_on_each_image(
    runs, no_report, photos, paths, model, passes
):
    both = levels(model, category="dinov2", object="bag,fisher,edge_vlad")
    runs.run(
        "-m", "--images", photos, *both, "object.feature=patches", "object.words=4", "repeats=2", *TWO_LEVEL
    )
    assert sum(passes) == len(paths)
    names = {row["object"] for row in runs.results()}
    assert names == {"bag/patches", "fisher/patches", "edge_vlad/patches"}


@pytest.mark.parametrize(("category", "objects"), [("dinov2", "patch_vlad"), ("patch_vlad", "dinov2")])
def test_a_set_too_large_for_the_token_cache_repeats_only_the_vocabularys_sample(
    runs, no_report, photos, paths, model, passes, monkeypatch, category, objects
):
    monkeypatch.setattr("pictier.pipeline.experiment.session._TOKEN_IMAGES", 0)
    level = "category" if category == "patch_vlad" else "object"
    settings = [*levels(model, category=category, object=objects), f"{level}.sample_images=3"]
    runs.run("--images", photos, *settings, *TWO_LEVEL)
    assert sum(passes) == len(paths) + 3


def test_a_collection_takes_one_pass_and_has_the_class_token_that_it_would_alone(
    photos, paths, model, passes
):
    query = paths[-1].rename(photos.parent / paths.pop().name)
    collection = Collection.build(photos, "saved", levels(model, category="dinov2", object="patch_vlad"))
    assert sum(passes) == len(paths)
    (before,) = collection.search(query, 1)
    collection.add(query)
    assert sum(passes) == len(paths) + 2
    assert Collection("saved").search(query, 2)[1].path == before.path
    alone = Dinov2(model, 70).transform([load_image(photos / path) for path in collection.table().path])
    np.testing.assert_allclose(collection.vectors("category"), alone, atol=1e-3)


def test_a_saved_model_and_a_collection_answer_as_the_result_did(runs, no_report, pictier, photos, model):
    settings = [*levels(model, category="dinov2", object="patch_vlad"), "object.layer=2"]
    runs.run("--images", photos, *settings, *TWO_LEVEL)
    row = only(runs.results(), method="two_level")
    logged = runs.table(row["run_id"], "predictions.csv")
    pictier("model", row["run_id"], "exported")
    found = load_model("exported").predict([photos / each["path"] for each in logged])
    assert found.tolist() == [each["predicted"] for each in logged]
    pictier("rerun", row["run_id"])
    built = Collection.build(photos, "saved", run=row["run_id"])
    assert built._storage.read(built._model).object.describer.patches.layer == 2


def test_a_bad_model_or_layer_is_named_before_any_image_is_read(runs, pictier, photos, model, tmp_path):
    resnet = save_model("resnet", tmp_path / "resnet")
    for settings, said in [
        (levels(resnet, object="patch_vlad"), "object: A resnet model has no patch tokens"),
        ([*levels(model, category="patch_vlad"), "category.layer=9"], "category.layer=9 does not exist"),
    ]:
        for outcome in (
            runs.run("--images", photos, *settings, fails=True),
            pictier("build", photos, "saved", *settings, fails=True),
        ):
            (line,) = outcome.err.splitlines()
            assert said in line


def test_a_class_tokens_model_lends_its_patches_to_matching(photos, paths, model, passes):
    collection = Collection.build(photos, "saved", levels(model, category="dinov2", object="dinov2"))
    given = []

    class Watching(LocalMatching):
        def score(self, query, candidate):
            given.append(query.descriptors)
            return super().score(query, candidate)

    passes.clear()
    for _ in range(2):
        assert collection.search(paths[0], 1, rerank=Watching(4))[0].path == str(paths[0])
    assert sum(passes) == 4  # the query is one of the candidates, and the second search finds all cached
    (second_of_three,) = Patches(Dinov2(model, 70), 2).detect([load_image(paths[0])])
    np.testing.assert_allclose(given[0], second_of_three.descriptors, atol=1e-3)
    with pytest.raises(PictierError, match=r"rerank\.layer=7 does not exist"):
        collection.search(paths[0], rerank=LocalMatching(layer=7))
