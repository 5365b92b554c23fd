"""Finds a pretrained model's files, in a folder or on huggingface.co, without loading it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pictier.stages.errors import PictierError

_CONFIG = "config.json"
_WEIGHTS = "model*.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class ModelFiles:
    """`revision` is the hub's commit, or None for a folder of the user's."""

    folder: Path
    revision: str | None

    @property
    def weights(self) -> list[Path]:
        return sorted(self.folder.glob(_WEIGHTS))

    @property
    def is_complete(self) -> bool:
        return (self.folder / _CONFIG).is_file() and bool(self.weights)

    def digest(self) -> str:
        """The weights file's SHA-256. A hash of loaded parameters would change with transformers' version."""
        return _digest(*((path, path.stat().st_mtime_ns, path.stat().st_size) for path in self.weights))


def find_model(model: str, revision: str | None) -> ModelFiles:
    """The hub is asked only until the model is on this machine."""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111
    if revision is None and folder.is_dir():
        found = ModelFiles(folder.resolve(), None)
    else:
        found = _from_hub(model, revision)
    if not found.is_complete:
        raise PictierError(f"Can't load the model {model!r}: it needs {_CONFIG} and model.safetensors.")
    return found


def _from_hub(name: str, revision: str | None) -> ModelFiles:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import HFValidationError, disable_progress_bars

    disable_progress_bars()
    snapshot = partial(
        snapshot_download,
        name,
        revision=revision,
        allow_patterns=[_CONFIG, _WEIGHTS, _SHARD_INDEX],
    )

    def files(local_files_only: bool) -> ModelFiles:
        folder = Path(snapshot(local_files_only=local_files_only))
        return ModelFiles(folder, folder.name)

    try:
        with suppress(OSError):
            if (found := files(local_files_only=True)).is_complete:
                return found
        return files(local_files_only=False)
    except HFValidationError as error:
        problem = "only a name on the hub has a revision" if revision else "there is no such folder"
        raise PictierError(f"Can't load the model {name!r}: {problem}.") from error
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        wanted = f"{name!r} at revision {revision}" if revision else repr(name)
        cause = str(error).strip().partition("\n")[0]
        raise PictierError(f"Can't load the model {wanted}: {cause}") from error


@cache
def _digest(*stamped_files: tuple[Path, int, int]) -> str:
    digest = hashlib.sha256()
    for path, _, _ in stamped_files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
