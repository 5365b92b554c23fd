"""The files that a command has found, in a temporary table, as there may be millions."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.collection.intake.homes import Homes, export_above, upwards
from pictier.pipeline.collection.intake.inputs import read_label_table, root_of
from pictier.pipeline.collection.storage.catalogue import Catalogue, SealedTable, under
from pictier.pipeline.collection.storage.rows import FolderRow, LeftOutRow
from pictier.pipeline.collection.storage.stamps import stamp_of, status_of
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.folders.hard_links import file_identity
from pictier.pipeline.datasets.folders.scanning import Scan, walk_folder
from pictier.pipeline.datasets.images import Skipped, check_image_count
from pictier.pipeline.datasets.sources import Listing
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import absolute, encodable
from pictier.stages.errors import PictierError

MAX_FILES = 10_000_000

_TABLE = """
CREATE TEMP TABLE offers (
    id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp INTEGER, folder_label TEXT,
    table_label TEXT, is_exported INTEGER, split TEXT, digest TEXT, reason TEXT, seal INTEGER
)
"""


class Offer(NamedTuple):
    id: int
    path: str
    stamp: int
    folder_label: str | None = None
    table_label: str | None = None
    is_exported: int = 0
    split: str | None = None  # a table's
    # Once it has been looked into, which an unchanged file need not be:
    digest: str | None = None
    reason: str = ""


class Offers:
    def __init__(self, catalogue: Catalogue, homes: Homes, removed: Iterable[str] = ()) -> None:
        """Nothing at or below the `removed` paths is offered."""
        catalogue.database.execute("DROP TABLE IF EXISTS temp.offers")
        catalogue.database.execute(_TABLE)
        self.table = SealedTable(catalogue.database, "offers", Offer)
        self.skipped: list[Skipped] = []  # without a look into them
        self.notes: list[str] = []
        self.away: dict[str, list[str]] = defaultdict(
            list
        )  # recorded files, by the folder that is out of reach
        self._catalogue, self._homes, self.removed = catalogue, homes, set(removed)
        self._listed = 0

    def __iter__(self) -> Iterator[Offer]:
        return (offer for batch in self.table.batches() for offer in batch)

    def add_folder(self, folder: Path, may_be_empty: bool = False) -> None:
        scan, is_empty, followed = Scan(), True, self._homes.following(str(folder))
        for paths in walk_folder(folder, scan):
            is_empty, export = False, export_above(paths[0])
            # Whoever names an export, or a part of one, means its files.
            is_exported = export is not None and (folder in export.parents or _is_built(followed, export))
            self._enter(paths, self._homes.labels_of(paths), [None] * len(paths), is_exported)
        self.notes += scan.notes
        self.skipped += [Skipped(str(folder / name), reason) for name, reason in sorted(scan.skipped)]
        if is_empty and not may_be_empty:
            raise scan.no_images(folder)

    def add_file(self, path: Path) -> None:
        self._enter([path], self._homes.labels_of([path]), [None])

    def add_listing(self, listing: Listing, is_table: bool) -> None:
        for _, own in groupby(listing.items, lambda item: os.path.split(item.name)[0]):
            items = list(own)
            paths, labels = [Path(item.name) for item in items], [item.label for item in items]
            none: list[str | None] = [None] * len(items)
            self._enter(paths, *((none, labels) if is_table else (labels, none)))
        with_split = (item for item in listing.items if item.split and is_table)
        offers = ((self.table.find("path", item.name), item.split) for item in with_split)
        self.table.change([offer._replace(split=split) for offer, split in offers if offer], "split")
        self.notes += listing.notes
        self.skipped += map(Skipped._make, listing.skipped)

    def add_recorded(self, folders: Sequence[str]) -> list[int]:
        """Offers the known files in these folders that no search came across. Returns the deleted ones."""
        deleted, files = [], self._catalogue.files
        for condition, *bounds in map(under, folders):
            clause = f"WHERE {condition} AND path NOT IN (SELECT path FROM offers)"
            present = [
                row.path
                for row in self._catalogue.left_out.select(
                    f"{clause} AND kind = 'skipped' AND stamp", *bounds
                )
            ]
            for file in files.select(clause, *bounds):
                if self._homes.is_deleted(file.path):
                    deleted.append(file.id)
                elif os.path.exists(file.path):  # noqa: PTH110 - Path.exists raises in a locked folder
                    present.append(file.path)
                else:
                    folder = os.path.split(file.path)[0]
                    self.away[self._homes.absent_above(folder) or folder].append(file.path)
            for path in filter(os.path.lexists, present):
                self._put([path], [(None, None)])
        return sorted(set(deleted))

    def label_from(self, csv: str | Path, images: Path, columns: Columns) -> None:
        """The CSV's labels, in place of those of any list of the images."""
        rows, notes = read_label_table(csv, [root_of(images)], (Path(offer.path) for offer in self), columns)
        given = {file_identity(absolute(str(row.source))): row for row in rows}

        def labelled(offer: Offer) -> Offer:
            row = given.get(file_identity(absolute(offer.path)))
            return offer._replace(
                table_label=row.label if row else None, split=(row and row.split) or offer.split
            )

        for batch in self.table.batches():
            self.table.change(map(labelled, batch), "table_label", "split")
        if not (count := self.table.count("table_label IS NOT NULL")):
            raise PictierError(
                f"{absolute(csv)} labels none of these images. Its first path is {rows[0].source}."
            )
        name = Path(csv).name
        self.notes = [*notes, f"{name} labels {count:,} of {counted(self.table.count(), 'image file')}."]
        missing = (str(row.source) for row in rows if not os.path.lexists(str(row.source)))
        self.skipped += [
            Skipped(path, encodable(f"in {name}, but there is no such file")) for path in missing
        ]

    def skipped_rows(self) -> list[LeftOutRow]:
        kept = (pair for pair in self.skipped if self.removed.isdisjoint(upwards(pair.path)))
        return [LeftOutRow(path, "skipped", reason) for path, reason in kept]

    def _enter(
        self,
        paths: Sequence[Path],
        folder_labels: Sequence[str | None],
        table_labels: Sequence[str | None],
        is_exported: bool = False,
    ) -> None:
        """Files of one folder."""
        if self.removed.isdisjoint(upwards(folder := str(paths[0].parent))):
            labels = dict(zip(map(str, paths), zip(folder_labels, table_labels, strict=True), strict=True))
            wanted = [path for path in labels if path not in self.removed]
            if self._put(wanted, [labels[path] for path in wanted], is_exported):
                self._homes.hold(folder)

    def _put(
        self, paths: list[str], labels: list[tuple[str | None, str | None]], is_exported: bool = False
    ) -> bool:
        """False if none is there."""
        offers: list[Offer] = []
        for path, own in zip(paths, labels, strict=True):
            try:
                stamp = stamp_of(status_of(path))
                offers.append(Offer(self._listed + len(offers), path, stamp, *own, int(is_exported)))
            except OSError as error:
                self.skipped.append(Skipped(path, str(error.strerror)))
        self.table.put(offers, on_conflict="IGNORE")
        self._listed += len(offers)
        if self._listed > MAX_FILES:
            check_image_count(self.table.count(), MAX_FILES)
        return bool(offers)


def _is_built(followed: FolderRow | None, export: Path) -> bool:
    return followed is not None and followed.kind == "built" and followed.path == str(export)
