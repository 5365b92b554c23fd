"""The recursive categories and their metrics, against k-means and flat search with and without one metric."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from benchmarks import categories_data as data
from benchmarks.categories_data import Labelled
from benchmarks.categories_sets import FIVE, FURTHER, PUT_ASIDE, drawn, whole_set
from benchmarks.harness import Row
from pictier.stages.arrays import Array, Ids, Vectors, places_in_groups, unit_length
from pictier.stages.codebook import lloyd
from pictier.stages.evaluate import classification_scores, vote
from pictier.stages.evaluate.clustering import adjusted_rand_index
from pictier.stages.index import GraphRule, NeighbourMetric, TwoLevelIndex
from pictier.stages.index.category_metric import LearnedVectors
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.fused_search import whole_ranking

SEEDS = range(3)
_INDEXED_SHARE = 0.63  # of each class, as in an experiment's split
_DRAWS = 24
# For DINOv2 and SigLIP: the five sets' ARI, the mix's, and the mix's mAP.
_TARGETS = {"DINOv2": (0.58, 0.63, 0.60), "SigLIP": (0.69, 0.66, 0.69)}


def _clustering(labelled: Labelled, seeds: Sequence[int] = SEEDS) -> list[float]:
    """The ARI of the default tier, of k-means plain and in one metric, and between two seeds' tiers."""
    (x, truth), classes = labelled, labelled.truth.max() + 1
    ours = [GraphRule(seed=seed).fit_predict(x) for seed in seeds]
    rivals = [
        [lloyd(own, classes, seed, restarts=10).labels for seed in seeds]
        for own in (x, NeighbourMetric().fit_transform(x))
    ]
    scores = [np.mean([adjusted_rand_index(truth, each) for each in found]) for found in (ours, *rivals)]
    return [*scores, np.mean([adjusted_rand_index(a, b) for a, b in combinations(ours, 2)])]


def _clustering_row(work: str, scores: Sequence[list[float]], least: float | None = None) -> Row:
    ours, kmeans, learned, agreement = np.mean(scores, axis=0)
    row = Row(
        work,
        f"k-means {kmeans:.3f}, in one metric {learned:.3f}",
        f"ARI {ours:.3f}; two seeds {agreement:.2f}",
    )
    return row if least is None else row._replace(target=f"{least:.2f}", met=bool(ours >= least))


def _retrieval(labelled: Labelled, seed: int) -> Array:
    """(3, 3): mAP, the share of right first hits and the vote's F; plain, in one metric, and ours."""
    labelled = labelled.rows(np.random.default_rng(seed).permutation(len(labelled.x)))
    indexed = (
        places_in_groups(labelled.truth)
        < (_INDEXED_SHARE * np.bincount(labelled.truth)).round()[labelled.truth]
    )
    (x, labels), (queries, truth) = labelled.rows(indexed), labelled.rows(~indexed)
    single = NeighbourMetric().fit(x)
    index = TwoLevelIndex(rule=GraphRule(seed=seed), ranking="fused").fit(x, x)

    def scores(x: Vectors, queries: Vectors, learned: LearnedVectors | None = None) -> list[float]:
        ranking = whole_ranking(
            Embeddings.of(x, x).pair, Embeddings.of(queries, queries).pair, learned=learned
        )
        hits = (labels[ranking] == truth[:, None])[np.isin(truth, labels)]
        precisions = hits * hits.cumsum(axis=1) / np.arange(1, len(x) + 1)
        f = classification_scores(truth, vote(ranking[:, :5], labels))["classification_f"]
        return [(precisions.sum(axis=1) / hits.sum(axis=1)).mean(), hits[:, 0].mean(), f]

    ours = scores(x, queries, index.learned(Embeddings.of(queries, queries)))
    return np.array([scores(x, queries), scores(single.transform(x), single.transform(queries)), ours])


def _retrieval_row(work: str, sets: Sequence[Labelled], least: float | None = None) -> Row:
    means = np.mean([_retrieval(each, seed) for each in sets for seed in SEEDS], axis=0)
    plain, single, ours = (" / ".join(f"{value:.3f}" for value in line) for line in means)
    row = Row(f"{work}: mAP / first hit / vote's F", f"plain {plain}; one metric {single}", ours)
    if least is None:
        return row
    met = means[2, 0] >= least and means[2, 1] >= means[0, 1] - 0.005
    return row._replace(target=f"{least:.2f}; the first hit within 0.005", met=bool(met))


def _tight_classes(classes: int, size: int) -> Labelled:
    random, truth = np.random.default_rng(0), np.repeat(np.arange(classes), size)
    x = random.normal(size=(classes, 128))[truth] + 0.3 * random.normal(size=(len(truth), 128))
    return Labelled(unit_length(x).astype(np.float32), truth)


def hierarchy() -> Iterator[Row]:
    """On the sets that the defaults were chosen on."""
    for model, (of_five, of_mix, of_ranking) in _TARGETS.items():
        sets = [data.vectors224(name, model) for name in FIVE]
        scores = list(map(_clustering, sets))
        yield from (
            _clustering_row(f"{name}, {model}", [own]) for name, own in zip(FIVE, scores, strict=True)
        )
        yield _clustering_row(f"Mean of the five sets, {model}", scores, of_five)
        yield _clustering_row(f"The mix, {model}", [_clustering(data.mixed(sets))], of_mix)
        yield _retrieval_row(f"Mean of the five sets, {model}", sets)
        yield _retrieval_row(f"The mix, {model}", [data.mixed(sets)], of_ranking)
    for classes, size in ((200, 15), (500, 10)):
        tight = _tight_classes(classes, size)
        ari = np.mean(
            [adjusted_rand_index(tight.truth, GraphRule(seed=n).fit_predict(tight.x)) for n in SEEDS]
        )
        yield Row(f"{classes} tight classes of {size}", "", f"ARI {ari:.3f}", "0.99", bool(ari >= 0.99))


def further_sets() -> Iterator[Row]:
    return _sets_and_their_mixtures(FURTHER, "DINOv2")


def put_aside() -> Iterator[Row]:
    """No default is to be chosen on these."""
    return _sets_and_their_mixtures(PUT_ASIDE, "SigLIP")


def _sets_and_their_mixtures(names: Sequence[str], model: str) -> Iterator[Row]:
    sets = {name: whole_set(name, model) for name in names}
    draws = [drawn(list(sets.values()), seed) for seed in range(_DRAWS)]
    sets["all together"] = data.mixed(list(sets.values()))
    scores = {name: _clustering(each) for name, each in sets.items()}
    yield from (_clustering_row(name, [own]) for name, own in scores.items())
    yield _clustering_row("Mean of those", list(scores.values()))
    yield _clustering_row(f"Mean of {_DRAWS} drawn sets", [_clustering(each, SEEDS[:2]) for each in draws])
    yield from (_retrieval_row(name, [each]) for name, each in sets.items())


def _counts(tiers: Ids) -> str:
    return ", ".join(str(tier.max() + 1) for tier in tiers)


def tiers() -> Iterator[Row]:
    x, domains = data.five_domains("DINOv2")
    for seed in range(5):
        rule = GraphRule(seed=seed).fit(x)
        broad = max(adjusted_rand_index(domains, tier) for tier in rule.tiers_)
        measured = (
            f"tiers of {_counts(rule.tiers_)}; the default has {rule.labels_.max() + 1}; ARI {broad:.3f}"
        )
        yield Row(
            f"five_domains, DINOv2, seed {seed}", "", measured, "0.95 against the domains", broad >= 0.95
        )


def classic_descriptors() -> Iterator[Row]:
    for name in ("five_domains", "leaves"):
        for descriptor in ("GIST", "Fisher"):
            yield _clustering_row(f"{name}, {descriptor}", [_clustering(own := whole_set(name, descriptor))])
            yield _retrieval_row(f"{name}, {descriptor}", [own])


PARTS = {part.__name__: part for part in (hierarchy, further_sets, put_aside, tiers, classic_descriptors)}
