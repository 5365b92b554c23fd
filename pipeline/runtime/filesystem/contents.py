"""What an archive, or a folder in a remote store, holds; and the limits on that."""

import json
import math
import sys
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from cachetools import TLRUCache

from pictier.pipeline.runtime.files import encodable
from pictier.stages.errors import PictierError, causes_of

MAX_MEMBER_BYTES = 2**28  # as each thread holds one in memory
LONGEST_VALUE = 200  # characters of a label; longer text is not kept
# Images hardly compress, and even raw scans of text stay under this ratio. Deflate reaches 1,030.
_MAX_INFLATION = 200
# Label files may be empty, but there is then an image for each. tarfile lists so many in three seconds.
_MAX_EMPTY, _MAX_EMPTY_SHARE = 50_000, 0.9
# An answer is trusted for some seconds, or for so many times as long as it took, if that is longer.
_TRUSTED_SECONDS, _TRUSTED_TIMES = 30, 20

T = TypeVar("T")


class SourceError(PictierError, OSError):
    """A whole archive or store can't be read. Unlike an unreadable image, this stops the reading."""

    def __init__(self, message: str) -> None:
        super().__init__(encodable(message))
        self.strerror = self.args[0]


def raise_source_error(error: Exception) -> None:
    """Raises any that led to this error, as libraries take a failed read for a fault of the file."""
    for cause in causes_of(error):
        if isinstance(cause, SourceError):
            raise cause from None


class StoredFile(NamedTuple):
    """One version of an archive on disk, or of an object in a store."""

    path: str
    size: int
    version: str


class Member(NamedTuple):
    """A file in an archive or a store, with all that a worker needs to read it."""

    file: StoredFile
    format: str  # object, zip, tar or parquet
    coding: str  # a tar's compression, or a Parquet file's column
    offset: int  # in the file, in a tar's inflated bytes, or in rows
    length: int  # of a zip's local header and compressed bytes; in Parquet, its place among its row's images
    st_size: int  # of its content; named as in a file's status
    version: str  # changes with its content

    @property
    def digest(self) -> str | None:
        """Tars and Parquet files are hashed while they are listed, which passes over all their bytes."""
        return self.version or None if self.format in ("tar", "parquet") else None

    @property
    def is_streamed(self) -> bool:
        """Whether it can only be reached by inflating what lies before it."""
        return self.format == "parquet" or (self.format == "tar" and bool(self.coding))

    @property
    def position(self) -> tuple[str, str, int]:
        """Members are read fastest in this order."""
        return self.file.path, self.coding if self.format == "parquet" else "", self.offset


@dataclass
class Contents:
    """Names are POSIX paths from its top, which is "". The members are in the order in which they lie."""

    members: dict[str, Member] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    # What a Parquet file's columns, or the files beside a shard's images, say: by column, and then by name.
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    class_columns: list[str] = field(default_factory=list)  # those that the format declares to be labels
    # Only where a row has several images: their columns, and each member's.
    image_columns: list[str] = field(default_factory=list)
    column_of: dict[str, str] = field(default_factory=dict)

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The whole names of each folder's members and subfolders."""
        children: dict[str, list[str]] = {"": []}
        for name in self.members:
            while (folder := name.rpartition("/")[0]) not in children:
                children[folder], name = [name], folder
            children[folder].append(name)
        for both in filter(None, children.keys() & self.members.keys()):
            children[both.rpartition("/")[0]].remove(both)
        return children

    def member(self, name: str) -> Member | None:
        """None for a folder, even if a member has its name too, as some tools mark folders in a store."""
        return None if name and name in self.children else self.members.get(name)

    def dumps(self) -> bytes:
        members = {name: member[1:] for name, member in self.members.items()}
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return json.dumps(own | {"members": members}).encode()

    @classmethod
    def loads(cls, text: bytes, file: StoredFile) -> Self:
        stored = json.loads(text)
        for name, (form, coding, *rest) in stored["members"].items():
            stored["members"][name] = Member(file, sys.intern(form), sys.intern(coding), *rest)
        return cls(**stored)


def safe_name(name: str) -> str | None:
    """Without empty parts or a leading slash. None if it leads up, and so perhaps out of its archive."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    return None if ".." in parts or "\0" in name else "/".join(parts)


class ContentsBuilder:
    """Takes an archive's entries one by one, and refuses the archive as soon as they pass a limit."""

    def __init__(self, file: StoredFile) -> None:
        self.file, self.contents = file, Contents()
        self._entries = self._empty = self._bytes = 0

    def count(self, name: str, size: int) -> None:
        """Call it for every entry, before any of its bytes is inflated."""
        self._entries, self._empty, self._bytes = (
            self._entries + 1,
            self._empty + (not size),
            self._bytes + size,
        )
        if self._bytes > max(MAX_MEMBER_BYTES, _MAX_INFLATION * self.file.size):
            raise SourceError(
                f"{self.file.path} would inflate to more than {_MAX_INFLATION} times its size, "
                f"from {name} on, so it is not read. If you trust it, unpack it."
            )
        if self._empty > max(_MAX_EMPTY, _MAX_EMPTY_SHARE * self._entries):
            raise SourceError(
                f"{self.file.path} has more than {_MAX_EMPTY:,} empty members, such as {name}, and little "
                "else, so it is not read."
            )

    def name_for(self, given: str, is_regular: bool) -> str | None:
        """The name that a member gets, or None if it is skipped."""
        if not (name := safe_name(given)):
            self.contents.skipped.append((given.lstrip("/"), "its name leads out of the archive"))
        elif not is_regular:
            self.contents.skipped.append((name, "a link or a special file, which is not read in an archive"))
        elif name in self.contents.members:
            raise SourceError(f"{self.file.path} has two members named {name}. Pack it again with only one.")
        return name if name and is_regular else None


class RecentAnswers:
    """Slow answers that may change, and their errors, kept for a while. Threads ask one at a time."""

    def __init__(self) -> None:
        self._kept: TLRUCache[Hashable, tuple[Any, float]] = TLRUCache(
            math.inf, lambda _key, kept, now: now + max(_TRUSTED_SECONDS, _TRUSTED_TIMES * kept[1])
        )
        self._lock = threading.RLock()

    def get(self, key: Hashable, ask: Callable[[], T]) -> T:
        with self._lock:
            if (kept := self._kept.get(key)) is None:
                start = time.monotonic()
                try:
                    answer: Any = ask()
                except SourceError as error:
                    answer = error
                self._kept[key] = kept = answer, time.monotonic() - start
        if isinstance(kept[0], SourceError):
            raise type(kept[0])(str(kept[0]))
        return kept[0]

    def attempt(self, key: Hashable, work: Callable[[], object]) -> None:
        """As `get`, but only an error is kept."""
        with self._lock:
            self.get(key, work)
            self._kept.pop(key, None)

    def has_answer(self, key: Hashable) -> bool:
        with self._lock:
            return (kept := self._kept.get(key)) is not None and not isinstance(kept[0], SourceError)

    def failure(self, key: Hashable) -> SourceError | None:
        with self._lock:
            answer = self._kept.get(key, (None,))[0]
        return answer if isinstance(answer, SourceError) else None

    def put(self, key: Hashable, answer: object, seconds: float) -> None:
        with self._lock:
            self._kept[key] = answer, seconds

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
