"""A fitted model that classifies images, and its two files: the settings as JSON, and the arrays."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from pictier.pipeline.config.registry import Registry
from pictier.pipeline.model.extractor import embed
from pictier.pipeline.model.index_settings import IndexSettings
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime import files
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.index import TwoLevelClassifier
from pictier.stages.index.embeddings import Embeddings

FORMAT = 1
_SETTINGS = "model.json"
_LEVELS_PREFIX = "levels."
_CHANGED = "this model was saved. Use the earlier ones, or run the experiment again."


class ImageClassifier(TwoLevelClassifier):
    """A `TwoLevelClassifier` whose `predict`, `classify` and `score` take images.

    `load_model` returns it. Those methods take one image or a list, in any of the forms that
    `Collection.search` takes for a single image: a path, the bytes of a file, a PIL image or an array.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    levels_ : Levels
        The fitted descriptors and semantic maps.
    loading_ : Loading
        How images are read.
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
        return embed(self.levels_, self.loading_, X)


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
