"""Runs an image tower on the CPU with ONNX Runtime. The converted tower is kept in the user's cache."""

import hashlib
import json
import logging
import os
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pictier.stages.arrays import Image, Vectors
from pictier.stages.errors import causes_of, first_line
from pictier.stages.extract.loading.memory_budget import is_out_of_memory
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.preprocessing import Inputs, Prepare, probe_images, shapes_of
from pictier.stages.threads import in_slices
from pictier.stages.user_cache import CONVERTED_MODELS, LOCK, user_cache_folder

CONVERSION_VERSION = 1

# A conversion that fails takes as long as one that works, so a model that runs on torch instead is not tried
# again by every command. Not for longer, as any failure may pass, if only with a library's upgrade.
_SECONDS_BETWEEN_TRIES = 24 * 3600


class NotConverted(Exception):
    """The message is the reason alone."""

    def __init__(self, reason: str, is_passing: bool = False) -> None:
        super().__init__(reason)
        self.is_passing = is_passing


class OnnxRunner:
    """Each thread takes an image from its file to its vector, so no core waits, and no batch bears on it."""

    def __init__(self, graph: bytes, prepare: Prepare) -> None:
        self.prepare = prepare
        with _raising_memory_error():
            self.session = _session(graph)

    def __call__(self, images: Sequence[Image]) -> Vectors:
        rows: dict[int, Vectors] = {}

        def work(part: slice) -> None:
            inputs = self.prepare(images[part.start])
            with _raising_memory_error():
                rows[part.start] = self.session.run(None, inputs)[0]

        in_slices(work, len(images), 1)
        return np.concatenate([rows[row] for row in range(len(images))])


def onnx_runner(files: ModelFiles, prepare: Prepare, int8: bool, layer: int | None) -> OnnxRunner | None:
    """None for a model whose inputs follow the image's shape. Raises `NotConverted` if converting fails."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report to its makers, from its import on
    first, second = map(prepare, probe_images())
    if list(first) != ["pixel_values"] or shapes_of(first) != shapes_of(second):
        return None
    identity = [CONVERSION_VERSION, files.digest(), files.configuration_digest(), shapes_of(first), int8]
    identity += [layer] if layer else []
    folder = (
        user_cache_folder()
        / CONVERTED_MODELS
        / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    )
    convert = partial(_convert, files, first, second, int8, layer)
    # Nothing can stand in for int8, so that is always tried again.
    graph = _kept(folder, convert if int8 else partial(_unless_it_just_failed, folder, convert))
    return OnnxRunner(graph, prepare)


def _convert(files: ModelFiles, example: Inputs, trial: Inputs, int8: bool, layer: int | None) -> bytes:
    """The graph must agree with torch on another image than it was traced with."""
    import torch

    from pictier.stages.extract.pretrained.onnx_export import exported, quantise
    from pictier.stages.extract.pretrained.torch_runner import run_tower
    from pictier.stages.extract.pretrained.towers import ImageTower

    tower = ImageTower(files, layer)
    with _raising_memory_error():
        expected = run_tower(tower, [trial], torch.device("cpu"))
    logging.getLogger("pictier").warning("Converting the model for the CPU, once.")
    try:
        model = exported(tower, example)
        (found,) = _session(model.SerializeToString()).run(None, trial)
        if not np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected):
            raise ValueError("ONNX Runtime gives other values than torch")
        if int8:
            quantise(model)
        return bytes(model.SerializeToString())
    except Exception as error:  # the exporter's and the runtime's errors share no base class
        raise _explained(error) from error


def _explained(error: Exception) -> NotConverted:
    """The exporter wraps whatever stops it in an error of its own."""
    causes = causes_of(error)
    for cause in causes:
        if is_out_of_memory(cause):
            return NotConverted("there was not enough memory", is_passing=True)
        if isinstance(cause, OSError) and cause.strerror:
            return NotConverted(cause.strerror, is_passing=True)
    return NotConverted(first_line(causes[-1]).rstrip(".") or type(causes[-1]).__name__)


def _unless_it_just_failed(folder: Path, convert: Callable[[], bytes]) -> bytes:
    note = folder / "failure.txt"
    with suppress(OSError):
        is_recent = abs(time.time() - note.stat().st_mtime) < _SECONDS_BETWEEN_TRIES
        if is_recent and (reason := note.read_text("utf-8", "replace")):
            raise NotConverted(reason)
    try:
        return convert()
    except NotConverted as error:
        if not error.is_passing:
            with suppress(OSError):
                note.write_text(str(error), "utf-8", "replace")
        raise


def _kept(folder: Path, make: Callable[[], bytes]) -> bytes:
    """As an .npz, whose own checksum shows damage. A cache that can't be written costs only time."""
    path, unfinished = folder / "graph.npz", folder / "partial.npz"
    with ExitStack() as locked:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            locked.enter_context(FileLock(folder / LOCK))
            os.utime(folder)  # pruning goes by last use
        with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(path) as kept:
            if graph := bytes(kept["graph"].tobytes()):  # earlier releases kept a failure as an empty one
                return graph
        graph = make()
        with suppress(OSError):
            try:
                np.savez(unfinished, graph=np.frombuffer(graph, np.uint8))
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)  # it may be what fills the disk
        return graph


@contextmanager
def _raising_memory_error() -> Iterator[None]:
    """The runtime and torch report a failed allocation with errors of their own."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        raise


def _session(graph: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
