"""Collections of up to five million made-up rows, LanceDB on the same rows, and a build of camera photos.

A made-up row mixes a real photo's vector with noise, so that the rows keep the photos' covariance.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from benchmarks.commands import PICTIER, Watched, emptied, watch
from benchmarks.harness import DATA, SCRATCH, Row, best_seconds
from benchmarks.release import RELEASE, RELEASE_PROGRAM, unpacked_release
from pictier.pipeline import Collection
from pictier.pipeline.collection.input_paths import list_queries
from pictier.pipeline.collection.search import describe_queries
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.stages.arrays import Vectors, blocks
from pictier.stages.index.embeddings import Embeddings
from tests.made_up import append_rows

SETTINGS = {"the defaults": [], "DINOv2": ["--model", "dinov2", "category.side=140", "object.side=140"]}
_PHOTOS, _NOISE_POOL, _REAL_SHARE = 1500, 50_000, 0.8
_CAP_BYTES = 4 * 10**9
_CAPPED = (
    f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({_CAP_BYTES},) * 2);"
    "from pictier.pipeline.commands.cli import main; main()"
)


@cache
def _real(name: str) -> Collection:
    watch(
        "build",
        DATA / "five_domains",
        folder := emptied(f"real {name}"),
        f"dataset.subset={_PHOTOS}",
        *SETTINGS[name],
    )
    return Collection(folder)


def _other_photos(name: str, count: int) -> list[Path]:
    others = sorted(
        {*(DATA / "five_domains").resolve().rglob("*.jpg")} - set(map(Path, _real(name).table().path))
    )
    return others[:: len(others) // count][:count]


@cache
def grown(name: str, rows: int) -> Path:
    real, random = _real(name), np.random.default_rng(0)
    levels = [real.vectors(level) for level in ("category", "object")[: 1 if SETTINGS[name] else 2]]
    means, tiers = [x.mean(axis=0) for x in levels], real.table().category.to_numpy()
    mixtures = random.standard_normal((_NOISE_POOL, len(tiers)), np.float32) / np.float32(len(tiers) ** 0.5)
    pools = [
        mixtures @ (x - mean) * np.float32((1 - _REAL_SHARE**2) / 2) ** 0.5
        for x, mean in zip(levels, means, strict=True)
    ]
    with Storage(folder := shutil.copytree(real.path, emptied(f"{rows} {name}"))).changing() as snapshot:
        for part in blocks(rows - len(tiers), 2**15):
            photos = random.integers(len(tiers), size=part.stop - part.start)
            first, second = random.integers(_NOISE_POOL, size=(2, len(photos)))
            xs = [
                mean + _REAL_SHARE * (x[photos] - mean) + pool[first] + pool[second]
                for x, mean, pool in zip(levels, means, pools, strict=True)
            ]
            append_rows(snapshot, xs, tiers[photos])
    return folder


def _median(runs: list[Watched]) -> Watched:
    """The median time, with the most memory and writing."""
    return Watched(
        float(np.median([r.seconds for r in runs])),
        max(r.peak_gb for r in runs),
        [],
        max(r.written_mb for r in runs),
    )


def million() -> Iterator[Row]:
    for name in SETTINGS:
        folders, photos = [grown(name, rows) for rows in (5000, 1_000_000)], _other_photos(name, 6)
        for command, *words in (["search"], ["add"], ["label", "mine"]):
            turns = [[watch(command, folder, *words, photo) for folder in folders] for photo in photos]
            few, many = (_median(list(runs)) for runs in zip(*turns[1:], strict=True))  # the first warms up
            ratio, is_search = many.seconds / few.seconds, command == "search"
            cost = f"{many.peak_gb:.2f} GB" if is_search else f"{many.written_mb:.2f} MB written"
            yield Row(
                f"`{command}` of one image in 1,000,000, with {name}",
                f"In 5,000: {few.seconds:.2f} s",
                f"{ratio:.2f}x the time: {many.seconds:.2f} s; {cost}",
                "at most 2x; 1 GB" if is_search else "at most 1.5x; 5 MB",
                (ratio <= 2 and many.peak_gb < 1) if is_search else (ratio <= 1.5 and many.written_mb < 5),
            )


def learned_search() -> Iterator[Row]:
    """The same million rows, with their learned metric and without."""
    for name in SETTINGS:
        learned, photos = grown(name, 1_000_000), _other_photos(name, 8)
        plain = shutil.copytree(learned, emptied(f"plain {name}"), copy_function=_link_vectors)
        with Storage(plain).changing() as snapshot:
            snapshot.refit_sketches(None)
        collections = [Collection(plain), Collection(learned)]
        for how, search in [
            ("`search`", lambda collection, photo: watch("search", collection.path, photo)),
            ("`Collection.search`", Collection.search),
        ]:
            turns = [
                best_seconds(*(partial(search, each, photo) for each in collections)) for photo in photos
            ]
            before, after = np.median(turns, axis=0)
            measured = f"{after / before:.2f}x the time: {after:.2f} s"
            work = f"{how} of one image in 1,000,000, with {name}"
            yield Row(work, f"Plain: {before:.2f} s", measured, "at most 1.5x", after <= 1.5 * before)
        shutil.rmtree(plain)


def _link_vectors(source: str, target: str) -> None:
    (os.link if source.endswith(".vectors") else shutil.copy)(source, target)


def _each(call: Callable[[int], object], count: int) -> str:
    """The median, in milliseconds."""
    return f"{1000 * np.median([best_seconds(partial(call, n), repeats=1)[0] for n in range(count)]):.1f} ms"


def _beside_lance(snapshot: Snapshot, queries: Embeddings, x: Vectors) -> Iterator[Row]:
    import lancedb
    import pyarrow as pa

    def as_table(rows: Vectors, first: int) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])
        return pa.table({"row": np.arange(first, first + len(rows)), "vector": vectors})

    table = lancedb.connect(emptied("lance")).create_table("rows", as_table(x, 0))
    lance, slots, count = table.to_lance(), snapshot.segments.all_slots(), queries.size
    mapped = np.memmap(emptied("mapped").with_suffix(".f32"), np.float32, "w+", shape=x.shape)
    mapped[:] = x
    draws = np.sort(np.random.default_rng(0).integers(len(x), size=(9, 2000)))
    taken, read_in_map = (
        _each(lambda n: lance.take(draws[n], ["vector"]), 9),
        _each(lambda n: mapped[draws[n]], 9),
    )
    checked = _each(lambda n: snapshot.segments.read(0, slots[draws[n]]), 9)
    yield Row("2,000 scattered rows", f"Lance: {taken}; a map: {read_in_map}", f"{checked}, with checksums")
    started = [
        partial(subprocess.run, [sys.executable, "-c", f"import {m}"], check=True) for m in ("lance", "numpy")
    ]
    theirs, bare = best_seconds(*started)
    yield Row("Importing the library", f"Lance: {theirs - bare:.2f} s beyond NumPy", "none")

    read, reading = [], snapshot.segments.read
    snapshot.segments.read = lambda level, own: read.append(len(own)) or reading(level, own)
    ours = _each(lambda n: snapshot.index().nearest(queries.take([n]), 10, plain=True), count)
    share = sum(read) / count / len(x)
    ids = reading(0, slots)[0]

    def searched(refine: Callable[[object], object]) -> tuple[str, list[set[int]]]:
        def ask(n: int) -> set[int]:
            found = refine(table.search(queries.pair[0][n]).select(["row", "_distance"]).limit(10)).to_arrow()
            return set(ids[found["row"].to_numpy()].tolist())

        answers: list[set[int]] = []
        return _each(lambda n: answers.append(ask(n)), count), answers

    def recall(answers: list[set[int]]) -> str:
        return f"recall {np.mean([len(a & t) / 10 for a, t in zip(answers, true, strict=True)]):.3f}"

    flat, true = searched(lambda query: query)
    exact = [
        set(snapshot.index().nearest(queries.take([n]), 10, plain=True)[1][0].tolist()) for n in range(count)
    ]
    yield Row(
        "10 nearest, exactly",
        f"LanceDB's scan: {flat}",
        f"{ours}, {recall(exact)}; {share:.2%} of the vectors read",
    )
    start = time.perf_counter()
    table.create_index(vector_column_name="vector")
    built = time.perf_counter() - start
    for how, refine in [
        ("as it comes", lambda query: query),
        ("refining 20x", lambda query: query.refine_factor(20)),
    ]:
        taken, answers = searched(refine)
        yield Row(f"LanceDB's IVF-PQ index, {how}", f"{taken}, {recall(answers)}; built in {built:.0f} s", "")
    yield Row("Appending a row", f"LanceDB: {_each(lambda n: table.add(as_table(x[:1], len(x) + n)), 9)}", "")


def lance() -> Iterator[Row]:
    """In one process, on 1,000,000 rows of 384 values."""
    collection = Collection(grown("DINOv2", 1_000_000))
    with Storage(collection.path).reading() as snapshot:
        photos = list_queries(_other_photos("DINOv2", 21)[1:])
        queries = describe_queries(snapshot, photos, partial(collection._model, snapshot))[1]
        x = snapshot.segments.read(0, snapshot.segments.all_slots())[1]
        yield from _beside_lance(snapshot, queries, x)

    def append(n: int) -> None:
        with Storage(collection.path).changing() as changing:
            append_rows(changing, [x[n : n + 1]], np.zeros(1, int))

    yield Row("Appending a row, and committing it to the disk", "", _each(append, 9))


def five_million() -> Iterator[Row]:
    folder, photo = grown("DINOv2", 5_000_000), _other_photos("DINOv2", 3)[1]
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
    for command, *arguments in (["regroup"], ["category"], ["search", photo], ["add", photo]):
        done = watch(command, folder, *arguments, program=[sys.executable, "-c", _CAPPED])
        measured = f"{done.seconds:.1f} s; {done.peak_gb:.2f} GB"
        yield Row(
            f"`{command}` in 5,000,000 rows of 384 values, {size:.1f} GB",
            "",
            measured,
            "under a cap of 4 GB",
            True,
        )
    shutil.rmtree(folder)


def _camera_photos(count: int) -> Path:
    """12 megapixels: photos enlarged, with a sensor's noise, as files of about 3 MB."""
    folder, sources = SCRATCH / "camera", sorted((DATA / "five_domains").rglob("*.jpg"))
    noise = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).round().astype(np.int16).repeat(3, axis=2)

    def write(source: Path) -> None:
        if not (path := folder / source.parts[-3] / f"{source.parent.name} {source.name}").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            large = cv2.resize(np.asarray(PIL.Image.open(source).convert("RGB")), (4000, 3000))
            PIL.Image.fromarray(cv2.add(large, noise, dtype=cv2.CV_8U)).save(path, quality=92)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, sources[:: len(sources) // count][:count]))
    return folder


def camera() -> Iterator[Row]:
    """Each from an empty cache, with its kernels compiled by a build of other photos."""
    photos, watched = _camera_photos(1000), []
    for program, variables in [(RELEASE_PROGRAM, {"PYTHONPATH": str(unpacked_release())}), ([PICTIER], {})]:
        for images in (DATA / "leaves", photos):
            emptied("user-cache")
            last = watch("build", images, saved := emptied("camera.pictier"), program=program, **variables)
        watched.append(last)
    theirs, ours = watched
    megabytes, gain = (
        np.mean([p.stat().st_size for p in photos.rglob("*.jpg")]) / 1e6,
        theirs.seconds / ours.seconds,
    )
    yield Row(
        f"`build` of 1,000 JPEGs of 12 megapixels and {megabytes:.1f} MB",
        f"{RELEASE}: {theirs.seconds:.0f} s, {theirs.peak_gb:.2f} GB",
        f"{gain:.2f}x as fast: {ours.seconds:.0f} s, {ours.peak_gb:.2f} GB",
        "2x",
        gain >= 2,
    )
    yield Row("`sync` of them, with nothing to do", "", f"{watch('sync', saved).seconds:.1f} s")


PARTS = {part.__name__: part for part in (million, learned_search, lance, five_million, camera)}
