"""Patch tokens against SIFT in each encoder, the re-rankers, and what both levels from one model cost."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.commands import emptied, watch
from benchmarks.harness import DATA, SCRATCH, Row, print_table
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.datasets import Item, list_images
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.model.training import Training, fit_transform, read_images
from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.extract import Loading

ENCODERS = ("bag", "vlad", "fisher", "edge_vlad")
BOTH_LEVELS = ["descriptor@category=dinov2", "descriptor@object=patch_vlad"]
_TIMED_PHOTOS = 1000
_TRAINING_SHARE = 0.63


def _sets() -> dict[str, list[str]]:
    frames, folder = SCRATCH / "corridor.csv", DATA / "corridor"
    SCRATCH.mkdir(parents=True, exist_ok=True)
    lines = (f"{path.relative_to(folder)},{int(path.stem)}\n" for path in list_images(folder))
    frames.write_text("path,x\n" + "".join(lines))
    return {
        "corridor": [f"--images={frames}", f"dataset.images={folder}", "evaluate.within=2"],
        "Leaves": ["dataset=leaves", f"dataset.root={DATA / 'leaves'}"],
        "five_domains": [f"--images={DATA / 'five_domains'}", "dataset.label_depth=2"],
    }


def _run(runs: Path, *overrides: str) -> float:
    """Returns its peak memory in GB."""
    return watch("run", "-m", "experiment=retrieval", f"runs_dir={runs}", *overrides).peak_gb


def _flat_rows(runs: Path) -> list[dict]:
    return read_results(runs).query("method == 'flat'").to_dict("records")


def encoders() -> Iterator[Row]:
    """Prints the table first. Each set goes through the model once, as its tokens are then cached."""
    scores, peaks = {}, {}
    for name, dataset in _sets().items():
        runs, common = emptied(f"encoders-{name}"), [*dataset, "precision=fast"]
        peaks[name] = _run(runs, *common, *BOTH_LEVELS)
        # The category level keeps each encoder's own SIFT, and flat search scores each level alone.
        swept = [f"descriptor@object={','.join(ENCODERS)}", "object.feature=patches"]
        _run(runs, *common, *swept, "evaluate.methods=[flat]")
        scores[name] = {
            row["category"]: f"{row['hit_rate_at_1']:.2f} / {row['map']:.2f}" for row in _flat_rows(runs)
        }
    names = [*(f"{each}{kind}" for each in ENCODERS for kind in ("", "/patches")), "patch_vlad", "dinov2"]
    lines = ([name, *(own[name] for own in scores.values())] for name in names)
    print_table(["Recall@1 / mAP", *scores], lines)
    print()
    peak = peaks["five_domains"]
    yield Row("dinov2 and patch_vlad on five_domains", "", f"{peak:.2f} GB at the peak", "2 GB", peak < 2)


def rerankers() -> Iterator[Row]:
    """On corridor, with the default settings and three codebooks."""
    runs, common = emptied("rerankers"), [*_sets()["corridor"], "evaluate.methods=[flat]"]
    _run(runs, *common, "descriptor@object=patch_vlad,vlad,dinov2", "rerank=none,expand,match", "repeats=3")
    targets, rows = {("patch_vlad", "none"): 0.88, ("patch_vlad", "match"): 0.94}, _flat_rows(runs)
    for key in dict.fromkeys((row["category"], row["rerank"]) for row in rows):
        own = [row for row in rows if (row["category"], row["rerank"]) == key]
        hits, precision, ms = (
            [row[name] for row in own] for name in ("hit_rate_at_1", "map", "ms_per_query")
        )
        measured = f"Recall@1 {', '.join(f'{hit:.3f}' for hit in hits)}; mAP {np.mean(precision):.3f}"
        row = Row("{}, rerank={}".format(*key), "", f"{measured}; {min(ms):.2f} ms a query")
        yield row._replace(target=str(targets[key]), met=min(hits) >= targets[key]) if key in targets else row


def _processor_seconds(paths: Sequence[Path], *overrides: str) -> float:
    """From checked files to both levels' vectors, with all fitting, as an experiment does it."""
    category, objects = level_pair(Command([*overrides, "precision=fast"]).settings())
    runner = Runner(Cache(emptied("one-pass")), show_progress=False, token_images=len(paths))
    images = read_images(Listing([Item(str(path), path) for path in paths], [], []), Loading(), runner)
    training = Training(images, np.arange(round(_TRAINING_SHARE * len(paths))), None, 0)
    start = time.process_time()
    for level in dict.fromkeys((objects, category)):
        fit_transform(level, runner, training)
    return time.process_time() - start


def one_pass() -> Iterator[Row]:
    paths = list_images(DATA / "five_domains")
    paths = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:_TIMED_PHOTOS]]
    settings = (["descriptor@category=dinov2", "descriptor@object=dinov2"], BOTH_LEVELS)
    for overrides in settings:  # loads the models
        _processor_seconds(paths[:40], *overrides)
    alone, both = (_processor_seconds(paths, *overrides) for overrides in settings)
    yield Row(
        f"dinov2 and patch_vlad in int8, {len(paths):,} photos",
        f"The class token alone: {alone:.0f} s of processor time",
        f"{both / alone:.2f}x: {both:.0f} s",
        "1.25x",
        both <= 1.25 * alone,
    )


PARTS = {part.__name__: part for part in (encoders, rerankers, one_pass)}
