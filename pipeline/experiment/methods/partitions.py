"""The index stage: the categories of some images, at each radius of a sweep or by another rule."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from pictier.pipeline.config.parts import named_under, takes_radii
from pictier.pipeline.datasets.order import insertion_order
from pictier.pipeline.experiment.methods.classifying import classify_queries
from pictier.pipeline.experiment.methods.paper_radii import paper_radii
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.runner import Output
from pictier.stages.arrays import Ids, Vectors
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
from pictier.stages.index.featureless import FEATURELESS_VERSION, tiers_apart
from pictier.stages.index.rules.applying import default_probes
from pictier.stages.index.rules.tiers import Tiers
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
        return [Cut(quantile=quantile) for quantile in AUTO_QUANTILES]
    radii = paper_radii(trial.category) if index.radii == "paper" else index.radii
    return [Cut(float(radius)) for radius in sorted(set(radii if isinstance(radii, list) else [radii]))]


def probes_of(trial: Trial) -> Probes:
    return trial.settings.index.probes or default_probes(trial.rule.instance)


def blend_of(trial: Trial) -> float:
    """The object level's weight in the categories of a rule without radii."""
    blends = trial.settings.index.blend and trial.object is not trial.category
    return blend_weight(len(trial.split.train)) if blends else 0.0


class TrialIndex:
    """Both levels over the images `rows`, inserted in that order."""

    def __init__(self, trial: Trial, rows: Ids) -> None:
        self.trial, self.rows = trial, rows
        self.searcher = TwoLevelSearch(*self.pair(rows), trial.engine.instance)

    def pair(self, rows: Ids) -> tuple[Vectors, Vectors]:
        trial = self.trial
        x_category = trial.vectors(trial.category)[rows]
        return x_category, x_category if trial.object is trial.category else trial.vectors(trial.object)[rows]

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
        queries = Queries(*self._test_vectors, found.ids[:, : self.trial.settings.index.k])
        return classify_queries(self.trial, self.rows, self.examples(categories), queries)

    @cached_property
    def _test_vectors(self) -> tuple[Vectors, Vectors]:
        return self.pair(self.trial.queries)

    def search(self, partitions: Sequence[Ids], queries: Ids, k: int) -> list[Found]:
        return self.searcher.search(partitions, *self.pair(queries), k, probes_of(self.trial))

    def search_test(self, partitions: Sequence[Ids], k: int) -> list[Found]:
        """For the trial's queries, in their order."""
        if (left_out := self.trial.left_out) is None:
            return self.search(partitions, self.trial.queries, k)
        by_row = self.rows.argsort()
        found = self.searcher.search(partitions, None, None, k, probes_of(self.trial), left_out[self.rows])
        return [Found(*(column[by_row] for column in each)) for each in found]


def training_index(trial: Trial) -> TrialIndex:
    train, settings = trial.split.train, trial.settings
    return TrialIndex(
        trial, train[insertion_order(trial.names(train), settings.index.order, settings.seed_of("order"))]
    )
