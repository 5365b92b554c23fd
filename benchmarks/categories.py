"""How well the graph rule finds categories, beside rivals that are told about the labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_data import Labelled
from benchmarks.categories_rivals import RIVALS
from benchmarks.categories_sets import Case, whole_sets
from benchmarks.harness import Row, best_seconds
from pictier.stages.arrays import Ids
from pictier.stages.evaluate import classification_scores, clustering_scores, vote
from pictier.stages.index import ExactIndex, GraphRule, RadiusRule, TwoLevelIndex, find_links, radius_at

SEEDS = range(3)
_ENDS = ("GIST", "DINOv2")  # the weakest descriptor and the strongest
QUALITY_HEADER = ["set", "descriptor", "classes", "found", "default tier", "best tier", "two seeds", *RIVALS]


def _shuffled(labelled: Labelled, seed: int) -> Labelled:
    return labelled.rows(np.random.default_rng(seed).permutation(len(labelled.x)))


def _ari(truth: Ids, categories: Ids) -> float:
    return clustering_scores(truth, categories)["ari"]


def _compare(case: Case) -> list[float]:
    """The values under QUALITY_HEADER. Ours are means of three seeds, and the rivals' are of one."""
    x, truth = _shuffled(case.load(), 0)
    fits, classes = [GraphRule(seed=seed).fit(x) for seed in SEEDS], int(truth.max()) + 1
    return [
        classes,
        np.mean([fit.labels_.max() + 1 for fit in fits]),
        np.mean([_ari(truth, fit.labels_) for fit in fits]),
        np.mean([max(_ari(truth, tier) for tier in fit.tiers_) for fit in fits]),
        np.mean([_ari(a.labels_, b.labels_) for a, b in combinations(fits, 2)]),
        *(max(_ari(truth, found) for found in rival(x, classes, 0)) for rival in RIVALS.values()),
    ]


def quality_table() -> Iterator[list[str]]:
    """A line for each whole set, then each descriptor's means."""
    scores: dict[str, list[list[float]]] = {}
    for case in whole_sets():
        classes, found, *values = _compare(case)
        scores.setdefault(case.descriptor, []).append(values)
        yield [case.name, case.descriptor, f"{classes}", f"{found:.0f}", *(f"{v:z.2f}" for v in values)]
    for descriptor, rows in scores.items():
        yield [f"mean of {len(rows)}", descriptor, "", "", *(f"{v:.3f}" for v in np.mean(rows, axis=0))]


def _probe(category: str, object_: str, seed: int) -> list[float]:
    """Classification F, that of flat search, and the share of the object level scanned."""
    class_train, class_test = data.five_domains_split(category, seed)
    train, test = data.five_domains_split(object_, seed)
    found = TwoLevelIndex(rule=GraphRule(seed=seed)).fit(class_train.x, train.x).find(class_test.x, test.x)
    scores = [
        classification_scores(test.truth, vote(ids, train.truth))["classification_f"]
        for ids in (found.ids, ExactIndex().add(train.x).search(test.x)[1])
    ]
    return [*scores, found.scanned.mean() / len(train.x)]


def probes() -> Iterator[Row]:
    for category in _ENDS:
        for object_ in _ENDS:
            f, flat, scanned = np.mean([_probe(category, object_, seed) for seed in SEEDS], axis=0)
            yield Row(
                f"Default probes on five_domains, {category} then {object_}",
                f"Flat search: F {flat:.3f}",
                f"F {f:.3f}, {scanned:.0%} scanned",
                "at most 0.005 lower; 50%",
                bool(f >= flat - 0.005 and scanned <= 0.5),
            )


def _grow(old: Labelled, new: Labelled, seed: int, batch: int | None = None) -> tuple[float, int]:
    """The share of the new images that land in categories that are mostly new, and how many those are."""
    rule, x = GraphRule(seed=seed), np.vstack([old.x, _shuffled(new, seed).x])
    labels = rule.fit_predict(old.x)
    while len(labels) < len(x):
        labels = np.append(labels, rule.extend(x[: len(labels) + (batch or len(x))], labels))
    added = np.bincount(labels[len(old.x) :], minlength=labels.max() + 1)
    mostly_new = 2 * added > np.bincount(labels)
    return added[mostly_new].sum() / len(new.x), np.count_nonzero(mostly_new)


def _growth_row(work: str, trials: Sequence[tuple[float, int]], judged: bool = False) -> Row:
    share, categories = np.mean(trials, axis=0)
    row = Row(work, "", f"{share:.1%} in {categories:.0f} categories of their own")
    return (
        row._replace(target="90%; at most 10", met=bool(share >= 0.9 and categories <= 10)) if judged else row
    )


def growth() -> Iterator[Row]:
    for name in _ENDS:
        photos, leaves = data.five_domains(name), data.leaves(name)
        for batch, manner in ((None, "at once"), (62, "62 at a time"), (10, "10 at a time")):
            trials = [_grow(photos, leaves, seed, batch) for seed in SEEDS]
            yield _growth_row(f"Add Leaves to five_domains {manner}, {name}", trials, judged=batch is None)
        yield _growth_row(
            f"Add Leaves to five_domains one by one, {name}", [_grow(photos, leaves, 0, batch=1)]
        )
        trials = [_grow(*data.five_domains_split(name, seed), seed) for seed in SEEDS]
        yield _growth_row(f"Add five_domains' test split to its training split, {name}", trials)
        for domain in ("aircraft", "birds", "cars", "dogs", "shoes"):
            inside = data.in_domain(domain)
            trial = _grow(photos.rows(~inside), photos.rows(inside), seed=0)
            yield _growth_row(f"Add {domain} to the other four domains, {name}", [trial])


def build_time() -> Iterator[Row]:
    x, truth = data.fashion()
    radius_rule = RadiusRule(radius_at(find_links(x[:10_000]), 0.9))
    ari = _ari(truth, GraphRule().fit_predict(x))
    graph, radius = best_seconds(*(partial(rule.fit_predict, x) for rule in (GraphRule(), radius_rule)))
    yield Row(
        "Graph rule on all 70,000 of Fashion-MNIST, GIST",
        f"Radius rule: {radius:.1f} s",
        f"{graph / radius:.1f}x the time: {graph:.1f} s; ARI {ari:.2f}",
        "at most 3x",
        graph <= 3 * radius,
    )


PARTS = {part.__name__: part for part in (probes, growth, build_time)}
