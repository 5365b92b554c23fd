"""Shares out a cluster's GPUs, so that each holds one model and not one for every worker."""

import os
import socket
from collections.abc import Mapping
from importlib.util import find_spec
from typing import NamedTuple


class Gpu(NamedTuple):
    host: str
    name: str


def visible_gpus() -> list[Gpu]:
    """In the order of torch's device indices in this process."""
    if not find_spec("torch"):
        return []
    import torch

    count, listed = torch.accelerator.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed.split(",")[:count] if listed else map(str, range(count))
    return [Gpu(socket.gethostname(), name.strip()) for name in names]


def share_out(visible: Mapping[str, list[Gpu]]) -> dict[str, int | None]:
    """The workers that run a model, each with its GPU's index, or None for one that sees no GPU."""
    taken: set[Gpu] = set()
    devices: dict[str, int | None] = {}
    for worker, gpus in sorted(visible.items()):
        free = [gpu for gpu in gpus if gpu not in taken]
        if free:
            taken.add(free[0])
            devices[worker] = gpus.index(free[0])
        elif not gpus:
            devices[worker] = None
    return devices


def use_gpu(index: int) -> None:
    """Makes it this thread's current device, which is the one that `device=auto` takes."""
    import torch

    torch.accelerator.set_device_index(index)


def gpu_works(index: int) -> bool:
    from pictier.stages.extract.pretrained.torch_runner import chosen_device

    try:
        use_gpu(index)
    except RuntimeError:
        return False
    return chosen_device("auto").type != "cpu"
