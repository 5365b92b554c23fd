"""Experiments as whole commands: the paper's grid, tuning, scaling, and beside earlier releases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.commands import PICTIER, Watched, emptied, watch
from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH, Row
from benchmarks.release import RELEASE, RELEASE_PROGRAM, unpacked_release
from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.results import RESULT_KIND, read_results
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


def _logged(runs: Path) -> set[tuple[str, str]]:
    """Each result's name with each of its artifacts'."""
    return {
        (run.info.run_name, path.name)
        for run in Store(runs).runs_of_kind(RESULT_KIND)
        for path in runs.glob(f"artifacts/*/{run.info.run_id}/artifacts/*")
    }


def _both(work: str, arguments: list[str], most_gb: float | None = None, warm_up: Sequence[str] = ()) -> Row:
    """Each from an empty runs folder, and with no kernels but those that the `warm_up` compiles."""
    sides = {
        "release": (RELEASE_PROGRAM, {"PYTHONPATH": str(unpacked_release())}),
        "ours": ([PICTIER], {}),
    }
    # Each part has its own folders, as MLflow keeps its connection to a path.
    folders = {name: f"{name} {arguments[-1].partition('=')[0]}" for name in sides}
    watched: list[Watched] = []
    for name, (program, environment) in sides.items():
        environment |= {"NUMBA_CACHE_DIR": str(emptied("kernels"))}
        for command in filter(None, (warm_up, arguments)):
            last = watch(*command, f"runs_dir={emptied(folders[name])}", program=program, **environment)
        watched.append(last)
    theirs, ours = watched
    old, new = (_logged(SCRATCH / folder) for folder in folders.values())
    rows = [{name for name, _ in logged} for logged in (old, new)]
    share = ours.seconds / theirs.seconds
    return Row(
        work,
        f"{RELEASE}: {theirs.seconds:.0f} s, {theirs.peak_gb:.2f} GB, {len(rows[0])} rows",
        f"{share:.2f}x the time: {ours.seconds:.0f} s, {ours.peak_gb:.2f} GB, {len(rows[1])} rows; "
        f"{len(rows[0] - rows[1])} of its names and {len({a for _, a in old} - {a for _, a in new})} "
        "of its kinds of artifact are missing",
        "at most 0.5x" + (f"; {most_gb} GB" if most_gb else ""),
        share <= 0.5 and ours.peak_gb <= (most_gb or ours.peak_gb),
    )


def first_sweep() -> Iterator[Row]:
    yield _both("A first `make sweep`", ["run", "-m", "experiment=sweep"])


def large_grid() -> Iterator[Row]:
    work = "The 20-combination grid on 70,000 Fashion-MNIST images"
    warm_up = ["run", *FASHION, "dataset.subset=12000", "descriptor@object=bag", "lsa.category.k=5"]
    yield _both(work, ["run", "experiment=hierarchy", *FASHION], 2, warm_up)


PARTS = {part.__name__: part for part in (grid, tuning, scaling, first_sweep, large_grid)}
