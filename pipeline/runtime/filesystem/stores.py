"""Remote stores, through fsspec: what lies at a URL, and ranges of its bytes."""

import errno
import os
import socket
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pictier.pipeline.runtime.filesystem.contents import (
    Contents,
    Member,
    RecentAnswers,
    SourceError,
    StoredFile,
    safe_name,
)
from pictier.pipeline.runtime.filesystem.locations import as_path, base_of, is_url, upwards, without_secrets
from pictier.stages.errors import causes_of, first_line

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf", "http": "http", "https": "http"}
_EXTRAS |= dict.fromkeys(["abfs", "abfss", "az"], "azure")
# What each driver calls an object's version, the surest first.
_VERSION_KEYS = (
    *("ETag", "etag", "blob_id", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "modify", "created"),
)
_WAITS = (0.2, 1, 2)  # seconds before each further try
_TRYING_SECONDS = 5  # a failure that took longer has been through the driver's own tries
_LASTING_ERRORS = (PermissionError, ValueError, NotImplementedError)  # which another try would not mend
_SINGLE_LOOKUPS = 16  # in one folder, before all of it is listed; a search makes fewer

T = TypeVar("T")

_answers = RecentAnswers()
_roots: set[str] = set()
_lookups: Counter[str] = Counter()


def forget() -> None:
    _answers.clear()
    _lookups.clear()


def expect_lookups_under(folders: Iterable[str]) -> None:
    """Many look-ups in one of these list it whole, which takes far fewer requests than folder by folder."""
    _roots.update(str(base_of(as_path(folder))) for folder in folders if is_url(folder))


def list_folder(url: str) -> tuple[Contents, str]:
    """Contents that include all under the URL, and its name in them."""
    top = _listed_above(url) or url
    return _answers.get(("list", top), partial(_list, top)), url[len(top) + 1 :].replace(os.sep, "/")


def look_up(url: str) -> Member | None:
    """The object, or None for a folder. Raises `FileNotFoundError` or `SourceError`."""
    if not _listed_above(url):
        root = next((above for above in upwards(url) if above in _roots), os.path.split(url)[0])
        is_known = _answers.has_answer(key := ("info", url)) or _answers.failure(key)
        _lookups[root] += not is_known
        is_few = _lookups[root] <= _SINGLE_LOOKUPS and not _answers.failure(("list", root))
        if is_known or is_few or not is_url(root):
            info = _answers.get(key, partial(_info, url))
            if info is None:
                raise not_found(url)
            return None if info["type"] == "directory" else _object(url, info)
        list_folder(root)
    contents, name = list_folder(url)
    if name not in contents.members and not contents.children.get(name):
        raise not_found(url)
    return contents.member(name)


def read_range(file: StoredFile, start: int, end: int) -> bytes:
    def read(system: Any, key: str) -> bytes:
        content: bytes = system.cat_file(key, start=start, end=end)
        if len(content) > end - start:
            raise SourceError(f"The server of {file.path} can't send a part of a file. Download the file.")
        if len(content) < end - start:
            raise OSError("it is shorter than when it was listed")
        return content

    return _request(file.path, read) if start < end else b""


def not_found(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _listed_above(url: str) -> str | None:
    return next((above for above in upwards(url) if _answers.has_answer(("list", above))), None)


def _info(url: str) -> dict[str, Any] | None:
    def ask(system: Any, key: str) -> dict[str, Any]:
        system.invalidate_cache()
        return dict(system.info(key))

    try:
        return _question(url, ask)
    except FileNotFoundError:
        return None


def _list(url: str) -> Contents:
    def ask(system: Any, key: str) -> Contents:
        system.invalidate_cache()
        contents, top = Contents(), key.rstrip("/")
        found = system.find(key, detail=True, withdirs=True)
        _check_empty_folders(system, top, found)
        for path, info in sorted(found.items()):
            name = path.removeprefix(f"{top}/")
            if info["type"] != "file" or path.endswith("/"):  # consoles make such an object for a folder
                continue
            if path == top:
                contents.members[""] = _object(url, info)
            elif name == safe_name(name):
                known = info if info.get("size") is not None else system.info(path)
                contents.members[name] = _object(f"{url}/{name}".replace("/", os.sep), known)
            else:
                contents.skipped.append((name.lstrip("/"), "its name is not a plain path"))
        system.invalidate_cache()  # the driver's copy would only take memory
        return contents

    try:
        return _question(url, ask)
    except FileNotFoundError:
        return Contents()


def _check_empty_folders(system: Any, top: str, found: Mapping[str, Any]) -> None:
    """`find` takes a folder that it fails to list for an empty one, whose files would count as deleted."""
    folders = {path.rstrip("/") for path, info in found.items() if info["type"] == "directory"}
    filled = {path.rstrip("/").rpartition("/")[0] for path in found}
    for folder in folders - filled if found else [top]:
        with suppress(FileNotFoundError):
            if any(path.rstrip("/") != folder for path in system.ls(folder, detail=False)):
                raise OSError("a folder could not be listed")


def _object(url: str, info: Mapping[str, Any]) -> Member:
    """Where a store gives no version, an object counts as new whenever it is listed."""
    if (size := info.get("size")) is None:
        raise SourceError(f"The server of {url} does not tell its size. Download the file.")
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None) or uuid.uuid4().hex
    return Member(StoredFile(url, size, version), "object", "", 0, 0, size, version)


def _question(url: str, ask: Callable[[Any, str], T]) -> T:
    """A request that fails at once if the host is known to be down, as a command may ask about each file."""
    if failure := _answers.failure(host := ("host", as_path(url).parts[:2])):
        raise SourceError(str(failure))
    start = time.monotonic()
    try:
        return _request(url, ask)
    except _NoConnection as error:
        _answers.put(host, error, time.monotonic() - start)
        raise


def _request(url: str, ask: Callable[[Any, str], T]) -> T:
    """Calls `ask` with the driver and its name for the URL, and tries again if a failure may pass."""
    import fsspec

    url, waits, start = url.replace(os.sep, "/"), list(_WAITS), time.monotonic()
    _check_driver(url.partition(":")[0])
    while True:
        try:
            return ask(*fsspec.url_to_fs(url))
        except SourceError:
            raise
        except Exception as error:  # each driver has errors of its own
            # The HTTP driver reports a refused connection as a missing file.
            broken = next(filter(_is_of_the_connection, causes_of(error)), None)
            if isinstance(error, FileNotFoundError) and not broken:
                raise not_found(url) from None
            if isinstance(error, _LASTING_ERRORS) or not waits or time.monotonic() - start > _TRYING_SECONDS:
                cause = broken if broken and isinstance(error, FileNotFoundError) else error
                reason = without_secrets(first_line(cause)).rstrip(".") or type(cause).__name__
                raise (_NoConnection if broken else SourceError)(
                    f"{url} can't be reached: {reason}. Check the address, the connection and your "
                    "credentials, then run the same command again."
                ) from None
        time.sleep(waits.pop(0))


class _NoConnection(SourceError):
    """The host itself does not answer."""


def _is_of_the_connection(error: Exception) -> bool:
    has_no_route = getattr(error, "errno", None) in (errno.ENETUNREACH, errno.EHOSTUNREACH)
    return has_no_route or isinstance(error, ConnectionError | TimeoutError | socket.gaierror)


def _check_driver(scheme: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise SourceError(f"fsspec knows no store of the kind {scheme}://.") from None
    except ImportError as error:
        install = f'In a clone of pictier, run: pip install ".[{_EXTRAS.get(scheme)}]"'
        advice = install if scheme in _EXTRAS else first_line(error)
        raise SourceError(f"{scheme}:// needs a driver that is not installed. {advice}") from None
