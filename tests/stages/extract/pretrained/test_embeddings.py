"""Every trained weight before a model's head has its part in the vector, as in transformers' own classes."""

import hashlib
import json

import numpy as np
import PIL.Image
import pytest
from scenes import scene
from tiny_models import FAMILIES, save_model, torch, transformers

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained

pytestmark = pytest.mark.slow

IMAGES = [scene(seed, 60 + 30 * seed, 150, detail=9) for seed in range(3)]
VISION = FAMILIES["vit"][1]
STAGES = {"depths": [1, 1], "hidden_sizes": [8, 16], "patch_sizes": [7, 3], "strides": [4, 2]}

# The class, its config, the family whose preprocessing it takes, and the output or layer's input to match.
MODELS = {
    "data2vec": ("Data2VecVisionModel", VISION, "vit", "pooler_output"),
    "ijepa": ("IJepaModel", VISION, "vit", "pooler_output"),
    "projection": ("CLIPVisionModelWithProjection", VISION | {"projection_dim": 12}, "clip", "image_embeds"),
    "data2vec classifier": ("Data2VecVisionForImageClassification", VISION, "vit", "classifier"),
    "clip classifier": ("CLIPForImageClassification", FAMILIES["clip"][1], "clip", "classifier"),
    "siglip classifier": ("SiglipForImageClassification", FAMILIES["siglip"][1], "siglip", "classifier"),
    "naflex classifier": ("Siglip2ForImageClassification", FAMILIES["naflex"][1], "naflex", "classifier"),
    "poolformer": (
        "PoolFormerForImageClassification",
        STAGES | {"num_encoder_blocks": 2},
        "vit",
        "classifier",
    ),
    "cvt": ("CvtForImageClassification", {"embed_dim": [6, 6, 12], "depth": [1, 2, 3]}, "vit", "classifier"),
    "swiftformer": (
        "SwiftFormerForImageClassification",
        {"depths": [1, 1], "embed_dims": [8, 16], "downsamples": [True, True]},
        "vit",
        "head",
    ),
}


def save_trained(name, folder):
    """With random values also in the norms, which start as no change. Returns the model."""
    kind, config, family, taken = MODELS[name]
    kind = getattr(transformers, kind)
    torch.manual_seed(0)
    model = kind(
        kind.config_class(**config), **({"add_pooling_layer": True} if taken == "pooler_output" else {})
    )
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.eval().save_pretrained(folder)
    processor, settings = FAMILIES[family][2:]
    getattr(transformers, f"{processor}ImageProcessorPil")(**settings).save_pretrained(folder)
    return model


def released_digest(files):
    return hashlib.sha256(
        json.dumps([files.config, files.preprocessing], sort_keys=True).encode()
    ).hexdigest()[:32]


@pytest.mark.parametrize("name", MODELS)
def test_the_vector_is_the_saved_classs_own_embedding(name, tmp_path, unconverted, caplog):
    model, taken, given = save_trained(name, tmp_path), MODELS[name][3], []
    if is_layer := hasattr(model, taken):
        getattr(model, taken).register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    with torch.no_grad():
        output = model(**processor(list(map(PIL.Image.fromarray, IMAGES)), return_tensors="pt"))
    expected = torch.nn.functional.normalize(given[0] if is_layer else output[taken])

    descriptor = Pretrained(str(tmp_path))
    np.testing.assert_allclose(descriptor.transform(IMAGES), expected, atol=1e-5)
    assert not descriptor.knows_words and "no part" not in caplog.text
    assert descriptor.identity()["configuration"] != released_digest(descriptor.files())


@pytest.mark.parametrize("family", FAMILIES)
def test_other_models_keep_their_identity_and_so_their_collections(family, tmp_path):
    descriptor = Pretrained(str(save_model(family, tmp_path)))
    assert descriptor.identity()["configuration"] == released_digest(descriptor.files())


def test_a_pooler_that_was_never_trained_is_not_used(tmp_path, unconverted):
    save_model("vit", tmp_path)
    model = transformers.Data2VecVisionModel(transformers.Data2VecVisionConfig(**VISION)).eval()
    torch.nn.init.normal_(model.embeddings.cls_token)
    model.save_pretrained(tmp_path)
    descriptor = Pretrained(str(tmp_path))
    with torch.no_grad():
        states = model(torch.from_numpy(descriptor._prepare()(IMAGES[0])["pixel_values"])).last_hidden_state
    expected = torch.nn.functional.normalize(states[:, 0])
    np.testing.assert_allclose(descriptor.transform(IMAGES[:1]), expected, atol=1e-5)
    assert descriptor.identity()["configuration"] == released_digest(descriptor.files())


def test_weights_that_no_class_of_transformers_uses_are_named(tmp_path, unconverted, caplog):
    model = transformers.AutoModel.from_pretrained(save_model("swin", tmp_path))
    model.neck = torch.nn.Linear(8, 4)
    model.save_pretrained(tmp_path)
    Pretrained(str(tmp_path)).transform(IMAGES)
    assert "2 of the model's weights, such as neck.bias, have no part" in caplog.text


def test_a_classifier_with_damaged_weights_is_one_line(tmp_path):
    (save_model("vit", tmp_path) / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(PictierError, match=r"model\.safetensors is damaged"):
        Pretrained(str(tmp_path)).transform(IMAGES)
