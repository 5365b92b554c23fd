"""Remote stores, through fsspec: what lies at a URL, and ranges of its bytes."""

import errno
import os
import re
import socket
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from pictier.pipeline.runtime.filesystem.contents import (
    Contents,
    Member,
    RecentAnswers,
    SourceError,
    StoredFile,
    safe_name,
)
from pictier.pipeline.runtime.filesystem.locations import as_path, is_url, upwards, without_secrets
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.stages.errors import causes_of, first_line
from pictier.stages.threads import core_count

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf", "http": "http", "https": "http"}
_EXTRAS |= dict.fromkeys(["abfs", "abfss", "az"], "azure")
# What each driver calls an object's version, the surest first.
_VERSION_KEYS = (
    *("ETag", "etag", "blob_id", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "modify", "created"),
)
_WAITS = (0.2, 1, 2)  # seconds before each further try
_TRYING_SECONDS = 5  # a failure that took longer has been through the driver's own tries
_LASTING = (ValueError, NotImplementedError)  # errors that another try would not mend
_SINGLE_LOOKUPS = 16  # in one folder, before all of it is listed; a search makes fewer
REQUESTS_AT_ONCE = 32  # by one reader; at 30 ms each, that is 1,000 objects a second
_DEEPEST_INDEX = 12  # folders on a web server, whose links may lead on for ever

T = TypeVar("T")

_answers = RecentAnswers()
_lookups = defaultdict[str, float](float)  # by folder, since `forget`


def forget() -> None:
    _answers.clear()
    _lookups.clear()


def list_folder(url: str) -> tuple[Contents, str]:
    """Contents that include all under the URL, and its name in them."""
    top = _listed_above(url) or url
    return _answers.get(("list", top), partial(_list, top)), url[len(top) + 1 :].replace(os.sep, "/")


def look_up(url: str) -> Member | None:
    """The object, or None for a folder. Raises `FileNotFoundError` or `SourceError`."""
    key = ("info", url)
    if not (_is_web(url) or _listed_above(url) or _answers.has_answer(key) or _answers.failure(key)):
        _list_if_worthwhile(url)
    if _listed_above(url):
        contents, name = list_folder(url)
        if name in contents.members or contents.children.get(name):
            return contents.member(name)
        if not _is_web(url):  # whose index need not show every file
            raise not_found(url)
    if (info := _answers.get(key, partial(_info, url))) is None:
        raise not_found(url)
    return None if info["type"] == "directory" or info.get("mimetype") == "text/html" else _object(url, info)


def _list_if_worthwhile(url: str) -> None:
    """Lists a folder whole once many look-ups have gone into it, as a request lists a thousand objects.

    A look-up counts half as much for each level further up. So a few class folders lead to the folder above
    them, and not to the whole bucket.
    """
    busy = None
    for height, folder in enumerate(filter(is_url, upwards(os.path.split(url)[0]))):
        _lookups[folder] += 0.5**height
        if _lookups[folder] > _SINGLE_LOOKUPS and not _answers.failure(("list", folder)):
            busy = folder
    if busy:
        with suppress(SourceError):  # one may be allowed to read objects, but not to list them
            list_folder(busy)


def read_range(file: StoredFile, start: int, end: int) -> bytes:
    def read(system: Any, key: str) -> bytes:
        # The other drivers open a file for this, which would read megabytes ahead.
        options = {} if system.async_impl else {"cache_type": "none"}
        content: bytes = recent.get(file_key) or system.cat_file(key, start=start, end=end, **options)
        if len(content) == file.size > end - start:  # a plain web server sends the whole file
            recent.put(file_key, content, file.size)
            if recent.get(file_key) is None:
                raise SourceError(
                    f"The server of {file.path} can't send a part of a file. Download the file."
                )
            return content[start:end]
        if len(content) != end - start:
            raise OSError("its size has changed since it was listed")
        return content

    file_key = ("whole", file)
    return _request(file.path, read) if start < end else b""


def read_objects(files: Sequence[StoredFile]) -> dict[StoredFile, bytes]:
    """Those that an asynchronous driver gives at the first try, which takes a third less CPU than threads do.

    `read_range` tries the others again, and says what is wrong.
    """
    found: dict[StoredFile, bytes] = {}
    for _, same in groupby(files, lambda file: file.path.partition(":")[0]):
        own = list(same)
        urls = [file.path.replace(os.sep, "/") for file in own]
        with suppress(Exception):  # each driver has errors of its own
            if (system := _driver_for(urls[0])[0]).async_impl:
                ends = [file.size for file in own]
                contents = system.cat_ranges(urls, [0] * len(own), ends, batch_size=REQUESTS_AT_ONCE)
                pairs = zip(own, contents, strict=True)
                found |= {
                    file: got for file, got in pairs if isinstance(got, bytes) and len(got) == file.size
                }
    return found


def not_found(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _is_web(url: str) -> bool:
    return url.partition(":")[0] in ("http", "https")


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
        found = (_find_in_index if _is_web(url) else _find)(system, top)
        for path, info in sorted(found.items()):
            name = path.removeprefix(f"{top}/")
            if info["type"] != "file" or path.endswith("/"):  # consoles make such an object for a folder
                continue
            if path == top:
                contents.members[""] = _object(url, info)
            elif name == safe_name(name):
                contents.members[name] = _object(f"{url}/{name}".replace("/", os.sep), info)
            else:
                contents.skipped.append((name.lstrip("/"), "its name is not a plain path"))
        system.invalidate_cache()  # the driver's copy would only take memory
        recent.expect(member.file for member in contents.members.values())
        return contents

    try:
        return _question(url, ask)
    except FileNotFoundError:
        return Contents()


def _find(system: Any, top: str) -> dict[str, Any]:
    """`find` takes a folder that it fails to list for an empty one, whose files would count as deleted."""
    found: dict[str, Any] = system.find(top, detail=True, withdirs=True)
    folders = {path.rstrip("/") for path, info in found.items() if info["type"] == "directory"}
    filled = {path.rstrip("/").rpartition("/")[0] for path in found}
    for folder in folders - filled if found else [top]:
        with suppress(FileNotFoundError):
            if any(path.rstrip("/") != folder for path in system.ls(folder, detail=False)):
                raise OSError("a folder could not be listed")
    return found


def _find_in_index(system: Any, top: str) -> dict[str, Any]:
    """As `_find`, from a web server's index pages. The driver's own takes pages and their links for files."""

    def info_of(url: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):
            return _request(url, lambda driver, key: dict(driver.info(key)))
        return None

    found, folders = {}, [top]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        while folders:
            urls = _links_in(system, folders.pop())
            for url, info in zip(urls, pool.map(info_of, urls), strict=True):
                if info and info.get("mimetype") != "text/html":
                    found[url] = info
                elif info and not url.endswith((".html", ".htm")) and url.count("/") < _DEEPEST_INDEX:
                    folders.append(url)
    return found


def _links_in(system: Any, folder: str) -> list[str]:
    """Those that lead to the folder's own files and subfolders, unlike links that sort its page."""
    start, links = f"{unquote(folder)}/", []
    with suppress(FileNotFoundError):
        links = system.ls(quote(start, safe=":/[]"), detail=False)
    paths = (unquote(link) for link in links if not re.search("[?#]", link))
    names = (safe_name(path.removeprefix(start)) for path in paths if path.startswith(start))
    return sorted({f"{folder}/{name}" for name in names if name and "/" not in name})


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
    url, waits, start = url.replace(os.sep, "/"), list(_WAITS), time.monotonic()
    _check_driver(url.partition(":")[0])
    while True:
        try:
            return ask(*_driver_for(url))
        except SourceError:
            raise
        except Exception as error:  # each driver has errors of its own
            failure = _as_ours(url, error)
            is_lasting = isinstance(failure, FileNotFoundError | AccessDenied) or isinstance(error, _LASTING)
            if is_lasting or not waits or time.monotonic() - start > _TRYING_SECONDS:
                raise failure from None
        time.sleep(waits.pop(0))


def _as_ours(url: str, error: Exception) -> OSError:
    """A driver's error as a `FileNotFoundError`, or as a `SourceError` that holds no secret."""
    broken = next(filter(_is_of_the_connection, causes_of(error)), None)
    if isinstance(error, FileNotFoundError):  # which the HTTP driver raises for every failure
        if not (cause := broken or next(filter(_is_refusal, causes_of(error)), None)):
            return not_found(url)
        error = cause
    is_denied = isinstance(error, PermissionError) or getattr(error, "status", 0) in (401, 403)
    reason = without_secrets(first_line(error)).rstrip(".") or type(error).__name__
    return (_NoConnection if broken else AccessDenied if is_denied else SourceError)(
        f"{url} can't be reached: {reason}. Check the address, the connection and your credentials, then "
        "run the same command again."
    )


def _driver_for(url: str) -> tuple[Any, str]:
    """The driver, and its name for the URL."""
    import fsspec.config

    options = {}
    if (scheme := url.partition(":")[0]) in ("s3", "s3a"):  # botocore would keep only ten connections
        given = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": REQUESTS_AT_ONCE * core_count()} | given
    return fsspec.url_to_fs(url, **options)


class AccessDenied(SourceError):
    """The store answers, but does not allow this."""


class _NoConnection(SourceError):
    """The host itself does not answer."""


def _is_of_the_connection(error: Exception) -> bool:
    has_no_route = getattr(error, "errno", None) in (errno.ENETUNREACH, errno.EHOSTUNREACH)
    return has_no_route or isinstance(error, ConnectionError | TimeoutError | socket.gaierror)


def _is_refusal(error: Exception) -> bool:
    """Whether it is aiohttp's error for a status that does not say that the file is gone."""
    return isinstance(status := getattr(error, "status", None), int) and status not in (404, 410)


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
