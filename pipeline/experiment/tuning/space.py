"""The settings that a search may try, and those of one point among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optuna import Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from pictier.pipeline.config.factories import make_descriptor, takes_radii
from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.overrides import as_addition, composed, literal
from pictier.pipeline.config.schema import Settings
from pictier.stages.errors import PictierError
from pictier.stages.protocols import DescriptorTraits

Point = dict[str, Any]

# Each short name's key, then other keys by which a command fixes it. A name comes after those that it needs.
_KEYS = {
    "category": ["descriptor@category"],
    "object": ["descriptor@object"],
    "rule": ["index.rule"],
    "classifier": ["classifier"],
    "lsa_k": ["lsa.k", "lsa.category.k", "lsa.object.k"],
    "lsa_n": ["lsa.n", "lsa.category.n", "lsa.object.n"],
    "quantile": ["index.quantiles", "index.radii"],
}
NAMED = tuple(name for name in _KEYS if name != "classifier")  # a row's name gives these
_PARTS = ("category", "object", "rule")


@dataclass(frozen=True)
class Dimension:
    """A list of numbers is searched by position, so that neighbours tell of each other."""

    name: str
    distribution: BaseDistribution
    ordered: Sequence[Any] = ()

    @classmethod
    def parse(cls, name: str, given: Any) -> "Dimension":
        try:
            if isinstance(given, dict):
                whole = all(type(given.get(end)) is int for end in ("low", "high"))
                return cls(name, (IntDistribution if whole else FloatDistribution)(**given))
            values = list(dict.fromkeys(given if isinstance(given, list) else [given]))
            if all(value is None or type(value) in (int, float) for value in values):
                ordered = sorted(values, key=lambda value: (value is None, value))
                return cls(name, IntDistribution(0, len(values) - 1), ordered)
            return cls(name, CategoricalDistribution(values))
        except (TypeError, ValueError) as error:
            raise PictierError(
                f"tune.space.{name}={given} is not valid: give a list, or low, high and perhaps log."
            ) from error

    @property
    def examples(self) -> list[Any]:
        """Every name, or the ends of the numbers."""
        own = self.distribution
        if isinstance(own, CategoricalDistribution):
            return list(own.choices)
        return [self.ordered[0], self.ordered[-1]] if self.ordered else [own.low, own.high]

    def suggest(self, trial: Trial) -> Any:
        own = self.distribution
        if isinstance(own, CategoricalDistribution):
            return trial.suggest_categorical(self.name, own.choices)
        draw = trial.suggest_int if isinstance(own, IntDistribution) else trial.suggest_float
        value = draw(self.name, own.low, own.high, step=own.step, log=own.log)
        return self.ordered[value] if self.ordered else value if type(value) is int else float(f"{value:.4g}")


class Space:
    def __init__(self, overrides: Sequence[str], settings: Settings) -> None:
        """`settings` are those of the `overrides`, which hold the search's own."""
        assert settings.tune
        given = dict(_flattened(settings.tune.space))
        if "index.radii" in settings.user_set or "index.quantiles" in settings.user_set:
            given.pop("rule", None)
        names = [name for name in _KEYS if name in given] + [name for name in given if name not in _KEYS]
        self.dimensions = [
            Dimension.parse(name, given[name])
            for name in names
            if not set(_KEYS.get(name, [name])) & set(settings.user_set)
        ]
        if not self.dimensions:
            raise PictierError("tune.space has no setting left to search.")
        self._overrides = list(overrides)
        self._of_parts: dict[str, Settings] = {}

    def suggest(self, trial: Trial) -> Point:
        point: Point = {}
        for dimension in self.dimensions:
            if self._bears_on(dimension.name, point):
                point[dimension.name] = dimension.suggest(trial)
        return point

    def examples(self) -> list[Settings]:
        """Enough of the space to show a mistake in it before any work."""
        first = {each.name: each.examples[0] for each in self.dimensions}
        points = [first | {each.name: value} for each in self.dimensions for value in each.examples]
        points = [{name: point[name] for name in point if self._bears_on(name, point)} for point in points]
        return [self.settings(point) for point in {repr(point): point for point in points}.values()]

    def settings(self, point: Point) -> Settings:
        """A size that the data can't support shrinks, as a default does."""
        overrides = [*self._overrides, *_overrides_of(point)]
        if "lsa_k" in point:
            summable = self._summable_levels(point)
            overrides += [f"lsa.{level}.k=null" for level in LEVELS if level not in summable]
        return composed(overrides).model_copy(update={"tune": None})

    def _bears_on(self, name: str, point: Point) -> bool:
        if name == "quantile":
            return takes_radii(self._parts(point))
        if name == "lsa_k":
            return bool(self._summable_levels(point))
        if name == "lsa_n":
            lsa = self._parts(point).lsa
            return bool(
                self._summable_levels(point) and (point.get("lsa_k") or lsa.category.k or lsa.object.k)
            )
        return True

    def _summable_levels(self, point: Point) -> list[str]:
        settings = self._parts(point)
        return [
            level
            for level in LEVELS
            if DescriptorTraits.of(make_descriptor(settings, level).instance).summable
            and getattr(settings, level).semantic_map is None  # a map that was picked stays as it is
        ]

    def _parts(self, point: Point) -> Settings:
        """With the point's descriptors and rule, which decide what else there is to choose."""
        parts = {name: point[name] for name in _PARTS if name in point}
        if repr(parts) not in self._of_parts:
            self._of_parts[repr(parts)] = composed([*self._overrides, *_overrides_of(parts)])
        return self._of_parts[repr(parts)]


def _overrides_of(point: Point) -> Iterator[str]:
    for name, value in point.items():
        key = _KEYS[name][0] if name in _KEYS else name
        yield as_addition(f"{key}={literal([value] if name == 'quantile' else value)}")


def _flattened(space: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """On the command line, `+tune.space.index.k=[1,5]` nests."""
    for name, value in space.items():
        if isinstance(value, dict) and not {"low", "high"} & value.keys():
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
