"""How well categories agree with classes. Categories are numbered from 0, and may have gaps."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate.classification import labelled_pairs


class ClassRates(NamedTuple):
    """The result of `class_rates`.

    Attributes
    ----------
    cluster : ndarray of shape (n_classes,)
        Each class's matched cluster, or -1 if no cluster with any of its images is left for it.
    ar : ndarray of shape (n_classes,)
        Each class's accuracy rate.
    er : ndarray of shape (n_classes,)
        Each class's error rate.
    """

    cluster: Ids
    ar: Array
    er: Array


def clustering_scores(truth: Ids, categories: Ids) -> dict[str, float]:
    """Score how well categories agree with classes.

    Parameters
    ----------
    truth : array-like of shape (n_images,)
        The true classes as codes from 0. Images marked -1 count only in `largest_share`.
    categories : array-like of shape (n_images,)
        The categories, numbered from 0. An image marked -1 pairs with no other, and is a miss in `accuracy`.

    Returns
    -------
    dict of str to float
        The pair-counting F-measure `clustering_f`, the indices `ari`, `nmi` and `ami`, the `accuracy` of the
        best one-to-one matching, and `largest_share`, which is the largest category's share of all images.
        If no image has a label, only the last of these is given.

    Examples
    --------
    >>> from pictier.stages.evaluate import clustering_scores
    >>> scores = clustering_scores([0, 0, 1, 1], [1, 1, 0, 2])
    >>> scores["accuracy"], round(scores["ari"], 2)
    (0.75, 0.57)
    """
    categories = np.array(categories, np.int64)
    unclustered, first_single = categories < 0, categories.max() + 1
    largest = {"largest_share": float(np.bincount(categories[~unclustered]).max(initial=0) / len(categories))}
    categories[unclustered] = first_single + np.arange(unclustered.sum())
    truth, categories = labelled_pairs(truth, categories)
    if not len(truth):
        return largest
    class_sizes, category_sizes = np.bincount(truth), np.bincount(categories)
    # Only the table's cells that are not empty: there are never more of them than images.
    cells, counts = np.unique(truth * len(category_sizes) + categories, return_counts=True)
    classes, clusters = np.divmod(cells, len(category_sizes))
    matchable = counts * (clusters < first_single)
    matched = _match(classes, clusters, matchable)

    same = len(cells) == np.count_nonzero(class_sizes) == np.count_nonzero(category_sizes)
    entropies = _entropy(class_sizes) + _entropy(category_sizes)
    mutual, by_chance = entropies - _entropy(counts), _expected_information(class_sizes, category_sizes)
    # Each denominator is 0 only where the two partitions are the same.
    return {
        "clustering_f": _ratio(2 * _pairs(counts), _pairs(class_sizes) + _pairs(category_sizes)),
        "ari": adjusted_rand_index(truth, categories),
        "nmi": min(1.0, _ratio(2 * max(0.0, mutual), entropies)),
        "ami": 1.0 if same else (mutual - by_chance) / (entropies / 2 - by_chance),
        "accuracy": float(matchable[matched].sum() / len(truth)),
        **largest,
    }


def adjusted_rand_index(a: Ids, b: Ids, trivial: float = 1.0) -> float:
    """Of two partitions. It is `trivial` where both are one category, or both only singletons."""
    # Python integers, as a product of two pair counts passes 64 bits from about 80,000 images.
    in_a, in_b, every = _pairs(np.bincount(a)), _pairs(np.bincount(b)), len(a) * (len(a) - 1) // 2
    in_both = _pairs(np.unique(a * (b.max() + 1) + b, return_counts=True)[1])
    room = (in_a + in_b) * every - 2 * in_a * in_b
    return 2 * (in_both * every - in_a * in_b) / room if room else trivial


def cluster_table(truth: Ids, categories: Ids) -> Array:
    """Count the images of each class in each cluster.

    Parameters
    ----------
    truth : array-like of shape (n_images,)
        The true classes as codes from 0. Images marked -1 are left out.
    categories : array-like of shape (n_images,)
        The clusters, numbered from 0. Images marked -1 are left out.

    Returns
    -------
    ndarray of shape (n_clusters, n_classes)
        The counts.

    Examples
    --------
    >>> from pictier.stages.evaluate import cluster_table
    >>> cluster_table([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 0],
           [1, 2]])
    """
    table = np.zeros((np.max(categories, initial=-1) + 1, np.max(truth, initial=-1) + 1), np.int64)
    truth, categories = labelled_pairs(truth, categories)
    np.add.at(table, (categories[categories >= 0], truth[categories >= 0]), 1)
    return table


def class_rates(table: Array, unclustered: Array | int = 0) -> ClassRates:
    """Compute the edge-VLAD paper's accuracy rate (AR) and error rate (ER) of each class.

    Classes and clusters are first matched one to one. For a class of I images, of which m lie in its cluster
    of M images, AR is m / M, and ER is the mean of (M − m) / M and (I − m) / I. A class with no cluster has
    AR 0 and ER 1.

    Parameters
    ----------
    table : array-like of shape (n_clusters, n_classes)
        The counts from `cluster_table`.
    unclustered : ndarray of shape (n_classes,) or int
        How many images of each class are in no cluster.

    Returns
    -------
    ClassRates
        Each class's cluster and its two rates.

    Examples
    --------
    >>> from pictier.stages.evaluate import class_rates
    >>> class_rates([[4, 0], [1, 3]]).ar
    array([1.  , 0.75])
    """
    table = np.asarray(table, np.int64)
    rates = ClassRates(np.full(table.shape[1], -1), np.zeros(table.shape[1]), np.ones(table.shape[1]))
    if not table.any():
        return rates
    classes, clusters = np.nonzero(table.T)
    matched = _match(classes, clusters, table[clusters, classes])
    classes, clusters = classes[matched], clusters[matched]
    found, class_sizes = table[clusters, classes], table.sum(axis=0) + unclustered
    rates.cluster[classes] = clusters
    rates.ar[classes] = found / table.sum(axis=1)[clusters]
    rates.er[classes] = 1 - (rates.ar[classes] + found / class_sizes[classes]) / 2
    return rates


def _match(classes: Ids, clusters: Ids, counts: Array) -> Array:
    """Which cells of a sparse table pair classes and clusters one to one, for the most images."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # The solver must match every class, so each gets a spare cluster of its own, worth no image.
    # It also takes a weight of 0 for no edge, so every weight is raised by 1.
    spare = np.arange(classes.max() + 1)
    rows = np.concatenate([classes, spare]).astype(np.int32)
    columns = np.concatenate([clusters, clusters.max() + 1 + spare]).astype(np.int32)
    weights = np.concatenate([counts + 1.0, np.ones(len(spare))])
    _, partner = min_weight_full_bipartite_matching(csr_array((weights, (rows, columns))), maximize=True)
    return partner[classes] == clusters


def _expected_information(class_sizes: Array, category_sizes: Array) -> float:
    """The mean mutual information of random partitions with these sizes (Vinh, Epps and Bailey, 2010)."""
    from scipy.special import gammaln

    n = int(class_sizes.sum())
    log_factorial = gammaln(np.arange(n + 1) + 1)
    sizes, repeats = np.unique(category_sizes[category_sizes > 0], return_counts=True)
    total = 0.0
    for a, times in zip(*np.unique(class_sizes[class_sizes > 0], return_counts=True), strict=True):
        # Every count that a cell of this class can hold, for each size of category.
        least = np.maximum(1, a + sizes - n)
        spans = np.minimum(a, sizes) - least + 1
        b, cell = (
            np.repeat(sizes, spans),
            np.arange(spans.sum()) + np.repeat(least + spans - spans.cumsum(), spans),
        )
        margins = log_factorial[[a, n - a]].sum() + log_factorial[b] + log_factorial[n - b] - log_factorial[n]
        chances = np.exp(margins - log_factorial[[cell, a - cell, b - cell, n - a - b + cell]].sum(axis=0))
        total += times * (np.repeat(repeats, spans) * chances * cell / n * np.log(n * cell / (a * b))).sum()
    return float(total)


def _pairs(sizes: Array) -> int:
    return int((sizes * (sizes - 1) // 2).sum())


def _entropy(sizes: Array) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 1.0
