"""With a tiny model, in a hub cache of the test's own.

The first release built fixtures/format-1/dinov2 with device=cuda, under transformers 4.56. Later versions
load that model's parameters in another order and shape.
"""

import hashlib
import json
import pickle
import shutil
import socket
from pathlib import Path

import pytest
from running import QUICK, only
from stored import settings_of

from pictier.pipeline import Collection
from pictier.pipeline.model.dinov2_checksums import parameter_hashes
from pictier.stages.errors import PictierError
from pictier.stages.extract import Dinov2

pytestmark = pytest.mark.slow

transformers = pytest.importorskip("transformers", reason="needs the deep extra")

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"
NAME, FIRST, SECOND = "tiny/dinov2", "a" * 40, "b" * 40


def at_both_levels(**values):
    levels = ("category", "object")
    settings = [f"{level}.{name}={value}" for level in levels for name, value in values.items()]
    return [*(f"descriptor@{level}=dinov2" for level in levels), *settings]


def retrain(folder):
    from safetensors.numpy import load_file, save_file

    weights = {name: array.copy() for name, array in load_file(folder / "model.safetensors").items()}
    weights["layernorm.bias"][0] += 1
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "moved")


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    """Puts a revision in the hub's cache as the newest. Any use of the network fails the test."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was looked up"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was tried"))
    model = tmp_path / "hub" / "models--tiny--dinov2"
    (model / "refs").mkdir(parents=True)

    def add(revision):
        (model / "refs" / "main").write_text(revision)
        return shutil.copytree(FIXTURE / "dinov2-model", model / "snapshots" / revision)

    add(FIRST)
    return add


def test_the_first_releases_collection_answers_without_its_gpu_and_grows(root):
    collection = Collection(root / "dinov2")
    assert [(match.query, match.path) for match in collection.search(root / "queries", 1)] == [
        (str(root / query), str(root / path))
        for query, path, _ in json.loads((root / "dinov2-answers.json").read_text())
    ]
    assert collection.add(root / "queries").added == 3


def test_the_first_releases_collection_refuses_other_weights(root, release):
    retrain(release(SECOND))
    with pytest.raises(PictierError, match="weights of dinov2 have changed"):
        Collection(root / "dinov2").search(root / "queries")


@pytest.mark.parametrize("kind", ["Dinov2", "Dinov2WithRegisters"])
@pytest.mark.parametrize("swiglu", [False, True])
def test_the_hash_of_loaded_parameters_is_found_from_the_file(kind, swiglu, tmp_path):
    import torch

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 11, "num_attention_heads": 2, "image_size": 28}
    config = getattr(transformers, f"{kind}Config")(**sizes, use_swiglu_ffn=swiglu)
    with_head = getattr(transformers, f"{kind}ForImageClassification")(config)
    for parameter in with_head.parameters():
        torch.nn.init.normal_(parameter)
    with_head.half().save_pretrained(tmp_path / "model")
    loaded = transformers.AutoModel.from_pretrained(tmp_path / "model", dtype=torch.float32)
    content = b"".join(parameter.detach().numpy().tobytes() for parameter in loaded.parameters())
    assert hashlib.sha256(content).hexdigest() in parameter_hashes(Dinov2(str(tmp_path / "model")).files())


def test_a_collection_keeps_its_revision_and_nothing_of_the_machine(root, release, monkeypatch):
    built = Collection.build(root / "images", "saved", at_both_levels(model=NAME, device="cpu", batch=2))
    stored = settings_of(built)["category"]
    assert stored["arguments"] == {"model": NAME, "side": 224, "revision": FIRST, "precision": "float32"}
    weights = (root / "dinov2-model" / "model.safetensors").read_bytes()
    assert stored["algorithm"]["weights"] == hashlib.sha256(weights).hexdigest()

    before = built.search(root / "queries")
    retrain(release(SECOND))
    assert Collection("saved").search(root / "queries") == before

    shutil.rmtree(Dinov2(NAME, revision=FIRST).files().folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(PictierError, match=rf"\ACan't load the model '{NAME}' at revision {FIRST}: .*\Z"):
        Collection("saved").search(root / "queries")


def test_a_collection_finds_a_models_folder_from_anywhere_and_refuses_new_weights_in_it(root, monkeypatch):
    built = Collection.build(root / "images", "saved", at_both_levels(model="moved/dinov2-model", side=28))
    monkeypatch.chdir(root)
    assert built.add("queries/0.png").added == 1
    retrain(root / "dinov2-model")
    with pytest.raises(PictierError, match="weights of dinov2 have changed"):
        Collection(built.path).search("queries")


def test_a_result_names_its_revision_and_a_collection_is_built_with_that(root, runs, release, no_report):
    runs.run("--images", root / "images", *QUICK, *at_both_levels(model=NAME, side=28, device="cpu"))
    run_id = only(runs.results(), method="two_level")["run_id"]
    (run,) = [run for run in runs.logged("result") if run.info.run_id == run_id]
    assert (run.data.params["category.model"], run.data.params["category.revision"]) == (NAME, FIRST)

    retrain(release(SECOND))
    (config,) = runs.folder.glob(f"artifacts/*/{run_id}/artifacts/config.yaml")
    config.write_text(config.read_text().replace("device: cpu", "device: cuda:99"))
    built = Collection.build(root / "images", "saved", run=run_id)
    assert settings_of(built)["category"]["arguments"]["revision"] == FIRST


def test_a_worker_loads_the_revision_that_the_command_found(release):
    sent = pickle.dumps(Dinov2(NAME))
    release(SECOND)
    assert (pickle.loads(sent).files().revision, Dinov2(NAME).files().revision) == (FIRST, SECOND)


def test_a_hub_name_is_never_spelled_as_a_windows_path(monkeypatch):
    class WindowsSpelling(type(Path())):
        def __str__(self):
            text = super().__str__()
            return text if self.is_absolute() else text.replace("/", "\\")

    monkeypatch.setattr("pictier.stages.extract.pretrained.model_files.Path", WindowsSpelling)
    assert Dinov2(NAME).provenance() == {"model": NAME, "revision": FIRST, "precision": "float32"}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"model": NAME, "device": "cuda:99"}, "device=cuda:99 can't be used"),
        ({"model": NAME, "device": "gpu"}, "device=gpu can't be used"),
        ({"model": "./no/such/folder"}, "no such folder"),
        ({"model": "moved/images"}, "needs config.json"),
    ],
)
def test_a_missing_device_or_model_is_one_line(root, pictier, values, named):
    said = pictier("build", root / "images", "saved", *at_both_levels(**values), fails=True).err
    assert named in said.splitlines()[-1]
