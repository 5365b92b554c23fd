"""Whole sweeps beside the first release, which is taken from the repository's history."""

import io
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.commands import FASHION, PICTIER, Watched, emptied, watch
from benchmarks.harness import REPOSITORY, SCRATCH, Row
from pictier.pipeline.experiment.results import RESULT_KIND
from pictier.pipeline.tracking.store import Store

RELEASE = "f2254b8"
RELEASE_PROGRAM = [sys.executable, "-c", "from pictier.pipeline.cli import main; main()"]


def unpacked_release() -> Path:
    folder = SCRATCH / RELEASE
    if not folder.is_dir():
        archive = subprocess.check_output(["git", "archive", "--prefix=pictier/", RELEASE], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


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


PARTS = {part.__name__: part for part in (first_sweep, large_grid)}
