"""Keeps what is slow to derive from a model's files, such as its converted graph, in the user's cache."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from pictier.stages.user_cache import CONVERTED_MODELS, LOCK, user_cache_folder


def cache_folder(identity: object) -> Path:
    """`identity` is all that the entry depends on, as JSON's values."""
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    return user_cache_folder() / CONVERTED_MODELS / key


def kept(folder: Path, make: Callable[[], bytes]) -> bytes:
    """As an .npz, whose own checksum shows damage. A cache that can't be written costs only time."""
    from filelock import FileLock  # it imports asyncio

    path, unfinished = folder / "graph.npz", folder / "partial.npz"
    with ExitStack() as locked:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            locked.enter_context(FileLock(folder / LOCK))
            os.utime(folder)  # pruning goes by last use
        with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(path) as kept:
            return bytes(kept["graph"].tobytes())
        graph = make()
        with suppress(OSError):
            try:
                np.savez(unfinished, graph=np.frombuffer(graph, np.uint8))
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)  # it may be what fills the disk
        return graph
