"""Finds a pretrained model's files, in a folder or on huggingface.co, without loading it."""

import hashlib
import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pictier.stages.errors import PictierError, causes_of, first_line
from pictier.stages.extract.pretrained.model_cache import cache_folder, kept

Need = Literal["weights", "preprocessing", "text"]
Embedding = Literal["encoder", "optional_pooler", "projection", "classifier_input"]

# The names that transformers gives to the parts of a classifier that turn an embedding into class scores.
HEAD = re.compile(r"classifier|head$|^fc$|^score$")
# Their encoders leave the pooler out unless it is asked for.
_WITH_OPTIONAL_POOLER = ("data2vec-vision", "ijepa")

_CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_SHARD_INDEX = "model.safetensors.index.json"
_PREPROCESSING = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "sentencepiece.bpe.model")
_TOKENIZER = (*_VOCABULARIES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json")

_MOST_BYTES_HASHED_ANEW = 200_000_000  # more would take over a tenth of a second in every command
_SETTLED_NS = 3 * 10**9  # sooner after a change, another may leave the same times: FAT rounds them to 2 s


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
    def is_dinov2(self) -> bool:
        return str(self.config.get("model_type")).startswith("dinov2")

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Empty for a model that takes no images."""
        if self.is_timm:
            return dict(self.config["pretrained_cfg"])
        alone, in_processor = map(self._read, _PREPROCESSING)
        found: dict[str, Any] = in_processor.get("image_processor", alone)
        return {} if "sampling_rate" in found else found

    @property
    def has_fast_tokenizer(self) -> bool:
        """Whether it is one of the tokenizers library, which needs no transformers."""
        return (self.folder / _VOCABULARIES[0]).is_file()

    @property
    def architecture(self) -> str:
        """The class that the model was saved from."""
        return str((self.config.get("architectures") or [""])[0])

    @property
    def embedding(self) -> Embedding:
        """Where the vector is taken, so that it passes through all the trained weights before any head."""
        if self.is_timm:
            return "encoder"
        if self.architecture.endswith("VisionModelWithProjection"):
            return "projection"
        if "ForImageClassification" in self.architecture:
            parts = {name.partition(".")[0] for name in self._weight_names()}
            # Such as a final norm beside the encoder; or one tower, where the encoder would need two.
            if sum(not HEAD.search(part) for part in parts) > 1 or "vision_config" in self.config:
                return "classifier_input"
        if self.config.get("model_type") in _WITH_OPTIONAL_POOLER and any(
            "pooler" in name.split(".") for name in self._weight_names()
        ):
            return "optional_pooler"
        return "encoder"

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
        return _digest(*map(_stamped, self.weights))

    def tokenizer_digest(self) -> str:
        return _digest(*map(_stamped, self._matching(_TOKENIZER)))

    def configuration_digest(self) -> str:
        """Earlier releases always took the encoder's output, so only then may their digests still match."""
        embedding = [] if self.embedding == "encoder" else [self.embedding]
        text = json.dumps([self.config, self.preprocessing, *embedding], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _weight_names(self) -> list[str]:
        from safetensors import SafetensorError, safe_open

        names = []
        for path in self.weights:
            try:
                with safe_open(path, "numpy") as file:
                    names += file.keys()
            except SafetensorError as error:
                raise PictierError(f"Can't load the model: {path} is damaged: {error}") from error
        return names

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
        raise PictierError(f"Can't load the model {wanted}: {_hubs_reason(error, name)}") from error


def _hubs_reason(error: Exception, name: str) -> str:
    """The first line of the hub's error holds only a status, and a dry run wraps that error in its own."""
    from huggingface_hub import errors

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    causes = causes_of(error)
    for cause in causes:
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return "it is not on this machine, and HF_HUB_OFFLINE is set."
        if isinstance(cause, errors.GatedRepoError):  # a kind of RepositoryNotFoundError
            said = f" The hub says: {cause.server_message}" if cause.server_message else ""
            return f"it is gated. Ask for access at https://huggingface.co/{name}, then {log_in}.{said}"
        if isinstance(cause, errors.RepositoryNotFoundError):
            return f"no folder and no model on the hub has that name. If the model is private, {log_in}."
        if isinstance(cause, errors.RevisionNotFoundError):
            return "the hub has no such revision of it."
        if isinstance(cause, errors.HfHubHTTPError):
            return f"the hub answers: {' '.join(str(cause).split())}"
    # A failed connection or a full disk.
    return first_line(error) + (f" The cause: {first_line(causes[-1])}" if causes[-1] is not error else "")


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


class _Stamped(NamedTuple):
    path: str
    size: int
    inode: int
    modified_ns: int
    changed_ns: int


def _stamped(path: Path) -> _Stamped:
    found = path.stat()
    return _Stamped(str(path), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)


@cache
def _digest(*files: _Stamped) -> str:
    """That of large files is kept in the user's cache, for as long as their stamps stay the same."""

    def read() -> bytes:
        digest = hashlib.sha256()
        for stamped in files:
            with Path(stamped.path).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.digest()

    is_settled = all(time.time_ns() - file.changed_ns > _SETTLED_NS for file in files)
    if is_settled and sum(file.size for file in files) > _MOST_BYTES_HASHED_ANEW:
        return kept(cache_folder(["digest", files]), read).hex()
    return read().hex()
