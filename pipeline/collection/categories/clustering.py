"""Groups all of a collection's pictures, and learns its levels again when it has outgrown them."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pictier.pipeline.collection.categories.assignments import Grouping
from pictier.pipeline.collection.ingest.ingester import described, readable_files
from pictier.pipeline.collection.ingest.watched_folders import WatchedFolders
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.config.factories import named_under
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.datasets.shuffling import insertion_order
from pictier.pipeline.model.extractor import Embedder
from pictier.pipeline.model.level import MAX_VALUES
from pictier.pipeline.model.levels import Levels, restored_rule
from pictier.pipeline.model.model_fitter import ModelFitter
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import with_array
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Ids, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index import GraphRule
from pictier.stages.index.blending import blend_weight, fit_blend
from pictier.stages.index.engines.vectors import AnyVectors, LazyVectors
from pictier.stages.index.featureless import tiers_apart
from pictier.stages.index.rules.cluster_matching import succeeding
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Rule

_SMALL = 300  # pictures; categories found among fewer say little about later ones
_OUTGROWN = 2  # times as many pictures
_MOST_VALUES_HELD = 2**26
_BLEND_SAMPLE = 20_000


def is_due(snapshot: Snapshot, pictures: int) -> bool:
    """Whether a collection that grows to this size should group itself again."""
    return _OUTGROWN * snapshot.state.grouped_from < pictures and snapshot.state.grouped_from < _SMALL


def regroup_as_asked(
    snapshot: Snapshot, registry: Registry, runner: Runner, granularity: float | None, categories: int | None
) -> None:
    """A setting that is given stays, until this is undone."""
    index, catalogue = snapshot.state.settings.index, snapshot.catalogue
    before, last = json.dumps(index.rule_arguments), catalogue.last_change()
    if granularity is not None or categories is not None:
        if index.rule != "graph":
            raise PictierError("--granularity and --categories need a collection with index.rule=graph.")
        index.rule_arguments |= {
            "granularity": 1 if granularity is None else granularity,
            "categories": categories,
        }
    regroup(snapshot, registry, runner, "regrouping")
    if (change := catalogue.last_change()) and change != last:
        catalogue.history.put(
            [change._replace(earlier=with_array(change.earlier, "rule_arguments", np.array(before)))]
        )


def regroup(snapshot: Snapshot, registry: Registry, runner: Runner, description: str | None = None) -> None:
    if len(snapshot.segments) > _OUTGROWN * snapshot.state.learned_from:
        _learn_again(snapshot, registry, runner)
    group(snapshot, restored_rule(vars(snapshot.state.settings.index), registry), description)


def describe_all(snapshot: Snapshot, embedder: Embedder) -> None:
    """Gives a collection the embedder's model, and each picture that has a file new vectors."""
    snapshot.clear_vectors()
    snapshot.adopt_model(embedder.levels)
    ids = np.fromiter(snapshot.catalogue.files.picture_ids(), np.int64)
    for pictures, new in described(snapshot, embedder, ids):
        snapshot.store_vectors(pictures, new)
    snapshot.state.learned_from = len(snapshot.segments)


def group(snapshot: Snapshot, rule: Rule, description: str | None = None) -> None:
    """With a `description`, it can be undone."""
    before, state = Grouping.load(snapshot), snapshot.state
    if state.settings.index.blend:
        state.settings.index.blend = blend_weight(len(before.ids))
    if type(rule) is GraphRule:  # it takes rows in any order
        found = tiers_of_slots(snapshot, rule, before.slots)
    else:
        order = insertion_order(_first_names(snapshot), state.recipe.order, state.recipe.order_seed)
        found = tiers_of_slots(snapshot, rule, before.slots[order]).take(order.argsort())
    is_first = before.tiers.labels.max() < 0 and not before.names
    start = replace(before, unused=[0] * len(before.unused)) if is_first else before
    tiers = succeeding(start.tiers, start.unused, found, start.pins, start.names)
    start.with_tiers(tiers).save(snapshot, before, description)
    state.grouped_from = len(before.ids)
    snapshot.sketch_anew()


def tiers_of_slots(snapshot: Snapshot, rule: Rule, slots: Ids) -> Tiers:
    lazy = _grouping_vectors(snapshot, slots)
    values = len(lazy) * lazy.width
    if type(rule) is not GraphRule and values > MAX_VALUES:
        raise PictierError(
            f"{len(lazy):,} images of {lazy.width:,} values are more than this rule's limit of "
            f"{MAX_VALUES:,} values. Use index.rule=graph."
        )
    x: AnyVectors = lazy if type(rule) is GraphRule and values > _MOST_VALUES_HELD else np.asarray(lazy)
    with named_under("index"):
        return tiers_apart(rule, x, snapshot.featureless(slots))


def _grouping_vectors(snapshot: Snapshot, slots: Ids) -> LazyVectors:
    segments, widths = snapshot.segments, snapshot.state.widths
    if len(widths) == 1 or not (weight := snapshot.state.settings.index.blend):
        return LazyVectors(slots, widths[0], lambda own: segments.read(0, own)[1])

    def both(own: Ids) -> tuple[Vectors, Vectors]:
        return segments.read(0, own)[1], segments.read(1, own)[1]

    blend = fit_blend(*both(segments.sample(_BLEND_SAMPLE)), weight)
    return LazyVectors(slots, sum(widths), lambda own: blend.transform(*both(own)))


def _first_names(snapshot: Snapshot) -> list[str]:
    """Of each picture, in the order of their ids."""
    files = snapshot.catalogue.files.first_of_each_picture()
    return list(map(WatchedFolders(snapshot.catalogue).name_inside, (file.path for file in files)))


def _learn_again(snapshot: Snapshot, registry: Registry, runner: Runner) -> None:
    recipe, catalogue = snapshot.state.recipe, snapshot.catalogue
    model = Levels.unfitted(recipe.levels, registry) if recipe.levels else None
    if not model or not any(level.learners for level in model.levels):
        return

    def files() -> Iterator[Source]:
        for pictures in catalogue.pictures.with_vectors().batches():
            yield from readable_files(snapshot, pictures)

    if lacking := len(snapshot.segments) - sum(1 for _ in files()):
        runner.tell(
            f"The codebooks stay as they are, as the files of {counted(lacking, 'image')} are away or have "
            "changed. Bring them back or run pictier sync, then pictier regroup."
        )
        return
    runner.tell(f"Learning the codebooks again, from {counted(len(snapshot.segments), 'image')}.")
    stand_in = Levels.unfitted(recipe.stand_in, registry) if recipe.stand_in else None
    for levels in filter(None, (model, stand_in)):  # older recipes hold each level's own size
        levels.decode_like(model)
    fitter = ModelFitter(model, snapshot.loading, recipe.sample_seed, stand_in)
    name_of = WatchedFolders(catalogue).name_inside
    candidates = (Source.of_file(file.item.name, file.stamp, name_of(file.item.name)) for file in files())
    describe_all(snapshot, fitter.fit(candidates, runner, snapshot.folder))
