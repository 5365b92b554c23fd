"""Runs an image tower with torch: on a GPU, or on the CPU if it can't be converted."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice

import numpy as np
import torch

from pictier.stages.arrays import Image, Vectors
from pictier.stages.errors import PictierError, first_line
from pictier.stages.extract.pretrained.preparing import Inputs, Prepare, shapes_of
from pictier.stages.threads import core_count

_CPU_BATCH = 4  # larger ones leave the processor's cache


def chosen_device(asked: str) -> torch.device:
    """`auto` is this thread's GPU, if there is one."""
    if asked == "auto":
        gpu = torch.accelerator.current_accelerator(check_available=True)
        return (
            torch.device(gpu.type, torch.accelerator.current_device_index()) if gpu else torch.device("cpu")
        )
    try:
        return torch.empty(0, device=asked).device
    except (AssertionError, ImportError, RuntimeError) as error:  # by the kind of device that is missing
        raise PictierError(f"device={asked} can't be used: {first_line(error)}") from error


def run_tower(
    tower: torch.nn.Module, batch: Sequence[Inputs], device: torch.device, half: bool = False
) -> Vectors:
    stacked = {name: torch.from_numpy(np.concatenate([each[name] for each in batch])) for name in batch[0]}
    try:
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, enabled=half):
            return (
                tower(**{name: values.to(device) for name, values in stacked.items()}).float().cpu().numpy()
            )
    except (AttributeError, TypeError, ValueError) as error:
        raise PictierError(f"This model gives no vector for an image alone: {first_line(error)}") from error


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
        except torch.OutOfMemoryError as error:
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
                rows.append(run_tower(self.tower, batch, self.device, self.half))
                waiting = waiting[len(batch) :]
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise self._too_small() from error
                self.batch = len(batch) // 2
        return rows

    def _too_small(self) -> PictierError:
        return PictierError(f"{self.device} has too little free memory for this model. Try device=cpu.")
