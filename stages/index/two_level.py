"""The two-level index: categories from category vectors, and neighbours from object vectors."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.index.category_level import Probes, check_probes
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.exact.exact_index import engine_like
from pictier.stages.index.rules.apply_rule import default_probes, find_tiers, later_categories
from pictier.stages.index.rules.graph.graph_rule import GraphRule
from pictier.stages.index.rules.radius import RadiusRule
from pictier.stages.index.search import Found, TwoLevelSearch, as_pair
from pictier.stages.protocols import Checked, Rule


class TwoLevelIndex(Estimator):
    """Groups images into categories, and searches inside a query's nearest categories.

    `radius` selects the two-level paper's rule, in row order. `rule` is any other, and `GraphRule()` if
    neither is given. `engine` searches both levels, exactly by default.
    `probes` is the rule's own default unless set. The vectors are kept, not copied.
    """

    version = 1

    labels_: Ids
    _search: TwoLevelSearch | None = None

    def __init__(
        self,
        radius: float | None = None,
        *,
        rule: Rule | None = None,
        engine: Engine | None = None,
        probes: Probes | None = None,
    ) -> None:
        self.radius = radius
        self.rule = rule
        self.engine = engine
        self.probes = probes

    def check(self) -> None:
        if self.radius is not None and self.rule is not None:
            raise PictierError("Give a radius or a rule, not both.")
        if isinstance(rule := self._rule(), Checked):
            rule.check()
        engine_like(self.engine).check()
        check_probes(self._probes())

    def fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Indexes N images by their category vectors (N, D) and object vectors (N, E)."""
        self.check()
        x_category, x_object = as_pair(x_category, x_object)
        return self._hold(x_category, x_object, find_tiers(self._rule(), x_category).labels)

    def partial_fit(self, x_category: Vectors, x_object: Vectors) -> Self:
        """Inserts more images. Those already in keep their ids and categories."""
        old = self._search
        if old is None:
            # Callers that insert in batches often reuse their arrays.
            x_category, x_object = as_pair(x_category, x_object)
            copy = x_category.copy()
            return self.fit(copy, copy if x_object is x_category else x_object.copy())
        x_category, x_object = as_pair(x_category, x_object, old)
        same = x_object is x_category and old.x_object is old.x_category
        x_category = np.concatenate([old.x_category, x_category])
        x_object = x_category if same else np.concatenate([old.x_object, x_object])
        labels = later_categories(self._rule(), x_category, self.labels_)
        return self._hold(x_category, x_object, np.concatenate([self.labels_, labels]))

    def _hold(self, x_category: Vectors, x_object: Vectors, labels: Ids) -> Self:
        search = TwoLevelSearch(x_category, x_object, self.engine, trusted=True)
        if np.shape(labels) != (len(search.x_category),):
            raise PictierError(f"Give one category for each of the {len(search.x_category)} images.")
        self._search, self.labels_ = search, np.asarray(labels, np.int64)
        return self

    def find(self, q_category: Vectors | None, q_object: Vectors | None, k: int = 5) -> Found:
        """Neighbours, with each query's category. Without queries, leaves each stored image out in turn."""
        return self._fitted().search([self.labels_], q_category, q_object, k, self._probes())[0]

    def search(self, q_category: Vectors, q_object: Vectors, k: int = 5) -> tuple[Array, Ids]:
        """Distances and ids (Q, k). Where the probed categories hold fewer than k, id -1 at infinity."""
        found = self.find(q_category, q_object, k)
        return found.distances, found.ids

    def statistics(self) -> dict[str, float]:
        return self._fitted().statistics()

    def get_state(self) -> dict[str, Array]:
        search = self._fitted()
        return {"x_category": search.x_category, "x_object": search.x_object, "labels": self.labels_}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        return self._hold(state["x_category"], state["x_object"], state["labels"])

    def _fitted(self) -> TwoLevelSearch:
        if self._search is None:
            raise PictierError("The index is empty. Call fit first.")
        return self._search

    def _rule(self) -> Rule:
        if self.radius is not None:
            return RadiusRule(self.radius, self.engine)
        return GraphRule(engine=self.engine) if self.rule is None else self.rule

    def _probes(self) -> Probes:
        return default_probes(self._rule()) if self.probes is None else self.probes
