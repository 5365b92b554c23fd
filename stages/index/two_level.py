"""The two-level index: categories from class descriptors, and neighbours from object descriptors."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.index.checks import as_vectors
from pictier.stages.index.engine import Engine
from pictier.stages.index.engines import fresh
from pictier.stages.index.exact import ExactIndex
from pictier.stages.index.graph import GraphRule
from pictier.stages.index.levels import Found, Levels, as_pair
from pictier.stages.index.probes import Probes, check_probes
from pictier.stages.index.radius import RadiusRule

# Building a tree or a graph takes longer than scanning for this many queries.
_QUERIES_BEFORE_BUILDING = 64


class TwoLevelIndex(Estimator):
    """Groups images into categories, and searches inside a query's nearest categories.

    `radius` selects the two-level paper's rule, in row order. `rule` is any other, and `GraphRule()` if
    neither is given. `probes` is the rule's own default unless set. The vectors are kept, not copied.
    """

    version = 1

    labels_: Ids
    _levels: Levels | None = None
    _queries_to_scan = 0

    def __init__(
        self,
        radius: float | None = None,
        *,
        rule: Any = None,
        engine: Engine | str = "exact",
        probes: Probes | None = None,
    ) -> None:
        self.radius = radius
        self.rule = rule
        self.engine = engine
        self.probes = probes

    def check(self) -> None:
        if self.radius is not None and self.rule is not None:
            raise PictierError("Give a radius or a rule, not both.")
        if hasattr(rule := self._rule(), "check"):
            rule.check()
        fresh(self.engine).check()
        check_probes(self._probes())

    def fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Indexes N images by their class descriptors (N, D) and object descriptors (N, E)."""
        self.check()
        x_category, x_object = as_pair(x_category, x_object)
        return self._hold(x_category, x_object, self._rule().fit_predict(x_category, self.engine))

    def partial_fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Inserts more images. Those already in keep their ids and categories."""
        old = self._levels
        if old is None:
            # Callers that insert in batches often reuse their arrays.
            x_category, x_object = as_pair(x_category, x_object)
            copy = x_category.copy()
            return self.fit(copy, copy if x_object is x_category else x_object.copy())
        x_category, x_object = as_pair(x_category, x_object, old)
        same = x_object is x_category and old.x_object is old.x_category
        x_category = np.concatenate([old.x_category, x_category])
        x_object = x_category if same else np.concatenate([old.x_object, x_object])
        labels = self._rule().extend(x_category, self.labels_, self.engine)
        return self._hold(x_category, x_object, np.concatenate([self.labels_, labels]))

    def restore(self, x_category: Vectors, x_object: Vectors, labels: Ids) -> Self:
        """Adopts vectors that were indexed before, with their categories (N,), and reads none of them.

        The first few queries are scanned, whatever the engine, so that one search builds no tree or graph.
        """
        engine = fresh(self.engine)
        self._queries_to_scan = 0 if engine.l1 or isinstance(engine, ExactIndex) else _QUERIES_BEFORE_BUILDING
        return self._hold(x_category, x_object, labels)

    def _hold(self, x_category: Vectors, x_object: Vectors, labels: Ids) -> Self:
        levels = Levels(x_category, x_object, self.engine, trusted=True)
        if np.shape(labels) != (len(levels.x_category),):
            raise PictierError(f"Give one category for each of the {len(levels.x_category)} images.")
        self._levels, self.labels_ = levels, np.asarray(labels, np.int64)
        return self

    def find(self, q_category: Vectors | None, q_object: Vectors | None, k: int = 5) -> Found:
        """Neighbours, with each query's category. Without queries, leaves each stored image out in turn."""
        levels = self._fitted()
        self._queries_to_scan -= len(self.labels_ if q_category is None else as_vectors(q_category))
        if self._queries_to_scan > 0:
            levels = Levels(levels.x_category, levels.x_object, trusted=True)
        return levels.search([self.labels_], q_category, q_object, k, self._probes())[0]

    def search(self, q_category: Vectors, q_object: Vectors, k: int = 5) -> tuple[Array, Ids]:
        """Distances and ids (Q, k). Where the probed categories hold fewer than k, id -1 at infinity."""
        found = self.find(q_category, q_object, k)
        return found.distances, found.ids

    def statistics(self) -> dict[str, float]:
        return self._fitted().statistics()

    def get_state(self) -> dict[str, Array]:
        levels = self._fitted()
        return {"x_category": levels.x_category, "x_object": levels.x_object, "labels": self.labels_}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        return self.restore(state["x_category"], state["x_object"], state["labels"])

    def _fitted(self) -> Levels:
        if self._levels is None:
            raise PictierError("The index is empty. Call fit first.")
        return self._levels

    def _rule(self) -> Any:
        if self.radius is not None:
            return RadiusRule(self.radius)
        return GraphRule() if self.rule is None else self.rule

    def _probes(self) -> Probes:
        return self._rule().default_probes if self.probes is None else self.probes
