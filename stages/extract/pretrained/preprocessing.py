"""From an image to a model's inputs: a batch of one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.loading.settings_and_limits import as_rgb
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.safe_loading import load

Inputs = dict[str, Array]
Prepare = Callable[[Image], Inputs]

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
# A sliver that is enlarged until its short side fits would take gigabytes.
_LONGEST_ASPECT = 64


def published_preprocessing(files: ModelFiles) -> Prepare:
    """Through Pillow, so that no value depends on whether torchvision is installed."""
    return partial(_processed, load("AutoImageProcessor", files, backend="pil"))


def input_side(files: ModelFiles) -> int | None:
    """The largest size that the preprocessing names, in pixels."""
    sides: list[Any] = []
    for name in ("size", "crop_size", "input_size"):
        value = files.preprocessing.get(name)
        sides += value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return max((side for side in sides if isinstance(side, int)), default=None)


def square(side: int, image: Image) -> Image:
    return np.asarray(PIL.Image.fromarray(as_rgb(image)).resize((side, side), PIL.Image.Resampling.BICUBIC))


def squeezed(side: int, image: Image) -> Inputs:
    pixels = (square(side, image).astype(np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
    return {"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])}


def as_seen(prepare: Prepare, images: Sequence[Image]) -> Iterator[Image]:
    """Resized and cropped as for the model. A black image and a white one show how it scales the values."""
    black, white = (prepare(np.full((1, 1, 3), level, np.uint8))["pixel_values"][0] for level in (0, 255))
    for image in images:
        levels = (prepare(image)["pixel_values"][0] - black) * (255 / (white - black))
        yield np.ascontiguousarray(np.rint(levels).clip(0, 255).transpose(1, 2, 0), np.uint8)


def probe_images() -> list[Image]:
    """Two of unlike shapes, to try a model on."""
    random = np.random.default_rng(0)
    return [
        random.integers(0, 256, (*shape, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
        for shape in [(15, 20), (24, 14)]
    ]


def shapes_of(inputs: Inputs) -> list[tuple[int, ...]]:
    return [values.shape for values in inputs.values()]


def _processed(processor: Any, image: Image) -> Inputs:
    image = as_rgb(image)
    top, left = np.maximum(np.array(image.shape[:2]) - _LONGEST_ASPECT * min(image.shape[:2]), 0) // 2
    middle = PIL.Image.fromarray(image[top : len(image) - top, left : image.shape[1] - left])
    return {name: values.numpy() for name, values in processor([middle], return_tensors="pt").items()}
