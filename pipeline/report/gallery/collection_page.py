"""A collection's report: one offline HTML page."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pictier.pipeline.report.categories import sample_categories
from pictier.pipeline.report.page import render
from pictier.pipeline.report.pictures import Gallery
from pictier.pipeline.report.text import Table, amount, distance
from pictier.pipeline.report.thumbnails import thumbnails
from pictier.pipeline.report.tier_tree import tier_tree
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError
from pictier.stages.explore.copies import COMPARED_SIDE, same_picture
from pictier.stages.explore.image_map import map_positions
from pictier.stages.explore.landmarks import surroundings
from pictier.stages.explore.near_duplicates import copies_and_lookalikes, find_twins
from pictier.stages.explore.outliers import outliers
from pictier.stages.index import ExactIndex
from pictier.stages.threads import thread_count

# A collection up to this size is shown whole. In a larger one, the categories' grids take a share of the
# pictures, and the rest go to those pictures' neighbours.
MAX_PICTURES = 3000
_GRID_SHARE = 0.2
_MAX_CATEGORIES = 60
_MAX_BRANCHES = 100  # of each tier
_NEIGHBOURS = 6
_MAX_OUTLIERS = 24
_MAX_DUPLICATE_SETS = 24  # of each kind
_MAX_COPIES = 4
_MAX_LINES = 1000  # of a table of names
_MAX_NAMES = 20  # on one line


class _ShownSet(NamedTuple):
    members: list[tuple[int, str]]  # row, and distance to the first
    size: int


def collection_page(
    title: str, gallery: Gallery, skipped: Sequence[tuple[str, str]], about: Mapping[str, str]
) -> str:
    """`skipped` holds files' names and reasons; `about` is listed as it is."""
    count, x = len(gallery.pictures), gallery.x_object
    if count == 0:
        raise PictierError("The collection is empty, so there is nothing to report. Add images first.")
    if count <= MAX_PICTURES:
        sample = sample_categories(gallery, count, count)
    else:
        sample = sample_categories(gallery, int(MAX_PICTURES * _GRID_SHARE), _MAX_CATEGORIES)
    index = ExactIndex()
    index.add(x)
    around = surroundings(x)
    twins = find_twins(x, around)
    # Descriptors differ in what they overlook, so a copy may be close at one level only.
    if not np.array_equal(x, gallery.x_category):
        twins += find_twins(gallery.x_category, surroundings(gallery.x_category))
    copies, lookalikes = copies_and_lookalikes(twins, partial(_same_pictures, gallery))
    shown_copies, shown_lookalikes = _shown_sets(gallery, copies), _shown_sets(gallery, lookalikes)
    unusual = outliers(index, x, around, min(_MAX_OUTLIERS, count // 10))

    in_sets = [row for members, _ in shown_copies + shown_lookalikes for row, _ in members]
    tree = tier_tree(gallery, _MAX_BRANCHES)
    listed = _distinct([*sample.rows, *unusual, *in_sets, *(tree.rows if tree else [])])
    # Every listed picture's nearest neighbour gets a place before any second nearest does.
    pictured = _distinct([*listed, *_neighbours(gallery, listed)[1].T.ravel().tolist()], MAX_PICTURES)
    images = _images(gallery, pictured, *_neighbours(gallery, pictured))
    return render(
        "collection.html",
        title=title,
        about=about,
        count=count,
        pictured=len(pictured),
        unreadable=sum(images[row]["src"] is None for row in pictured),
        sample=sample,
        tree=tree,
        copies=copies,
        lookalikes=lookalikes,
        shown_copies=shown_copies,
        shown_lookalikes=shown_lookalikes,
        duplicate_table=_duplicate_table(gallery, copies, lookalikes),
        outliers=unusual,
        skipped=skipped,
        max_lines=_MAX_LINES,
        data={
            "images": images,
            "dots": _dots(gallery, listed),
            "ranking": [category.number for category in sample.categories],
        },
    )


def _distinct(rows: Iterable[int], limit: int | None = None) -> list[int]:
    return list(islice(dict.fromkeys(rows), limit))


def _same_pictures(gallery: Gallery, pairs: list[tuple[int, int]]) -> list[bool]:
    """By the files as they are now. What can't be read can't be confirmed."""

    def compare(pair: tuple[int, int]) -> bool:
        try:
            return same_picture(*(gallery.pictures[row].load(COMPARED_SIDE) for row in pair))
        except (PictierError, OSError):
            return False

    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(compare, pairs))


def _from_first(gallery: Gallery, rows: list[int]) -> list[float]:
    distances, places = gallery.nearest(rows[:1], len(rows), among=rows)
    return distances[0, places[0].argsort()].tolist()


def _shown_sets(gallery: Gallery, sets: list[list[int]]) -> list[_ShownSet]:
    shown = []
    for rows in sets[:_MAX_DUPLICATE_SETS]:
        first = rows[:_MAX_COPIES]
        members = zip(first, map(distance, _from_first(gallery, first)), strict=True)
        shown.append(_ShownSet(list(members), len(rows)))
    return shown


def _duplicate_table(gallery: Gallery, copies: list[list[int]], lookalikes: list[list[int]]) -> Table:
    kinds = [("copies", rows) for rows in copies] + [("lookalikes", rows) for rows in lookalikes]
    lines = []
    for kind, rows in kinds[:_MAX_LINES]:
        names = [gallery.pictures[row].name for row in rows[:_MAX_NAMES]] + ["…"] * (len(rows) > _MAX_NAMES)
        farthest = max(_from_first(gallery, rows))
        lines.append(["\n".join(names), kind, amount(len(rows)), distance(farthest)])
    return Table(["Files", "Kind", "Images", "Farthest from the first"], lines, 2)


def _neighbours(gallery: Gallery, rows: list[int]) -> tuple[Array, Ids]:
    """Each row's nearest other rows."""
    distances, ids = gallery.nearest(rows, min(_NEIGHBOURS + 1, len(gallery.pictures)))
    # Among copies a row need not come first in its own list, or be in it at all.
    others = np.argsort(ids == np.array(rows)[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(distances, others, axis=1), np.take_along_axis(ids, others, axis=1)


def _images(gallery: Gallery, pictured: list[int], distances: Array, ids: Ids) -> dict[int, dict[str, Any]]:
    """What the page knows of each row. A neighbour that is not pictured has a name alone."""
    images: dict[int, dict[str, Any]] = {}
    for row in _distinct([*pictured, *ids.ravel().tolist()]):
        name, label, _ = gallery.pictures[row]
        images[row] = {"name": encodable(name), "category": int(gallery.categories[row])}
        if label is not None:
            images[row]["label"] = encodable(label)
    side = 200 if len(pictured) <= 600 else 128
    sources = thumbnails([gallery.pictures[row] for row in pictured], side)
    for row, source, near, lengths in zip(pictured, sources, ids.tolist(), distances.tolist(), strict=True):
        images[row].update(src=source, near=list(zip(near, map(distance, lengths), strict=True)))
    return images


def _dots(gallery: Gallery, listed: list[int]) -> list[tuple[int, int, float, float]]:
    """Row, category and position of the listed images and of a random sample of the rest."""
    shuffled = np.random.default_rng(0).permutation(len(gallery.pictures)).tolist()
    rows = _distinct([*listed, *shuffled], MAX_PICTURES)
    across, down = map_positions(gallery.x_category[rows]).round(4).T.tolist()
    return list(zip(rows, gallery.categories[rows].tolist(), across, down, strict=True))
