"""Whole commands beside earlier releases, which are taken from the repository's history."""

import io
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.commands import emptied, watch
from benchmarks.harness import DATA, REPOSITORY, SCRATCH, Row

RELEASE = "f2254b8"
PREVIOUS = "f35dadc"
_MAIN = [sys.executable, "-P", "-c", "from pictier.pipeline.commands.cli import main; main()"]
RELEASE_PROGRAM = [sys.executable, "-c", "from pictier.pipeline.cli import main; main()"]
# The share of its time at PREVIOUS that a command is meant to take.
_MOST_TIME = {"label": 0.5, "category": 0.5, "groups": 0.5, "sync": 0.5, "search": 0.67, "classify": 0.33}


def unpacked_release(commit: str = RELEASE) -> Path:
    folder = SCRATCH / commit
    if not folder.is_dir():
        archive = subprocess.check_output(["git", "archive", "--prefix=pictier/", commit], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def _beside_previous(
    work: str,
    arguments: Callable[[Path], list[object]],
    most: float,
    repeats: int,
    most_memory: float | None = None,
) -> Row:
    """`arguments` gets each side's own folder. The sides take turns, and each one's best time counts."""
    sides = {"previous": {"PYTHONPATH": str(unpacked_release(PREVIOUS))}, "ours": {}}
    runs = {name: [] for name in sides}
    for _ in range(repeats):
        for name, variables in sides.items():
            runs[name].append(watch(*arguments(SCRATCH / name), program=_MAIN, **variables))
    theirs, ours = (min(own, key=lambda run: run.seconds) for own in runs.values())
    time, memory = ours.seconds / theirs.seconds, ours.peak_gb / theirs.peak_gb
    return Row(
        work,
        f"{PREVIOUS}: {theirs.seconds:.2f} s, {theirs.peak_gb:.2f} GB",
        f"{time:.2f}x the time: {ours.seconds:.2f} s; {memory:.2f}x the memory",
        f"at most {most:g}x" + (f"; {most_memory:g}x" if most_memory else ""),
        time <= most and memory <= (most_memory or memory),
    )


def _anew(folder: Path) -> Path:
    """A path with nothing at it, and no cache."""
    emptied("user-cache")
    return emptied(str(folder.relative_to(SCRATCH)))


def previous_sweep() -> Iterator[Row]:
    def sweep(side: Path, *more: str) -> list[object]:
        return ["run", "-m", "experiment=sweep", f"runs_dir={_anew(side / 'runs')}", *more]

    _beside_previous("Compiling the kernels", lambda side: sweep(side, "dataset.subset=300"), 1, 1)
    yield _beside_previous("A first `make sweep`", sweep, 1.3, 2)


def previous_commands() -> Iterator[Row]:
    """On the birds and dogs of five_domains. A tenth more is within the noise of such short commands."""
    photos, query = emptied("two domains"), next((DATA / "five_domains" / "cars").rglob("*.jpg"))
    for domain in ("birds", "dogs"):
        shutil.copytree(DATA / "five_domains" / domain, photos / domain)
    stored = next(photos.rglob("*.jpg"))
    yield _beside_previous("`build`", lambda side: ["build", photos, _anew(side / "saved")], 1.1, 2)
    commands: list[list[object]] = [
        *(
            ["groups"],
            ["search", query],
            ["classify", query],
            ["sync"],
            ["labels"],
            ["label", "mine", stored],
        ),
        *(["category"], ["add", query], ["regroup"], ["copies"], ["check"], ["pick"]),
    ]
    for name, *rest in commands:
        most = _MOST_TIME.get(str(name), 1.1)
        yield _beside_previous(f"`{name}`", lambda side, n=name, r=rest: [n, side / "saved", *r], most, 5)
    yield _beside_previous(
        "`report`", lambda side: ["report", side / "saved", "-o", side / "page.html"], 1.1, 2
    )
    yield _beside_previous(
        "`export`", lambda side: ["export", side / "saved", _anew(side / "sorted")], 1.1, 3
    )


def previous_words() -> Iterator[Row]:
    """In 30 photos. The first search converts the text tower, and so is never the best."""
    (photos := emptied("thirty photos")).mkdir()
    for number, photo in enumerate(sorted((DATA / "five_domains").rglob("*.jpg"))[::200][:30]):
        shutil.copy(photo, photos / f"{number}.jpg")
    _beside_previous(
        "`build`", lambda side: ["build", photos, emptied(f"{side.name}/words"), "--model", "siglip"], 1.1, 1
    )
    yield _beside_previous(
        "`search --text`", lambda side: ["search", side / "words", "--text", "a red car"], 0.2, 4, 0.5
    )


PARTS = {part.__name__: part for part in (previous_sweep, previous_commands, previous_words)}
