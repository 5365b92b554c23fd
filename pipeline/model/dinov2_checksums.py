"""Recognises DINOv2's weights by the hash that the first release's collections hold.

That was of the loaded parameters, whose order and shapes vary with transformers' version. Here it is made
from the weights file, in each layout that transformers 4.56 to 5.27 were seen to load.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from pictier.stages.extract.pretrained.model_files import ModelFiles

_LAYER = (
    *("norm1", "query|q_proj", "key|k_proj", "value|v_proj", "dense|o_proj", "layer_scale1"),
    *("norm2", "fc1|weights_in|gate_proj", "up_proj", "fc2|weights_out|down_proj", "layer_scale2"),
)
_EMBEDDINGS = (
    ("cls_token", "mask_token", "register_tokens", "position_embeddings", "patch_embeddings"),
    ("cls_token", "mask_token", "position_embeddings", "register_tokens", "patch_embeddings"),
)


def parameter_hashes(files: ModelFiles) -> Iterator[str]:
    from safetensors.torch import load_file

    tensors = {name: tensor for path in files.weights for name, tensor in load_file(path).items()}
    for embeddings in _EMBEDDINGS:
        for split_gate in (False, True):
            digest = hashlib.sha256()
            for tensor in _as_loaded(tensors, embeddings, split_gate):
                digest.update(tensor.float().numpy().tobytes())
            yield digest.hexdigest()


def _as_loaded(tensors: dict[str, Any], embeddings: tuple[str, ...], split_gate: bool) -> Iterator[Any]:
    depth = sum(name.endswith("norm1.weight") for name in tensors)
    layers = [rf"layer\.{layer}\.(.+\.)?({part})" for layer in range(depth) for part in _LAYER]
    for module in (*embeddings, *layers, "layernorm"):
        pattern = re.compile(rf"\b{module}\b")
        names = sorted(filter(pattern.search, tensors), reverse=True)  # a weight, then its bias
        if split_gate and names and "weights_in" in names[0]:
            yield from (tensors[name].chunk(2)[half] for half in (0, 1) for name in names)
        else:
            yield from (tensors[name] for name in names)
