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
    """Rows that it calls noise join their nearest clustered row, as the others must place every row too."""
    distances = pairwise_distances(x.astype(np.float64))
    for size in (5, 25):
        model = HDBSCAN(min_cluster_size=size, min_samples=3, metric="precomputed", copy=True)
        labels = model.fit_predict(distances)
        kept = np.flatnonzero(labels >= 0)
        yield labels[kept[distances[:, kept].argmin(axis=1)]] if len(kept) else np.zeros_like(labels)


def finch(x: Vectors, classes: int, seed: int) -> Iterator[Ids]:
    """Each level links every cluster to the one whose mean is nearest by cosine (Sarfraz et al., 2019)."""
    labels = np.arange(len(x))
    while (count := labels.max() + 1) > 1:
        sums = csr_array((np.ones(len(x), np.float32), (labels, np.arange(len(x))))) @ x
        first = neighbours_within(normalize(sums), 1)[1][:, 0]
        links = csr_array((np.ones(count), (np.arange(count), first)), shape=(count, count))
        labels = connected_components(links, directed=False)[1].astype(np.int64)[labels]
        yield labels


RIVALS = {"radius": radius, "k-means": kmeans, "BIRCH": birch, "HDBSCAN": hdbscan, "FINCH": finch}
