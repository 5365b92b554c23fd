"""Other ways to group vectors. Each yields one partition or several; the labels pick the best of several."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import HDBSCAN, Birch
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.codebook import lloyd
from pictier.stages.index import AUTO_QUANTILES, categories_at, find_links, neighbours_within, radius_at
from pictier.stages.index.rules.base import nearest_labels


def radius(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    links = find_links(x)
    for quantile in AUTO_QUANTILES:
        yield categories_at(links, radius_at(links, quantile))


def kmeans(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    yield lloyd(x, classes, seed, restarts=10).labels


def birch(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    """Its threshold bounds a radius, so it follows the data's scale. Ward's method joins the leaves."""
    yield Birch(threshold=0.6 * np.median(neighbours_within(x, 1)[0]), n_clusters=classes).fit_predict(x)


def hdbscan(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    distances = pairwise_distances(x.astype(np.float64))
    for size in (5, 25):
        model = HDBSCAN(min_cluster_size=size, min_samples=3, metric="precomputed", copy=True)
        yield _with_noise_placed(model.fit_predict(distances), x)


def umap_hdbscan(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    """As UMAP's guide to clustering sets it."""
    import umap

    embedded = umap.UMAP(
        n_neighbors=30, min_dist=0, n_components=5, random_state=seed, n_jobs=1
    ).fit_transform(x)
    for size in (5, 25):
        yield _with_noise_placed(HDBSCAN(min_cluster_size=size, copy=True).fit_predict(embedded), x)


def evoc(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    """With its defaults, and no help from the labels."""
    from evoc import EVoC

    yield _with_noise_placed(EVoC(random_state=seed).fit_predict(np.array(x)), x)


def _with_noise_placed(labels: Ids, x: Vectors) -> Ids:
    """Rows that are called noise join their nearest clustered row, as the others must place every row too."""
    kept = labels >= 0
    return (
        nearest_labels(x[kept], labels[kept].astype(np.int64), x)
        if kept.any()
        else np.zeros(len(x), np.int64)
    )


def finch(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    """Each level links every cluster to the one whose mean is nearest by cosine (Sarfraz et al., 2019)."""
    labels = np.arange(len(x))
    while (count := labels.max() + 1) > 1:
        sums = csr_array((np.ones(len(x), np.float32), (labels, np.arange(len(x))))) @ x
        first = neighbours_within(normalize(sums), 1)[1][:, 0]
        links = csr_array((np.ones(count), (np.arange(count), first)), shape=(count, count))
        labels = connected_components(links, directed=False)[1].astype(np.int64)[labels]
        yield labels


RIVALS = {
    "radius": radius,
    "k-means": kmeans,
    "BIRCH": birch,
    "HDBSCAN": hdbscan,
    "FINCH": finch,
    "EVōC": evoc,
    "UMAP": umap_hdbscan,
}
