"""`copies`, `check` and `pick` beside ImageHash, DINOv2's distance, CleanVision and cleanlab."""

import contextlib
import io
import resource
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.spatial.distance import pdist

from benchmarks import categories_data as data
from benchmarks import planted
from benchmarks.commands import emptied, watch
from benchmarks.harness import DATA, SCRATCH, Row
from pictier.pipeline import Collection
from pictier.stages.arrays import Array, Ids
from pictier.stages.explore.label_errors import find_label_errors
from pictier.stages.explore.representatives import representatives
from pictier.stages.extract import Dinov2, load_image
from pictier.stages.index import Discriminant, GraphRule
from pictier.stages.protocols import Examples, Queries
from tests.edits import EDITS, TWELVE

Pairs = set[frozenset[Path]]
_SEEDS = 10


def _built(folder: Path, *overrides: str) -> Collection:
    watch("build", folder, saved := emptied(f"{folder.name}.pictier"), *overrides)
    return Collection(saved)


@cache
def gist_collection(folder: Path) -> Collection:
    """For where the descriptors play no part."""
    return _built(folder, "descriptor@category=gist", "descriptor@object=gist")


def _pairs(collection: Collection) -> Pairs:
    """Copies and variants alike."""
    sets = defaultdict(list)
    for row in collection.copies():
        sets[row.set].append(Path(row.path))
    return {frozenset(pair) for paths in sets.values() for pair in combinations(paths, 2)}


def _dropped(collection: Collection) -> Pairs:
    """Each file that an export leaves out, with the one that is kept for it."""
    pairs, kept = set(), Path()
    for row in collection.copies():
        if row.keep:
            kept = Path(row.path)
        else:
            pairs.add(frozenset((kept, Path(row.path))))
    return pairs


def _hashes(paths: list[Path]) -> Array:
    import imagehash

    return np.array([imagehash.phash(Image.open(path)).hash.ravel() for path in paths], np.float32)


def _dinov2(paths: list[Path]) -> Array:
    return Dinov2(side=140, precision="auto").transform([load_image(path, min_side=140) for path in paths])


def _by_distance(describe: Callable[[list[Path]], Array], halves: list[tuple[Path, Pairs]]) -> Pairs:
    """On the second half, at the threshold with the best F on the first."""
    threshold = None
    for folder, truth in halves:
        paths = sorted(folder.iterdir())
        distances, (first, second) = pdist(describe(paths)), np.triu_indices(len(paths), 1)
        order = np.argsort(distances)[: 20 * len(truth)]
        pairs = [frozenset((paths[first[n]], paths[second[n]])) for n in order]
        if threshold is None:
            scores = np.cumsum([pair in truth for pair in pairs]) / (np.arange(len(pairs)) + 1 + len(truth))
            threshold = distances[
                order[np.where(np.diff(distances[order], append=0) > 0, scores, 0).argmax()]
            ]
    return {pair for pair, n in zip(pairs, order, strict=True) if distances[n] <= threshold}


def copies() -> Iterator[Row]:
    """Pairs that were not planted are drawn side by side, as the sets have copies of their own."""
    made = [planted.with_copies(half) for half in planted.HALVES]
    truths = [
        {frozenset((path, own.original)): own.edits for path, own in found.items()} for _, found in made
    ]
    halves, truth = [(folder, set(own)) for (folder, _), own in zip(made, truths, strict=True)], truths[1]
    ours = _pairs(gist_collection(made[1][0]))
    rivals = {"pHash": _by_distance(_hashes, halves), "DINOv2": _by_distance(_dinov2, halves)}

    def row(work: str, score: Callable[[Pairs], float], target: float | None) -> Row:
        against = ", ".join(f"{name} {score(found):.3f}" for name, found in rivals.items())
        return Row(work, against, f"{score(ours):.3f}", str(target or ""), target and score(ours) >= target)

    def recall(wanted: Callable[[tuple[str, ...]], bool]) -> Callable[[Pairs], float]:
        return lambda found: float(np.mean([pair in found for pair, edits in truth.items() if wanted(edits)]))

    yield row("Recall, over the twelve edits and their pairs", recall(lambda edits: edits[0] in TWELVE), 0.95)
    yield row("Of the pairs alone", recall(lambda edits: len(edits) == 2), None)
    for name in EDITS:
        yield row(name, recall(lambda edits, name=name: edits == (name,)), 0.85)
        if name in TWELVE:
            yield row(f"{name}, and another", recall(lambda e, name=name: len(e) == 2 and name in e), None)
    count = len(list(made[1][0].iterdir()))
    yield row(
        f"Precision among {count:,} images, with every unplanted pair false",
        lambda f: len(f & truth.keys()) / len(f),
        None,
    )
    dropped = _dropped(gist_collection(made[1][0]))
    unplanted = sorted(map(sorted, dropped - truth.keys()))
    precision = 1 - len(unplanted) / len(dropped)
    yield Row(
        "The same, of the files that an export drops", "", f"{precision:.3f}", "0.99", precision >= 0.99
    )
    sheet = Image.new("RGB", (1680, 170 * (len(unplanted) // 4 + 1)), "grey")
    for number, pair in enumerate(unplanted):
        for side, path in enumerate(pair):
            picture = ImageOps.contain(Image.open(path).convert("RGB"), (204, 164))
            sheet.paste(picture, (number % 4 * 420 + side * 206, number // 4 * 170))
    sheet.save(SCRATCH / "unplanted.png")
    yield Row("Unplanted drops, to look at in unplanted.png", "", f"{len(unplanted)} of {len(dropped)}")


def unlike_photos(count: int) -> Path:
    """256 px. Each is four quarters from four photos, so that none is a copy though all have their likes."""
    folder = SCRATCH / f"{count} photos"
    photos = [Image.open(path).convert("RGB") for path in sorted((DATA / "five_domains").rglob("*.jpg"))]

    def write(number: int) -> None:
        random, picture = np.random.default_rng(number), Image.new("RGB", (256, 192))
        for place, row in enumerate(random.integers(len(photos), size=4)):
            corner, size = random.uniform(0, 0.5, 2) * photos[row].size, np.array(photos[row].size) / 2
            quarter = photos[row].resize((128, 96), box=(*corner, *(corner + size)))
            picture.paste(quarter, (place % 2 * 128, place // 2 * 96))
        picture.save(folder / f"{number}.jpg", quality=90)

    if not folder.is_dir():
        folder.mkdir(parents=True)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write, range(count)))
    return folder


def copies_scale() -> Iterator[Row]:
    def timed(collection: Collection) -> tuple[float, float, float]:
        (collection.path / "inspections.sqlite").unlink(missing_ok=True)
        before, done = resource.getrusage(resource.RUSAGE_CHILDREN), watch("copies", collection.path)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return done.seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.peak_gb

    watch("copies", gist_collection(DATA / "background").path)  # compiles the kernels
    small = gist_collection(unlike_photos(7000))
    few, (seconds, cpu, gb) = timed(small)[0], timed(large := gist_collection(unlike_photos(70_000)))
    measured = (
        f"{seconds / few:.1f}x the time: {seconds:.0f} s; {cpu / 70:.1f} ms of CPU an image; {gb:.2f} GB"
    )
    yield Row(
        "`copies` of 70,000 images",
        f"7,000: {few:.0f} s",
        measured,
        "13x; 25 ms",
        seconds <= 13 * few and cpu <= 70 * 25,
    )
    large.add(sorted((DATA / "background").iterdir())[:10])
    yield Row("Again, after an `add` of ten", "", f"{watch('copies', large.path).seconds:.0f} s")
    (twins := emptied("twins")).mkdir()
    for number in range(5000):
        shutil.copy(SCRATCH / "7000 photos" / "0.jpg", twins / f"{number}.jpg")
    small.add(twins)
    crowded = timed(small)[0]
    yield Row(
        "7,000 with 5,000 identical files",
        f"{few:.0f} s",
        f"{crowded / few:.2f}x the time",
        "no slower",
        crowded < 1.1 * few,
    )


def bad_images() -> Iterator[Row]:
    """CleanVision has its defaults, and every finding of ours on an untouched photo counts against us."""
    from cleanvision import Imagelab

    folder, truth = planted.with_bad_images(planted.HALVES[1])
    untouched = len(list(folder.iterdir())) - len(truth)
    findings = _built(folder).check()
    kinds = ("dark", "light", "low_information", "blurry", "odd_size")
    with contextlib.redirect_stdout(io.StringIO()):
        (lab := Imagelab(str(folder))).find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    theirs = set(map(Path, lab.issues.index[lab.issues.filter(like="is_").any(axis=1)]))
    ours = {Path(row.path) for row in findings}

    def scores(found: set[Path]) -> tuple[float, float, float]:
        hits = len(found & truth.keys())
        return hits / len(truth), (len(found) - hits) / untouched, 2 * hits / (len(found) + len(truth))

    text, (recall, flagged, f) = "found {:.0%}; flagged {:.1%} of the others; F {:.3f}", scores(ours)
    named = sum(truth.get(Path(row.path)) == row.finding for row in findings)
    yield Row(
        f"{len(truth)} bad images among {untouched:,} photos",
        f"CleanVision: {text.format(*scores(theirs))}",
        f"{text.format(recall, flagged, f)}; {named} by their own kind",
        "90%; 2%; its F",
        recall >= 0.9 and flagged <= 0.02 and f >= scores(theirs)[2],
    )


def wrong_labels() -> Iterator[Row]:
    """cleanlab gets several classifiers, and its best counts. Nothing was chosen on birds or ucmerced."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score
    from sklearn.model_selection import cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    models = {f"logistic regression, C={c}": LogisticRegression(C=c, max_iter=300) for c in (1, 10, 100)}
    models["10 neighbours"] = KNeighborsClassifier(10, weights="distance")

    for name, (x, truth) in [
        ("birds", data.domain("birds", "DINOv2")),
        ("ucmerced", data.aerial("ucmerced", "DINOv2")),
    ]:
        categories, precisions = GraphRule().fit(x).labels_, defaultdict(list)
        for seed in range(3):
            labels = swapped(truth, seed)
            ways = {
                way: -get_label_quality_scores(
                    labels, cross_val_predict(model, x, labels, method="predict_proba")
                )
                for way, model in models.items()
            } | {"ours": find_label_errors(Examples(x, x, categories, labels)).chances}
            for way, scores in ways.items():
                precisions[way].append(average_precision_score(labels != truth, scores))
        means = {way: float(np.mean(own)) for way, own in precisions.items()}
        ours, against = means.pop("ours"), ", ".join(f"{way} {mean:.3f}" for way, mean in means.items())
        yield Row(
            f"5% of labels swapped, {name}",
            f"cleanlab: {against}",
            f"{ours:.3f}",
            "cleanlab's",
            ours >= max(means.values()),
        )


def swapped(truth: Ids, seed: int) -> Ids:
    random, labels = np.random.default_rng(seed), truth.copy()
    rows = random.permutation(len(truth))[: len(truth) // 20]
    labels[rows] = (truth[rows] + random.integers(1, truth.max() + 1, len(rows))) % (truth.max() + 1)
    return labels


def spread_accuracies(whole: data.Labelled, seed: int) -> tuple[float, float]:
    """On the others, from our picks and from random ones. Each seed leaves out a tenth of the images."""
    random = np.random.default_rng(seed)
    x, truth = whole.rows(random.permutation(len(whole.x))[: len(whole.x) * 9 // 10])
    count, categories = 2 * (truth.max() + 1), GraphRule().fit(x).labels_

    def accuracy(rows: Ids) -> float:
        labels = np.where(np.isin(np.arange(len(x)), rows), truth, -1)
        rest = x[labels < 0]
        found = Discriminant().fit(Examples(x, x, categories, labels)).predict(Queries(rest, rest))
        return float(np.mean(found.labels == truth[labels < 0]))

    picked = [row for row, _ in representatives(x, categories, count, np.zeros(len(x), bool))]
    return accuracy(np.array(picked)), accuracy(random.permutation(len(x))[:count])


def picks() -> Iterator[Row]:
    whole = data.aerial("ucmerced", "DINOv2")
    ours, drawn = np.mean([spread_accuracies(whole, seed) for seed in range(_SEEDS)], axis=0)
    yield Row(
        "Accuracy from 42 labels, ucmerced",
        f"Random picks: {drawn:.3f}",
        f"{ours:.3f}, {ours - drawn:+.3f}",
        "+0.12",
        ours - drawn >= 0.12,
    )


PARTS = {part.__name__: part for part in (copies, copies_scale, bad_images, wrong_labels, picks)}
