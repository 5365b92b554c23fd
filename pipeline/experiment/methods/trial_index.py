"""The index stage: the categories of some images, at each radius of a sweep or by another rule."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pictier.pipeline.config.factories import named_under, takes_radii
from pictier.pipeline.datasets.shuffling import insertion_order
from pictier.pipeline.experiment.methods.classification import Classified, classify_test, classify_validation
from pictier.pipeline.experiment.methods.flat_search import (
    FlatSearch,
    FlatVectors,
    flat_search,
    hidden_from_validation,
    least_ms,
    places_in,
    timed_batch,
)
from pictier.pipeline.experiment.methods.paper_radii import paper_radii
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.model.extractor import previews_of
from pictier.pipeline.runtime.runner import Output
from pictier.stages.arrays import Ids
from pictier.stages.explore.lookalikes import plainly_differ
from pictier.stages.index import (
    AUTO_QUANTILES,
    Links,
    RadiusRule,
    SearchResult,
    TwoLevelIndex,
    categories_at,
    find_links,
    radius_at,
)
from pictier.stages.index.category_metric import CategoryMetric
from pictier.stages.index.embeddings import FEATURELESS_VERSION, Embeddings, Pair
from pictier.stages.index.engines.top_k import Neighbours
from pictier.stages.index.probed_search import Partition, Probes
from pictier.stages.index.rules.apply_rule import default_probes
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Predictions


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


def probes_of(trial: Trial) -> Probes | None:
    index = trial.settings.index
    return index.probes or default_probes(trial.rule.instance) if index.search == "probed" else None


class TrialIndex:
    """The index of the trial's training images, in the order of their insertion. Its cuts share it."""

    def __init__(self, trial: Trial) -> None:
        train, order, seed = trial.split.train, trial.settings.index.order, trial.settings.seed_of("order")
        self.trial = trial
        self.rows: Ids = trial.data.recent.get(
            ["insertion", train, order, seed],
            lambda: train[insertion_order(trial.data.names(train), order, seed)],
        )

    @cached_property
    def index(self) -> TwoLevelIndex:
        return self.trial.model().make_index().adopt(self.trial.embeddings(self.rows))

    @property
    def vectors_as_searched(self) -> Pair:
        return self.index.comparable(self.index.embeddings_)[0]

    @cached_property
    def flat_searches(self) -> tuple[FlatSearch | None, FlatSearch]:
        """At each level; but at the category level only if it spares the index some searching."""
        trial = self.trial
        of_objects = flat_search(trial, FlatVectors.of_level(trial, trial.object), trial.object)
        masks = [trial.described(level).featureless.mask for level in (trial.category, trial.object)]
        if not (trial.engine.instance.is_exact and probes_of(trial) and (masks[0] == masks[1]).all()):
            return None, of_objects
        if trial.category is trial.object:
            return of_objects, of_objects
        return flat_search(trial, FlatVectors.of_level(trial, trial.category), trial.category), of_objects

    @cached_property
    def built(self) -> Output:
        """The links, which serve every radius, or any other rule's tiers."""
        trial, images = self.trial, self.index.embeddings_
        if takes_radii(trial.settings):
            x = self.vectors_as_searched[0]
            inputs = ["links", RadiusRule.version, trial.engine.identity(), x]
            return trial.runner.once("index", inputs, lambda: find_links(x, trial.engine.instance)._asdict())
        # Identical files are grouped as one picture, as in a collection.
        _, firsts, pictures = np.unique(trial.pictures[self.rows], return_index=True, return_inverse=True)
        distinct = np.sort(firsts)

        def previews(places: Ids) -> list[bytes]:
            some = trial.images.take(self.rows[distinct[places]])
            return previews_of(trial.runner, some, trial.category.describer)

        def group() -> dict[str, object]:
            own = images if len(distinct) == images.size else images.take(distinct)
            tiers = self.index.group(own, partial(plainly_differ, previews) if has_pixels else None)
            metric = self.index.learn_metric(own, tiers)
            found = tiers.take(np.searchsorted(distinct, firsts[pictures]))._asdict()
            return found | (metric.get_state() if metric else {})

        has_pixels = trial.category.describer.sees_pixels
        seen = images.by_level if self.index.blend or self.index.learns_metric else images.pair[:1]
        inputs = [
            trial.rule.identity(),
            trial.engine.identity(),
            FEATURELESS_VERSION,
            [self.index.blend, self.index.learns_metric, has_pixels, TwoLevelIndex.version],
            seen,
            images.featureless,
        ]
        with named_under("index"):
            return trial.runner.once("index", ["tiers", inputs, distinct], group)

    @property
    def links(self) -> Links:
        return Links(**self.built.arrays)

    def radius(self, cut: Cut) -> float | None:
        return radius_at(self.links, cut.quantile) if cut.quantile else cut.radius

    def tiers(self, radius: float | None) -> Tiers:
        if radius is not None:
            return Tiers.single(categories_at(self.links, radius))
        return Tiers(self.built.arrays["categories"], int(self.built.arrays["default"]))

    @cached_property
    def metric(self) -> CategoryMetric | None:
        return CategoryMetric.from_state(self.built.arrays)

    def grouped(self, partition: Partition) -> TwoLevelIndex:
        """The index at one cut."""
        tiers = Tiers.single(partition.labels) if takes_radii(self.trial.settings) else self.tiers(None)
        return self.index.with_tiers(tiers, self.metric)

    @cached_property
    def searched(self) -> TwoLevelIndex:
        """For searches that name their own partitions."""
        return self.index.with_tiers(self.index.tiers_, self.metric)

    def categories(self, radius: float | None) -> Ids:
        return self.tiers(radius).labels

    @cached_property
    def test_images(self) -> Embeddings:
        return self.trial.embeddings(self.trial.queries)

    def ms_per_query(self, partitions: Sequence[Partition]) -> list[float]:
        """The category level takes as long in any partition, so it is timed once."""
        batch = self.test_images.take(timed_batch(len(self.trial.queries)))
        first_half = partial(self.index.probe, batch)
        search = partial(
            self.searched.search_each, queries=batch, k=self.trial.depth, known=(first_half(), None)
        )
        shared = least_ms(first_half)
        return [(shared + least_ms(partial(search, [each]))) / batch.size for each in partitions]

    def search_test(self, partitions: Sequence[Partition], k: int) -> list[SearchResult]:
        """For the trial's queries, in their order."""
        search = partial(self.searched.search_each, partitions, k=k)
        if (left_out := self.trial.left_out) is None:
            return search(self.test_images, known=self._known(lambda flat: flat.of_queries))
        places, by_row = places_in(self.trial.queries, self.rows), self.rows.argsort()
        known = self._known(lambda flat: Neighbours(*(each[places] for each in flat.of_queries)))
        return [each.take(by_row) for each in search(None, groups=left_out[self.rows], known=known)]

    def classify_test(self, partition: Partition, found: SearchResult) -> Classified:
        index = self.grouped(partition)
        return classify_test(self.trial, index, self.rows, self.test_images, found.ids)

    def classify_validation(self, partitions: Sequence[Partition]) -> list[Predictions]:
        """In each partition, with the validation images and their copies taken out of it."""
        trial = self.trial
        hidden, queries = hidden_from_validation(trial, self.rows), trial.embeddings(trial.split.validation)
        known = self._known(lambda flat: flat.of_validation)
        searches = self.searched.search_each(
            partitions, queries, trial.settings.index.k, hidden=hidden, known=known
        )
        indexes = (self.grouped(partition) for partition in partitions)
        return [
            classify_validation(trial, index, self.rows, queries, found.ids)
            for index, found in zip(indexes, searches, strict=True)
        ]

    def _known(
        self, lists: Callable[[FlatSearch], Neighbours]
    ) -> tuple[Neighbours | None, Neighbours | None]:
        """Flat search's neighbours at each level, under the index's ids."""
        of_categories, of_objects = self.flat_searches
        if of_categories is None:
            return None, None
        ids = places_in(self.rows, self.trial.flat_order)
        known = lists(of_objects).renumbered(ids)
        return known if of_categories is of_objects else lists(of_categories).renumbered(ids), known
