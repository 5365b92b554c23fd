"""Planted variants and resaved copies: what an export drops, and what crosses a default split."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import planted
from benchmarks.cleaning import gist_collection
from benchmarks.commands import emptied, watch
from benchmarks.harness import DATA, Row
from tests.edits import AFTERWARDS, CHANGES, RESAVES, scaled

_VARIANTS_EACH = 20  # by each change, and each way of saving it
_COPIES_EACH = 30
_SIDES = (256, 256, 192, 128)  # the longer one, in turn; five_domains has no larger photos


def _planted(seed: int) -> tuple[Path, list[tuple[str, ...]]]:
    """A folder of pairs "N a" and "N b" with one label, and how each second file was made from the first."""
    recipes = [*[*product(CHANGES, AFTERWARDS)] * _VARIANTS_EACH, *[*zip(RESAVES)] * _COPIES_EACH]
    random, root, domains = np.random.default_rng(seed), emptied("variants"), DATA / "five_domains"
    paths = [path for path in planted.photos("report") if path.is_relative_to(domains)]
    for number, (recipe, row) in enumerate(zip(recipes, random.permutation(len(paths)), strict=False)):
        (folder := root / paths[row].relative_to(domains).parts[0]).mkdir(parents=True, exist_ok=True)
        picture = Image.open(paths[row]).convert("RGB")
        if (factor := random.choice(_SIDES) / max(picture.size)) < 1:
            (picture := scaled(picture, factor)).save(folder / f"{number} a.png")
        else:
            shutil.copy(paths[row], folder / f"{number} a.jpg")
        if recipe[0] in RESAVES:
            second = RESAVES[recipe[0]](picture, random)
        else:
            second = AFTERWARDS[recipe[1]](CHANGES[recipe[0]](picture, random))
        second.save(folder / f"{number} b.png")
    return root, recipes


def _of_pairs(table: Path, column: str) -> dict[int, list[str]]:
    values = defaultdict(list)
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            values[int(Path(row["path"]).stem.split()[0])].append(row[column])
    return values


def variants(seed: int = 14) -> Iterator[Row]:
    """Both files of a pair have one label, so that only their pixels can keep them."""
    folder, recipes = _planted(seed)
    collection, clean, runs = gist_collection(folder), emptied("without copies"), emptied("variant runs")
    collection.export(clean, by="label", without_copies=True)
    sets = {Path(row.path).stem: row.set for row in collection.copies()}
    groups = _of_pairs(clean / "manifest.csv", "group")
    watch(
        "run",
        "--images",
        folder,
        "descriptor@object=gist",
        "evaluate.methods=[flat]",
        f"runs_dir={runs}",
        "repeats=5",
    )
    splits = [_of_pairs(path, "split") for path in runs.rglob("split.csv")]
    assert splits

    changed = [number for number, recipe in enumerate(recipes) if recipe[0] in CHANGES]
    failures = {
        "dropped by --without-copies": [n for n in changed if len(groups[n]) < 2],
        "not in one set of `copies`": [n for n in changed if sets.get(f"{n} a", -1) != sets.get(f"{n} b")],
        "in two groups of the manifest": [n for n in changed if len(set(groups[n])) > 1],
        f"across any of {len(splits)} default splits": [
            n for n in changed if any(len(set(own[n])) > 1 for own in splits)
        ],
    }
    for what, numbers in failures.items():
        named = "".join(f"; {n}: {', '.join(recipes[n])}" for n in numbers[:5])
        yield Row(f"Of {len(changed)} variants, {what}", "", f"{len(numbers)}{named}", "0", not numbers)
    for name in (*RESAVES, None):
        numbers = [
            n for n, recipe in enumerate(recipes) if recipe[0] in RESAVES and name in (None, recipe[0])
        ]
        share = np.mean([len(groups[n]) < 2 for n in numbers])
        target = ("0.95", bool(share >= 0.95)) if name is None else ()
        yield Row(f"Of {len(numbers)} copies ({name or 'all'}), dropped", "", f"{share:.3f}", *target)


PARTS = {"variants": variants}
