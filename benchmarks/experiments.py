"""Experiments as whole commands: the paper's grid, tuning, scaling, and beside an earlier release."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.commands import Watched, emptied, watch
from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH, Row
from benchmarks.release import PREVIOUS, Cost, Release
from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.tracking.store import Store

FASHION = ["dataset=fashion_mnist", f"dataset.root={FASHION_MNIST}"]
STAGES = ("extract", "codebook", "semantic_map", "index", "evaluate")
TUNING_SCORES = ("validation_f", "harmonic_f", "classification_f", "clustering_f", "ari")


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
        best = chosen_row(prepared(read_results(runs)))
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


def _beside_previous(
    work: str, arguments: Sequence[str], speed: float, turns: int = 1, most_gb: float | None = None
) -> Row:
    """The releases take turns, each with its own runs folder, and each one's best time counts."""
    releases = Release(PREVIOUS), Release(None)
    costs = [
        [each.command(*(word.format(runs=_runs_of(each)) for word in arguments)) for each in releases]
        for _ in range(turns)
    ]
    theirs, ours = (Cost(*map(min, zip(*own, strict=True))) for own in zip(*costs, strict=True))
    ratio = theirs.seconds / ours.seconds

    def text(cost: Cost) -> str:
        return f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.peak_gb:.2f} GB"

    return Row(
        work,
        f"{PREVIOUS}: {text(theirs)}",
        f"{ratio:.2f}x, and {theirs.cpu_seconds / ours.cpu_seconds:.2f}x by CPU time: {text(ours)}",
        f"{speed:g}x" + (f", in under {most_gb:g} GB" if most_gb else ""),
        ratio >= speed and ours.peak_gb < (most_gb or math.inf),
    )


def _runs_of(release: Release) -> Path:
    return SCRATCH / "experiments" / (release.commit or "now")


def repeated_sweep() -> Iterator[Row]:
    sweep = ["run", "-m", "experiment=sweep", "runs_dir={runs}"]
    emptied("experiments")
    _beside_previous("A first `make sweep`", sweep, 1)
    yield _beside_previous("`pictier results` after `make sweep`", ["results", "--runs-dir", "{runs}"], 2, 3)
    yield _beside_previous("`make sweep` again", sweep, 2, 2)


def large_grid() -> Iterator[Row]:
    """From empty caches, but for the kernels, which a first run compiles."""
    job = ["run", *FASHION, "runs_dir={runs}"]
    warm_up = [
        "dataset.subset=12000",
        "descriptor@object=bag",
        "lsa.category.k=5",
        "evaluate.ranked_queries=50",
    ]
    emptied("experiments")
    _beside_previous("Compiling", [*job, *warm_up], 1)
    emptied("experiments")
    work = "The 20 combinations on 70,000 Fashion-MNIST images"
    yield _beside_previous(work, [*job, "experiment=hierarchy"], 1.4, most_gb=2)


PARTS = {part.__name__: part for part in (grid, tuning, scaling, repeated_sweep, large_grid)}
