"""Categories as communities of the nearest-neighbour graph."""

import numpy as np

from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import SettingTooLarge
from pictier.stages.estimator import Estimator
from pictier.stages.index.engine import Engine
from pictier.stages.index.engines import fresh
from pictier.stages.index.graph_leiden import compact, leiden, undirected
from pictier.stages.index.links import neighbours_within

AUTO_PROBE_NEIGHBOURS = 10


class GraphRule(Estimator):
    version = 1
    default_probes = "auto"

    def __init__(
        self, granularity: float = 1.0, categories: int | None = None, neighbours: int = 15, seed: int = 0
    ) -> None:
        self.granularity = granularity
        self.categories = categories
        self.neighbours = neighbours
        self.seed = seed

    def check(self) -> None:
        """Refuses bad parameters."""

    def fit_predict(self, x: Vectors, engine: Engine | str = "exact") -> Ids:
        if self.categories and self.categories > len(x):
            raise SettingTooLarge("categories", self.categories, len(x), "there are too few images")
        if len(x) < 2:
            return np.zeros(len(x), np.int64)
        _, ids = neighbours_within(x, min(self.neighbours, len(x) - 1), engine)
        graph = undirected(len(x), np.repeat(np.arange(len(x)), ids.shape[1]), ids.ravel(), np.ones(ids.size))
        labels = leiden(graph, 0.4 * self.granularity, np.random.default_rng(self.seed))
        return compact(labels)

    def extend(self, x: Vectors, labels: Ids, engine: Engine | str = "exact") -> Ids:
        if not len(labels):
            return self.fit_predict(x, engine)
        return labels[fresh(engine).add(x[: len(labels)]).search(x[len(labels) :], 1)[1][:, 0]]
