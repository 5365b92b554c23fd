"""Whole commands, from empty caches: start-up, the paper's grid, scaling, and a large collection."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import PIL.Image

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH, Row, best_seconds
from pictier.pipeline.datasets import FashionMnist
from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.tracking.store import Store

PICTIER = str(Path(sys.executable).with_name("pictier"))
FASHION = ["dataset=fashion_mnist", f"dataset.root={FASHION_MNIST}"]
STAGES = ("extract", "codebook", "semantic_map", "index", "evaluate")
TUNING_SCORES = ("validation_f", "harmonic_f", "classification_f", "clustering_f", "ari")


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


def stage_seconds(runs: Path) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for run in Store(runs).runs_of_kind("stage"):
        seconds[run.data.params["stage"]] += run.data.metrics.get("seconds", 0)
    return seconds


def stage_peaks(runs: Path, watched: Watched) -> dict[str, float]:
    """A stage's run starts when the stage ends, so its peak is the highest since the stage before."""
    peaks, previous = dict.fromkeys(STAGES, 0.0), 0.0
    for run in Store(runs).runs_of_kind("stage"):
        stage, end = run.data.params["stage"], run.info.start_time / 1000
        peaks[stage] = max([peaks.get(stage, 0), *(gb for at, gb in watched.memory if previous < at <= end)])
        previous = end
    return peaks


def by_stage(runs: Path, watched: Watched) -> str:
    seconds = stage_seconds(runs)
    stages = ", ".join(f"{stage} {seconds[stage]:.0f} s" for stage in STAGES)
    rest = watched.seconds - seconds.total()
    return f"{watched.peak_gb:.2f} GB; {watched.seconds:.0f} s: {stages}, the rest {rest:.0f} s"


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


def grid() -> Iterator[Row]:
    runs = emptied("five-domains-grid")
    command = ["run", "experiment=hierarchy", "--images", DATA / "five_domains", "dataset.size=224"]
    first = watch(*command, f"runs_dir={runs}")
    yield Row("The 20-combination grid on five_domains", "", by_stage(runs, first))

    def snapshot() -> tuple[set[tuple[Path, int]], int]:
        logged = sum(len(Store(runs).runs_of_kind(kind)) for kind in ("stage", "result", "report"))
        files = [*(runs / "cache").rglob("*.npz"), *(runs / "cache").rglob("*.sqlite")]
        return {(path, path.stat().st_mtime_ns) for path in files}, logged

    cached, logged = snapshot()
    again = watch(*command, f"runs_dir={runs}")
    cached_again, logged_again = snapshot()
    computed, twice = len(cached_again - cached), logged_again - logged
    measured = f"{again.seconds:.0f} s; {computed} cache files written, {twice} runs logged"
    yield Row("The same grid again", "", measured, "nothing computed or logged", computed == twice == 0)


def tuning() -> Iterator[Row]:
    """The best row on validation, of the paper's grid and of 40 trials."""
    outcomes = []
    for preset in ("hierarchy", "tune"):
        runs = emptied(f"five-domains-{preset}")
        images = ["--images", DATA / "five_domains", "dataset.size=224"]
        seconds = watch("run", f"experiment={preset}", *images, f"runs_dir={runs}").seconds
        best = chosen_row(prepared(read_results(Store(runs))))
        scores = ", ".join(f"{name} {best[name]:.3f}" for name in TUNING_SCORES)
        outcomes.append((seconds, best.validation_f, f"{seconds:.0f} s; {best.label}: {scores}"))
    whole, tuned = outcomes
    met = tuned[0] < whole[0] and tuned[1] >= whole[1]
    yield Row("40 trials on five_domains", f"The grid: {whole[2]}", tuned[2], "as good, in less time", met)


def scaling() -> Iterator[Row]:
    """Ten times the images. A stage may take 10^exponent times as long; memory is linear at most."""
    exponents = {"extract": 1, "codebook": 1, "semantic_map": 1, "index": 2, "evaluate": 2}
    seconds, peaks = [], []
    for size in (7_000, 70_000):
        runs = emptied(f"scaling-{size}")
        job = ["descriptor@object=bag", "lsa.object.k=25", f"dataset.subset={size}"]
        watched = watch("run", *FASHION, *job, f"runs_dir={runs}")
        seconds.append(stage_seconds(runs))
        peaks.append(stage_peaks(runs, watched))
    for stage, exponent in exponents.items():
        (few, many), (low, high) = (each[stage] for each in seconds), (each[stage] for each in peaks)
        measured = (
            f"{many / few:.1f}x the time ({few:.1f} s, {many:.1f} s); "
            f"{high / low:.1f}x the memory ({low:.2f} GB, {high:.2f} GB)"
        )
        met = many <= few * 10**exponent and high <= low * 10
        yield Row(f"{stage}, 70,000 images", "7,000 images", measured, f"at most {10**exponent}x; 10x", met)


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


PARTS = {part.__name__: part for part in (start, grid, tuning, scaling, collection)}
