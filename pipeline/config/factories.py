"""Makes descriptors, rules, engines, classifiers and data sets from their settings, ours as users'."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pictier.pipeline.config.cache_keys import identity_of
from pictier.pipeline.config.level_names import LevelName
from pictier.pipeline.config.registry import import_class
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.index import Engine, RadiusRule
from pictier.stages.index.rules.base import IncrementalRule
from pictier.stages.protocols import Checked, Classifier, Descriptor, Rule

if TYPE_CHECKING:
    from pydantic import TypeAdapter

    from pictier.pipeline.config.schema import Component, Settings

T = TypeVar("T")
_SEED_PARAMETERS = ("seed", "random_state")


@dataclass(frozen=True)
class Part(Generic[T]):
    name: str
    instance: T
    parameters: dict[str, Any]  # they make it again
    seed_parameter: str | None = None  # the one that was given the run's seed

    def identity(self) -> dict[str, Any]:
        return identity_of(self.instance, self.parameters)

    def identity_without_seed(self) -> dict[str, Any]:
        """Equal across the repeats of one setting."""
        return {name: value for name, value in self.identity().items() if name != self.seed_parameter}


def make_descriptor(settings: Settings, level: LevelName) -> Part[Descriptor]:
    component = getattr(settings, level)
    return seeded_part(component, component.arguments, level, settings.seed_of("codebook"))


def make_engine(settings: Settings) -> Part[Engine]:
    component = settings.engine
    if not issubclass(kind := class_of(component), Engine):
        raise PictierError(f"The engine {component.name} must be a subclass of pictier.stages.index.Engine.")
    return make_part(component.name, kind, component.arguments, f"index.{component.name}")


def make_rule(settings: Settings, radius: float | None = None) -> Part[Rule]:
    """`radius` is one of `index.radii`, for a rule that `takes_radii`."""
    component, index = settings.rule, settings.index
    asked = {
        "granularity": None if index.granularity == 1 else index.granularity,
        "categories": index.categories,
    }
    asked = {name: value for name, value in asked.items() if value is not None}
    if not asked.keys() <= _parameters_of(class_of(component)).keys():
        raise PictierError("index: granularity and categories need index.rule=graph.")
    if (index.radii != "auto" or index.quantiles) and not takes_radii(settings):
        raise PictierError(f"index: {'quantiles' if index.quantiles else 'radii'} need index.rule=radius.")
    if index.radii != "auto" and index.quantiles:
        raise PictierError("index: give radii or quantiles, not both.")
    arguments = component.arguments | asked | ({} if radius is None else {"radius": radius})
    part = seeded_part(component, arguments, f"index.{component.name}", settings.seed_of("clustering"))
    if not isinstance(part.instance, Rule):
        raise PictierError(f"The rule {component.name} has no fit_predict(x) method.")
    return with_engine(part, make_engine(settings).instance)


def make_classifier(settings: Settings) -> Part[Classifier]:
    component = settings.classifier
    part = seeded_part(component, component.arguments, "classifier", settings.seed)
    if not isinstance(part.instance, Classifier):
        raise PictierError(f"The classifier {component.name} needs the methods fit(x, y) and predict(x).")
    return part


def with_engine(rule: Part[Rule], engine: Engine) -> Part[Rule]:
    """The engine is a part of its own, and so none of the rule's parameters."""
    if not isinstance(rule.instance, IncrementalRule):
        return rule
    rule.instance.engine = engine
    return replace(rule, parameters={name: v for name, v in rule.parameters.items() if name != "engine"})


def takes_radii(settings: Settings) -> bool:
    """The radius rule alone is swept, as one search for its links serves every radius."""
    return class_of(settings.rule) is RadiusRule


def class_of(component: Component) -> type:
    return import_class(component.target, component.name)


def make_part(name: str, kind: type, arguments: Mapping[str, Any], section: str) -> Part[Any]:
    instance = construct(kind, arguments, section)
    # With its defaults, which a later release may change.
    return Part(
        name, instance, instance.get_params(False) if isinstance(instance, Estimator) else dict(arguments)
    )


def seeded_part(component: Component, arguments: dict[str, Any], section: str, seed: int) -> Part[Any]:
    """A constructor that takes a seed gets the run's, unless its settings give one."""
    kind = class_of(component)
    taken = next((name for name in _SEED_PARAMETERS if name in _parameters_of(kind)), None)
    if taken is None or taken in arguments:
        return make_part(component.name, kind, arguments, section)
    return replace(make_part(component.name, kind, arguments | {taken: seed}, section), seed_parameter=taken)


def _parameters_of(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def construct(kind: type, arguments: Mapping[str, Any], section: str) -> Any:
    """Checks the arguments against the constructor's signature and annotations, then calls `check()`."""
    parameters = _parameters_of(kind)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    annotations = get_type_hints(kind.__init__)  # type: ignore[misc]
    for name, value in arguments.items():
        if name not in parameters and not takes_any:
            raise PictierError(f"There is no setting {section}.{name}.")
        if not _has_type(value, annotation := annotations.get(name, Any)):
            arguments = {**arguments, name: _converted(value, annotation, f"{section}.{name}")}
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise PictierError(f"{section}: {error}") from None
    made = kind(**arguments)
    if isinstance(made, Checked):
        with named_under(section):
            made.check()
    return made


@contextmanager
def named_under(section: str) -> Iterator[None]:
    """A stage knows its parameter as `words`; the user knows it as `category.words`."""
    try:
        yield
    except PictierError as error:
        names_setting = str(error).partition("=")[0].isidentifier()
        raise PictierError(f"{section}.{error}" if names_setting else f"{section}: {error}") from error


def _has_type(value: Any, annotation: Any) -> bool:
    """Whether it plainly needs no converting, as most stored values do not. That spares pydantic's import."""
    if get_origin(annotation) in (Union, UnionType):
        return any(_has_type(value, option) for option in get_args(annotation))
    if get_origin(annotation) is Literal:
        return any(type(value) is type(option) and value == option for option in get_args(annotation))
    return annotation is Any or (
        annotation in (bool, int, float, str, NoneType) and type(value) is annotation
    )


def _converted(value: Any, annotation: Any, setting: str) -> Any:
    from pydantic import ValidationError

    try:
        return _validator(annotation).validate_python(value)
    except ValidationError as error:
        raise PictierError(f"{setting}={value} is not valid: {error.errors()[0]['msg']}.") from None


@cache
def _validator(annotation: Any) -> TypeAdapter[Any]:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
