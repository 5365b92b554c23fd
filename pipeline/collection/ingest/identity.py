"""What "the same picture" and "the same file" are. Every command that takes files in goes by these rules.

A picture is a content, known by its hash. Labels and corrections hang on it. New content is an edit of an
earlier picture, and takes over that work, only if it has replaced that picture and shows it too.

A file is a path that holds a picture. Decisions, removal and a table's split and group hang on it. A file
that has gone and one that has come are the same if they hold the same picture and nothing else fits as well.

Where either is unclear, the newcomer starts afresh, and the work waits for what it was done on.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import EditRow, FormerFileRow, PictureRow, review_of
from pictier.stages.explore.previews import Preview
from pictier.stages.index import ExactIndex

_MOST_WITH_EQUAL_PIXELS = 64  # that are looked at, so that thousands of black frames cost little
_NEIGHBOURS = 4  # pictures on each side, in the order in which they were taken in

# Whether the file at a path looks like a picture that has no preview, as it was stored in an earlier format.
Resemblance = Callable[[PictureRow, str], bool]


def same_files(
    paths: Sequence[str], former: Sequence[FormerFileRow], staying: Sequence[str], revision: int
) -> dict[str, FormerFileRow]:
    """Which of one picture's former files each of these new paths is. Its `staying` files have not moved.

    A file that left at this `revision` has probably moved. One that left earlier may have been deleted, and
    the newcomer be a copy of a file that stays, so its name must speak for it.
    """
    at_path = {row.path: row for row in sorted(former, key=lambda row: row.left_at or 0)}
    pairs = {path: at_path[path] for path in paths if path in at_path}
    just_left = [row for row in former if row.left_at == revision]
    for rows in (just_left, [row for row in former if row.left_at != revision]):
        rivals = [] if rows is just_left else [*staying, *pairs, *(row.path for row in just_left)]
        pairs |= _by_endings(*_unpaired(paths, rows, pairs), rivals)
        if rows is just_left:
            pairs |= _within_folders(*_unpaired(paths, rows, pairs))
        if not rivals:
            pairs |= _in_any_order(*_unpaired(paths, rows, pairs))
    return pairs


def is_wanted(row: FormerFileRow) -> bool:
    return not (row.is_removed or review_of(row.file).is_discarded)


def _unpaired(
    paths: Sequence[str], rows: Sequence[FormerFileRow], pairs: Mapping[str, FormerFileRow]
) -> tuple[list[str], list[FormerFileRow]]:
    taken = {row.id for row in pairs.values()}
    return [path for path in paths if path not in pairs], [row for row in rows if row.id not in taken]


def _by_endings(paths: list[str], rows: list[FormerFileRow], rivals: list[str]) -> dict[str, FormerFileRow]:
    """Those whose paths end alike, in the name and then in the folders, and like no other's."""
    pairs: dict[str, FormerFileRow] = {}
    waiting = [(0, paths, rows, rivals)] if paths and rows else []
    while waiting:
        depth, paths, rows, rivals = waiting.pop()
        if depth and len(paths) == len(rows) == 1 and not rivals:
            pairs[paths[0]] = rows[0]
            continue
        new, old, others = (_by_part(own, depth) for own in (paths, [row.path for row in rows], rivals))
        waiting += [
            (
                depth + 1,
                [paths[n] for n in new[part]],
                [rows[n] for n in old[part]],
                [rivals[n] for n in others[part]],
            )
            for part in new.keys() & old.keys()
        ]
    return pairs


def _within_folders(paths: list[str], rows: list[FormerFileRow]) -> dict[str, FormerFileRow]:
    """Those that were renamed where they lay."""
    folders = defaultdict[str, tuple[list[str], list[FormerFileRow]]](lambda: ([], []))
    for path in paths:
        folders[os.path.split(path)[0]][0].append(path)
    for row in rows:
        folders[os.path.split(row.path)[0]][1].append(row)
    counted_alike = (own for own in folders.values() if len(own[0]) == len(own[1]))
    return {path: row for own in counted_alike for path, row in _in_any_order(*own).items()}


def _in_any_order(paths: list[str], rows: list[FormerFileRow]) -> dict[str, FormerFileRow]:
    """If it makes no difference which is which."""
    is_alike = len({row.work for row in rows}) == 1 and (len(paths) <= len(rows) or not rows[0].has_work)
    return dict(zip(paths, rows, strict=False)) if is_alike else {}


def _by_part(paths: Sequence[str], depth: int) -> dict[str, list[int]]:
    """Their places, by their name, or by the folder `depth` levels above it."""
    places = defaultdict(list)
    for place, path in enumerate(paths):
        if depth < len(parts := path.split(os.sep)):  # noqa: PTH206 - making a Path would take longer
            places[parts[-1 - depth]].append(place)
    return places


class Edits:
    """Tells edits from other pictures, and hands the work on."""

    def __init__(self, catalogue: Catalogue, resembles: Resemblance) -> None:
        self._catalogue, self._resembles = catalogue, resembles
        self._last: tuple[tuple[int, str], bool] | None = None

    def preview(self, digest: str) -> Preview | None:
        row = self._catalogue.previews.find("digest", digest)
        return Preview(row.preview) if row else None

    def is_edit(self, earlier: PictureRow, digest: str, path: str) -> bool:
        """Whether the content at this path shows the earlier picture."""
        if not self._last or self._last[0] != (earlier.id, digest):
            old, new = self.preview(earlier.digest), self.preview(digest)
            shows = (
                old.is_edited_into(new, self._around(earlier))
                if old and new
                else self._resembles(earlier, path)
            )
            self._last = (earlier.id, digest), shows
        return self._last[1]

    def with_pixels_of(self, digest: str) -> list[PictureRow]:
        """Pictures with a former file that differ from this content in their tags or their format alone."""
        if not (preview := self.preview(digest)):
            return []
        return self._catalogue.pictures.former_with_pixels(preview.checksum, digest, _MOST_WITH_EQUAL_PIXELS)

    def hand_on(self, earlier: PictureRow, later: PictureRow) -> PictureRow:
        """`later` keeps any work of its own, unless that is from before it was edited into `earlier`."""
        catalogue = self._catalogue
        is_outdated = later.slot is None and later.id in self._originals(earlier)
        if later.source and not is_outdated:
            return later
        later = later._replace(label=earlier.label, source=earlier.source)
        if later.slot is None and (is_outdated or not later.categories):
            later = later._replace(categories=earlier.categories, pin=earlier.pin)
        catalogue.pictures.put([later])
        catalogue.edits.put(
            [EditRow(catalogue.edits.last_id() + 1, earlier.id, later.id, catalogue.history.last_id())]
        )
        return later

    def _originals(self, picture: PictureRow) -> set[int]:
        """Its id, and those of the pictures that it came from."""
        found, latest = set[int](), {picture.id}
        while latest:
            found |= latest
            latest = {edit.earlier for edit in self._catalogue.edits.among("later", list(latest))} - found
        return found

    def _around(self, picture: PictureRow) -> list[Preview]:
        """Pictures that were taken in beside it, and so are mostly of its folder."""
        own = self._originals(picture)
        near = self._catalogue.pictures.added_around(min(own), _NEIGHBOURS)
        strangers = [other for other in near if own.isdisjoint(self._originals(other))]
        return [preview for other in strangers if (preview := self.preview(other.digest))]


class MovedPictures:
    """Pictures whose files have just gone, to recognise them if they were saved anew elsewhere."""

    def __init__(self, edits: Edits, gone: Iterable[tuple[str, PictureRow]]) -> None:
        """`gone` has each such file's path and picture."""
        self._edits, self._by_stem = edits, defaultdict[str, set[PictureRow]](set)
        for path, picture in gone:
            self._by_stem[Path(path).stem].add(picture)
        self._pictures, vectors = list[PictureRow](), []
        for picture in sorted(set[PictureRow]().union(*self._by_stem.values())):
            if preview := edits.preview(picture.digest):
                self._pictures.append(picture)
                vectors.append(preview.vector)
        self._index = ExactIndex().adopt(np.array(vectors)) if vectors else None

    def original_of(self, digest: str, path: str) -> PictureRow | None:
        """Any edit counts if the file has kept its name. Under another name it can only be resaved."""
        edits = self._edits
        if self._index is None or not (new := edits.preview(digest)):
            return None
        found = list(self._by_stem.get(Path(path).stem, ()))
        if len(found) != 1 or not edits.is_edit(found[0], digest, path):
            rows = self._index.search(new.vector[None], min(2, len(self._pictures)))[1][0]
            nearest = (self._pictures[row] for row in rows.tolist())
            found = [own for own in nearest if (old := edits.preview(own.digest)) and old.is_resaved(new)]
        return found[0] if len(found) == 1 and edits.is_edit(found[0], digest, path) else None
