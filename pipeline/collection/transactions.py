"""Opens a collection to read it, or to change it whole or not at all.

A change first appends to the segments and writes any new files, and then commits the catalogue, which alone
says what counts. Writers take turns. Readers take no lock, and see the last commit before they began.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pictier.pipeline.collection.migrations import format_1, format_2
from pictier.pipeline.collection.migrations.salvage import salvaged
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.database import (
    CATALOGUE,
    checkpoint,
    connect_to_read,
    memory_database,
    new_database,
    write_transaction,
)
from pictier.pipeline.collection.storage.directory import (
    LOCK_FILE,
    MANIFEST,
    DamagedCollection,
    delete_unused,
    is_ours,
    locked,
    read_manifest,
    reporting_damage,
    write_manifest,
)
from pictier.pipeline.collection.storage.relocation import Relocation
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import say
from pictier.stages.errors import PictierError

T = TypeVar("T")

_NEW_CATALOGUE = f".catalogue{files.PARTIAL_SUFFIX}"
_DAMAGED_CATALOGUE = "catalogue.damaged"
_MOST_VERIFIED_ON_OPENING = 2000  # pictures; in a larger collection, whatever is read is checked


class AlreadyBuilt(PictierError):
    pass


class Storage:
    """The collection in a folder. Each of its context managers gives a `Snapshot`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._old: tuple[dict[str, Any], Snapshot] | None = None  # of format 1, with its manifest
        self._relocations: dict[str, Relocation] = {}

    def check(self) -> None:
        """Raises `DamagedCollection` if a file is cut short or, in a small collection, is altered."""

        def look(snapshot: Snapshot) -> None:
            for name, size in snapshot.sizes().items():
                if (self.folder / name).stat().st_size < size:
                    raise files.DamagedFile(f"{name} is cut short")
            if len(snapshot.segments) <= _MOST_VERIFIED_ON_OPENING:
                snapshot.verify()

        self.read(look)

    def read(self, use: Callable[[Snapshot], T]) -> T:
        """The result of `use`, which starts again if a writer deletes a file that it needs."""
        while True:
            before = self._version()
            try:
                with self.reading() as snapshot:
                    return use(snapshot)
            except DamagedCollection:
                if self._version() == before:
                    raise

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        with reporting_damage(self.folder):
            manifest = read_manifest(self.folder)
            if manifest["format"] == 1:
                yield self._format_1_in_memory(manifest)
                return
            with closing(connect_to_read(self._catalogue_file())) as database:
                snapshot = self._to_read(database)
                location = snapshot.state.location
                if location not in self._relocations:
                    self._relocations[location] = self._relocation(snapshot)
                self._relocations[location].show_in(snapshot.catalogue)
                yield snapshot

    @contextmanager
    def changing(self) -> Iterator[Snapshot]:
        """Commits on leaving, unless there is an error. It first migrates an earlier format."""
        with locked(self.folder / LOCK_FILE, self.folder), reporting_damage(self.folder):
            manifest, self._old = read_manifest(self.folder), None
            if manifest["format"] > 1:
                with self._in_transaction() as snapshot:
                    yield snapshot
                return
            with self._in_new_catalogue(self.folder, lambda new: self._migrated(manifest, new)) as snapshot:
                yield snapshot

    @contextmanager
    def building(self, replace: bool) -> Iterator[Snapshot]:
        """As `changing`, for a new collection. With `replace` it has the old catalogue, but no vectors."""
        if not self.folder.exists():
            with self._staging() as staging:
                if staging:
                    with self._in_new_catalogue(
                        staging, lambda new: Snapshot.of(staging, new, State())
                    ) as snapshot:
                        yield snapshot
                    return
        if not (self.folder / MANIFEST).exists() and not self._holds_only_leftovers():
            raise PictierError(f"{self.folder} exists and is not a collection. Give a new or empty folder.")
        with locked(self.folder / LOCK_FILE, self.folder), reporting_damage(self.folder):
            if (self.folder / CATALOGUE).exists() and not (self.folder / MANIFEST).exists():
                write_manifest(self.folder)  # a build broke off between the two
            if (self.folder / MANIFEST).exists() and not replace:
                raise AlreadyBuilt
            with self._replacing() as snapshot:
                yield snapshot

    @contextmanager
    def _replacing(self) -> Iterator[Snapshot]:
        """Keeps the old catalogue, or what can be saved of it, as it holds a person's work."""
        manifest: dict[str, Any] = {}
        with suppress(DamagedCollection), reporting_damage(self.folder):
            manifest = read_manifest(self.folder) if (self.folder / MANIFEST).exists() else {}
        if manifest.get("format") != 1 and self._has_sound_catalogue():
            write_manifest(self.folder)
            with self._in_transaction() as snapshot:
                yield snapshot
            return

        def start(catalogue: Catalogue) -> Snapshot:
            if manifest.get("format") != 1 and (self.folder / CATALOGUE).exists():
                return self._salvaged(catalogue)
            with suppress(DamagedCollection, KeyError), reporting_damage(self.folder):
                old = format_1.read_catalogue(self.folder, manifest["files"], catalogue)
                self._relocation(old).store_in(catalogue)
                return Snapshot.of(self.folder, catalogue, old.state)
            return Snapshot.of(self.folder, catalogue, State())

        with self._in_new_catalogue(self.folder, start) as snapshot:
            yield snapshot

    def _salvaged(self, catalogue: Catalogue) -> Snapshot:
        shutil.copy(self.folder / CATALOGUE, kept := self.folder / _DAMAGED_CATALOGUE)
        snapshot, losses = salvaged(self.folder / CATALOGUE, catalogue)
        if snapshot.state.location:
            self._relocation(snapshot).store_in(catalogue)
        outcome = "Every intact record was recovered. Lost:" if losses else "None of your work was lost."
        say(f"The catalogue is damaged, and is kept as {kept}. {outcome}", losses, is_warning=True)
        return snapshot

    @contextmanager
    def _staging(self) -> Iterator[Path | None]:
        """A folder that becomes the collection by a rename. None if another build was first."""
        staging = self.folder.with_name(f".{self.folder.name}{files.PARTIAL_SUFFIX}")
        # Beside the staging folder, as Windows can't rename a folder with an open file in it.
        lock = staging.with_name(staging.name + LOCK_FILE)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with locked(lock, self.folder), files.disk_errors(self.folder):
                shutil.rmtree(staging, ignore_errors=True)
                if self.folder.exists():
                    yield None
                    return
                staging.mkdir()
                try:
                    yield staging
                    staging.rename(self.folder)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
                files.sync_folder(self.folder.parent)
        finally:
            with suppress(OSError):
                lock.unlink()

    @contextmanager
    def _in_transaction(self) -> Iterator[Snapshot]:
        with write_transaction(self._catalogue_file()) as database:
            if is_old := format_2.is_format_2(database):
                format_2.add_tables(database)
            snapshot = Snapshot.of(self.folder, Catalogue(database))
            self._relocation(snapshot).store_in(snapshot.catalogue)
            try:
                if is_old:
                    format_2.migrate_rows(snapshot)
                yield snapshot
                if is_old:
                    write_manifest(self.folder)
                self._commit(snapshot)
            finally:
                database.rollback()
                with suppress(OSError, sqlite3.Error, files.DamagedFile):  # the next change tidies up too
                    delete_unused(self.folder, set(Snapshot.of(self.folder, snapshot.catalogue).sizes()))
                    checkpoint(database)

    @contextmanager
    def _in_new_catalogue(self, folder: Path, start: Callable[[Catalogue], Snapshot]) -> Iterator[Snapshot]:
        """Nothing counts until the manifest is written, so the catalogue needs no journal before that."""
        path, before = folder / _NEW_CATALOGUE, {path.name for path in folder.iterdir()}
        for leftover in folder.glob(f"{_NEW_CATALOGUE}*"):
            leftover.unlink()
        try:
            with new_database(path) as database:
                snapshot = start(Catalogue(database))
                yield snapshot
                self._commit(snapshot)
        except BaseException:
            delete_unused(folder, before - {_NEW_CATALOGUE})
            raise
        for stale in folder.glob(f"{CATALOGUE}-*"):
            stale.unlink()
        path.replace(folder / CATALOGUE)
        write_manifest(folder)
        delete_unused(folder, set(snapshot.sizes()))

    def _commit(self, snapshot: Snapshot) -> None:
        snapshot.state.location = str(self.folder)
        snapshot.finish()
        snapshot.catalogue.database.commit()

    def _format_1_in_memory(self, manifest: dict[str, Any]) -> Snapshot:
        if self._old is None or self._old[0] != manifest:
            snapshot, relocation = self._format_1(manifest, Catalogue(memory_database()))
            relocation.show_in(snapshot.catalogue)
            self._old = manifest, snapshot
        return self._old[1]

    def _migrated(self, manifest: dict[str, Any], catalogue: Catalogue) -> Snapshot:
        snapshot, relocation = self._format_1(manifest, catalogue)
        relocation.store_in(catalogue)
        return format_1.migrated(snapshot)

    def _format_1(self, manifest: dict[str, Any], catalogue: Catalogue) -> tuple[Snapshot, Relocation]:
        try:
            snapshot = format_1.read_catalogue(self.folder, manifest["files"], catalogue)
        except (KeyError, TypeError, ValueError) as error:
            raise files.DamagedFile(f"{MANIFEST} can't be followed ({error})") from error
        format_1.read_vectors(snapshot, relocation := self._relocation(snapshot))
        return snapshot, relocation

    def _to_read(self, database: sqlite3.Connection) -> Snapshot:
        if format_2.is_format_2(database):
            format_2.show_as_format_3(database)
        return Snapshot.of(self.folder, Catalogue(database))

    def _relocation(self, snapshot: Snapshot) -> Relocation:
        return Relocation.find(snapshot.catalogue, Path(snapshot.state.location), self.folder)

    def _catalogue_file(self) -> Path:
        if not (path := self.folder / CATALOGUE).exists():
            raise files.DamagedFile(f"{CATALOGUE} is missing")
        return path

    def _holds_only_leftovers(self) -> bool:
        """A collection goes only where there is nothing of the user's."""
        others = [path.name for path in self.folder.glob("*") if not is_ours(path)]
        is_catalogue = all(name.startswith(CATALOGUE) for name in others)
        return self.folder.is_dir() and (not others or (is_catalogue and self._has_sound_catalogue()))

    def _has_sound_catalogue(self) -> bool:
        with suppress(DamagedCollection), reporting_damage(self.folder):
            with closing(connect_to_read(self._catalogue_file())) as database:
                self._to_read(database).catalogue.verify(with_previews=True)
            return True
        return False

    def _version(self) -> object:
        """A value that differs after any change."""
        with reporting_damage(self.folder):
            if (manifest := read_manifest(self.folder))["format"] == 1:
                return manifest
            with closing(connect_to_read(self._catalogue_file())) as database:
                return Catalogue(database).state[0]
