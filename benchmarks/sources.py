"""`build` from archives, Parquet and a slow bucket, against the images' folder; and hostile archives."""

import gzip
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from benchmarks.commands import PICTIER, emptied, watch
from benchmarks.harness import DATA, REPOSITORY, SCRATCH, Row
from pictier.pipeline import Collection

SETS = SCRATCH / "sources"
KINDS = ("zip", "tar.gz", "shards", "parquet")
CHEAP = [
    f"--config-dir={REPOSITORY}/benchmarks/cheap",
    "descriptor@category=thumbnail",
    "descriptor@object=thumbnail",
]
_SHARDS = 4  # for five_domains; ten times as many for ten times its size
_MEMORY_CAP = 2 * 10**9


class Built(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    outcome: object  # each image's category and label, and some searches' results


def packed(kind: str, times: int = 1) -> Path:
    """five_domains, or so many copies of it that differ in some bytes after each picture's end."""
    sys.path.append(str(REPOSITORY / "tests"))
    from archives import images_in, pack

    if not (folder := SETS / f"folder-{times}" / "five_domains").exists():
        for name, path in images_in(DATA / "five_domains").items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            for copy in range(times):
                own = (folder / name).with_stem(path.stem + (f"_{copy}" if copy else ""))
                own.write_bytes(path.read_bytes() + bytes(copy))
    if kind == "folder":
        return folder
    out = SETS / f"{kind}-{times}"
    return next(out.iterdir()) if out.exists() else pack(folder, kind, out, _SHARDS * times)


def built(images: object, overrides: Sequence[str] = (), **variables: str) -> Built:
    emptied("user-cache")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    watched = watch("build", images, folder := emptied("sources.pictier"), *overrides, **variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Built(
        watched.seconds, sum(after[:2]) - sum(before[:2]), watched.peak_gb, _outcome(folder, variables)
    )


def _outcome(folder: Path, variables: dict[str, str]) -> object:
    before = dict(os.environ)
    os.environ.update(variables, PICTIER_CACHE_DIR=str(SCRATCH / "user-cache"))
    try:
        collection = Collection(folder)
        found = collection.search(sorted((DATA / "five_domains").rglob("*.jpg"))[::200], 10)
        groups = sorted((Path(row.path).name, row.category, row.label) for row in collection.groups())
        return groups, [(Path(row.path).name, row.distance) for row in found]
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def slow_bucket() -> Iterator[dict[str, str]]:
    """Gives the variables that lead to it, and to nothing else."""
    from servers import free_port, serving

    port = free_port()
    with serving([sys.executable, "-m", "benchmarks.slow_bucket", SETS, port], port) as address:
        keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy")
        yield keys | {"AWS_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}


def _compared(work: str, own: Built, folder: Built, most: float) -> Row:
    ratio, is_equal = own.seconds / folder.seconds, own.outcome == folder.outcome
    measured = (
        f"{ratio:.2f}x the time, {own.cpu_seconds / folder.cpu_seconds:.2f}x the CPU time, "
        f"{'equal' if is_equal else 'other'} results"
    )
    against = f"the folder: {folder.seconds:.0f} s, {folder.cpu_seconds:.0f} s of CPU"
    return Row(work, against, measured, f"{most}x, equal", ratio <= most and is_equal)


def _from_folder() -> Built:
    """The quicker of two, as the first may compile kernels, which would flatter the other sources."""
    return min((built(packed("folder")) for _ in range(2)), key=lambda each: each.seconds)


def _from_bucket(kinds: Sequence[str], folder: Built) -> Iterator[Row]:
    paths = {kind: packed(kind) for kind in kinds}
    with slow_bucket() as variables:

        def reads() -> int:
            with urlopen(f"{variables['AWS_ENDPOINT_URL']}/reads") as answer:
                return int(answer.read())

        for kind, path in paths.items():
            url, start = f"s3://sets/{path.relative_to(SETS).as_posix()}", reads()
            yield _compared(f"build from {kind} in a bucket at 30 ms", built(url, **variables), folder, 1.5)
            first = reads() - start
            watch("build", url, emptied("sources.pictier"), **variables)
            again = reads() - start - first
            yield Row("a second build", f"the first: {first:,} reads", f"{again} reads", "0", again == 0)


def source_times() -> Iterator[Row]:
    folder = _from_folder()
    for kind in KINDS:
        yield _compared(f"build from {kind}", built(packed(kind)), folder, 1.15)
    yield from _from_bucket(["folder"], folder)  # the hardest case, with a request for each image


def bucket_archives() -> Iterator[Row]:
    yield from _from_bucket(KINDS, _from_folder())


def source_scaling() -> Iterator[Row]:
    folder = None
    for kind in ("folder", *KINDS):
        small, large = (built(packed(kind, times), CHEAP) for times in (1, 10))
        folder = folder or large
        growth, memory = large.cpu_seconds / small.cpu_seconds, large.peak_gb / folder.peak_gb
        measured = f"{growth:.1f}x the CPU time ({large.cpu_seconds:.0f} s), "
        measured += f"{memory:.2f}x the peak ({large.peak_gb:.2f} GB)"
        against = "its own time at 1x, the folder's peak"
        yield Row(
            f"build from {kind}, 10x the images",
            against,
            measured,
            "10x, 1.2x",
            growth <= 10 and memory <= 1.2,
        )


def hostile_archives() -> Iterator[Row]:
    (folder := emptied("hostile")).mkdir(parents=True)
    with (
        zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("cat/zeros.png", "w", force_zip64=True) as member,
    ):
        for _ in range(3000):
            member.write(bytes(2**20))
    with (
        zipfile.ZipFile(folder / "empty.zip", "w") as archive,
        gzip.open(folder / "empty.tar.gz", "wb", 1) as tar,
    ):
        for number in range(1_000_000):
            archive.writestr(name := f"cat/{number}.png", b"")
            tar.write(tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT))
        tar.write(bytes(1024))
    for path in sorted(folder.iterdir()):
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [PICTIER, "build", path, emptied("sources.pictier")],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP)),
        )
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        seconds, answer = time.perf_counter() - start, done.stderr.strip().replace(str(folder) + os.sep, "")
        is_clear = done.returncode == 1 and "so it is not read" in answer
        measured = f"{seconds:.0f} s, {cpu:.0f} s of CPU: {answer}"
        yield Row(f"build from {path.name}", "a cap of 2 GB", measured, "20 s", is_clear and seconds <= 20)
    shutil.rmtree(folder)


PARTS = {
    "sources": source_times,
    "bucket_archives": bucket_archives,
    "source_scaling": source_scaling,
    "hostile_archives": hostile_archives,
}
