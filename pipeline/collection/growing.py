"""Adds images to a collection's contents, or removes them. Existing category numbers never change."""

import operator
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.colours import colours_by_id, featureless_among, with_colours
from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.model import Model
from pictier.pipeline.datasets.images import ImageSet, Skipped, check_image_count
from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError
from pictier.stages.index.blending import blended
from pictier.stages.index.featureless import grown_apart
from pictier.stages.protocols import Rule


class Added(NamedTuple):
    added: int  # including files whose content has changed, which replace their old entry
    already_in: int
    new_categories: int
    updated: int  # of those already in: given a new path or label
    skipped: list[Skipped]


def with_images(
    contents: Contents, images: ImageSet, model: Model, rule: Rule, runner: Runner
) -> tuple[Contents, Added]:
    contents = with_colours(contents)
    # The first deep images to arrive fix the range of all later ones.
    images = images.with_range_from(range(len(images)))
    contents = replace(contents, settings=contents.settings | {"loading": vars(images.loading)})
    offered = dict(zip(images.names, images.ids, strict=True))
    before = list(zip(contents.paths, contents.labels, strict=True))
    contents = _recognised(contents, images, offered)
    updated = sum(map(operator.ne, before, zip(contents.paths, contents.labels, strict=True)))
    stored = zip(contents.paths, contents.ids, strict=True)
    contents = contents.keeping(
        row for row, (path, id_) in enumerate(stored) if offered.get(path, id_) == id_
    )
    known = set(contents.ids)
    new = images.take(row for row, image_id in enumerate(images.ids) if image_id not in known)
    skipped = {path: reason for path, reason in contents.skipped.items() if path not in offered}
    grown = replace(contents, skipped=skipped | dict(images.skipped))
    if len(new):
        check_image_count(len(contents.paths) + len(new))
        grown = _inserted(grown, new, model, rule, runner)
    new_categories = grown.next_categories[0] - contents.next_categories[0]  # a new one is new in every tier
    return grown, Added(len(new), len(images) - len(new), new_categories, updated, images.skipped)


def without_images(contents: Contents, paths: Sequence[Path]) -> Contents:
    """A path is a stored image's, or a folder above some. The files need not exist."""
    unwanted, matched = set(paths), set()

    real_folder = cache(absolute)  # `paths` come through real folders, and stored ones may pass a link

    @cache
    def above(folder: str) -> list[Path]:
        return [up for own in (Path(folder), real_folder(folder)) for up in (own, *own.parents)]

    def is_kept(stored: str) -> bool:
        folder, name = os.path.split(stored)
        hits = unwanted.intersection([Path(stored), real_folder(folder) / name, *above(folder)])
        matched.update(hits)
        return not hits

    kept = contents.keeping(row for row, path in enumerate(contents.paths) if is_kept(path))
    skipped = {path: reason for path, reason in contents.skipped.items() if is_kept(path)}
    if unwanted - matched:
        raise PictierError(f"{min(unwanted - matched)} is not in the collection. Nothing was removed.")
    if not kept.paths:
        raise PictierError("That would remove every image. Delete the collection's folder instead.")
    return replace(kept, skipped=skipped)


def _recognised(contents: Contents, images: ImageSet, offered: dict[str, str]) -> Contents:
    """A stored image whose file is gone takes the path where it has turned up, and any label."""
    paths, labels = list(contents.paths), list(contents.labels)
    rows_of: dict[str, list[int]] = {}
    for row, image_id in enumerate(contents.ids):
        rows_of.setdefault(image_id, []).append(row)
    for item, image_id in zip(images.items, images.ids, strict=True):
        rows = rows_of.get(image_id, [])
        same = [row for row in rows if paths[row] == item.name]
        gone = [r for r in rows if offered.get(paths[r], image_id) != image_id or not Path(paths[r]).exists()]
        for row in (same or gone)[:1]:
            paths[row], labels[row] = item.name, item.label or labels[row]
    return replace(contents, paths=paths, labels=labels)


def _inserted(contents: Contents, new: ImageSet, model: Model, rule: Rule, runner: Runner) -> Contents:
    (new_category, new_object), featureless = model.describe(runner, new)
    x_category = np.concatenate([contents.x_category, new_category])
    same = contents.x_object is contents.x_category and new_object is new_category
    x_object = x_category if same else np.concatenate([contents.x_object, new_object])
    ids, colours = (
        contents.ids + new.ids,
        contents.settings["featureless"] | colours_by_id(new.ids, featureless),
    )

    x = blended(x_category, x_object, contents.settings["index"].get("blend", 0))
    tiers = grown_apart(rule, x, featureless_among(ids, colours), contents.tiers, contents.next_categories)
    return replace(
        contents,
        settings=contents.settings | {"featureless": colours},
        next_categories=np.maximum(contents.next_categories, tiers.categories.max(axis=1) + 1).tolist(),
        paths=contents.paths + new.names,
        ids=ids,
        labels=contents.labels + [item.label for item in new.items],
        tiers=tiers,
        x_category=x_category,
        x_object=x_object,
    )
