"""Runs an image tower on the CPU with ONNX Runtime. The converted tower is kept in the user's cache."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pictier.stages.arrays import Image, Vectors
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.preparing import Inputs, Prepare, probe_images, shapes_of
from pictier.stages.threads import in_slices
from pictier.stages.user_cache import CONVERTED_MODELS, LOCK, user_cache_folder

CONVERSION_VERSION = 1


class OnnxRunner:
    """Each thread takes an image from its file to its vector, so no core waits, and no batch bears on it."""

    def __init__(self, graph: bytes, prepare: Prepare) -> None:
        self.session, self.prepare = _session(graph), prepare

    def __call__(self, images: Sequence[Image]) -> Vectors:
        rows: dict[int, Vectors] = {}

        def work(part: slice) -> None:
            rows[part.start] = self.session.run(None, self.prepare(images[part.start]))[0]

        in_slices(work, len(images), 1)
        return np.concatenate([rows[row] for row in range(len(images))])


def onnx_runner(files: ModelFiles, prepare: Prepare, int8: bool) -> OnnxRunner | None:
    """None for a model that can't be converted, such as one whose inputs follow the image's shape."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report to its makers, from its import on
    first, second = map(prepare, probe_images())
    if list(first) != ["pixel_values"] or shapes_of(first) != shapes_of(second):
        return None
    identity = [CONVERSION_VERSION, files.digest(), files.configuration_digest(), shapes_of(first), int8]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    graph = _kept(user_cache_folder() / CONVERTED_MODELS / key, lambda: _convert(files, first, second, int8))
    return OnnxRunner(graph, prepare) if graph else None


def _convert(files: ModelFiles, example: Inputs, trial: Inputs, int8: bool) -> bytes:
    """Empty unless the graph agrees with torch on another image than it was traced with."""
    import torch

    from pictier.stages.extract.pretrained.conversion import exported, quantise
    from pictier.stages.extract.pretrained.torch_runner import run_tower
    from pictier.stages.extract.pretrained.towers import ImageTower

    tower = ImageTower(files)
    expected = run_tower(tower, [trial], torch.device("cpu"))
    logging.getLogger("pictier").warning("Converting the model for the CPU, once.")
    if (model := exported(tower, example)) is None:
        return b""
    try:
        (found,) = _session(model.SerializeToString()).run(None, trial)
    except MemoryError:
        raise
    except Exception:  # the runtime's errors share no base class
        return b""
    if not np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected):
        return b""
    if int8:
        quantise(model)
    return bytes(model.SerializeToString())


def _kept(folder: Path, make: Callable[[], bytes]) -> bytes:
    """As an .npz, whose own checksum shows damage. A cache that can't be written costs only time."""
    path, partial = folder / "graph.npz", folder / "partial.npz"
    with ExitStack() as locked:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            locked.enter_context(FileLock(folder / LOCK))
            os.utime(folder)  # pruning goes by last use
        with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(path) as kept:
            return bytes(kept["graph"].tobytes())
        graph = make()
        with suppress(OSError):
            np.savez(partial, graph=np.frombuffer(graph, np.uint8))
            partial.replace(path)
        return graph


def _session(graph: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
