"""Which device the user wants for pretrained models. Finding that out needs no torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DEVICE_VARIABLE = "PICTIER_DEVICE"

_clients_device: ContextVar[str] = ContextVar("clients_device", default="auto")


def default_device() -> str:
    """What `device=auto` stands for: the device that PICTIER_DEVICE names, or else still `auto`."""
    if (sent := _clients_device.get()) != "auto":
        return sent
    return os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"


@contextmanager
def working_for(clients_device: str) -> Iterator[None]:
    """On a worker, the `default_device` of the command that sent the task outranks the worker's own."""
    token = _clients_device.set(clients_device)
    try:
        yield
    finally:
        _clients_device.reset(token)


def is_cpu(device: str) -> bool:
    return device.partition(":")[0] == "cpu"
