"""The discriminant inside the categories, against flat search with the vote and with the discriminant."""

from collections.abc import Iterator

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_sets import AERIAL, DOMAINS, FIVE, whole_set
from benchmarks.harness import Row
from pictier.pipeline.datasets import Item, make_split
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.evaluate import classification_scores, mean_interval, vote
from pictier.stages.index import Discriminant, ExactIndex, GraphRule
from pictier.stages.index.classifiers.two_level_classifier import CATEGORY_SIZE
from pictier.stages.protocols import Examples, Predictions, Queries

SEEDS = range(5)


def _classified(
    x: Vectors, categories: Ids, labels: Ids, queries: Vectors, validation: Ids | None
) -> Predictions:
    """With no `validation` rows, as a collection classifies."""
    examples = Examples(x, x, categories, labels, validation)
    return Discriminant(open_set=validation is None).fit(examples).predict(Queries(queries, queries))


def _one_split(x: Vectors, truth: Ids, seed: int) -> list[float]:
    """The F of the flat vote, the flat discriminant and the hierarchy."""
    train, validation, test = make_split(
        [Item(str(row), x[:0], str(code)) for row, code in enumerate(truth)], seed
    )
    categories = GraphRule(seed=seed).find_tiers(x[train]).finest_of_size(CATEGORY_SIZE)
    tuning = np.flatnonzero(np.isin(train, validation))
    answers = [
        vote(ExactIndex().add(x[train]).search(x[test])[1], truth[train]),
        *(
            _classified(x[train], own, truth[train], x[test], tuning).labels
            for own in (0 * categories, categories)
        ),
    ]
    return [classification_scores(truth[test], found)["classification_f"] for found in answers]


def _compared(name: str, labelled: data.Labelled, must_win: bool = False) -> Row:
    scores = np.array([_one_split(*labelled, seed) for seed in SEEDS])
    voted, flat, ours = scores.mean(axis=0)
    gain, low, high = mean_interval(scores[:, 2] - scores[:, 1], 0.37 / 0.63)
    return Row(
        name,
        f"flat vote {voted:.3f}, flat discriminant {flat:.3f}",
        f"F {ours:.3f}, {gain:+.3f} [{low:+.3f}, {high:+.3f}]",
        "an interval above 0" if must_win else "at most 0.01 lower",
        low > 0 if must_win else gain >= -0.01,
    )


def classifiers() -> Iterator[Row]:
    for model in ("DINOv2", "SigLIP"):
        yield _compared(
            f"the mix, {model}", data.mixed([data.vectors224(name, model) for name in FIVE]), True
        )
    for descriptor in ("DINOv2", "GIST"):
        yield _compared(f"five_domains' fine classes, {descriptor}", data.fine_classes(descriptor))
        for name in ("five_domains", *DOMAINS, *AERIAL, "fashion", "leaves"):
            yield _compared(f"{name}, {descriptor}", whole_set(name, descriptor))


def few_labels() -> Iterator[Row]:
    for name in ("ucmerced", "eurosat", "birds", "fashion"):
        x, truth = whole_set(name, "DINOv2")
        categories = GraphRule().find_tiers(x).finest_of_size(CATEGORY_SIZE)
        for count in (1, 20):
            nearest, right, confidences = [], [], []
            for seed in SEEDS:
                shuffled = np.random.default_rng(seed).permutation(len(x))
                given = np.array([shuffled[truth[shuffled] == code][:count] for code in np.unique(truth)])
                rest, labels = np.setdiff1d(shuffled, given), np.full(len(x), -1)
                labels[given] = truth[given]
                found = _classified(x, categories, labels, x[rest], None)
                ids = ExactIndex().add(x[given.ravel()]).search(x[rest], 1)[1][:, 0]
                nearest += (truth[given.ravel()[ids]] == truth[rest]).tolist()
                right += (found.labels == truth[rest]).tolist()
                confidences += found.confidences.tolist()
            sure = np.array(confidences) >= 0.9
            sure_and_right = np.array(right)[sure].sum() / max(sure.sum(), 1)
            yield Row(
                f"{name}, DINOv2, {count} labelled a class",
                f"the nearest label: {np.mean(nearest):.2f}",
                f"accuracy {np.mean(right):.2f}, mean confidence {np.mean(confidences):.2f}; "
                f"{sure.mean():.0%} have 0.9 or more, and {sure_and_right:.1%} of those are right",
            )


PARTS = {part.__name__: part for part in (classifiers, few_labels)}
