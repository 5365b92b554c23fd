"""The index and the classifier of a stored model, by name and arguments and never by import path.

Opening a collection reads these settings, so the parts are imported only when one is made.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    from pictier.pipeline.config.factories import Part
    from pictier.pipeline.config.registry import Group, Registry
    from pictier.pipeline.config.schema import Component, Settings
    from pictier.stages.index import TwoLevelClassifier
    from pictier.stages.index.probed_search import Probes
    from pictier.stages.index.two_level import Ranking
    from pictier.stages.protocols import Rule


@dataclass
class IndexSettings:
    """The defaults are what a collection of format 1 or 2 means by the keys that it lacks."""

    rule: str = "graph"
    rule_arguments: dict[str, Any] = field(default_factory=dict)
    engine: str = "exact"
    engine_arguments: dict[str, Any] = field(default_factory=dict)
    l1: bool = False  # whether distances are Manhattan, and not Euclidean
    blend: float = 0.0  # the object level's weight in the vectors that are clustered
    search: Ranking = "fused"
    probes: Probes | None = None
    k: int = 5
    classifier: str = "discriminant"
    classifier_arguments: dict[str, Any] = field(default_factory=dict)
    max_examples: int | None = 12_000

    @classmethod
    def of(cls, settings: Settings, rule: Part[Rule], blend: float) -> Self:
        from pictier.pipeline.config.factories import make_classifier, make_engine

        engine, classifier, index = make_engine(settings), make_classifier(settings), settings.index
        return cls(
            rule=rule.name,
            rule_arguments=rule.parameters,
            engine=engine.name,
            engine_arguments=engine.parameters,
            l1=engine.instance.l1,
            blend=blend,
            search=index.search,
            probes=index.probes,
            k=index.k,
            classifier=classifier.name,
            classifier_arguments=classifier.parameters,
            max_examples=settings.sample.classifier,
        )

    def make_rule(self, registry: Registry) -> Rule:
        from pictier.pipeline.config.factories import with_engine

        return with_engine(self._part("rule", registry), self._part("engine", registry).instance).instance

    def make_model(self, registry: Registry) -> TwoLevelClassifier:
        """Unfitted."""
        from pictier.stages.index import TwoLevelClassifier

        return TwoLevelClassifier(
            rule=self.make_rule(registry),
            engine=self._part("engine", registry).instance,
            probes=self.probes,
            ranking=self.search,
            blend=self.blend,
            k=self.k,
            classifier=self._part("classifier", registry).instance,
            max_examples=self.max_examples,
        )

    def _part(self, group: Group, registry: Registry) -> Part[Any]:
        from pictier.pipeline.config.factories import make_part

        name = getattr(self, group)
        section = group if group == "classifier" else f"index.{name}"
        return make_part(
            name, registry.class_named(group, name), getattr(self, f"{group}_arguments"), section
        )


def check_storable(settings: Settings, registry: Registry) -> None:
    """A stored model finds each part again by its name alone."""
    from pictier.pipeline.config.factories import class_of
    from pictier.pipeline.config.schema import Component
    from pictier.pipeline.model.precomputed import Precomputed

    parts: list[tuple[Group, Component]] = [
        ("descriptor", settings.category),
        ("descriptor", settings.object),
        ("rule", settings.rule),
        ("engine", settings.engine),
        ("classifier", settings.classifier),
    ]
    maps = (settings.category.semantic_map, settings.object.semantic_map)
    parts += [("semantic_map", each) for each in maps if isinstance(each, Component)]
    for section, component in parts:
        kind = class_of(component)
        if kind is Precomputed:
            raise PictierError(
                "A collection or a saved model can't use precomputed: it could not describe a new image."
            )
        is_ours = section == "descriptor" and registry.built_in_name(section, kind)
        if not is_ours and registry.class_named(section, component.name) is not kind:
            raise PictierError(f"{section}/{component.name}.yaml must name {kind.__name__} as its _target_.")
