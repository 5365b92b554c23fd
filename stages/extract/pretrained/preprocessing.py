"""From an image to a model's inputs: a batch of one."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.loading.settings_and_limits import as_rgb
from pictier.stages.extract.pretrained.model_cache import cache_folder, kept
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.safe_loading import load

Inputs = dict[str, Array]
Prepare = Callable[[Image], Inputs]

_IMAGENET_MEAN = np.array([[0.485], [0.456], [0.406]], np.float32)
_IMAGENET_STD = np.array([[0.229], [0.224], [0.225]], np.float32)
_IMAGENET_VALUES = (np.arange(256, dtype=np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
# A sliver that is enlarged until its short side fits would take gigabytes.
_LONGEST_ASPECT = 64
_RECIPE_VERSION = 1
# Large and small, with odd sides and as slivers, so that any other rule of rounding or cropping shows.
_TRIAL_SHAPES = ((97, 131), (333, 250), (64, 64), (5, 320), (701, 11), (480, 641), (1003, 750), (29, 17))


class Recipe(NamedTuple):
    """What most image processors do, without their import of torch, which takes longer than a search."""

    height: int
    width: int
    short_side: int  # of the resized image, whose middle is kept; 0 resizes it straight to the input's shape
    resample: int
    values: Array  # (3, 256): what each channel's levels become

    def apply(self, picture: PIL.Image.Image) -> Inputs:
        scaled = [self.short_side * side // min(picture.size) for side in picture.size]
        size = scaled if self.short_side else [self.width, self.height]
        pixels = np.asarray(picture.resize(size, self.resample))
        top, left = (len(pixels) - self.height) // 2, (pixels.shape[1] - self.width) // 2
        planes = pixels[top : top + self.height, left : left + self.width].transpose(2, 0, 1)
        return {"pixel_values": np.stack(list(map(np.take, self.values, planes)))[None]}


def published_preprocessing(files: ModelFiles) -> Prepare:
    """By the model's image processor, or by a cached recipe that gives the very same values."""
    folder = cache_folder(["recipe", _RECIPE_VERSION, files.configuration_digest()])
    if found := json.loads(kept(folder, lambda: json.dumps(_recipe_of(files)).encode())):
        *settings, values = found
        return partial(_prepared, Recipe._make([*settings, np.array(values, np.float32)]).apply)
    return partial(_prepared, partial(_processed, _processor(files)))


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
    recipe = Recipe(side, side, 0, PIL.Image.Resampling.BICUBIC, _IMAGENET_VALUES)
    return recipe.apply(PIL.Image.fromarray(as_rgb(image)))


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


def _prepared(process: Callable[[PIL.Image.Image], Inputs], image: Image) -> Inputs:
    image = as_rgb(image)
    top, left = np.maximum(np.array(image.shape[:2]) - _LONGEST_ASPECT * min(image.shape[:2]), 0) // 2
    return process(PIL.Image.fromarray(image[top : len(image) - top, left : image.shape[1] - left]))


def _processor(files: ModelFiles) -> Any:
    """Through Pillow, so that no value depends on whether torchvision is installed."""
    return load("AutoImageProcessor", files, backend="pil")


def _processed(processor: Any, picture: PIL.Image.Image) -> Inputs:
    return {name: values.numpy() for name, values in processor([picture], return_tensors="pt").items()}


def _recipe_of(files: ModelFiles) -> list[Any] | None:
    """As JSON's values. None unless a recipe agrees with the processor, to the last bit, on every trial."""
    processor, random = _processor(files), np.random.default_rng(0)
    trials = [PIL.Image.fromarray(random.integers(0, 256, (*shape, 3), np.uint8)) for shape in _TRIAL_SHAPES]
    first, settings = _processed(processor, trials[0]), processor.to_dict()
    *leading, height, width = shapes_of(first)[0]
    if list(first) != ["pixel_values"] or leading != [1, 3] or settings.get("resample") is None:
        return None
    plain = (_processed(processor, PIL.Image.new("RGB", (8, 8), (level,) * 3)) for level in range(256))
    values = np.column_stack([inputs["pixel_values"][0, :, 0, 0] for inputs in plain]).astype(np.float32)
    side = (settings.get("size") or {}).get("shortest_edge") or 0
    for short_side in (0, side, int(side / (settings.get("crop_pct") or 1))):
        recipe = Recipe(height, width, short_side, int(settings["resample"]), values)
        if all(
            np.array_equal(recipe.apply(trial)["pixel_values"], _processed(processor, trial)["pixel_values"])
            for trial in trials
        ):
            return [*recipe[:-1], values.tolist()]
    return None
