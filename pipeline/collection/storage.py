"""A collection on disk. Data files never change; replacing collection.json switches to new ones at once."""

import io
import json
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.datasets.tables.spelling import as_seen
from pictier.pipeline.runtime import files
from pictier.stages.arrays import Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.rules.tiers import Tiers

FORMAT = 1
MANIFEST = "collection.json"
_LOCK = ".lock"
_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(json|npz|npy)")
_OUR_FILE = re.compile(rf"{_DATA_FILE.pattern}|\.[0-9a-f]{{32}}\{files.PARTIAL_SUFFIX}")
_OWN_FILES = ("models", "x_category", "x_object")


def is_collection(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def check_free(folder: Path) -> None:
    """A collection goes only where there is nothing of the user's."""
    if folder.exists() and not (
        folder.is_dir()
        and all(path.name == _LOCK or _OUR_FILE.fullmatch(path.name) for path in folder.iterdir())
    ):
        raise PictierError(f"{folder} exists and is not a collection. Give a new or empty folder.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Writers take turns. Readers take no lock, and write nothing."""
    with FileLock(folder / _LOCK):
        yield


def load(folder: Path) -> Contents:
    if not is_collection(folder):
        if any(_DATA_FILE.fullmatch(path.name) for path in folder.glob("*")):
            raise PictierError(f"The collection {folder} is damaged or unfinished: {MANIFEST} is missing.")
        raise PictierError(f"There is no collection at {folder}. Make one with pictier build.")
    while True:
        manifest = (folder / MANIFEST).read_bytes()
        try:
            return _read(folder, json.loads(manifest))
        except PictierError:
            raise
        except (FileNotFoundError, files.DamagedFile, ValueError, KeyError, TypeError) as error:
            # A writer may have replaced the files since we read the manifest.
            if (folder / MANIFEST).read_bytes() == manifest:
                raise PictierError(
                    f"The collection {folder} is damaged: {error}. "
                    "Restore a copy, or build it again with --replace."
                ) from error


def save(folder: Path, contents: Contents, location: Path | None = None) -> None:
    """The caller holds the lock. `location` is where the folder will be, if it is to be renamed."""
    table = {
        field.name: getattr(contents, field.name)
        for field in fields(contents)
        if field.name not in _OWN_FILES
    }
    tiers = [
        {"categories": categories.tolist(), "next_category": unused}
        for categories, unused in zip(
            table.pop("tiers").categories, table.pop("next_categories"), strict=True
        )
    ]
    default = contents.tiers.default
    table |= tiers[default] | {"coarser_tiers": tiers[:default], "finer_tiers": tiers[default + 1 :]}
    table["location"] = str(location or folder)
    try:
        names = {
            "table": files.write_checked(folder, json.dumps(table).encode(), ".json").name,
            "models": files.write_checked(folder, files.pack_arrays(contents.models), ".npz").name,
            "x_category": _write_vectors(folder, contents.x_category),
        }
        same = contents.x_object is contents.x_category
        names["x_object"] = names["x_category"] if same else _write_vectors(folder, contents.x_object)
        files.sync_folder(folder)
        files.write_atomically(
            folder / MANIFEST, json.dumps({"format": FORMAT, "files": names}, indent=2).encode()
        )
        files.sync_folder(folder)
    finally:
        _delete_unused(folder)


def create(folder: Path, contents: Contents, replace: bool) -> None:
    """A new collection appears whole, by a rename. In a folder that exists, the manifest comes last."""
    if not folder.exists() and _create_by_rename(folder, contents):
        return
    with locked(folder):
        if is_collection(folder) and not replace:
            raise PictierError(f"Another build has made {folder} meanwhile.")
        save(folder, contents)


def _create_by_rename(folder: Path, contents: Contents) -> bool:
    """False if the folder appeared while we waited for another build."""
    staging = folder.with_name(f".{folder.name}{files.PARTIAL_SUFFIX}")
    # Beside the staging folder, as Windows can't rename a folder with an open file in it.
    lock = staging.with_name(staging.name + _LOCK)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if is_first := not folder.exists():
            staging.mkdir(exist_ok=True)
            save(staging, contents, folder)
            staging.rename(folder)
            files.sync_folder(folder.parent)
    with suppress(OSError):  # it guards nothing once the folder is there
        lock.unlink()
    return is_first


def _read(folder: Path, manifest: dict[str, Any]) -> Contents:
    if manifest["format"] > FORMAT:
        raise PictierError(
            f"The collection {folder} has format {manifest['format']}. Upgrade pictier to open it."
        )
    if not all(map(_DATA_FILE.fullmatch, manifest["files"].values())):
        raise ValueError(f"{MANIFEST} names a file that is not the collection's")
    paths = {role: folder / name for role, name in manifest["files"].items()}
    table = json.loads(files.read_checked(paths["table"]))
    location = Path(table.pop("location"))
    x_category = _read_vectors(paths["x_category"])
    labels = [as_seen(label or "") or None for label in table["labels"]]  # as new labels are spelt
    coarser, default = (
        table.pop("coarser_tiers", []),
        {n: table.pop(n) for n in ("categories", "next_category")},
    )
    tiers = [*coarser, default, *table.pop("finer_tiers", [])]
    return Contents(
        **(table | {"labels": labels}),
        tiers=Tiers(np.array([tier["categories"] for tier in tiers], np.int64), len(coarser)),
        next_categories=[tier["next_category"] for tier in tiers],
        models=files.unpack_arrays(files.read_checked(paths["models"])),
        x_category=x_category,
        x_object=x_category if paths["x_object"] == paths["x_category"] else _read_vectors(paths["x_object"]),
    ).following_move(location, folder)


def _write_vectors(folder: Path, x: Vectors) -> str:
    buffer = io.BytesIO()
    np.save(buffer, x, allow_pickle=False)
    return files.write_checked(folder, buffer.getbuffer(), ".npy").name


def _read_vectors(path: Path) -> Vectors:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        files.verify(path, content)
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def _delete_unused(folder: Path) -> None:
    try:
        used = json.loads((folder / MANIFEST).read_bytes())["files"].values()
    except (FileNotFoundError, ValueError, KeyError):
        return
    for path in folder.iterdir():
        if _OUR_FILE.fullmatch(path.name) and path.name not in used:
            with suppress(PermissionError):  # Windows keeps a mapped file, so a later save deletes it
                path.unlink()
