"""The two-level paper's rule: join the nearest earlier image's category if it is nearer than the radius."""

from numbers import Real

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.self_search import Links, find_links
from pictier.stages.index.rules.base import IncrementalRule

# Dense near the top, where a few long links decide between many categories and one.
AUTO_QUANTILES = (0.25, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)


def radius_at(links: Links, quantile: float) -> float:
    """A quantile of the links' lengths. Copies are left out, so it is above 0; with only copies it is 1."""
    lengths = links.lengths[(links.lengths > 0) & (links.parents >= 0)]
    return float(np.quantile(lengths.astype(np.float64), quantile)) if len(lengths) else 1.0


def categories_at(links: Links, radius: float) -> Ids:
    """What is left joined once links of `radius` or longer are cut, numbered by first appearance."""
    return _follow(links, radius, np.empty(0, np.int64))


def _follow(links: Links, radius: float, labels: Ids) -> Ids:
    """The categories of the linked rows, which come after rows with these labels."""
    old = len(labels)
    # In float64, or NumPy would round the radius.
    joins = links.lengths.astype(np.float64) < radius
    roots = np.arange(old + len(joins))
    roots[old:][joins] = links.parents[joins]
    while not np.array_equal(further := roots[roots], roots):
        roots = further
    numbers = np.concatenate([labels, labels.max(initial=-1) + np.cumsum(~joins)])
    return numbers[roots[old:]]


class RadiusRule(IncrementalRule):
    """The two-level paper's rule for forming categories.

    A vector joins the category of its nearest earlier vector if that is nearer than the radius, and
    otherwise starts a new category. The order of the rows matters, so shuffle any that are sorted by class.

    Parameters
    ----------
    radius : float
        The distance at which a vector starts a new category.
    engine : Engine, optional
        Finds the nearest vectors. The default is `ExactIndex()`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The category of each fitted vector, numbered by first appearance.

    Examples
    --------
    >>> from pictier.stages.index import RadiusRule
    >>> RadiusRule(radius=2).fit_predict([[0], [1], [9], [2], [8]])
    array([0, 0, 1, 0, 1])
    """

    version = 1
    default_probes = 1

    def __init__(self, radius: float = 1.0, engine: Engine | None = None) -> None:
        self.radius = radius
        self.engine = engine

    def check(self) -> None:
        if not (isinstance(self.radius, Real) and self.radius >= 0):
            raise PictierError(f"radius must be a number, 0 or more, not {self.radius!r}.")

    def extend(self, x: Vectors, labels: Ids) -> Ids:
        self.check()
        return _follow(find_links(x, self.engine, len(labels)), self.radius, np.asarray(labels, np.int64))
