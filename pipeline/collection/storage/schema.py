"""The catalogue's tables and their rows, in format 3. Any change to them is a new format."""

import json
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

LabelSource = Literal["folder", "csv", "user"]
ChangeKind = Literal["labels", "categories", "reviews"]
FINDINGS = (
    "leak",
    "conflicting_labels",
    "wrong_label",
    "blank",
    "dark",
    "bright",
    "blurred",
    "tiny",
    "outlier",
)
_FILE_COLUMNS = """
    id INTEGER PRIMARY KEY, path BLOB, picture INTEGER, stamp INTEGER, label TEXT, source TEXT, split TEXT,
    review TEXT, group_name TEXT
"""
# These are new in format 3, as is the files' group_name.
NEW_TABLES = {
    "former_files": f"{_FILE_COLUMNS}, is_removed INTEGER, left_at INTEGER, seal INTEGER",
    "previews": "digest TEXT PRIMARY KEY, checksum INTEGER, preview BLOB, seal INTEGER",
    "edits": "id INTEGER PRIMARY KEY, earlier INTEGER, later INTEGER, last_change INTEGER, seal INTEGER",
}
NEW_SCHEMA = [
    *(f"CREATE TABLE {name} ({columns})" for name, columns in NEW_TABLES.items()),
    "CREATE INDEX former_files_by_path ON former_files (path, left_at)",
    "CREATE INDEX former_files_by_picture ON former_files (picture, left_at)",
    "CREATE INDEX former_files_by_time ON former_files (left_at)",
    "CREATE INDEX previews_by_checksum ON previews (checksum)",
    "CREATE INDEX edits_by_later ON edits (later)",
]

SCHEMA = f"""
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, digest TEXT, slot INTEGER, colours BLOB, categories TEXT, pin INTEGER,
    label TEXT, source TEXT, review TEXT, seal INTEGER
);
CREATE UNIQUE INDEX pictures_by_digest ON pictures (digest);
CREATE INDEX pictures_by_label ON pictures (label) WHERE label IS NOT NULL;
CREATE INDEX featureless_pictures ON pictures (slot) WHERE colours IS NOT NULL;
CREATE TABLE files ({_FILE_COLUMNS}, seal INTEGER);
CREATE UNIQUE INDEX files_by_path ON files (path);
CREATE INDEX files_by_picture ON files (picture, stamp);
CREATE INDEX files_by_label ON files (label) WHERE label IS NOT NULL;
CREATE TABLE left_out (
    path BLOB PRIMARY KEY, kind TEXT, reason TEXT, stamp INTEGER, digest TEXT, seal INTEGER
);
CREATE INDEX left_out_by_kind ON left_out (kind, digest);
CREATE TABLE folders (path BLOB PRIMARY KEY, kind TEXT, label_depth INTEGER, seal INTEGER);
CREATE TABLE names (category INTEGER PRIMARY KEY, name TEXT, seal INTEGER);
CREATE TABLE segments (id INTEGER PRIMARY KEY, length INTEGER, dead BLOB, checksums TEXT, seal INTEGER);
CREATE TABLE history (id INTEGER PRIMARY KEY, description TEXT, kind TEXT, earlier BLOB, seal INTEGER);
CREATE TABLE state (id INTEGER PRIMARY KEY, json TEXT, seal INTEGER);
{";".join(NEW_SCHEMA)};
"""


class PictureRow(NamedTuple):
    """One file content. Once no file holds it, it has no vectors, and stays only for a person's work."""

    id: int
    digest: str
    slot: int | None = None  # of its vectors
    colours: bytes | None = None  # float32, if it is featureless
    categories: str | None = None  # a JSON list, coarse to fine; without a slot, of the default tier alone
    pin: int = 0  # a `Pin`
    label: str | None = None
    source: LabelSource | None = None  # "user" with no label has cleared it
    review: str | None = None  # only in format 2, where it stood for a former file's


class FileRow(NamedTuple):
    id: int
    path: str
    picture: int
    stamp: int | None  # its `stamp_of` when it was hashed
    label: str | None = None  # its folder's, or a table's that gave the picture's files different ones
    source: LabelSource | None = None  # "user" has cleared the label of this file alone
    split: str | None = None  # from a table
    review: str | None = None  # a `Review`
    group_name: str | None = None  # from a table; no split may divide a group


class FormerFileRow(NamedTuple):
    """A `FileRow` whose file has gone or was removed. It is kept in case that file comes back."""

    id: int
    path: str
    picture: int
    stamp: int | None
    label: str | None = None
    source: LabelSource | None = None
    split: str | None = None
    review: str | None = None
    group_name: str | None = None
    is_removed: int = 0
    left_at: int | None = None  # the revision at which it went; None if it is removed but still there

    @classmethod
    def of(cls, file: FileRow, is_removed: bool = False, left_at: int | None = None) -> "FormerFileRow":
        return cls._make((*file, int(is_removed), left_at))

    @property
    def file(self) -> FileRow:
        return FileRow._make(self[: len(FileRow._fields)])

    @property
    def work(self) -> tuple[object, ...]:
        """What people and tables have set for it."""
        label = self.source in ("user", "csv") and (self.source, self.label)
        return self.review, self.is_removed, label, self.split, self.group_name

    @property
    def has_work(self) -> bool:
        return any(self.work)


LONG_AGO = -1  # a `left_at` before every revision


class PreviewRow(NamedTuple):
    digest: str
    checksum: int  # of the pixels
    preview: bytes


class EditRow(NamedTuple):
    """The picture `later` is an edit of `earlier`, and has inherited its label and category."""

    id: int
    earlier: int
    later: int
    last_change: int  # the history's last id at that time


class Review(NamedTuple):
    """What a person has decided about a file."""

    chosen: int = 0  # the revision at which it became the one to keep of its copies; the latest counts
    is_separate: bool = False  # it is no copy
    is_discarded: bool = False  # from exports
    dismissed: tuple[str, ...] = ()  # of FINDINGS

    def stored(self) -> str | None:
        return None if self == Review() else json.dumps(self._asdict())

    def settles(self, finding: str) -> bool:
        return self.is_discarded or finding in self.dismissed


class LeftOutRow(NamedTuple):
    path: str
    kind: Literal["skipped", "removed", "exported"]  # a removed one is a folder
    reason: str = ""
    stamp: int | None = None  # of a file that was read
    digest: str | None = None  # only in format 2


TRY_AGAIN = -1  # a stamp that no file has


class FolderRow(NamedTuple):
    """New files are looked for in the folder of the build and in added ones. Others only hold some files."""

    path: str
    kind: Literal["built", "added", "holding"]
    label_depth: int = 0


class NameRow(NamedTuple):
    category: int  # of the default tier
    name: str


class SegmentRow(NamedTuple):
    id: int
    length: int = 0
    dead: bytes = b""  # uint16 places of the rows that no picture uses
    checksums: str = ""  # of each level's sketches


class HistoryRow(NamedTuple):
    id: int
    description: str
    kind: ChangeKind
    earlier: bytes  # what the change replaced


class StateRow(NamedTuple):
    id: int
    json: str


def label_of(file: FileRow, picture: PictureRow) -> tuple[str | None, LabelSource | None]:
    """A file's label and its source. A person's outranks a table's, and that a folder's."""
    file_decides = file.source == "user" or (file.source == "csv" and picture.source != "user")
    owner = file if file_decides or not picture.source else picture
    return (owner.label, owner.source) if owner.label is not None else (None, None)


def with_folder_label(file: FileRow, label: str | None) -> FileRow:
    """The file with its folder's label, unless a table or a person has set one for this file."""
    return (
        file
        if file.source in ("csv", "user")
        else file._replace(label=label, source="folder" if label else None)
    )


def review_of(file: FileRow) -> Review:
    return _parsed_review(file.review)


@lru_cache(maxsize=256)
def _parsed_review(text: str | None) -> Review:
    review = Review(**json.loads(text or "{}"))
    return review._replace(dismissed=tuple(review.dismissed))


@lru_cache(maxsize=2**16)
def numbers_in(categories: str) -> tuple[int, ...]:
    """A picture's category in each tier, from its stored text."""
    return tuple(json.loads(categories))


def as_categories(numbers: Iterable[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def pack_reviews(reviews: dict[int, str | None]) -> bytes:
    """Files' reviews by their ids, as the history holds them."""
    return zlib.compress(json.dumps(list(reviews.items())).encode())


def unpack_reviews(packed: bytes) -> dict[int, str | None]:
    return dict(json.loads(zlib.decompress(packed)))
