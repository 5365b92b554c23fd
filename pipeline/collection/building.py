"""Builds a collection with the experiments' config and stages. All of its images are training images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pictier.pipeline.cache import user_cache
from pictier.pipeline.collection import storage
from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.exporting import is_exported
from pictier.pipeline.collection.featureless import colours_by_id
from pictier.pipeline.collection.inputs import list_to_build, root_of
from pictier.pipeline.collection.model import Model, registered_class, stored_index
from pictier.pipeline.components import insertion_order, is_outside, make_engine, make_graph_rule, named_under
from pictier.pipeline.compute import make_compute
from pictier.pipeline.configuration import Command
from pictier.pipeline.console import counted
from pictier.pipeline.describers import Training
from pictier.pipeline.files import absolute, fingerprint
from pictier.pipeline.images import ImageSet, loading_of
from pictier.pipeline.level import Level, level_pair
from pictier.pipeline.precomputed import Precomputed
from pictier.pipeline.runner import Runner
from pictier.pipeline.settings import Settings
from pictier.pipeline.sources import read_vocabulary
from pictier.stages.errors import PictierError
from pictier.stages.extract.flatness import is_flat
from pictier.stages.index import RadiusRule, TwoLevelIndex
from pictier.stages.index.blending import blend_weight, blended
from pictier.stages.index.featureless import categories_apart

# Fewer images teach a codebook too little about those that are added or searched for later.
_FEWEST_TO_LEARN_FROM = 30
_CATEGORY_CHOICES = ("descriptor@category", "category.", "experiment", "vocabulary.")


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
    model, index = Model(*level_pair(settings)), _unfitted_index(settings)
    for level in (model.category, model.object):
        _check_storable(level, config_dir)
    if not storage.is_collection(folder):
        storage.check_free(folder)

    runner = Runner(user_cache(), make_compute(settings.compute))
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
        inside, np.arange(len(found)), read_vocabulary(settings, runner), settings.seed_of("codebook")
    )

    origin = _origin(settings, model, training)
    if storage.is_collection(folder) and not replace_existing:
        if storage.load(folder).origin != origin:
            raise PictierError(
                f"{folder} is already a collection. Use pictier add, or --replace to start again."
            )
        runner.tell(f"{folder} is already built from these images and settings.")
        return

    order = insertion_order(inside.names, settings.index, settings.seed_of("order"))
    (x_category, x_object), featureless = model.fit(runner, training)
    blend = blend_weight(len(found)) if settings.index.blend and settings.index.rule == "graph" else 0.0
    with named_under("index"):
        x = blended(x_category, x_object, blend)[order]
        categories = categories_apart(index.rule, x, featureless.take(order), index.engine)[order.argsort()]
    levels, arrays = model.stored()
    label_depth = 0 if labels else settings.dataset.arguments.get("label_depth", 0)
    contents = Contents(
        settings={
            **levels,
            "index": stored_index(index, settings.index.k) | {"blend": blend},
            "featureless": colours_by_id(found.ids, featureless),
            "loading": vars(found.loading),
            "label_depth": label_depth,
        },
        models=arrays,
        origin=origin,
        folders=[str(images)] if images.is_dir() else [],
        skipped=dict(found.skipped),
        next_category=int(categories.max()) + 1,
        paths=found.names,
        ids=found.ids,
        labels=[item.label for item in found.items],
        categories=_largest_first(categories),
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


def _unfitted_index(settings: Settings) -> TwoLevelIndex:
    index = settings.index
    radii = index.radii if isinstance(index.radii, list) else [index.radii]
    if index.rule == "graph":
        rule: object = make_graph_rule(index, settings.seed_of("clustering"))
    elif len(radii) == 1 and not isinstance(radii[0], str):
        rule = RadiusRule(radii[0])
    else:
        raise PictierError("A collection with index.rule=radius needs one radius, such as index.radii=[1.5].")
    return TwoLevelIndex(rule=rule, engine=make_engine(index), probes=index.probes)


def _check_storable(level: Level, config_dir: str | Path | None) -> None:
    kind = type(level.describer.descriptor)
    if kind is Precomputed:
        raise PictierError("A collection can't use precomputed: it could not describe a new image.")
    if is_outside(kind) and registered_class(level.describer.name, config_dir) is not kind:
        raise PictierError(
            f"descriptor/{level.describer.name}.yaml must name {kind.__name__} as its _target_."
        )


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
        settings.model_dump(include={"index", "seed", "seeds"}),
    )


def _largest_first(categories: np.ndarray) -> np.ndarray:
    return np.argsort(-np.bincount(categories), kind="stable").argsort()[categories]
