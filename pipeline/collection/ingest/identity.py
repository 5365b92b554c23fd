"""Decides when two files, or two pictures, are the same. `build`, `add` and `sync` all go by these rules.

A picture is a file's content, known by its hash. Labels and category corrections belong to it. New content
counts as an edit of an earlier picture, and inherits these, only if it has replaced that picture and looks
like it.

A file is a path that holds a picture. Reviews, removal and a table's split and group belong to it. A file
that has gone and a new one are the same if they hold the same picture and no other file fits as well. A hard
or symbolic link is another name for a file, and no copy of it.

In an unclear case the new file starts with nothing, and the work is kept in case the old one returns.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.scan_table import ScannedFile, ScanTable
from pictier.pipeline.collection.storage.schema import (
    EditRow,
    FileRow,
    FormerFileRow,
    LeftOutRow,
    PictureRow,
    review_of,
    with_folder_label,
)
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.runtime.files import encodable
from pictier.stages import index
from pictier.stages.explore.edit_detection import Preview

_MOST_WITH_EQUAL_PIXELS = 64  # bounds the pictures looked at, as thousands of frames may be all black
_NEIGHBOURS = 4  # pictures added before one, and as many after it, that an edit is weighed against

# Whether the file at a path looks like a picture that has no preview, as it was stored in an earlier format.
Resemblance = Callable[[PictureRow, str], bool]


def same_files(
    paths: Sequence[str], former: Sequence[FormerFileRow], staying: Sequence[str], revision: int
) -> dict[str, FormerFileRow]:
    """Matches new paths to the `former` files of the same picture. Returns the former file of each match.

    `staying` are the paths of that picture's files that have not moved. A file that went at this `revision`
    has probably moved. One that went earlier may have been deleted, and the new path be a copy of a staying
    file, so it is matched only by its name.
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
    """Whether a person has neither removed nor discarded it."""
    return not (row.is_removed or review_of(row.file).is_discarded)


def _unpaired(
    paths: Sequence[str], rows: Sequence[FormerFileRow], pairs: Mapping[str, FormerFileRow]
) -> tuple[list[str], list[FormerFileRow]]:
    taken = {row.id for row in pairs.values()}
    return [path for path in paths if path not in pairs], [row for row in rows if row.id not in taken]


def _by_endings(paths: list[str], rows: list[FormerFileRow], rivals: list[str]) -> dict[str, FormerFileRow]:
    """Matches paths by their longest common ending, unless another path or a rival shares that ending."""
    pairs: dict[str, FormerFileRow] = {}
    waiting = [(0, paths, rows, rivals)] if paths and rows else []
    while waiting:
        depth, paths, rows, rivals = waiting.pop()
        if depth and len(paths) == len(rows) == 1 and not rivals:
            pairs[paths[0]] = rows[0]
            continue
        new, old, others = (_by_part(group, depth) for group in (paths, [row.path for row in rows], rivals))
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
    """Matches files that were renamed inside their folder."""
    folders = defaultdict[str, tuple[list[str], list[FormerFileRow]]](lambda: ([], []))
    for path in paths:
        folders[os.path.split(path)[0]][0].append(path)
    for row in rows:
        folders[os.path.split(row.path)[0]][1].append(row)
    balanced = (pair for pair in folders.values() if len(pair[0]) == len(pair[1]))
    return {path: row for pair in balanced for path, row in _in_any_order(*pair).items()}


def _in_any_order(paths: list[str], rows: list[FormerFileRow]) -> dict[str, FormerFileRow]:
    """Matches them in the order given, if it makes no difference which is which."""
    is_alike = len({row.work for row in rows}) == 1 and (len(paths) <= len(rows) or not rows[0].has_work)
    return dict(zip(paths, rows, strict=False)) if is_alike else {}


def _by_part(paths: Sequence[str], depth: int) -> dict[str, list[int]]:
    """The paths' indexes, by their name or by the folder `depth` levels above it."""
    places = defaultdict(list)
    for place, path in enumerate(paths):
        if depth < len(parts := path.split(os.sep)):  # noqa: PTH206 - making a Path would take longer
            places[parts[-1 - depth]].append(place)
    return places


class EditDetector:
    """Recognises an edited picture, and passes its original's label and category on to it."""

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
        """The pictures with a former file that differ from this content only in metadata or format."""
        if not (preview := self.preview(digest)):
            return []
        return self._catalogue.pictures.former_with_pixels(preview.checksum, digest, _MOST_WITH_EQUAL_PIXELS)

    def pass_on(self, earlier: PictureRow, later: PictureRow) -> PictureRow:
        """Gives the edit `later` the label and category of `earlier`.

        `later` keeps its own, unless those date from before it was itself edited into `earlier`.
        """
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
        """The picture's id, and the ids of the pictures that it was edited from."""
        found, latest = set[int](), {picture.id}
        while latest:
            found |= latest
            latest = {edit.earlier for edit in self._catalogue.edits.among("later", list(latest))} - found
        return found

    def _around(self, picture: PictureRow) -> list[Preview]:
        """The previews of unrelated pictures that were added beside it, and so are mostly from its folder."""
        lineage = self._originals(picture)
        near = self._catalogue.pictures.added_around(min(lineage), _NEIGHBOURS)
        unrelated = [other for other in near if lineage.isdisjoint(self._originals(other))]
        return [preview for other in unrelated if (preview := self.preview(other.digest))]


class MovedPictures:
    """The pictures whose files have just gone, to recognise those that were saved again elsewhere."""

    def __init__(self, edits: EditDetector, gone: Iterable[tuple[str, PictureRow]]) -> None:
        """`gone` has each such file's path and picture."""
        self._edits, self._by_stem = edits, defaultdict[str, set[PictureRow]](set)
        for path, picture in gone:
            self._by_stem[Path(path).stem].add(picture)
        self._pictures, vectors = list[PictureRow](), []
        for picture in sorted(set[PictureRow]().union(*self._by_stem.values())):
            if preview := edits.preview(picture.digest):
                self._pictures.append(picture)
                vectors.append(preview.vector)
        self._index = index.ExactIndex().adopt(np.array(vectors)) if vectors else None

    def original_of(self, digest: str, path: str) -> PictureRow | None:
        """The picture that this new content is an edit of, if that is clear.

        Any edit counts if the file has kept its name. Under another name it may only have been re-encoded.
        """
        edits = self._edits
        if self._index is None or not (new := edits.preview(digest)):
            return None
        found = list(self._by_stem.get(Path(path).stem, ()))
        if len(found) != 1 or not edits.is_edit(found[0], digest, path):
            rows = self._index.search(new.vector[None], min(2, len(self._pictures)))[1][0]
            nearest = (self._pictures[row] for row in rows.tolist())
            found = [
                picture
                for picture in nearest
                if (old := edits.preview(picture.digest)) and old.is_resaved(new)
            ]
        return found[0] if len(found) == 1 and edits.is_edit(found[0], digest, path) else None


def skip_links(catalogue: Catalogue, scan: ScanTable, revision: int) -> list[Skipped]:
    """Leaves out all but one name of each file, and returns those left out.

    The name in the catalogue stays, or else the first that is no symbolic link.
    """
    skipped = []
    for digest, arrivals in scan.possible_links():
        picture, stamps = catalogue.pictures.find("digest", digest), {arrival.stamp for arrival in arrivals}
        files = catalogue.files.of_picture(picture.id) if picture else []
        kept_names: dict[object, FileRow | ScannedFile] = {
            _inode(file.path): file for file in files if file.stamp in stamps
        }
        for link in sorted(arrivals, key=lambda arrival: Path(arrival.path).is_symlink()):
            if (kept := kept_names.setdefault(inode := _inode(link.path), link)) is link:
                continue
            skipped.append(Skipped(link.path, encodable(f"another name for {kept.path}")))
            scan.drop([link])
            if isinstance(kept, ScannedFile):
                scan.put([kept := kept._replace(folder_label=kept.folder_label or link.folder_label)])
            else:
                catalogue.files.put([kept := _merged_with_link(kept, link, catalogue, revision)])
            kept_names[inode] = kept
    catalogue.left_out.put(LeftOutRow(path, "skipped", reason) for path, reason in skipped)
    return skipped


def _merged_with_link(file: FileRow, link: ScannedFile, catalogue: Catalogue, revision: int) -> FileRow:
    """The file takes the link's label if it has none. It is no longer discarded if the link has replaced a
    wanted file.
    """
    if any(map(is_wanted, catalogue.former_files.gone_from(link.path, revision))):
        file = file._replace(review=review_of(file)._replace(is_discarded=False).stored())
    return file if file.label else with_folder_label(file, link.folder_label)


def _inode(path: str) -> object:
    """Equal for the names of one file. Some network file systems give every file the inode 0."""
    with suppress(OSError):
        if (status := Path(path).stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path)
