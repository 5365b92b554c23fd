"""A temporary table of the files that a scan has found, and the queries that compare it with the catalogue.

It is a table, and no list, as there may be millions of files.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pictier.pipeline.collection.storage.catalogue import Catalogue, Entry
from pictier.pipeline.collection.storage.database import UNDER, CheckedTable, Subset, bounds_of
from pictier.pipeline.collection.storage.schema import FileRow, FormerFileRow, LeftOutRow

_TABLE = """
CREATE TEMP TABLE scanned (
    id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp INTEGER, folder_label TEXT,
    table_label TEXT, split TEXT, group_name TEXT, is_exported INTEGER, digest TEXT, reason TEXT,
    previous_picture INTEGER, seal INTEGER
)
"""
# Parts of conditions on a scanned file.
_SAME_PATH = "SELECT 1 FROM files WHERE files.path = scanned.path"
_ITS_PICTURE = "(SELECT id FROM pictures WHERE pictures.digest = scanned.digest)"
_ITS_GONE_FILES = f"SELECT 1 FROM former_files WHERE picture = {_ITS_PICTURE} AND left_at NOTNULL"
_IS_KNOWN = "EXISTS (SELECT 1 FROM pictures WHERE pictures.digest = scanned.digest)"
_IS_ARRIVAL = f"""
digest IS NOT NULL AND reason = '' AND NOT EXISTS ({_SAME_PATH})
AND NOT EXISTS (SELECT 1 FROM left_out WHERE left_out.path = scanned.path AND kind != 'skipped')
"""
_IS_ORIGINAL = f"NOT is_exported AND {_IS_ARRIVAL}"
_IS_NEW_CONTENT = f"NOT is_exported AND NOT {_IS_KNOWN} AND {_IS_ARRIVAL}"
# Conditions on the catalogue's rows.
_WAS_SCANNED = "path IN (SELECT path FROM scanned)"
_WAS_NOT_SCANNED = "path NOT IN (SELECT path FROM scanned)"
_ARRIVING_DIGESTS = f"SELECT digest FROM scanned WHERE {_IS_ARRIVAL}"
_HAS_ARRIVING_PICTURE = f"""picture IN (
    SELECT id FROM pictures WHERE digest IN (
        {_ARRIVING_DIGESTS} UNION SELECT digest FROM previews
        WHERE checksum IN (SELECT checksum FROM previews WHERE digest IN ({_ARRIVING_DIGESTS}))
    )
)"""


class ScannedFile(NamedTuple):
    id: int
    path: str
    stamp: int
    folder_label: str | None = None
    table_label: str | None = None
    split: str | None = None  # a table's
    group_name: str | None = None
    is_exported: int = 0  # whether it lies where an export wrote
    # The rest is set once the file has been read, which an unchanged one need not be.
    digest: str | None = None
    reason: str = ""  # why it can't be read
    previous_picture: int | None = None  # what the catalogue had at this path, if that may have changed


ByDigest = Iterator[tuple[str, list[ScannedFile]]]


class ScanTable(CheckedTable[ScannedFile]):
    """An *arrival* is a scanned file that can be read, is not left out, and has no row in `files` yet.

    An *original* is an arrival that no export wrote.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        catalogue.database.execute("DROP TABLE IF EXISTS temp.scanned")
        catalogue.database.execute(_TABLE)
        super().__init__(catalogue.database, "scanned", ScannedFile)
        self._catalogue = catalogue

    def _checksum_of(self, values: list[Any]) -> int:
        return 0  # its rows last for one command only

    def index_digests(self) -> None:
        """Call it once the files are hashed, as the queries on arrivals need it."""
        self._database.execute("CREATE INDEX scanned_by_digest ON scanned (digest, stamp)")

    # What the scan has found.

    def everything(self) -> Subset[ScannedFile]:
        return Subset(self, "1")

    def not_exported(self) -> Iterator[ScannedFile]:
        return self.select("WHERE NOT is_exported")

    def with_table_label(self) -> Subset[ScannedFile]:
        return Subset(self, "table_label IS NOT NULL")

    def with_split_or_group(self) -> Subset[ScannedFile]:
        return Subset(self, "split NOTNULL OR group_name NOTNULL")

    def has_identical(self, file: ScannedFile) -> bool:
        """Whether another scanned file has the same content."""
        return self.has_where("digest = ? AND id != ?", file.digest, file.id)

    def count_in_collection(self) -> int:
        return self.count_where("path IN (SELECT path FROM files)")

    # What has to be read.

    def to_hash(self) -> Subset[ScannedFile]:
        """All but exported copies, and files that the catalogue has, or has skipped, with the same stamp."""
        return Subset(
            self,
            f"""
            NOT EXISTS ({_SAME_PATH} AND files.stamp = scanned.stamp)
            AND NOT EXISTS (
                SELECT 1 FROM left_out WHERE left_out.path = scanned.path
                AND (left_out.stamp = scanned.stamp OR kind = 'exported')
            )
            """,
        )

    def to_describe(self) -> Subset[ScannedFile]:
        """Hashed files whose content has no vectors, unless it was removed from this very path."""
        return Subset(
            self,
            f"""
            digest IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM pictures WHERE pictures.digest = scanned.digest AND slot NOTNULL)
            AND NOT EXISTS (
                SELECT 1 FROM former_files
                WHERE former_files.path = scanned.path AND is_removed AND picture = {_ITS_PICTURE}
            )
            """,
        )

    def to_compare(self) -> Subset[ScannedFile]:
        """Unreadable files, and the catalogue's files that were hashed again or have a new folder label."""
        relabels = f"folder_label NOTNULL AND EXISTS ({_SAME_PATH} AND files.label IS NOT folder_label)"
        return Subset(self, f"reason != '' OR (digest NOTNULL AND EXISTS ({_SAME_PATH})) OR ({relabels})")

    # Arrivals.

    def originals(self) -> Subset[ScannedFile]:
        return Subset(self, _IS_ORIGINAL)

    def originals_with(self, digest: str) -> Iterator[ScannedFile]:
        return self.select(f"WHERE digest = ? AND {_IS_ORIGINAL}", digest)

    def count_originals_with(self, digest: str) -> int:
        return self.count_where(f"digest = ? AND {_IS_ORIGINAL}", digest)

    def exported_arrivals(self, known_only: bool = False) -> Subset[ScannedFile]:
        return Subset(self, f"is_exported AND {_IS_KNOWN if known_only else 1} AND {_IS_ARRIVAL}")

    def possible_edits(self, revision: int) -> Subset[ScannedFile]:
        """Originals at a former file's path.

        Not those whose content was at that path before, or has left another at this `revision`.
        """
        was_held = "EXISTS (SELECT 1 FROM former_files WHERE former_files.path = scanned.path)"
        is_back = f"{_ITS_GONE_FILES} AND (left_at = {int(revision)} OR former_files.path = scanned.path)"
        return Subset(self, f"NOT is_exported AND {was_held} AND NOT EXISTS ({is_back}) AND {_IS_ARRIVAL}")

    def possible_moves(self) -> ByDigest:
        """Originals with the content of a file that has gone."""
        return self._by_digest(f"NOT is_exported AND EXISTS ({_ITS_GONE_FILES}) AND {_IS_ARRIVAL}")

    def possible_links(self) -> ByDigest:
        """Arrivals with another file's content and stamp, as the names of one file have."""
        in_catalogue = f"SELECT 1 FROM files WHERE picture = {_ITS_PICTURE} AND files.stamp = scanned.stamp"
        in_scan = """
        SELECT 1 FROM scanned AS other
        WHERE other.digest = scanned.digest AND other.stamp = scanned.stamp AND other.id != scanned.id
        """
        return self._by_digest(f"(EXISTS ({in_catalogue}) OR EXISTS ({in_scan})) AND {_IS_ARRIVAL}")

    def has_new_content(self) -> bool:
        return self.has_where(_IS_NEW_CONTENT)

    def new_content(self) -> ByDigest:
        """Originals whose content the catalogue does not know."""
        return self._by_digest(_IS_NEW_CONTENT)

    def _by_digest(self, condition: str) -> ByDigest:
        digests = self._database.execute(f"SELECT DISTINCT digest FROM scanned WHERE {condition}")
        for (digest,) in digests.fetchall():
            yield digest, list(self.select(f"WHERE digest = ? AND {condition} ORDER BY id", digest))

    # The catalogue's rows, by whether the scan came across them.

    def unscanned_files(self, folder: str | None = None) -> Iterator[FileRow]:
        """The catalogue's files that were not found, anywhere or under this folder."""
        if folder is None:
            return self._catalogue.files.select(f"WHERE {_WAS_NOT_SCANNED}")
        return self._catalogue.files.select(f"WHERE {UNDER} AND {_WAS_NOT_SCANNED}", *bounds_of(folder))

    def unscanned_unreadable(self, folder: str) -> Iterator[LeftOutRow]:
        """The files under this folder that once could not be read, and were not found."""
        clause = f"WHERE {UNDER} AND {_WAS_NOT_SCANNED} AND kind = 'skipped' AND stamp"
        return self._catalogue.left_out.select(clause, *bounds_of(folder))

    def scanned_left_out(self, kind: Literal["skipped", "removed"]) -> list[LeftOutRow]:
        return list(self._catalogue.left_out.select(f"WHERE kind = ? AND {_WAS_SCANNED}", kind))

    def no_longer_exported(self) -> list[LeftOutRow]:
        """Files that were left out as exported copies, and that this scan takes for originals."""
        originals = "SELECT path FROM scanned WHERE NOT is_exported"
        return list(self._catalogue.left_out.select(f"WHERE kind = 'exported' AND path IN ({originals})"))

    def scanned_removed_files(self) -> list[FormerFileRow]:
        return list(self._catalogue.former_files.select(f"WHERE is_removed AND {_WAS_SCANNED}"))

    def files_like_arrivals(self) -> Iterator[Entry]:
        """The catalogue's files that have an arrival's content or pixels, picture by picture."""
        return self._catalogue.select_entries(f"WHERE files.{_HAS_ARRIVING_PICTURE} ORDER BY files.picture")

    def removed_like_arrivals(self) -> Iterator[FormerFileRow]:
        """The same, of the removed files that were still in place."""
        return self._catalogue.former_files.select(f"WHERE left_at IS NULL AND {_HAS_ARRIVING_PICTURE}")
