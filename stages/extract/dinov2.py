"""DINOv2's class token as a global descriptor."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from pictier.stages.arrays import Image, Vectors, blocks
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator

_PATCH = 14
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class Dinov2(Estimator):
    """uint8 RGB images -> (N, hidden size) unit vectors; 384 values for `facebook/dinov2-small`.

    `model` is a name on huggingface.co or a folder. The whole image is resized to `side` by `side`.
    """

    version = 1
    uses_all_cores = True
    summable = False

    def __init__(
        self, model: str = "facebook/dinov2-small", side: int = 224, batch: int = 16, device: str = "auto"
    ) -> None:
        self.model = model
        self.side = side
        self.batch = batch
        self.device = device

    @property
    def min_side(self) -> int:
        return self.side

    def check(self) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise PictierError(
                'dinov2 needs the deep extra. In a clone of pictier, run: pip install ".[deep]"'
            )
        if self.side < _PATCH or self.side % _PATCH:
            raise PictierError(f"side={self.side} must be a positive multiple of {_PATCH}")
        if self.batch < 1:
            raise PictierError(f"batch={self.batch} must be 1 or more")

    def identity(self) -> dict[str, Any]:
        """What the values depend on: the weights themselves, not their name, the batch or the device."""
        return {"weights": _weights_digest(self.model, self.device), "side": self.side}

    def transform(self, images: Sequence[Image]) -> Vectors:
        self.check()
        import torch

        network = _network(self.model, self.device)
        vectors = np.empty((len(images), network.config.hidden_size), np.float32)
        for rows in blocks(len(images), self.batch):
            pixels = torch.from_numpy(np.stack([self._pixels(image) for image in images[rows]]))
            with torch.inference_mode():
                tokens = network(pixel_values=pixels.to(network.device)).pooler_output
            vectors[rows] = torch.nn.functional.normalize(tokens, dim=1).cpu().numpy()
        return vectors

    def _pixels(self, image: Image) -> Vectors:
        square = PIL.Image.fromarray(image).resize((self.side, self.side), PIL.Image.Resampling.BICUBIC)
        return ((np.asarray(square, np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD).transpose(2, 0, 1)


@cache
def _network(model: str, device: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    load = partial(transformers.AutoModel.from_pretrained, use_safetensors=True, dtype=torch.float32)
    location = str(Path(model).expanduser())
    try:
        try:  # the hub is asked only until the model is on this machine
            network = load(location, local_files_only=True, trust_remote_code=False)
        except OSError:
            network = load(location, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise PictierError(f"Can't load the model {model!r}: {str(error).splitlines()[0]}") from error
    if not network.config.model_type.startswith("dinov2"):
        raise PictierError(f"model={model} is a {network.config.model_type} model, not DINOv2")
    if device == "auto":
        device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    return network.eval().to(device)


@cache
def _weights_digest(model: str, device: str) -> str:
    digest = hashlib.sha256()
    for weights in _network(model, device).parameters():
        digest.update(weights.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
