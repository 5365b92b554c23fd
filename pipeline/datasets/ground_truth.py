"""What a retrieval experiment needs to know of a data set: its queries, and what is right for each."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pictier.pipeline.datasets.exif import gps_position
from pictier.pipeline.datasets.images import ReadingPlan, Source, read_ahead
from pictier.pipeline.datasets.item import Item, label_codes
from pictier.pipeline.datasets.names import retrieval_splits
from pictier.pipeline.datasets.tables.positions import coordinates, is_on_earth
from pictier.pipeline.datasets.tables.relevance_list import JunkByPair, read_relevance_list
from pictier.pipeline.runtime.console import printable
from pictier.pipeline.runtime.filesystem.locations import location
from pictier.stages.errors import PictierError
from pictier.stages.evaluate.relevance import JUNK, RELEVANT, Listed, Relevance, SameClass, WithinDistance
from pictier.stages.extract import UnreadableImage
from pictier.stages.extract.loading.decoding import OpenFile


class GroundTruth(NamedTuple):
    """Images go by their names, as it is read before the unreadable ones are left out."""

    name: str  # as in "retrieval within 25 m"
    queries: frozenset[str]  # those that the user fixed, if any
    within: float | None = None
    positions: dict[str, tuple[float, float]] | None = None
    on_earth: bool = False
    pairs: JunkByPair | None = None

    @property
    def held_out(self) -> frozenset[str]:
        """The queries, unless one is listed as relevant to another. Then all images are searched."""
        pairs = (self.pairs or {}).items()
        is_searched = any(a != b and b in self.queries and not is_junk for (a, b), is_junk in pairs)
        return frozenset() if is_searched else self.queries

    def relevance(self, items: Sequence[Item]) -> Relevance:
        """Among these images, by their rows."""
        if self.pairs is not None:
            rows = {item.name: row for row, item in enumerate(items)}
            graded = [
                (rows[query], rows[image], JUNK if is_junk else RELEVANT)
                for (query, image), is_junk in self.pairs.items()
                if query in rows and image in rows
            ]
            return Listed(np.array(sorted(graded), np.int64).reshape(-1, 3), len(items))
        if self.positions is not None and self.within is not None:
            points = np.array([self.positions.get(item.name, (np.nan, np.nan)) for item in items])
            return WithinDistance(points, self.within, self.on_earth)
        return SameClass(label_codes([item.label for item in items])[1])


def read_ground_truth(items: Sequence[Item], relevant: str | None, within: float | None) -> GroundTruth:
    """By the list in the file `relevant`, by distance, or else by class. Raises for any fault in them."""
    queries = _given_queries(items)
    if relevant is not None:
        asked = [item for item in items if item.name in queries]
        others = [item for item in items if item.name not in queries]
        pairs = read_relevance_list(file := location(relevant), asked or items, others)
        listed = frozenset(query for query, _ in pairs)
        return GroundTruth(f"by {printable(file.name)}", queries or listed, pairs=pairs)
    if within is not None:
        positions, on_earth = _positions(items)
        name = f"within {within:g}{' m' if on_earth else ''}"
        return GroundTruth(name, queries, within, positions, on_earth)
    if len({item.label for item in items} - {None}) < 2:
        raise PictierError(
            "The images have no classes, so it is unknown which are relevant to a query. Give "
            "evaluate.within=DISTANCE for images with positions, or a list as dataset.relevant=FILE.csv."
        )
    return GroundTruth("by class", queries)


def _given_queries(items: Sequence[Item]) -> frozenset[str]:
    """The test images. If a table gives no split, folders such as query/ and ref/ still do."""
    if any(item.split for item in items):
        return frozenset(item.name for item in items if item.split == "test")
    folders = {item.name: item.name.split("/")[:-1] for item in items}
    splits = retrieval_splits({folder for own in folders.values() for folder in own})
    return frozenset(name for name, own in folders.items() if "test" in map(splits.get, own))


def _positions(items: Sequence[Item]) -> tuple[dict[str, tuple[float, float]], bool]:
    """Those of the images that have one, and whether they are degrees. A table overrules EXIF."""
    given = {item.name: item.position for item in items if item.position}
    positions = {name: coordinates(position) for name, position in given.items()}
    tables = {is_on_earth(position): position.table for position in given.values()}
    if len(tables) > 1:
        raise PictierError(f"{tables[False]} has x and y, but {tables[True]} has degrees. Use one kind.")
    if on_earth := False not in tables:
        unplaced = ReadingPlan.of(Source(item) for item in items if item.name not in given).sources
        positions |= {source.item.name: at for source in read_ahead(unplaced) if (at := _in_exif(source))}
    if not positions:
        raise PictierError(
            "evaluate.within needs positions, and no image has GPS in its EXIF. List the images in a table "
            "with a column x (and y), or latitude and longitude, and give that table as --images."
        )
    return positions, on_earth


def _in_exif(source: Source) -> tuple[float, float] | None:
    # An unreadable file is skipped and listed once the images are read.
    with suppress(UnreadableImage, OSError), source.open() as (_, opened):
        return gps_position(opened.content) if isinstance(opened, OpenFile) else None
    return None
