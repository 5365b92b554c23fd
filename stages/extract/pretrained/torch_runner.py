"""Runs an image tower with torch: on a GPU, or on the CPU if it can't be converted."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import groupby, islice
from threading import Lock
from typing import Any

import numpy as np
import torch

from pictier.stages.arrays import Image, Vectors
from pictier.stages.errors import PictierError, first_line
from pictier.stages.extract.loading.memory_budget import is_out_of_memory
from pictier.stages.extract.pretrained.devices import DEVICE_VARIABLE
from pictier.stages.extract.pretrained.preprocessing import Inputs, Prepare, shapes_of
from pictier.stages.threads import core_count

_CPU_BATCH = 4  # larger ones leave the processor's cache

_setting_precision = Lock()


def chosen_device(asked: str, setting: str = "device") -> torch.device:
    """`auto` is this thread's GPU, if there is one that works. An error names `setting`."""
    if asked == "auto":
        gpu = torch.accelerator.current_accelerator(check_available=True)
        return _gpu_or_cpu(gpu.type) if gpu else torch.device("cpu")
    if fault := _fault_of(asked):
        raise PictierError(f"{setting}={asked} can't be used: {fault}")
    return torch.empty(0, device=asked).device


def _gpu_or_cpu(kind: str) -> torch.device:
    try:
        gpu = torch.device(kind, torch.accelerator.current_device_index())
    except RuntimeError as error:  # asking starts the driver
        return _cpu_in_place_of(kind, first_line(error))
    return _cpu_in_place_of(str(gpu), fault) if (fault := _lasting_fault_of(str(gpu))) else gpu


@cache
def _cpu_in_place_of(gpu: str, fault: str) -> torch.device:
    logging.getLogger("pictier").warning(f"Using the CPU, as {gpu} does not work: {fault}")
    return torch.device("cpu")


@cache
def _lasting_fault_of(device: str) -> str | None:
    """`auto` also decides the precision, so it must not change its mind within a command."""
    return _fault_of(device)


def _fault_of(device: str) -> str | None:
    """torch calls a card available even if it has no kernels for it, so try those that every model needs."""
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        total = float((torch.nn.functional.conv2d(ones, ones).flatten(1) @ ones[0, 0, :1]).sum())
    except Exception as error:  # its class depends on the kind of device
        return first_line(error) or type(error).__name__
    return None if total == 4 * ones.numel() else "it computes wrong values"


def run_tower(
    tower: torch.nn.Module, batch: Sequence[Inputs], device: torch.device, half: bool = False
) -> Vectors:
    stacked = {name: torch.from_numpy(np.concatenate([each[name] for each in batch])) for name in batch[0]}
    try:
        with (
            _true_float32(),
            torch.inference_mode(),
            torch.autocast(device.type, torch.float16, enabled=half),
        ):
            return (
                tower(**{name: values.to(device) for name, values in stacked.items()}).float().cpu().numpy()
            )
    except (AttributeError, TypeError, ValueError) as error:
        raise PictierError(f"This model gives no vector for an image alone: {first_line(error)}") from error


@contextmanager
def _true_float32() -> Iterator[None]:
    """cuDNN rounds to TF32 by default, which has float16's ten bits. The settings are the whole process's."""
    backends: Any = torch.backends
    operations = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul
    with _setting_precision:
        before = [operation.fp32_precision for operation in operations]
        try:
            for operation in operations:
                operation.fp32_precision = "ieee"
            yield
        finally:
            for operation, precision in zip(operations, before, strict=True):
                operation.fp32_precision = precision


class TorchRunner:
    """Threads decode and prepare the next batch while the model runs."""

    def __init__(
        self, tower: torch.nn.Module, prepare: Prepare, device: torch.device, half: bool, batch: int
    ) -> None:
        on_cpu = device.type == "cpu"
        self.prepare, self.device, self.half = prepare, device, half and not on_cpu
        self.batch = min(batch, _CPU_BATCH) if on_cpu else batch
        try:
            self.tower = tower.to(device)
        except RuntimeError as error:
            if not _lacks_memory(error):
                raise
            raise self._too_small() from error

    def __call__(self, images: Sequence[Image]) -> Vectors:
        rows = []
        for _, alike in groupby(self._prepared(images), shapes_of):
            while batch := list(islice(alike, self.batch)):
                rows += self._run(batch)
        return np.concatenate(rows)

    def _prepared(self, images: Sequence[Image]) -> Iterator[Inputs]:
        # Not thread_count(): a Dask worker is given one thread, and one can't feed a GPU.
        with ThreadPoolExecutor(core_count()) as pool:
            ahead: deque[Future[Inputs]] = deque()
            for row in range(len(images)):
                ahead.append(pool.submit(lambda row: self.prepare(images[row]), row))
                if len(ahead) > self.batch:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _run(self, waiting: list[Inputs]) -> list[Vectors]:
        rows = []
        while waiting:
            batch = waiting[: self.batch]
            try:
                rows.append(self._without_overflow(batch))
                waiting = waiting[len(batch) :]
            except RuntimeError as error:
                if not _lacks_memory(error):
                    raise
                if len(batch) == 1:
                    raise self._too_small() from error
                self.batch = len(batch) // 2
        return rows

    def _without_overflow(self, batch: list[Inputs]) -> Vectors:
        """float16 ends at 65,504, which models trained in bfloat16 exceed. No config says which those are."""
        if self.half:
            vectors = run_tower(self.tower, batch, self.device, True)
            if np.isfinite(vectors).all():
                return vectors
            self.half = False
            logging.getLogger("pictier").warning("This model overflows in float16, so it runs in float32.")
        return run_tower(self.tower, batch, self.device, False)

    def _too_small(self) -> PictierError:
        advice = "Free some" if self.device.type == "cpu" else f"Free some, or set {DEVICE_VARIABLE}=cpu"
        return PictierError(f"{self.device} has too little free memory for this model. {advice}.")


def _lacks_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has a class for it. MPS, cuBLAS and the CPU's raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error)
