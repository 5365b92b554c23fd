import hashlib
import json
import os

import numpy as np
import pytest
from tiny_models import TOKENS, save_model, text_recipe, torch, transformers

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import model_files, pretrained_model
from pictier.stages.extract.pretrained.onnx_text import OnnxTextTower
from pictier.stages.extract.pretrained.tokenizing import StoredTokenizer

pytestmark = pytest.mark.slow

TEXTS = ["a red bus", "dots", "this is a photo of waves ."]


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_a_converted_text_tower_gives_the_vectors_of_the_librarys_recipe(family, tmp_path):
    descriptor = Pretrained(str(save_model(family, tmp_path)))
    np.testing.assert_allclose(descriptor.transform_text(TEXTS), text_recipe(tmp_path, TEXTS), atol=1e-5)
    assert isinstance(descriptor._text_tower(), OnnxTextTower)
    scale = transformers.AutoModel.from_pretrained(tmp_path).logit_scale.detach().exp()
    assert descriptor.logit_scale == float(scale)
    with pytest.raises(PictierError, match=f"too long: the model reads {TOKENS} tokens"):
        descriptor.transform_text(["red " * TOKENS])


def test_weights_of_another_type_run_on_torch(tmp_path):
    folder = save_model("siglip", tmp_path / "whole")
    transformers.AutoModel.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    assert Pretrained(str(folder)).transform_text(TEXTS).shape == (3, 32)
    assert not any(
        isinstance(each, OnnxTextTower) and each.files.folder == folder
        for each in pretrained_model._loaded.values()
    )


@pytest.mark.parametrize("splitter", [None, "Metaspace", "ByteLevel", "Whitespace"])
def test_the_part_of_a_vocabulary_that_a_text_needs_encodes_it_as_the_whole_does(splitter):
    import tokenizers

    random = np.random.default_rng(0)
    texts = ["".join(random.choice([*"aabbcdeÉ  ", "<end>"], 12)) for _ in range(200)]
    whole = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", byte_fallback=True))
    whole.normalizer = tokenizers.normalizers.Lowercase()
    if splitter:
        whole.pre_tokenizer = getattr(tokenizers.pre_tokenizers, splitter)()
    special = ["<unk>", "<end>", "<0xC3>", "<0xB1>"]
    whole.train_from_iterator(texts[:100], tokenizers.trainers.BpeTrainer(special_tokens=special))
    stored = StoredTokenizer.of(json.loads(whole.to_str()), ["input_ids"])
    for some in [*([text] for text in texts), ["añb", "z", ""]]:
        assert stored(some) == {"input_ids": [each.ids for each in whole.encode_batch(some)]}
    assert stored._may_occur(["abc"]).sum() < len(stored.tokens) / 4


def test_the_digest_of_large_weights_is_kept_until_they_change(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "_MOST_BYTES_HASHED_ANEW", 0)
    monkeypatch.setattr(model_files, "_SETTLED_NS", -(10**12))
    (weights := tmp_path / "model.safetensors").write_bytes(b"abc")
    files = model_files.ModelFiles(tmp_path, None)
    assert files.digest() == hashlib.sha256(b"abc").hexdigest()
    model_files._digest.cache_clear()
    with monkeypatch.context() as patched:
        patched.delattr(hashlib, "file_digest")
        assert files.digest() == hashlib.sha256(b"abc").hexdigest()
    weights.write_bytes(b"abd")
    os.utime(weights, (1, 1))
    assert files.digest() == hashlib.sha256(b"abd").hexdigest()
