"""Runs a whole command, and watches its time, memory and writing."""

import os
import re
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import SCRATCH

PICTIER = str(Path(sys.executable).with_name("pictier"))


class Watched(NamedTuple):
    seconds: float
    peak_gb: float
    memory: list[tuple[float, float]]  # clock time, and resident GB with that of its child processes
    written_mb: float
    cpu_seconds: float = 0


def watch(*arguments: object, program: Sequence[str] = (PICTIER,), **variables: str) -> Watched:
    environment = os.environ | {"PICTIER_CACHE_DIR": str(SCRATCH / "user-cache")} | variables
    start, memory, peak = time.perf_counter(), [], 0.0
    process = subprocess.Popen([*program, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment)
    ending = os.pidfd_open(process.pid)  # it wakes the wait below at once
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # Not the child's ru_maxrss, which starts from this process's own.
        memory.append((time.time(), _gigabytes(process.pid, "VmRSS") + _children_gb(process.pid)))
        peak = max(peak, _gigabytes(process.pid, "VmHWM"), memory[-1][1])
        select.select([ending], [], [], 0.01 if len(memory) < 1000 else 0.05)
    os.close(ending)
    if ended[1]:
        raise RuntimeError(f"pictier {arguments} failed")
    used = ended[2]
    return Watched(
        time.perf_counter() - start, peak, memory, used.ru_oublock * 512 / 1e6, used.ru_utime + used.ru_stime
    )


def _gigabytes(pid: int | str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0


def _children_gb(pid: int) -> float:
    """Without the libraries' code, which they share with their parent."""
    with suppress(OSError):  # one has just ended
        lists = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        return sum(_gigabytes(child, "RssAnon") for children in lists for child in children)
    return 0


def emptied(name: str) -> Path:
    shutil.rmtree(SCRATCH / name, ignore_errors=True)
    return SCRATCH / name
