"""The catalogue's tables, in format 2. Any change to them is a new format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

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
FILE_COLUMNS = """
    id INTEGER PRIMARY KEY, path BLOB, picture INTEGER, stamp INTEGER, label TEXT, source TEXT, split TEXT,
    review TEXT, seal INTEGER
"""

SCHEMA = f"""
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, digest TEXT, slot INTEGER, colours BLOB, categories TEXT, pin INTEGER,
    label TEXT, source TEXT, review TEXT, seal INTEGER
);
CREATE UNIQUE INDEX pictures_by_digest ON pictures (digest);
CREATE INDEX pictures_by_label ON pictures (label) WHERE label IS NOT NULL;
CREATE INDEX featureless_pictures ON pictures (slot) WHERE colours IS NOT NULL;
CREATE TABLE files ({FILE_COLUMNS});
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
"""


class PictureRow(NamedTuple):
    """One content. Once it has no file, it has no slot, and is kept only for a person's work on it."""

    id: int
    digest: str
    slot: int | None = None  # of its vectors
    colours: bytes | None = None  # float32, if it is featureless
    categories: str | None = None  # a JSON list, coarse to fine; without a slot, of the default tier alone
    pin: int = 0  # a `Pin`
    label: str | None = None
    source: LabelSource | None = None  # "user" with no label has cleared it
    review: str | None = None  # of the file that it last lost, for the day that it comes back


class FileRow(NamedTuple):
    id: int
    path: str
    picture: int
    stamp: int | None  # its `stamp_of` when it was hashed
    label: str | None = None  # its folder's, or a table's that gave the picture's files different ones
    source: LabelSource | None = None
    split: str | None = None  # from a table
    review: str | None = None  # a `Review`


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
    kind: Literal["skipped", "removed", "exported"]
    reason: str = ""
    stamp: int | None = None
    digest: str | None = None  # of a removed file; of a skipped one, what it held when it could be read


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


@dataclass
class State:
    settings: dict[str, Any] = field(default_factory=dict)  # the levels, index, classifier and loading
    recipe: dict[str, Any] = field(default_factory=dict)  # how to learn and group again
    origin: str = ""  # a hash of the build's settings
    location: str = ""  # where the collection was at its last change
    revision: int = 0
    models: str = ""  # the file of what the levels learned
    learned_from: int = 0  # the number of pictures at that time
    grouped_from: int = 0
    default_tier: int = 0
    # No number is used twice.
    next_categories: list[int] = field(default_factory=lambda: [0])
    next_picture: int = 0
    next_file: int = 0
    next_segment: int = 0
    widths: list[int] = field(default_factory=list)  # of each level; one, if both have the same vectors
    reaches: list[float] = field(default_factory=list)
    sketchers: str = ""  # their file
    sketchers_from: int = 0
    graphs: list[str] = field(default_factory=list)  # hnsw's file for each level
    graphs_end: int = 0  # they hold the slots before this one
    unstamped_until: int = 0  # in ns; files that came from format 1 were last looked at then


def label_of(file: FileRow, picture: PictureRow) -> tuple[str | None, LabelSource | None]:
    """A person's label outranks a table's, and that a folder's."""
    owner = picture if picture.source == "user" or (picture.source and file.source != "csv") else file
    return (owner.label, owner.source) if owner.label is not None else (None, None)


# The same, for queries that join the two tables.
LABEL_COLUMN = """
CASE WHEN pictures.source = 'user' OR (pictures.source NOTNULL AND files.source IS NOT 'csv')
THEN pictures.label ELSE files.label END
"""


def review_of(file: FileRow) -> Review:
    review = Review(**json.loads(file.review)) if file.review else Review()
    return review._replace(dismissed=tuple(review.dismissed)) if file.review else review


@lru_cache(maxsize=2**16)
def numbers_in(categories: str) -> tuple[int, ...]:
    return tuple(json.loads(categories))


def as_categories(numbers: Iterable[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"
