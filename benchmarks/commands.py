"""Whole commands, from empty caches: start-up, and a large collection."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import PIL.Image

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH, Row, best_seconds
from pictier.pipeline.datasets import FashionMnist

PICTIER = str(Path(sys.executable).with_name("pictier"))


class Watched(NamedTuple):
    seconds: float
    peak_gb: float
    memory: list[tuple[float, float]]  # clock time, and resident GB
    written_mb: float


def watch(*arguments: object, program: Sequence[str] = (PICTIER,), **variables: str) -> Watched:
    environment = os.environ | variables | {"PICTIER_CACHE_DIR": str(SCRATCH / "user-cache")}
    start, memory, peak = time.perf_counter(), [], 0.0
    process = subprocess.Popen([*program, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # Not the child's ru_maxrss, which starts from this process's own.
        status = dict(re.findall(r"Vm(HWM|RSS):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
        memory.append((time.time(), int(status.get("RSS", 0)) * 1024 / 1e9))
        peak = max(peak, int(status.get("HWM", 0)) * 1024 / 1e9)
        time.sleep(0.01 if len(memory) < 1000 else 0.05)
    if ended[1]:
        raise RuntimeError(f"pictier {arguments} failed")
    return Watched(time.perf_counter() - start, peak, memory, ended[2].ru_oublock * 512 / 1e6)


def emptied(name: str) -> Path:
    shutil.rmtree(SCRATCH / name, ignore_errors=True)
    return SCRATCH / name


def against_import(work: str, arguments: list[object], modules: str, most: float) -> Row:
    quietly = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    ours, theirs = best_seconds(
        partial(quietly, [PICTIER, *map(str, arguments)]),
        partial(quietly, [sys.executable, "-c", f"import {modules}"]),
        repeats=5,
    )
    measured = f"{ours / theirs:.2f}x the time ({ours:.2f} s, {theirs:.2f} s)"
    return Row(work, f'`python -c "import {modules}"`', measured, f"at most {most:g}x", ours <= most * theirs)


def start() -> Iterator[Row]:
    yield against_import("`pictier --help`", ["--help"], "sklearn.cluster", 1)


def collection() -> Iterator[Row]:
    images, saved = SCRATCH / "fashion-images", emptied("fashion.pictier")
    for number, item in enumerate(FashionMnist(FASHION_MNIST).items()):
        path = images / str(number // 1000) / f"{number}.png"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(item.source).save(path)
    emptied("user-cache")
    built = watch("build", images, saved, "dataset.label_depth=0")
    yield Row("`pictier build`, 70,000 images", "", f"{built.seconds:.0f} s; {built.peak_gb:.2f} GB")
    query = next((DATA / "background").iterdir())
    yield against_import("`pictier search` in them", ["search", saved, query], "sklearn.cluster, cv2", 2)
    page = SCRATCH / "fashion.html"
    reported = watch("report", saved, "-o", page)
    yield Row("`pictier report` of them", "", f"{reported.seconds:.0f} s; {page.stat().st_size / 1e6:.1f} MB")


PARTS = {part.__name__: part for part in (start, collection)}
