import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
from browser import chromium
from running import Outcome, parse_csv
from synthetic import write_folder
from untidy import write_untidy

from pictier.pipeline import Collection
from pictier.pipeline.commands.cli import main
from pictier.pipeline.runtime.console import as_command


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test reads or writes the user's cache, or the repository's runs."""
    monkeypatch.setenv("PICTIER_CACHE_DIR", str(tmp_path / "user-cache"))
    monkeypatch.delenv("PICTIER_CONFIG_DIR", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def printed_messages():
    """Library calls print as commands do, so that a test reads the messages of both in one way."""
    with as_command():
        yield


@pytest.fixture
def pictier(capsysbinary, monkeypatch):
    def call(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["pictier", *map(str, arguments)])
        capsysbinary.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = (text.decode("utf-8", "surrogateescape") for text in capsysbinary.readouterr())
        assert bool(stop.value.code) == fails, err
        return Outcome(stop.value.code, out, err)

    return call


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from pictier.pipeline.tracking.store import Store

    return Store(tmp_path_factory.mktemp("empty")).runs_dir / "mlflow.db"


class Runs:
    """A runs folder. It starts from a copy of an empty database, as making one takes seconds."""

    def __init__(self, folder, pictier, database):
        self.folder, self.pictier = folder, pictier
        folder.mkdir()
        shutil.copy(database, folder)

    def run(self, *arguments, fails=False):
        return self.pictier("run", *arguments, f"runs_dir={self.folder}", fails=fails)

    def results(self):
        return self.pictier("results", "--runs-dir", self.folder).rows

    def logged(self, kind, **parameters):
        runs = self.store().runs_of_kind(kind)
        return [run for run in runs if parameters.items() <= run.data.params.items()]

    def table(self, run_id, name):
        return parse_csv(self.store().read_artifact(run_id, name).decode())

    def store(self):
        from pictier.pipeline.tracking.store import Store

        return Store(self.folder)


@pytest.fixture
def new_runs(tmp_path, pictier, empty_database):
    return lambda name: Runs(tmp_path / name, pictier, empty_database)


@pytest.fixture
def runs(new_runs):
    return new_runs("runs")


@pytest.fixture
def no_report(monkeypatch):
    """Skips the figures at the end of a run, which take longer than a small experiment."""
    monkeypatch.setattr("pictier.pipeline.report.sweep_report.conclude", lambda *_: None)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def _write_photos():
    write_folder("photos", ["bricks", "dots", "waves"])
    return Path("photos").absolute()


@pytest.fixture
def photos(made_once, tmp_path):
    return shutil.copytree(made_once(_write_photos) / "photos", tmp_path / "photos")


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Calls a function once for each set of arguments, in a folder of its own, and gives that folder."""

    @cache
    def folder(make, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(root := tmp_path_factory.mktemp("original"))
            patch.setenv("PICTIER_CACHE_DIR", str(root / "user-cache"))
            make(*arguments)
        return root

    return folder


@pytest.fixture
def prebuilt(made_once, tmp_path):
    """Gives the collection `saved` that a function makes, as a copy, with its images and its cache."""

    def copy(make, *arguments):
        shutil.copytree(made_once(make, *arguments), tmp_path, dirs_exist_ok=True)
        collection = Collection("saved")
        collection.sync()  # or it would go back to the original's files once the copied ones differ
        return collection

    return copy


def _build_untidy():
    Collection.build(write_untidy(Path("data")), "saved").copies()


@pytest.fixture
def untidy(prebuilt):
    """The collection `saved`, of the folder `data`, under the default settings."""
    return prebuilt(_build_untidy)


def _build_photos(*overrides):
    Collection.build(_write_photos(), "saved", overrides)


@pytest.fixture
def of_photos(photos, prebuilt):
    """Gives what `Collection.build(photos, "saved", overrides)` would, for the photos as they first are."""
    return lambda overrides=(): prebuilt(_build_photos, *overrides)
