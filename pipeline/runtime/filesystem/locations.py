"""How the place of some images is written: a path or a URL, which may lead into an archive or be a glob.

Nothing here reads a file or asks a store.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pictier.pipeline.runtime.files import absolute, user_path
from pictier.stages.errors import PictierError

ARCHIVE_SUFFIX = re.compile(
    r"\.(?<=[^/\\]\.)(zip|parquet|tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst)(?=[/\\]|\Z)", re.IGNORECASE
)
# A Path keeps only one of the two slashes. A single letter is a drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+-]+):[/\\]+")
_USER = re.compile(r"[^/\\]*@|[^/\\:]*:(?!\d+([/\\]|\Z))[^@]*@")  # a password may hold a slash
_NAMES_BEFORE_AT = ("abfs", "abfss", "az", "ftp", "sftp", "smb", "ssh")  # a container or a login, no secret
_QUERY = re.compile(r"\?[^/\\]*=")
_SECRET_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, Path itself can't be subclassed


class Url(_Path):
    """A URL with a path's `parent`, `name` and `/`. Only this package's functions can reach it."""

    def __str__(self) -> str:
        text = super().__str__()
        return text.replace(os.sep, 2 * os.sep, 1) if is_url(text) else text

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return self


def is_url(path: str | Path) -> bool:
    return _URL.match(str(path)) is not None


def as_path(path: str | Path) -> Path:
    """In place of `Path`, for text that may be a URL."""
    return Url(path) if is_url(path) else Path(path)


def location(given: str | Path) -> Path:
    """The path or URL that a user wrote. One with a secret is refused here, so that nothing records it."""
    if not (url := _URL.match(text := str(given))):
        return user_path(given)
    scheme, rest = url[1].lower(), text[url.end() :]
    if scheme == "file":
        return Path(rest if os.name == "nt" else f"/{rest}")
    user = _USER.match(rest)
    if _QUERY.search(rest) or (user and (":" in user[0] or scheme not in _NAMES_BEFORE_AT)):
        raise PictierError(
            f"The {scheme}:// address holds credentials or a query, which results and collections would "
            "record. Give the plain address, and set the credentials where the store's driver looks for them."
        )
    return Url(f"{scheme}://{rest}")


def absolute_location(given: str | Path) -> Path:
    """With links resolved. A link to an archive keeps its own name, as the target's may have no suffix."""
    if isinstance(path := location(given), Url):
        return path
    for archive in map(Path, archive_names_in(str(path))):
        if archive.is_file():
            return absolute(archive.parent) / archive.name / path.relative_to(archive)
    return absolute(path)


def archive_names_in(path: str) -> Iterator[str]:
    """Each start of the path that is named like an archive, from the shortest."""
    return (path[: suffix.end()] for suffix in ARCHIVE_SUFFIX.finditer(path))


def is_archive_name(name: str) -> bool:
    return any(len(start) == len(name) for start in archive_names_in(name))


def upwards(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    yield path
    while path != (path := os.path.split(path)[0]):
        yield path


def without_secrets(message: str) -> str:
    """Without the user and the query of any address. A driver may quote one that it was redirected to."""
    return _SECRET_IN_TEXT.sub("", message)


class Glob:
    """A path with a `*`, which stands for the archives that match it."""

    def __init__(self, base: Path, pattern: tuple[str, ...]) -> None:
        from fsspec.utils import glob_translate

        self.base = base  # the folder above the first wildcard
        self.depth = None if "**" in pattern else len(pattern)
        try:
            self._pattern = re.compile(glob_translate("/".join(pattern)))
        except ValueError as error:
            raise PictierError(f"{base.joinpath(*pattern)}: {error}") from error

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None for a path that has no `*`, or only in names that exist."""
        for depth, name in enumerate(path.parts if "*" in str(path) else ()):
            if "*" in name and not os.path.lexists(Path(*path.parts[: depth + 1])):
                return cls(type(path)(*path.parts[:depth]), path.parts[depth:])
        return None

    def covers(self, path: str) -> bool:
        """Whether the path is, or lies in, a match."""
        start = os.path.join(self.base, "")  # noqa: PTH118 - it adds the one separator that may be missing
        return path.startswith(start) and any(
            self._pattern.match(name.replace(os.sep, "/")) for name in archive_names_in(path[len(start) :])
        )


def base_of(path: Path) -> Path:
    """The folder that a glob searches. Any other path is its own."""
    return glob.base if (glob := Glob.of(path)) else path
