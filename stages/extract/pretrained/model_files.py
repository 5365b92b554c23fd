"""Finds a pretrained model's files, in a folder or on huggingface.co, without loading it."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from pictier.stages.errors import PictierError, first_line

Need = Literal["weights", "preprocessing", "text"]

_CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_SHARD_INDEX = "model.safetensors.index.json"
_PREPROCESSING = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "sentencepiece.bpe.model")
_TOKENIZER = (*_VOCABULARIES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json")


@dataclass(frozen=True)
class ModelFiles:
    """`revision` is the hub's commit, or None for a folder of the user's."""

    folder: Path
    revision: str | None

    @property
    def weights(self) -> list[Path]:
        return self._matching(_WEIGHTS)

    @property
    def config(self) -> dict[str, Any]:
        return self._read(_CONFIG)

    @property
    def is_timm(self) -> bool:
        return "pretrained_cfg" in self.config

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Empty for a model that takes no images."""
        if self.is_timm:
            return dict(self.config["pretrained_cfg"])
        alone, in_processor = map(self._read, _PREPROCESSING)
        found: dict[str, Any] = in_processor.get("image_processor", alone)
        return {} if "sampling_rate" in found else found

    def lacks(self, need: Need) -> str | None:
        if not (self.config and self.weights):
            return f"it needs {_CONFIG} and model.safetensors; pickled weights are never loaded"
        shards = set(self._read(_SHARD_INDEX).get("weight_map", {}).values())
        if missing := shards - {path.name for path in self.weights}:
            return f"its shard {min(missing)} is missing, or is not a model-*-of-*.safetensors file"
        if need != "weights" and not self.preprocessing:
            return f"it is no image model, or its {_PREPROCESSING[0]} is missing"
        if need == "text" and not self._matching(_VOCABULARIES):
            return "its tokenizer's files are missing"
        return None

    def digest(self) -> str:
        """The weights file's SHA-256. A hash of loaded parameters would change with transformers' version."""
        return _digest(*((path, path.stat().st_mtime_ns, path.stat().st_size) for path in self.weights))

    def configuration_digest(self) -> str:
        text = json.dumps([self.config, self.preprocessing], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _matching(self, patterns: Iterable[str]) -> list[Path]:
        return sorted(path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file())

    def _read(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (TypeError, ValueError) as error:
            raise PictierError(f"Can't load the model: {path} is damaged: {error}") from error


def find_model(model: str, revision: str | None, need: Need) -> ModelFiles:
    """The hub is asked only until the model is on this machine."""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111
    if revision is None and folder.is_dir():
        found = ModelFiles(folder.resolve(), None)
    else:
        found = _from_hub(model, revision, need)
    if problem := found.lacks(need):
        raise PictierError(f"Can't load the model {model!r}: {problem}.")
    return found


def _from_hub(name: str, revision: str | None, need: Need) -> ModelFiles:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils import HFValidationError

    try:
        config = try_to_load_from_cache(name, _CONFIG, revision=revision)
        if isinstance(config, str):
            found = ModelFiles(Path(config).parent, Path(config).parent.name)
            if not found.lacks(need):
                return found
        return _download(name, revision, need)
    except PictierError:
        raise
    except HFValidationError as error:
        problem = "only a name on the hub has a revision" if revision else "there is no such folder"
        raise PictierError(f"Can't load the model {name!r}: {problem}.") from error
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        wanted = f"{name!r} at revision {revision}" if revision else repr(name)
        raise PictierError(f"Can't load the model {wanted}: {first_line(error)}") from error


def _download(name: str, revision: str | None, need: Need) -> ModelFiles:
    """The small files come first, as they may show that the weights would be of no use."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars, tqdm

    small = [_CONFIG, _SHARD_INDEX, *_PREPROCESSING]
    wanted = [*small, *_TOKENIZER, *_WEIGHTS]
    snapshot = partial(snapshot_download, name, revision=revision)
    silent = partial(tqdm, disable=True)
    if not sys.stderr.isatty():
        disable_progress_bars()
    listed: Any = snapshot(allow_patterns=wanted, dry_run=True, tqdm_class=silent)
    if size := sum(file.file_size or 0 for file in listed if file.will_download):
        logging.getLogger("pictier").warning(f"Downloading {name}, once: {size / 1e6:,.0f} MB.")
    folder = Path(snapshot(allow_patterns=small))
    found = ModelFiles(folder, folder.name)
    if need != "weights" and not found.preprocessing:
        raise PictierError(
            f"{name} is no image model of transformers or timm: it has no image preprocessing."
        )
    snapshot(allow_patterns=wanted, revision=found.revision)
    return found


@cache
def _digest(*stamped_files: tuple[Path, int, int]) -> str:
    digest = hashlib.sha256()
    for path, _, _ in stamped_files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
