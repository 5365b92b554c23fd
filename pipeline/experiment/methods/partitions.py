"""The index stage: the categories of some images, at each radius of a sweep or by another rule."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pictier.pipeline.config.factories import named_under, takes_radii
from pictier.pipeline.datasets.shuffling import insertion_order
from pictier.pipeline.experiment.methods.classifying import classify_queries
from pictier.pipeline.experiment.methods.flat_search import (
    FlatSearch,
    Sides,
    flat_search,
    hidden_from_validation,
    least_ms,
    places_in,
    timed_batch,
)
from pictier.pipeline.experiment.methods.paper_radii import paper_radii
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.memory import make_room
from pictier.pipeline.runtime.runner import Output
from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index import (
    AUTO_QUANTILES,
    Found,
    Links,
    RadiusRule,
    TwoLevelSearch,
    categories_at,
    find_links,
    radius_at,
)
from pictier.stages.index.blending import blend_weight, blended
from pictier.stages.index.category_level import Probes
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.featureless import FEATURELESS_VERSION, tiers_apart
from pictier.stages.index.object_level import Partition
from pictier.stages.index.rules.apply_rule import default_probes
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.index.search import as_pair
from pictier.stages.protocols import Examples, Queries, Verdicts


class Cut(NamedTuple):
    """Where the links are cut: at a radius, or a quantile of their lengths. Other rules have neither."""

    radius: float | None = None
    quantile: float | None = None

    def name(self, rule: str) -> str:
        return f"q={self.quantile}" if self.quantile else f"r={self.radius:g}" if self.radius else rule


def cuts_of(trial: Trial) -> list[Cut]:
    index = trial.settings.index
    if not takes_radii(trial.settings):
        return [Cut()]
    if index.radii == "auto":
        return [Cut(quantile=quantile) for quantile in sorted(set(index.quantiles or AUTO_QUANTILES))]
    radii = paper_radii(trial.category) if index.radii == "paper" else index.radii
    return [Cut(float(radius)) for radius in sorted(set(radii if isinstance(radii, list) else [radii]))]


def probes_of(trial: Trial) -> Probes:
    return trial.settings.index.probes or default_probes(trial.rule.instance)


def blend_of(trial: Trial) -> float:
    """The object level's weight in the categories of a rule without radii."""
    blends = trial.settings.index.blend and trial.object is not trial.category
    return blend_weight(len(trial.split.train)) if blends else 0.0


class TrialIndex:
    """Both levels over the trial's training images, in the order of their insertion."""

    def __init__(self, trial: Trial) -> None:
        train, order, seed = trial.split.train, trial.settings.index.order, trial.settings.seed_of("order")
        self.trial = trial
        self.rows: Ids = trial.data.recent.get(
            ["insertion", train, order, seed],
            lambda: train[insertion_order(trial.data.names(train), order, seed)],
        )
        # Before the index has copies of the vectors, as these searches make their own.
        self._flat = {
            level: flat_search(trial, Sides.of_level(trial, level), level)
            for level in dict.fromkeys((trial.category, trial.object))
            if level is trial.object or trial.engine.instance.is_exact
        }
        self.searcher = TwoLevelSearch(*self.pair(self.rows), trial.engine.instance)

    @property
    def flat_distances(self) -> Array:
        return self._flat[self.trial.object].of_queries.distances

    def pair(self, rows: Ids) -> tuple[Vectors, Vectors]:
        trial = self.trial
        x_category = trial.vectors(trial.category)[rows]
        make_room(x_category)
        x_object = x_category if trial.object is trial.category else trial.vectors(trial.object)[rows]
        make_room(x_object)
        return x_category, x_object

    @cached_property
    def built(self) -> Output:
        """The links, which serve every radius, or any other rule's tiers."""
        trial, x = self.trial, self.searcher.x_category
        if takes_radii(trial.settings):
            inputs = ["links", RadiusRule.version, trial.engine.identity(), x]
            return trial.runner.once("index", inputs, lambda: find_links(x, trial.engine.instance)._asdict())
        weight = blend_of(trial)
        category, objects = (
            trial.described(level) for level in (trial.category, trial.object if weight else trial.category)
        )
        x = blended(category.vectors[self.rows], objects.vectors[self.rows], weight)
        featureless = category.featureless.union(objects.featureless).take(self.rows)
        with named_under("index"):
            inputs = [trial.rule.identity(), trial.engine.identity(), FEATURELESS_VERSION, x, featureless]
            return trial.runner.once(
                "index", ["tiers", inputs], lambda: tiers_apart(trial.rule.instance, x, featureless)._asdict()
            )

    @property
    def links(self) -> Links:
        return Links(**self.built.arrays)

    def radius(self, cut: Cut) -> float | None:
        return radius_at(self.links, cut.quantile) if cut.quantile else cut.radius

    def tiers(self, radius: float | None) -> Tiers:
        if radius is not None:
            return Tiers.single(categories_at(self.links, radius))
        return Tiers(self.built.arrays["categories"], int(self.built.arrays["default"]))

    def categories(self, radius: float | None) -> Ids:
        return self.tiers(radius).labels

    def examples(self, categories: Ids) -> Examples:
        labels = self.trial.data.labels[self.rows]
        return Examples(self.searcher.x_category, self.searcher.x_object, categories, labels)

    def classify_test(self, categories: Ids, found: Found) -> Verdicts:
        queries = Queries(*self.test_vectors, found.ids[:, : self.trial.settings.index.k])
        return classify_queries(self.trial, self.rows, self.examples(categories), queries)

    @cached_property
    def test_vectors(self) -> tuple[Vectors, Vectors]:
        return as_pair(*self.pair(self.trial.queries))

    def ms_per_query(self, partitions: Sequence[Partition]) -> list[float]:
        """The category level takes as long in any partition, so it is timed once."""
        batch, probes = timed_batch(len(self.trial.queries)), probes_of(self.trial)
        x_category, x_object = (x[batch] for x in self.test_vectors)
        first_half = partial(self.searcher.nearest_category_vectors, x_category, probes)
        search = partial(self.searcher.search, k=self.trial.depth, probes=probes, known=(first_half(), None))
        shared = least_ms(first_half)
        return [
            (shared + least_ms(partial(search, [each], x_category, x_object))) / len(x_object)
            for each in partitions
        ]

    def search_test(self, partitions: Sequence[Ids | Partition], k: int) -> list[Found]:
        """For the trial's queries, in their order."""
        search = partial(self.searcher.search, partitions, k=k, probes=probes_of(self.trial))
        if (left_out := self.trial.left_out) is None:
            return search(*self.test_vectors, known=self._known(lambda flat: flat.of_queries))
        places, by_row = places_in(self.trial.queries, self.rows), self.rows.argsort()
        known = self._known(lambda flat: Neighbours(*(each[places] for each in flat.of_queries)))
        found = search(None, None, groups=left_out[self.rows], known=known)
        return [Found(*(column[by_row] for column in each)) for each in found]

    def classify_validation(self, partitions: Sequence[Partition]) -> list[Verdicts]:
        """In each partition, with the validation images and their copies taken out of it."""
        trial, classifier = self.trial, self.trial.classifier.instance
        hidden, vectors = hidden_from_validation(trial, self.rows), self.pair(trial.split.validation)
        known = self._known(lambda flat: flat.of_validation)
        searches = self.searcher.search(
            partitions, *vectors, trial.settings.index.k, probes_of(trial), hidden=hidden, known=known
        )
        # A classifier that does not learn sees only the neighbours, so it needs no copy of the others.
        kept = ~hidden if classifier.learns else slice(None)
        examples, places = self.examples(partitions[0].labels).take(kept), np.full(len(hidden) + 1, -1)
        places[:-1][kept] = np.arange(len(examples.labels))
        return [
            classifier.classify(
                examples._replace(categories=partition.labels[kept]),
                Queries(*vectors, places[found.ids]),
            )
            for partition, found in zip(partitions, searches, strict=True)
        ]

    def _known(
        self, lists: Callable[[FlatSearch], Neighbours]
    ) -> tuple[Neighbours | None, Neighbours | None]:
        """Flat search's neighbours at each level, under the index's ids."""
        trial = self.trial
        if not trial.engine.instance.is_exact:
            return None, None
        ids = places_in(self.rows, trial.flat_order)
        known = {level: lists(flat).renumbered(ids) for level, flat in self._flat.items()}
        return known[trial.category], known[trial.object]
