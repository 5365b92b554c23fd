"""The one way that transformers loads anything: from disk, quietly, with no remote code and no pickle."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pictier.stages.errors import PictierError, first_line
from pictier.stages.extract.pretrained.model_files import ModelFiles

_TIMM_LOADS_ELSEWHERE = {"checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay"}


def require_extra(extra: str, packages: tuple[str, ...], user: str) -> None:
    if not all(map(find_spec, packages)):
        raise PictierError(
            f'{user} needs the {extra} extra. In a clone of pictier, run: pip install ".[{extra}]"'
        )


def check_timm_model(files: ModelFiles) -> None:
    """Before timm is given its config."""
    require_extra("timm", ("timm", "torchvision"), "A model of timm")
    config = files.config
    if ":" in config.get("architecture", "") or _TIMM_LOADS_ELSEWHERE & set(config.get("model_args") or ()):
        raise PictierError(f"Can't load the model in {files.folder}: its config loads other files.")


def load(kind: Any, files: ModelFiles, **options: Any) -> Any:
    """`kind` is a class of transformers, or its name."""
    if files.is_timm:
        check_timm_model(files)
    transformers = import_transformers()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        kind = getattr(transformers, kind) if isinstance(kind, str) else kind
        return kind.from_pretrained(files.folder, local_files_only=True, trust_remote_code=False, **options)
    except MemoryError:
        raise
    except Exception as error:  # each architecture has its own
        cause = (
            "it needs its own code, which is never run" if "custom code" in str(error) else first_line(error)
        )
        raise PictierError(f"Can't load the model in {files.folder}: {cause}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


@cache
def import_transformers() -> Any:
    if find_spec("torchvision"):
        _import_torchvision()
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers


def _import_torchvision() -> None:
    """Beside a CPU-only torch, PyPI's torchvision lacks its compiled operators, and so fails to import.

    That would stop transformers and timm, which need none of them. Declaring the two is enough.
    """
    import torch

    try:
        import_module("torchvision")
    except RuntimeError:
        for name in [name for name in sys.modules if name.startswith("torchvision.")]:
            del sys.modules[name]
        for operator in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor dets, Tensor scores, float iou) -> Tensor"
            )
        import_module("torchvision")
