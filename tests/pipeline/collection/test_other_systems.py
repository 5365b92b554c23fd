"""Collections and the cache under the rules of Windows and of network file systems, which mocks impose."""

import errno
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from running import PICTIER
from stored import GIST

from pictier.pipeline import Collection
from pictier.pipeline.collection.storage.database import sqlite_uri
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.config.factories import Part
from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import stamp_of
from pictier.stages.errors import PictierError


def held_files():
    """Those that this process has open or mapped."""
    held = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            held.add(str(descriptor.readlink()))
    return held


@pytest.fixture
def windows(monkeypatch):
    """No folder can be opened, and nothing that is held, or has a held file in it, can move or go."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("needs /proc")

    def refusing(call, is_refused):
        def guarded(*arguments, **options):
            if is_refused(*arguments, **options):
                raise PermissionError(errno.EACCES, "Access is denied", str(arguments[0]))
            return call(*arguments, **options)

        monkeypatch.setattr(os, call.__name__, guarded)

    def is_held(*paths, dir_fd=None):
        folder = Path(f"/proc/self/fd/{dir_fd}").readlink() if dir_fd else Path.cwd()
        return any(Path(held).is_relative_to(folder / path) for held in held_files() for path in paths)

    for call in (os.rename, os.replace, os.unlink):
        refusing(call, is_held)
    refusing(os.open, lambda path, flags, *_, **__: flags == os.O_RDONLY and Path(path).is_dir())
    monkeypatch.setattr("shutil._use_fd_functions", False)


def fail_to_sync_folders(monkeypatch, code):
    sync = os.fsync

    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_files_only)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP])
def test_a_file_system_that_cannot_sync_a_folder_holds_a_collection(photos, monkeypatch, code):
    fail_to_sync_folders(monkeypatch, code)
    Collection.build(photos / "dots", "saved", GIST).add(photos / "waves")
    assert len(Collection("saved")) == 24


def test_a_failing_disk_is_still_reported(pictier, photos, monkeypatch):
    fail_to_sync_folders(monkeypatch, errno.EIO)
    assert os.strerror(errno.EIO) in pictier("build", photos, "saved", *GIST, fails=True).err
    assert not Path("saved").exists()


def test_on_windows_a_collection_changes_while_a_reader_has_it_open(photos, windows):
    reader = Collection.build(photos / "dots", "out/saved", GIST)
    writer, query = Collection("out/saved"), photos / "dots" / "003.png"
    assert writer.add(photos / "dots").added == 0
    assert writer.add(photos / "waves").added == 12
    assert writer.remove(photos / "waves") == 12
    assert len(Collection.build(photos, "out/saved", GIST, replace=True)) == 24
    assert reader.search(query, 1)[0].path == str(query)

    del reader, writer
    Collection("out/saved").add(photos)
    assert len(list(Path("out/saved").glob("*.vectors"))) == 1
    assert [path.name for path in Path("out").iterdir()] == ["saved"]


def test_on_windows_the_cache_is_pruned(tmp_path, windows):
    cache = Cache(tmp_path / "cache")
    Runner(cache).once("index", 0, lambda: {"x": [1]})
    assert cache.prune() > 0
    assert list((cache.folder / "index").iterdir()) == []


@pytest.mark.slow
def test_of_builds_that_finish_together_just_one_makes_the_collection(photos, tmp_path):
    command = [PICTIER, "build", photos, "out/saved", *GIST]
    builds = [
        subprocess.Popen([*command, f"index.categories={n}"], stderr=subprocess.PIPE) for n in (2, 3, 4)
    ]
    assert sum(b"is already a collection" in build.communicate()[1] for build in builds) == 2
    assert len(Collection("out/saved")) == 36
    assert [path.name for path in Path("out").iterdir()] == ["saved"]


def test_saving_again_mends_a_damaged_file_of_the_same_name(photos):
    folder = Collection.build(photos, "saved", GIST).path
    for path in folder.glob("*.npz"):
        path.write_bytes(b"damaged")
    assert len(Collection.build(photos, "saved", GIST, replace=True)) == 36


def test_without_a_place_for_the_cache_a_collection_is_built_and_grows(pictier, photos, monkeypatch):
    monkeypatch.setenv("PICTIER_CACHE_DIR", f"{os.devnull}/cache")
    assert pictier("build", photos / "dots", "saved", *GIST).err.count("nothing is cached") == 1
    assert Collection("saved").add(photos).added == 24


def test_another_loader_or_a_wider_identity_does_not_stop_a_collection(photos, monkeypatch):
    folder = Collection.build(photos / "dots", "saved", GIST).path
    with Storage(folder).changing() as snapshot:
        snapshot.state.settings.levels["category"]["algorithm"]["loader"] = 0
    identity = Part.identity
    monkeypatch.setattr(Part, "identity", lambda self: identity(self) | {"another": 2})
    assert Collection("saved").add(photos / "waves").added == 12

    monkeypatch.setattr(Part, "identity", lambda self: identity(self) | {"version": 99})
    with pytest.raises(PictierError, match="have changed"):
        Collection("saved").search(photos / "bricks")


def test_sqlite_takes_the_address_of_a_windows_share(tmp_path):
    assert (
        sqlite_uri(PureWindowsPath(r"C:\my photos\a?b#.sqlite")) == "file:///C:/my%20photos/a%3Fb%23.sqlite"
    )
    # Here two slashes lead to the root, so a share on the "host" that its first folder names can be opened.
    share = PureWindowsPath(f"/{tmp_path}/é.sqlite")
    assert share.drive.startswith("\\\\")
    with closing(sqlite3.connect(sqlite_uri(share), uri=True)) as database:
        database.execute("CREATE TABLE made (here)")
    assert (tmp_path / "é.sqlite").stat().st_size


def test_a_collection_that_moves_away_from_its_photos_on_another_drive_keeps_them(photos, monkeypatch):
    def relpath(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    before = Collection.build(photos, "saved", GIST).groups()
    monkeypatch.setattr(os.path, "relpath", relpath)
    assert Collection(Path("saved").rename("moved")).groups() == before


def test_on_windows_a_write_that_keeps_the_size_and_the_times_is_seen(monkeypatch):
    status, stamps = SimpleNamespace(st_size=50_000, st_mtime_ns=1, st_ctime_ns=1, st_ino=1), set()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        for place in (0, 0, 25_000, 49_999):
            Path("photo").write_bytes(bytes(place) + b"x" + bytes(49_999 - place))
            stamps.add(stamp_of("photo", status))
    assert len(stamps) == 3
