"""Clusters all of a collection's pictures, and fits its model again when it has outgrown it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pictier.pipeline.collection.categories.assignments import Assignments
from pictier.pipeline.collection.ingest.ingester import embed_pictures, readable_files
from pictier.pipeline.collection.insertion_order import insertion_ranks
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.config.factories import named_under
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.model.extractor import Embedder
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.model_fitter import ModelFitter
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import with_array
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Ids
from pictier.stages.errors import PictierError
from pictier.stages.explore.lookalikes import plainly_differ
from pictier.stages.index import GraphRule
from pictier.stages.index.grouping import blend_weight
from pictier.stages.index.rules.cluster_matching import match_tiers
from pictier.stages.index.rules.tiers import Tiers
from pictier.stages.protocols import Rule

_OUTGROWN = 2  # times as many pictures as the codebooks were learned from


def regroup_as_asked(
    snapshot: Snapshot, registry: Registry, runner: Runner, granularity: float | None, categories: int | None
) -> None:
    """`regroup`. A setting that is given is stored, and `undo` restores the earlier one."""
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
        _refit_model(snapshot, registry, runner)
    group(snapshot, snapshot.state.settings.index.make_rule(registry), description)


def embed_all(snapshot: Snapshot, embedder: Embedder) -> None:
    """Gives a collection the embedder's model, and each picture that has a file new vectors."""
    snapshot.clear_vectors()
    snapshot.adopt_model(embedder.levels)
    ids = np.fromiter(snapshot.catalogue.files.picture_ids(), np.int64)
    for pictures, new in embed_pictures(snapshot, embedder, ids):
        snapshot.store_vectors(pictures, new)
    snapshot.state.learned_from = len(snapshot.segments)


def group(snapshot: Snapshot, rule: Rule, description: str | None = None) -> None:
    """Clusters all pictures, and keeps earlier numbers, names and pins. A `description` allows `undo`."""
    before, state = Assignments.load(snapshot), snapshot.state
    if state.settings.index.blend:
        state.settings.index.blend = blend_weight(len(before.ids))
    if type(rule) is GraphRule and not state.first_pictures:  # it takes rows in any order
        found = tiers_of_rows(snapshot, rule, before, slice(None))
    else:
        order = insertion_ranks(snapshot)[before.ids].argsort()
        found = tiers_of_rows(snapshot, rule, before, order).take(order.argsort())
    is_first = before.tiers.labels.max() < 0 and not before.names
    start = replace(before, unused=[0] * len(before.unused)) if is_first else before
    tiers = match_tiers(start.tiers, start.unused, found, start.pins, start.names)
    start.with_tiers(tiers).save(snapshot, before, description)
    state.grouped_from = len(before.ids)
    images = snapshot.vectors.lazy_embeddings(before.slots)
    snapshot.refit_sketches(snapshot.index(rule).learn_metric(images, tiers))


def tiers_of_rows(snapshot: Snapshot, rule: Rule, assignments: Assignments, rows: Ids | slice) -> Tiers:
    """The categories that the rule finds among some of the pictures."""
    catalogue, ids = snapshot.catalogue, assignments.ids[rows]

    def previews(places: Ids) -> list[bytes | None]:
        digests = {row.id: row.digest for row in catalogue.pictures.with_keys(ids[places].tolist())}
        stored = {
            row.digest: row.preview for row in catalogue.previews.among("digest", list(digests.values()))
        }
        return [stored.get(digests[picture]) for picture in ids[places].tolist()]

    images = snapshot.vectors.lazy_embeddings(assignments.slots[rows])
    with named_under("index"):
        return snapshot.index(rule).group(images, partial(plainly_differ, previews))


def _refit_model(snapshot: Snapshot, registry: Registry, runner: Runner) -> None:
    recipe, catalogue = snapshot.state.recipe, snapshot.catalogue
    model = Levels.unfitted(recipe.levels, registry) if recipe.levels else None
    if not model or not any(level.learners for level in model.levels):
        return

    def files() -> Iterator[Source]:
        for pictures in catalogue.pictures.with_vectors().batches():
            yield from readable_files(snapshot.catalogue, pictures)

    if lacking := len(snapshot.segments) - sum(1 for _ in files()):
        runner.tell(
            f"The codebooks were not learned again, because the files of {counted(lacking, 'image')} are "
            "unavailable or have changed. Restore them or run pictier sync, and then run pictier regroup."
        )
        return
    runner.tell(f"Learning the codebooks again, from {counted(len(snapshot.segments), 'image')}.")
    stand_in = Levels.unfitted(recipe.stand_in, registry) if recipe.stand_in else None
    for levels in filter(None, (model, stand_in)):  # older recipes hold each level's own size
        levels.decode_like(model)
    fitter = ModelFitter(model, snapshot.loading, recipe.sample_seed, stand_in)
    name_of = WatchedFolders(catalogue).relative_name
    candidates = (Source.of_file(file.item.name, file.stamp, name_of(file.item.name)) for file in files())
    embed_all(snapshot, fitter.fit(candidates, runner, snapshot.folder))
