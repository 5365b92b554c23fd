"""Builds a collection with the experiments' config and stages. All of its images are training images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from pictier.pipeline.collection import storage
from pictier.pipeline.collection.colours import colours_by_id
from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.exporting import is_exported
from pictier.pipeline.collection.inputs import list_to_build, root_of
from pictier.pipeline.collection.model import Model, stored_index
from pictier.pipeline.config.composing import Command, quoted
from pictier.pipeline.config.parts import (
    Part,
    class_of,
    make_classifier,
    make_engine,
    make_rule,
    named_under,
    takes_radii,
)
from pictier.pipeline.config.registry import Group, Registry
from pictier.pipeline.config.schema import LEVELS, Component, Settings
from pictier.pipeline.datasets.images import ImageSet, loading_of
from pictier.pipeline.datasets.order import insertion_order
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.describe.level import level_pair
from pictier.pipeline.describe.precomputed import Precomputed
from pictier.pipeline.describe.training import Training
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import absolute, fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError
from pictier.stages.extract.flatness import is_flat
from pictier.stages.index import Discriminant
from pictier.stages.index.blending import blend_weight, blended
from pictier.stages.index.featureless import tiers_apart
from pictier.stages.protocols import Rule

# Fewer images teach a codebook too little about those that are added or searched for later.
_FEWEST_TO_LEARN_FROM = 30
_MODEL_PRESETS = ("dinov2", "siglip")
_CATEGORY_CHOICES = ("descriptor@category", "category.", "experiment", "vocabulary.")


def with_model(model: str, overrides: Sequence[str]) -> list[str]:
    """The overrides, after those that give the model each level whose descriptor they do not name."""
    named = {override.partition("=")[0] for override in overrides}
    levels = [level for level in LEVELS if f"descriptor@{level}" not in named]
    if not levels:
        raise PictierError(
            "--model has no level left to describe: leave out descriptor@category or descriptor@object."
        )
    if model in _MODEL_PRESETS:
        return [*(f"descriptor@{level}={model}" for level in levels), *overrides]
    own = ([f"descriptor@{level}=pretrained", f"{level}.model={quoted(model)}"] for level in levels)
    return [*chain.from_iterable(own), *overrides]


def build(
    images: Path,
    folder: Path,
    overrides: Sequence[str],
    labels: str | Path | None,
    config_dir: str | Path | None,
    replace_existing: bool,
    defaults: Sequence[str],
) -> None:
    def settings_with(defaults: Sequence[str]) -> Settings:
        return Command(
            overrides, images, config_dir, defaults=["experiment=collection", *defaults]
        ).settings()

    settings = settings_with(defaults)
    model, rule = Model(*level_pair(settings)), _rule_of(settings)
    _check_storable(settings, Registry(config_dir))
    if type((classifier := make_classifier(settings)).instance) is not Discriminant:
        raise PictierError(
            f"A collection classifies by the discriminant, so leave out classifier={classifier.name}."
        )
    if not storage.is_collection(folder):
        storage.check_free(folder)

    runner = Runner(user_cache(), make_compute(**settings.compute.model_dump()))
    found = list_to_build(settings.dataset, images, labels).read(loading_of(settings.dataset), runner)
    found = _without_exported_copies(found, runner)
    if len(found) < 2:
        raise PictierError(f"A collection needs two images or more, and {images} has one.")
    chosen = defaults or any(key.startswith(_CATEGORY_CHOICES) for key in settings.user_set)
    if np.count_nonzero(~is_flat(found.facts)) < _FEWEST_TO_LEARN_FROM and not chosen:
        runner.tell(f"With under {_FEWEST_TO_LEARN_FROM} images to learn from, gist stands in for fisher.")
        model = Model(*level_pair(settings_with(["descriptor@category=gist"])))
    found = found.with_range_from(range(len(found)))
    # Seeded choices go by the names inside the folder, so that its place on disk changes nothing.
    inside = _named_inside(found, root_of(images))
    training = Training(
        inside,
        np.arange(len(found)),
        Listings().read_vocabulary(settings, runner),
        settings.seed_of("codebook"),
    )

    origin = _origin(settings, model, training)
    if storage.is_collection(folder) and not replace_existing:
        if storage.load(folder).origin != origin:
            raise PictierError(
                f"{folder} is already a collection. Use pictier add, or --replace to start again."
            )
        runner.tell(f"{folder} is already built from these images and settings.")
        return

    order = insertion_order(inside.names, settings.index.order, settings.seed_of("order"))
    (x_category, x_object), featureless = model.fit(runner, training)
    blend = blend_weight(len(found)) if settings.index.blend and not takes_radii(settings) else 0.0
    with named_under("index"):
        x = blended(x_category, x_object, blend)[order]
        tiers = tiers_apart(rule.instance, x, featureless.take(order)).take(order.argsort()).largest_first()
    levels, arrays = model.stored()
    label_depth = 0 if labels else settings.dataset.arguments.get("label_depth", 0)
    contents = Contents(
        settings={
            **levels,
            "index": stored_index(rule, make_engine(settings), blend),
            "classifier": classifier.parameters,
            "featureless": colours_by_id(found.ids, featureless),
            "loading": vars(found.loading),
            "label_depth": label_depth,
        },
        models=arrays,
        origin=origin,
        folders=[str(images)] if images.is_dir() else [],
        skipped=dict(found.skipped),
        next_categories=(tiers.categories.max(axis=1) + 1).tolist(),
        paths=found.names,
        ids=found.ids,
        labels=[item.label for item in found.items],
        tiers=tiers,
        x_category=x_category,
        x_object=x_object,
    )
    with suppress(PictierError):  # there may be no earlier collection, or a damaged one
        if dropped := sorted(set(storage.load(folder).paths) - set(found.names)):
            runner.tell(
                f"Replacing {folder} leaves out {counted(len(dropped), 'image')} that it had:", dropped
            )
    storage.create(folder, contents, replace_existing)


def _without_exported_copies(images: ImageSet, runner: Runner) -> ImageSet:
    """An export into the images' own folder would else double them at the next build."""
    exported = [is_exported(Path(name)) for name in images.names]
    originals = {image_id for image_id, is_copy in zip(images.ids, exported, strict=True) if not is_copy}
    kept = images.take(
        row for row, is_copy in enumerate(exported) if not (is_copy and images.ids[row] in originals)
    )
    if len(kept) < len(images):
        runner.tell(f"Left out {counted(len(images) - len(kept), 'copy', 'copies')} made by pictier export.")
    return kept


def _rule_of(settings: Settings) -> Part[Rule]:
    if not takes_radii(settings):
        return make_rule(settings)
    radii = settings.index.radii if isinstance(settings.index.radii, list) else [settings.index.radii]
    if len(radii) > 1 or isinstance(radii[0], str):
        raise PictierError("A collection with index.rule=radius needs one radius, such as index.radii=[1.5].")
    return make_rule(settings, radii[0])


def _check_storable(settings: Settings, registry: Registry) -> None:
    """A collection finds each part again by its name alone."""
    parts: list[tuple[Group, Component]] = [
        ("descriptor", settings.category),
        ("descriptor", settings.object),
        ("rule", settings.rule),
        ("engine", settings.engine),
    ]
    for group, component in parts:
        kind = class_of(component)
        if kind is Precomputed:
            raise PictierError("A collection can't use precomputed: it could not describe a new image.")
        is_ours = group == "descriptor" and registry.built_in_name(group, kind)
        if not is_ours and registry.class_named(group, component.name) is not kind:
            raise PictierError(f"{group}/{component.name}.yaml must name {kind.__name__} as its _target_.")


def _named_inside(images: ImageSet, root: Path) -> ImageSet:
    prefix = f"{absolute(root)}/"
    sources = [
        s._replace(item=replace(s.item, name=s.item.name.removeprefix(prefix))) for s in images.sources
    ]
    return replace(images, sources=sources)


def _origin(settings: Settings, model: Model, training: Training) -> str:
    images, vocabulary = training.images, training.vocabulary
    return fingerprint(
        [images.names, images.ids, [item.label for item in images.items], images.pixel_settings],
        [model.category.key, model.object.key, vocabulary.ids if vocabulary else None],
        settings.model_dump(include={"index", "rule", "engine", "classifier", "seed", "seeds"}),
    )
