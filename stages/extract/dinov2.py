"""DINOv2's class token as a global descriptor."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from pictier.stages.arrays import Image, Vectors, blocks
from pictier.stages.errors import PictierError
from pictier.stages.estimator import FixedDescriptor
from pictier.stages.extract.model_files import ModelFiles, find_model

_PATCH = 14
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class Dinov2(FixedDescriptor):
    """uint8 RGB images -> (N, hidden size) unit vectors; 384 values for `facebook/dinov2-small`.

    `model` is a name on huggingface.co or a folder, and `revision` a commit, branch or tag of that name.
    The whole image is resized to `side` by `side`.
    """

    version = 1
    uses_all_cores = True
    summable = False
    machine_settings = ("batch", "device")  # no value depends on them, so they are not carried elsewhere

    def __init__(
        self,
        model: str = "facebook/dinov2-small",
        side: int = 224,
        batch: int = 16,
        device: str = "auto",
        revision: str | None = None,
    ) -> None:
        self.model = model
        self.side = side
        self.batch = batch
        self.device = device
        self.revision = revision

    def __getstate__(self) -> dict[str, Any]:
        """A worker on another machine must not take its own newest revision."""
        return vars(self) | self.provenance()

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
        return {"weights": self.files().digest(), "side": self.side}

    def provenance(self) -> dict[str, Any]:
        """The `model` and `revision` that find these very files again, from any working folder."""
        files = self.files()
        return {"model": self.model if files.revision else str(files.folder), "revision": files.revision}

    def files(self) -> ModelFiles:
        self.check()
        return find_model(self.model, self.revision)

    def transform(self, images: Sequence[Image]) -> Vectors:
        files = self.files()
        import torch

        network = _network(files.folder, files.digest(), _device(self.device))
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


def _device(asked: str) -> str:
    import torch

    if asked != "auto":
        return asked
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return f"{accelerator.type}:{torch.accelerator.current_device_index()}" if accelerator else "cpu"


@cache
def _network(folder: Path, _digest: str, device: str) -> Any:
    """The digest keys the cache, so that files replaced meanwhile are loaded again."""
    import safetensors
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        network = transformers.AutoModel.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise PictierError(f"Can't load the model in {folder}: {_first_line(error)}") from error
    if not network.config.model_type.startswith("dinov2"):
        raise PictierError(f"{folder} holds a {network.config.model_type} model, not DINOv2")
    try:
        return network.eval().to(device)
    except (AssertionError, ImportError, RuntimeError) as error:  # by the kind of device that is missing
        raise PictierError(f"device={device} can't be used: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
