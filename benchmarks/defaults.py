"""How well the default settings search, group and choose, on seeded samples of five_domains."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import PIL.Image
from sklearn.metrics import adjusted_rand_score

from benchmarks.commands import PICTIER, emptied
from benchmarks.harness import DATA, SCRATCH, Row
from pictier.pipeline import Collection
from pictier.pipeline.experiment.results import read_results

PHOTOS = DATA / "five_domains"
SEEDS = range(10)


def shuffled(folder: Path, seed: int) -> list[Path]:
    paths = sorted(folder.resolve().rglob("*.jpg"))
    return [paths[row] for row in np.random.default_rng(seed).permutation(len(paths))]


def built(paths: Sequence[Path], overrides: Sequence[str] = ()) -> Collection:
    os.environ["PICTIER_CACHE_DIR"] = str(SCRATCH / "user-cache")
    (folder := emptied("defaults")).mkdir(parents=True)
    (folder / "list.csv").write_text("\n".join(["path", *map(str, paths)]))
    return Collection.build(folder / "list.csv", folder / "collection", overrides)


def label_of(path: str, depth: int) -> str:
    return Path(path).relative_to(PHOTOS.resolve()).parts[depth]


def search_precision() -> Iterator[Row]:
    for name, folder, depth in [("domain", PHOTOS, 0), ("bird species", PHOTOS / "birds", 1)]:
        precisions, found = [], 0
        for seed in range(3):
            paths = shuffled(folder, seed)
            collection, queries = built(paths[:1000]), paths[1000:1400]
            matches = collection.search(queries)
            precisions.append(np.mean([label_of(m.query, depth) == label_of(m.path, depth) for m in matches]))
            (shrunk := emptied("shrunk")).mkdir()
            for number, path in enumerate(paths[:150]):
                with PIL.Image.open(path) as picture:
                    picture.thumbnail((64, 64))
                    picture.save(shrunk / f"{number}.jpg")
            found += sum(Path(m.path) == paths[int(Path(m.query).stem)] for m in collection.search(shrunk, 1))
        yield Row(f"Search among 1,000 photos, by {name}", "", f"precision at 5: {np.mean(precisions):.3f}")
        yield Row(
            "Copies of 64 px that find their original first", "", f"{found} of 450", "all", found == 450
        )


def small_sets() -> Iterator[Row]:
    alone = [[f"descriptor@category={name}"] for name in ("gist", "fisher")]
    for size in (50, 100, 150, 200, 300, 600):
        scores = np.empty((len(SEEDS), 3))
        for seed in SEEDS:
            for column, overrides in enumerate([[], *alone]):
                paths, categories = zip(
                    *built(shuffled(PHOTOS, seed)[:size], overrides).groups(), strict=True
                )
                scores[seed, column] = adjusted_rand_score([label_of(path, 0) for path in paths], categories)
        default, gist, fisher = scores.mean(axis=0)
        yield Row(
            f"Default categories of {size} photos",
            f"GIST {gist:.2f}, Fisher {fisher:.2f}",
            f"ARI {default:.2f}, and {scores[:, 0].min():.2f} at worst",
            "within 0.05 of the better",
            default >= max(gist, fisher) - 0.05,
        )


def validation() -> Iterator[Row]:
    for size in (300, 1000):
        runs = emptied(f"validation-{size}")
        for seed in SEEDS:
            settings = [
                f"dataset.subset={size}",
                f"dataset.subset_seed={seed}",
                f"seed={seed}",
                f"runs_dir={runs}",
            ]
            command = [PICTIER, "run", "--images", str(PHOTOS), "evaluate.methods=[two_level]", *settings]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        rows = read_results(runs).sort_values(["validation_f", "categories"], ascending=[False, True])
        by_seed = rows.groupby("seed").harmonic_f
        loss = (by_seed.max() - by_seed.first()).mean()
        yield Row(
            f"The radius chosen on validation, of {size:,} photos",
            f"the oracle's {by_seed.max().mean():.3f}",
            f"harmonic F {loss:.3f} lower",
            "0.03",
            loss <= 0.03,
        )


PARTS = {part.__name__: part for part in (search_precision, small_sets, validation)}
