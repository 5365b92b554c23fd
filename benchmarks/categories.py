"""How well the graph rule finds categories, beside rivals that are told about the labels."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_data import DESCRIPTORS, Labelled
from benchmarks.categories_rivals import RIVALS
from benchmarks.harness import Row, best_seconds
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate import classification_scores, clustering_scores, vote
from pictier.stages.index import ExactIndex, GraphRule, RadiusRule, TwoLevelIndex, find_links, radius_at

SEEDS = range(3)
_FASHION_SAMPLE = 3000
_HELD_OUT_DOMAINS = ("aircraft", "shoes")


class Case(NamedTuple):
    name: str
    descriptor: str
    load: Callable[[int], Labelled]  # from a seed
    held_out: bool = False


def _cases() -> Iterator[Case]:
    for name in DESCRIPTORS:
        yield Case("five_domains", name, lambda seed, name=name: data.five_domains_split(name, seed)[0])
        yield Case("Leaves", name, lambda _, name=name: data.leaves(name))
        for domain in ("birds", "cars", "dogs", *_HELD_OUT_DOMAINS):
            load = lambda _, domain=domain, name=name: data.domain(domain, name)  # noqa: E731
            yield Case(domain, name, load, domain in _HELD_OUT_DOMAINS)
    yield Case("Fashion-MNIST", "GIST", lambda seed: _shuffled(data.fashion(), seed, _FASHION_SAMPLE))
    yield Case("digits", "GIST", lambda _: data.digits(), held_out=True)


def _shuffled(labelled: Labelled, seed: int, most: int | None = None) -> Labelled:
    return labelled.rows(np.random.default_rng(seed).permutation(len(labelled.x))[:most])


def _ari(truth: Ids, categories: Ids) -> float:
    return clustering_scores(truth, categories)["ari"]


def _compare(case: Case, seed: int) -> list[float]:
    """The counts of images, classes and the graph rule's categories; then its ARI and each rival's."""
    x, truth = _shuffled(case.load(seed), seed)
    labels, classes = GraphRule(seed=seed).fit_predict(x), int(truth.max()) + 1
    rivals = [max(_ari(truth, found) for found in rival(x, classes, seed)) for rival in RIVALS.values()]
    return [len(x), classes, labels.max() + 1, _ari(truth, labels), *rivals]


def _marked(scores: Array) -> list[str]:
    shown = scores.round(2)
    return [f"**{score:.2f}**" if score == shown.max() else f"{score:.2f}" for score in shown]


def quality_table() -> Iterator[list[str]]:
    cases, scores = list(_cases()), []
    for case in cases:
        means = np.mean([_compare(case, seed) for seed in SEEDS], axis=0)
        scores.append(means[3:])
        counts = [f"{count:,.0f}" for count in means[:3]]
        yield [case.name + " †" * case.held_out, case.descriptor, *counts, *_marked(means[3:])]
    held_out = [row for row, case in zip(scores, cases, strict=True) if case.held_out]
    yield ["mean of all", *[""] * 4, *_marked(np.mean(scores, axis=0))]
    yield ["mean of †", *[""] * 4, *_marked(np.mean(held_out, axis=0))]


def targets() -> Iterator[Row]:
    for name, (photos, leaves) in {"GIST": (0.6, 0.45), "DINOv2": (0.9, 0.9)}.items():
        for title, sets, target in (
            ("five_domains' training split", [data.five_domains_split(name, s)[0] for s in SEEDS], photos),
            ("all of five_domains", [data.five_domains(name)] * len(SEEDS), photos),
            ("Leaves", [data.leaves(name)] * len(SEEDS), leaves),
        ):
            ari = np.mean(
                [_ari(truth, GraphRule(seed=s).fit_predict(x)) for s, (x, truth) in enumerate(sets)]
            )
            yield Row(
                f"Graph rule on {title}, {name}", "", f"ARI {ari:.2f}", f"{target:.2f}", bool(ari >= target)
            )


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
    for category in DESCRIPTORS:
        for object_ in DESCRIPTORS:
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
    for name in DESCRIPTORS:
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


PARTS = {part.__name__: part for part in (targets, probes, growth, build_time)}
