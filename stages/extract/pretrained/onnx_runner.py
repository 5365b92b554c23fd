"""Runs an image tower on the CPU with ONNX Runtime. The converted tower is kept in the user's cache."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pictier.stages.arrays import Image, Vectors
from pictier.stages.errors import causes_of, first_line
from pictier.stages.extract.loading.memory_budget import is_out_of_memory
from pictier.stages.extract.pretrained.model_cache import cache_folder, kept
from pictier.stages.extract.pretrained.model_files import ModelFiles
from pictier.stages.extract.pretrained.preprocessing import Inputs, Prepare, probe_images, shapes_of
from pictier.stages.threads import in_slices

CONVERSION_VERSION = 2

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
        with raising_memory_error():
            self.session = session_of(graph)

    def __call__(self, images: Sequence[Image]) -> Vectors:
        rows: dict[int, Vectors] = {}

        def work(part: slice) -> None:
            inputs = self.prepare(images[part.start])
            with raising_memory_error():
                rows[part.start] = self.session.run(None, inputs)[0]

        in_slices(work, len(images), 1)
        return np.concatenate([rows[row] for row in range(len(images))])


def onnx_runner(files: ModelFiles, prepare: Prepare, int8: bool, layer: int | None) -> OnnxRunner | None:
    """None for a model whose inputs follow the image's shape. Raises `NotConverted` if converting fails."""
    disable_telemetry()
    first, second = map(prepare, probe_images())
    if list(first) != ["pixel_values"] or shapes_of(first) != shapes_of(second):
        return None
    identity = [CONVERSION_VERSION, files.digest(), files.configuration_digest(), shapes_of(first), int8]
    identity += [layer] if layer else []
    folder = cache_folder(identity)
    convert = partial(_convert, files, first, second, int8, layer)
    # Nothing can stand in for int8, so that is always tried again.
    graph = kept(folder, convert if int8 else partial(unless_it_just_failed, folder, convert))
    return OnnxRunner(graph, prepare)


def _convert(files: ModelFiles, example: Inputs, trial: Inputs, int8: bool, layer: int | None) -> bytes:
    """The graph must agree with torch on another image than it was traced with."""
    import torch

    from pictier.stages.extract.pretrained.onnx_export import exported
    from pictier.stages.extract.pretrained.onnx_rewrites import quantise, serialised, simplify
    from pictier.stages.extract.pretrained.torch_runner import run_tower
    from pictier.stages.extract.pretrained.towers import ImageTower

    tower = ImageTower(files, layer)
    with raising_memory_error():
        expected = run_tower(tower, [trial], torch.device("cpu"))
    logging.getLogger("pictier").warning("Converting the model for the CPU, once.")
    try:
        model = exported(tower, example)
        simplify(model)
        (found,) = session_of(serialised(model)).run(None, trial)
        check_agreement(found, expected)
        if int8:
            quantise(model)
        return serialised(model)
    except Exception as error:  # the exporter's and the runtime's errors share no base class
        raise explained(error) from error


def check_agreement(found: Vectors, expected: Vectors) -> None:
    if not np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected):
        raise ValueError("ONNX Runtime gives other values than torch")


def explained(error: Exception) -> NotConverted:
    """The exporter wraps whatever stops it in an error of its own."""
    causes = causes_of(error)
    for cause in causes:
        if is_out_of_memory(cause):
            return NotConverted("there was not enough memory", is_passing=True)
        if isinstance(cause, OSError) and cause.strerror:
            return NotConverted(cause.strerror, is_passing=True)
    return NotConverted(first_line(causes[-1]).rstrip(".") or type(causes[-1]).__name__)


def unless_it_just_failed(folder: Path, convert: Callable[[], bytes]) -> bytes:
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


@contextmanager
def raising_memory_error() -> Iterator[None]:
    """The runtime and torch report a failed allocation with errors of their own."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        raise


def disable_telemetry() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the runtime would report to its makers, from its import on


def session_of(graph: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # The fused kernel takes four times as long as the sum and the norm that it replaces.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "SkipLayerNormFusion")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
