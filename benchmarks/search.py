"""The search engines beside faiss, scikit-learn and themselves."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar
from unittest.mock import patch

import faiss
import numpy as np
from sklearn.neighbors import BallTree

from benchmarks import vectors
from benchmarks.harness import Row, best_seconds
from benchmarks.vectors import Search
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate import vote
from pictier.stages.index import (
    AUTO_QUANTILES,
    Engine,
    ExactIndex,
    HnswIndex,
    SlimTree,
    TwoLevelIndex,
    categories_at,
    find_links,
    radius_at,
)
from pictier.stages.index.embeddings import Embeddings

K = 5
T = TypeVar("T")


def _timed(call: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _size(data: Search) -> str:
    return f"{len(data.queries):,} queries in {len(data.stored):,} x {data.stored.shape[1]}"


def _true_distances(data: Search, ids: Ids) -> Array:
    """In float64 and ascending, whatever the engine reported."""
    columns = [np.linalg.norm(data.queries - data.stored[column].astype(float), axis=1) for column in ids.T]
    return np.sort(np.stack(columns, axis=1))


def _agreement(data: Search, ours: Ids, theirs: Ids) -> tuple[bool, str]:
    """Whether none of our neighbours is farther than theirs. faiss's own rounding makes it miss a few."""
    our, their = _true_distances(data, ours), _true_distances(data, theirs)
    worse, better = ((a > b * (1 + 1e-6)).any(axis=1).sum() for a, b in ((our, their), (their, our)))
    if worse or better:
        return not worse, f"nearer neighbours for {better} queries, farther for {worse}"
    return True, "same neighbours up to ties"


def _against_faiss(name: str, data: Search, target: float) -> Row:
    flat = faiss.IndexFlatL2(data.stored.shape[1])
    _, their_build = _timed(lambda: flat.add(data.stored))
    index = ExactIndex().add(data.stored).prepare()
    found = {}
    build, ours, theirs = best_seconds(
        lambda: ExactIndex().add(data.stored).prepare().search(data.queries[:1], K),
        lambda: found.update(ours=index.search(data.queries, K)[1]),
        lambda: found.update(theirs=flat.search(data.queries, K)[1]),
        repeats=2,
    )
    agrees, agreement = _agreement(data, **found)
    return Row(
        f"Exact 5-NN, {name}: {_size(data)}",
        f"faiss `IndexFlatL2`: {theirs:.2f} s, built in {their_build:.2f} s",
        f"{theirs / ours:.1f}x: {ours:.2f} s, built in {build:.2f} s "
        f"({(theirs + their_build) / (ours + build):.1f}x with both builds); {agreement}",
        f"{target:g}x",
        agrees and theirs / ours >= target,
    )


def exact() -> Iterator[Row]:
    yield _against_faiss("GIST of Fashion-MNIST", vectors.fashion(), 3)
    yield _against_faiss("GIST of five_domains and crops", vectors.photos(), 10)
    yield _against_faiss("DINOv2 of those, at 70 px", vectors.dinov2_crops(), 3)
    yield _against_faiss("Gaussian noise", vectors.noise(), 0.9)


def _index_and_classify(categories: Search, objects: Search, quantiles: Sequence[float]) -> None:
    # Which class an image has does not bear on the time.
    labels = np.arange(len(categories.stored)) % 10
    links = find_links(categories.stored)
    partitions = [categories_at(links, radius_at(links, quantile)) for quantile in quantiles]
    levels = TwoLevelIndex(probes=1).adopt(Embeddings.of(categories.stored, objects.stored))
    for found in levels.search_each(partitions, Embeddings.of(categories.queries, objects.queries), K):
        vote(found.ids, labels)


def radii() -> Iterator[Row]:
    fashion, photos = vectors.fashion(), vectors.photos()
    for name, categories, data in (
        ("GIST of Fashion-MNIST", fashion, fashion),
        ("semantic GIST, then GIST, of five_domains and crops", vectors.semantic(photos), photos),
    ):
        run = partial(_index_and_classify, categories, data)
        swept, alone = best_seconds(partial(run, AUTO_QUANTILES), partial(run, AUTO_QUANTILES[-1:]))
        yield Row(
            f"Index and classify at {len(AUTO_QUANTILES)} radii, {name}: {_size(data)}",
            f"The largest radius alone: {alone:.2f} s",
            f"{swept / alone:.2f}x the time: {swept:.2f} s",
            "at most 1.5x",
            swept / alone <= 1.5,
        )


def _against_ball_tree(name: str, data: Search) -> Row:
    SlimTree().add(data.stored[:100]).search(data.queries[:1], K)
    ball_tree, their_build = _timed(lambda: BallTree(data.stored))
    tree, build = _timed(lambda: SlimTree().add(data.stored))
    found = {}
    # BallTree has no threads.
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        ours, theirs = best_seconds(
            lambda: found.update(ours=tree.search(data.queries, K)[1]),
            lambda: found.update(theirs=ball_tree.query(data.queries, K)[1]),
            repeats=2,
        )
    agrees, agreement = _agreement(data, **found)
    counts = tree.statistics()
    return Row(
        f"Slim-tree 5-NN on one thread, {name}: {_size(data)}",
        f"scikit-learn `BallTree`: {theirs:.2f} s, built in {their_build:.2f} s",
        f"{theirs / ours:.1f}x: {ours:.2f} s, built in {build:.2f} s; measures "
        f"{counts['search_distances'] / counts['searches'] / tree.count:.0%} of the pairs; {agreement}",
        "1x",
        agrees and ours <= theirs,
    )


def slim() -> Iterator[Row]:
    gist = vectors.fashion()
    words = vectors.semantic(gist)
    yield _against_ball_tree("semantic GIST of Fashion-MNIST", Search(words.stored, words.queries[:1000]))
    yield _against_ball_tree("GIST of Fashion-MNIST", Search(gist.stored, gist.queries[:100]))


def _search_seconds(engine: Engine, data: Search, queries: int) -> float:
    # The first search also prepares, or loads kernels.
    return best_seconds(partial(engine.add(data.stored).search, data.queries[:queries], K))[0]


def semantic() -> Iterator[Row]:
    for name, gist in (("Fashion-MNIST", vectors.fashion()), ("five_domains and crops", vectors.photos())):
        words = vectors.semantic(gist)
        for engine, kind, queries in (("slim", SlimTree, 500), ("exact", ExactIndex, len(gist.queries))):
            long, short = (_search_seconds(kind(), data, queries) / queries * 1000 for data in (gist, words))
            yield Row(
                f"`{engine}` 5-NN on 100 semantic words, {len(gist.stored):,} of {name}",
                f"On GIST's 960 values: {long:.3f} ms a query",
                f"{long / short:.1f}x: {short:.3f} ms a query",
                "none; the two-level paper reports 6x to 183x",
            )


def _graph_search(data: Search) -> tuple[float, float, float]:
    """Seconds to build, seconds to search, and recall over all the queries."""
    index, build = _timed(lambda: HnswIndex().add(data.stored))
    (distances, _), search = _timed(lambda: index.search(data.queries, K))
    true, _ = ExactIndex().add(data.stored).search(data.queries, K)
    return build, search, float((distances <= true[:, -1:]).mean())


def hnsw() -> Iterator[Row]:
    data = vectors.semantic_crops(500_000)
    HnswIndex().add(data.stored[:100]).search(data.queries[:1], K)
    small, large = _graph_search(Search(data.stored[:50_000], data.queries)), _graph_search(data)
    ratio = sum(large[:2]) / sum(small[:2])
    figures = "built in {:.1f} s, searched in {:.2f} s, recall {:.3f}"
    yield Row(
        f"`hnsw` build and 5-NN, semantic GIST of crops: {_size(data)}",
        f"Itself at 50,000: {figures.format(*small)}",
        f"{ratio:.1f}x the time: {figures.format(*large)}",
        "at most 20x; recall 0.95",
        ratio <= 20 and large[2] >= 0.95,
    )


PARTS = {part.__name__: part for part in (exact, radii, slim, semantic, hnsw)}
