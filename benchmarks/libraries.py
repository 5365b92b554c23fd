"""Our k-means, PCA, mixture, Leiden, 2-D map and SIFT, each against the libraries that could replace it."""

import random
import warnings
from collections.abc import Callable, Iterator
from functools import cache

import faiss
import igraph
import numpy as np
from sklearn import cluster, decomposition, manifold, mixture
from threadpoolctl import threadpool_limits

from benchmarks.categories_data import five_domains
from benchmarks.harness import DATA, Row, best_seconds
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.codebook import GaussianMixture, KMeans, LocalDescriptor, Pca
from pictier.stages.explore.copies.keypoints import strongest_keypoints
from pictier.stages.explore.map_2d import map_positions
from pictier.stages.extract import load_image
from pictier.stages.index import ExactIndex, neighbours_within
from pictier.stages.index.rules.graph.knn_graph import nearest_nodes, neighbour_graph
from pictier.stages.index.rules.graph.resolution_sweep import RESOLUTIONS, resolution_sweep

Contestants = dict[str, Callable[[], Array]]


def _contest(work: str, contestants: Contestants, quality: Callable[[Array], str]) -> Iterator[Row]:
    """The first is ours. Each runs once untimed, which compiles its kernels, and once on one thread."""
    with warnings.catch_warnings(action="ignore"):
        results = [call() for call in contestants.values()]
        seconds = best_seconds(*contestants.values(), repeats=2)
        with threadpool_limits(1):
            same = [
                np.array_equal(call(), own) for call, own in zip(contestants.values(), results, strict=True)
            ]
    for name, result, taken, is_same in zip(contestants, results, seconds, same, strict=True):
        threads = "" if is_same else "; other values on one thread"
        yield Row(work, name, f"{taken:.2f} s, {taken / seconds[0]:.1f}x ours; {quality(result)}{threads}")


@cache
def _photos() -> list[Array]:
    return [load_image(path) for path in sorted((DATA / "five_domains").rglob("*.jpg"))[::12]]


@cache
def _local_features() -> Vectors:
    """100,000 of dense colour SIFT, as a codebook's sample."""
    vocabulary = LocalDescriptor("colour_sift", "dense", root_sift=True).vocabulary()
    return vocabulary.sample(_photos(), len(_photos()))


@cache
def _reduced_features() -> Vectors:
    return Pca(64).fit(_local_features()).transform(_local_features())


def kmeans() -> Iterator[Row]:
    x, words = _reduced_features(), 960

    def with_faiss() -> Array:
        model = faiss.Kmeans(x.shape[1], words, seed=0)
        model.train(x)
        return model.centroids

    yield from _contest(
        f"k-means, {words} words from {len(x):,} features",
        {
            "ours": lambda: KMeans(words).fit(x).centres_,
            "scikit-learn": lambda: cluster.KMeans(words, random_state=0).fit(x).cluster_centers_,
            "its MiniBatchKMeans": lambda: (
                cluster.MiniBatchKMeans(words, random_state=0).fit(x).cluster_centers_
            ),
            "faiss": with_faiss,
        },
        lambda centres: f"error {np.square(ExactIndex().add(centres).search(x, 1)[0]).mean():.4f}",
    )


def pca() -> Iterator[Row]:
    fisher = LocalDescriptor("colour_sift", "dense", True, local_pca=64, words=64, encoder="fisher")
    photos = [view for photo in _photos() for view in (photo, photo[:, ::-1], photo[::-1], photo[::-1, ::-1])]
    for x, size in [(_local_features(), 64), (fisher.fit(_photos()).transform(photos), 256)]:

        def with_faiss(x: Vectors = x, size: int = size) -> Array:
            model = faiss.PCAMatrix(x.shape[1], size)
            model.train(x)
            return faiss.vector_to_array(model.A).reshape(size, -1).T

        def kept(axes: Array, x: Vectors = x) -> str:
            return f"keeps {(x @ axes).var(axis=0, dtype=float).sum() / x.var(axis=0, dtype=float).sum():.4f}"

        yield from _contest(
            f"PCA, {len(x):,} vectors from {x.shape[1]:,} values to {size}",
            {
                "ours": lambda x=x, size=size: Pca(size).fit(x).components_,
                "scikit-learn": lambda x=x, size=size: (
                    decomposition.PCA(size, random_state=0).fit(x).components_.T
                ),
                "faiss": with_faiss,
            },
            kept,
        )


def gaussian_mixture() -> Iterator[Row]:
    x, words = _reduced_features(), 64

    def ours() -> Array:
        model = GaussianMixture(words).fit(x)
        return np.column_stack([model.weights_, model.centres_, model.variances_])

    def theirs() -> Array:
        # With our tolerance and least variance, without which Gaussians collapse on flat patches.
        limits = {"tol": 2e-4 * x.shape[1], "reg_covar": 0.01 * float(x.var(axis=0).mean())}
        model = mixture.GaussianMixture(words, covariance_type="diag", random_state=0, **limits).fit(x)
        return np.column_stack([model.weights_, model.means_, model.covariances_])

    def likelihood(fitted: Array) -> str:
        model = mixture.GaussianMixture(words, covariance_type="diag")
        model.weights_, (model.means_, variances) = fitted[:, 0], np.hsplit(fitted[:, 1:].astype(float), 2)
        model.precisions_cholesky_ = variances**-0.5
        return f"log-likelihood {model.score(x):.2f}"

    work = f"A mixture of {words} Gaussians from {len(x):,} features"
    yield from _contest(work, {"ours": ours, "scikit-learn": theirs}, likelihood)


def leiden() -> Iterator[Row]:
    graph = neighbour_graph(*nearest_nodes(five_domains("GIST").x, 20, None))
    sources = np.repeat(np.arange(len(graph.masses)), np.diff(graph.starts))
    once = sources < graph.targets
    theirs, weights = (
        igraph.Graph(np.column_stack([sources, graph.targets])[once]),
        graph.weights[once].tolist(),
    )

    def with_igraph() -> Ids:
        random.seed(0)
        partitions: list[list[int]] = []
        for resolution in RESOLUTIONS:
            start = partitions[-1] if partitions else None
            found = theirs.community_leiden(
                "modularity", weights, resolution, initial_membership=start, n_iterations=1
            )
            partitions.append(found.membership)
        return np.array(partitions)

    def modularity(partitions: Ids) -> str:
        scores = [
            theirs.modularity(partition, weights, r)
            for partition, r in zip(partitions, RESOLUTIONS, strict=True)
        ]
        return f"mean modularity {np.mean(scores):.4f}"

    yield from _contest(
        f"Leiden at {len(RESOLUTIONS)} resolutions, {len(graph.masses):,} photos",
        {"ours": lambda: np.array(resolution_sweep(graph, np.random.default_rng(0))), "igraph": with_igraph},
        modularity,
    )


def image_map() -> Iterator[Row]:
    import openTSNE
    import umap

    x, truth = five_domains("GIST").rows(np.random.default_rng(0).permutation(6296)[:3000])

    def faithfulness(plane: Array) -> str:
        alike = (truth[neighbours_within(plane, 10)[1]] == truth[:, None]).mean()
        trust = manifold.trustworthiness(x, plane, n_neighbors=10)
        return f"trustworthiness {trust:.3f}, neighbours of one domain {alike:.3f}"

    yield from _contest(
        f"The 2-D map of {len(x):,} photos",
        {
            "ours": lambda: map_positions(x),
            "UMAP": lambda: umap.UMAP(random_state=0).fit_transform(x),
            "openTSNE": lambda: np.array(openTSNE.TSNE(n_jobs=2, random_state=0).fit(x)),
            "scikit-learn's t-SNE": lambda: manifold.TSNE(random_state=0).fit_transform(x),
        },
        faithfulness,
    )


def keypoints() -> Iterator[Row]:
    import cv2

    greys = [cv2.resize(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), (152, 152)) for photo in _photos()[::3]]
    sift = cv2.SIFT_create(128, contrastThreshold=0.005)
    theirs = cache(lambda: [sift.detect(grey) for grey in greys])

    def shared(points: Array) -> str:
        expected = np.vstack([cv2.KeyPoint_convert(found) for found in theirs()])
        distances = ExactIndex().add(expected).search(points.astype(np.float32), 1)[0]
        return f"{(distances < 0.01).mean():.4f} of its keypoints are OpenCV's"

    yield from _contest(
        f"The 128 strongest SIFT keypoints of {len(greys)} photos, with their descriptors",
        {
            "ours": lambda: np.vstack([strongest_keypoints(grey, 128, 0.005)[0] for grey in greys]),
            "OpenCV": lambda: np.vstack(
                [cv2.KeyPoint_convert(sift.detectAndCompute(grey, None)[0]) for grey in greys]
            ),
        },
        shared,
    )


def libraries() -> Iterator[Row]:
    for contest in (kmeans, pca, gaussian_mixture, leiden, image_map, keypoints):
        yield from contest()


PARTS = {"libraries": libraries}
