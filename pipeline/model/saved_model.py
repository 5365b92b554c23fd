"""A fitted model that classifies images, and its two files: the settings as JSON, and the arrays."""

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
import PIL.ImageOps

from pictier.pipeline.config.registry import Registry
from pictier.pipeline.model.extractor import embed
from pictier.pipeline.model.index_settings import IndexSettings
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime import files
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.index import TwoLevelClassifier
from pictier.stages.index.embeddings import Embeddings

FORMAT = 1
_SETTINGS = "model.json"
_LEVELS_PREFIX = "levels."
_CHANGED = "this model was saved. Use the earlier ones, or run the experiment again."

ImageLike = str | os.PathLike[str] | bytes | PIL.Image.Image | Array


class ImageClassifier(TwoLevelClassifier):
    """A `TwoLevelClassifier` whose `predict`, `classify` and `score` take images.

    Each image is a path, the bytes of a file, a PIL image, or an array of shape (H, W) or (H, W, 3).
    `levels_` holds the fitted descriptors and semantic maps, and `loading_` how images are read.
    """

    levels_: Levels
    loading_: Loading

    @classmethod
    def of(cls, fitted: TwoLevelClassifier, classes: Iterable[str], levels: Levels, loading: Loading) -> Self:
        """`fitted` classifies the vectors that the `levels` give."""
        model = cls()
        vars(model).update(vars(fitted))
        model.classes_, model.levels_, model.loading_ = np.array(list(classes), object), levels, loading
        return model

    def _embed(self, X: Any, fitting: bool = False) -> Embeddings:
        if fitting:
            raise PictierError("A saved model can't be fitted again. Use pictier run, then pictier model.")
        is_one = isinstance(X, str | os.PathLike | bytes | PIL.Image.Image) or _is_one_array(X)
        return embed(self.levels_, self.loading_, map(_readable, [X] if is_one else X))


def write_model(model: ImageClassifier, index: IndexSettings, folder: Path) -> None:
    learned = {_LEVELS_PREFIX + name: value for name, value in model.levels_.learned_arrays().items()}
    folder.mkdir()
    settings = {
        "format": FORMAT,
        "arrays": files.write_checked(folder, files.pack_arrays(learned | model.get_state()), ".npz").name,
        "classes": model.classes_.tolist(),
        "loading": vars(model.loading_),
        "levels": model.levels_.settings(),
        "index": vars(index),
    }
    files.write_atomically(folder / _SETTINGS, json.dumps(settings, indent=2).encode())


def read_model(folder: Path, config_dir: str | Path | None) -> ImageClassifier:
    """`folder` is the one that `write_model` made."""
    try:
        stored = json.loads((folder / _SETTINGS).read_bytes())
        if stored["format"] > FORMAT:
            raise PictierError(
                f"The model in {folder} has format {stored['format']}. Upgrade pictier to load it."
            )
        arrays = files.unpack_arrays(files.read_checked(folder / Path(stored["arrays"]).name))
    except (FileNotFoundError, files.DamagedFile, ValueError, KeyError) as error:
        raise PictierError(f"The model in {folder} is damaged: {error}. Save it again.") from error
    registry = Registry(config_dir or os.environ.get("PICTIER_CONFIG_DIR") or None)
    learned = {n.removeprefix(_LEVELS_PREFIX): arrays[n] for n in arrays if n.startswith(_LEVELS_PREFIX)}
    levels = Levels.restore(stored["levels"], learned, registry, _CHANGED)
    fitted = IndexSettings(**stored["index"]).make_model(registry).set_state(arrays)
    return ImageClassifier.of(fitted, stored["classes"], levels, Loading.restore(stored["loading"]))


def _is_one_array(x: Any) -> bool:
    """Three axes that end in 3 are one colour image, and not a stack of narrow grey ones."""
    is_pixels = isinstance(x, np.ndarray) and x.dtype.kind in "biuf"
    return is_pixels and (x.ndim == 2 or (x.ndim == 3 and x.shape[2] == 3))


def _readable(image: ImageLike) -> str | os.PathLike[str] | bytes | Array:
    if isinstance(image, PIL.Image.Image):
        return _encoded(image)
    if not isinstance(image, str | os.PathLike | bytes | np.ndarray):
        raise PictierError(f"An image is a path, bytes, a PIL image or an array, not {type(image).__name__}.")
    return image


def _encoded(image: PIL.Image.Image) -> bytes:
    """As a file without loss, so that its orientation, colour profile and transparency count as a file's."""
    upright, buffer = PIL.ImageOps.exif_transpose(image), io.BytesIO()
    upright = upright.convert("RGBA") if image.has_transparency_data else upright
    upright.save(buffer, "TIFF", icc_profile=image.info.get("icc_profile"))
    return buffer.getvalue()
