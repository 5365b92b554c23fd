"""A collection's featureless images. Its settings hold their colours, by image id."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.runtime.files import file_digest
from pictier.stages.arrays import Array
from pictier.stages.extract import Loading, UnreadableImage, inspect_image
from pictier.stages.extract.flatness import LAYOUT_VALUES, colour_layouts, is_flat
from pictier.stages.index.featureless import Featureless, reach_of
from pictier.stages.index.ranking import Pair

Colours = dict[str, list[float]]

_FAINT = 0.5  # of the median vector's length
_MOST_LOOKED_AT = 100


def colours_by_id(ids: Sequence[str], featureless: Featureless) -> Colours:
    return {ids[row]: featureless.colours[row].tolist() for row in np.flatnonzero(featureless.mask).tolist()}


def featureless_among(ids: Sequence[str], colours: Colours) -> Featureless:
    mask = np.array([image_id in colours for image_id in ids], bool)
    found = np.array([colours[image_id] for image_id in ids if image_id in colours], np.float32)
    return Featureless.where(mask, found.reshape(-1, LAYOUT_VALUES))


def with_colours(contents: Contents) -> Contents:
    """A collection from 0.1.0 holds no colours, so the files of its faintest vectors are looked at again."""
    if "featureless" in contents.settings:
        return contents
    lengths = [np.sqrt(np.einsum("ij,ij->i", x, x)) for x in (contents.x_category, contents.x_object)]
    strength = np.min([length / (np.median(length) or 1) for length in lengths], axis=0)
    faintest = np.argsort(strength, kind="stable")[: np.count_nonzero(strength == 0) + _MOST_LOOKED_AT]
    colours: Colours = {}
    for row in faintest[strength[faintest] < _FAINT].tolist():
        facts = _read_facts(contents, row)
        if strength[row] == 0 or (facts is not None and is_flat(facts)[0]):
            mid_grey = [0.0] * LAYOUT_VALUES
            colours[contents.ids[row]] = mid_grey if facts is None else colour_layouts(facts)[0].tolist()
    return replace(contents, settings=contents.settings | {"featureless": colours})


def searchable(contents: Contents, *groups: tuple[Pair, Featureless]) -> list[Pair]:
    """Each group's vectors, with featureless images set apart by the same distances in all."""
    if not any(featureless.mask.any() for _, featureless in groups):
        return [pair for pair, _ in groups]
    reaches = reach_of(contents.x_category), reach_of(contents.x_object)
    apart = []
    for (x_category, x_object), featureless in groups:
        first = featureless.set_apart(x_category, reaches[0])
        apart.append(
            (first, first if x_object is x_category else featureless.set_apart(x_object, reaches[1]))
        )
    return apart


def stored_images(contents: Contents) -> tuple[Pair, Featureless]:
    """Of contents that have been through `with_colours`."""
    return (contents.x_category, contents.x_object), featureless_among(
        contents.ids, contents.settings["featureless"]
    )


def _read_facts(contents: Contents, row: int) -> Array | None:
    """None if the file is gone or has changed."""
    path = Path(contents.paths[row])
    with suppress(OSError, UnreadableImage):
        if path.is_file() and contents.ids[row].startswith(file_digest(path)):
            return inspect_image(path, Loading.restore(contents.settings["loading"]))[None]
    return None
