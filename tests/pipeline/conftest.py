import shutil
import sys

import pytest
from browser import chromium
from running import Outcome, parse_csv
from synthetic import write_folder
from untidy import write_untidy

from pictier.pipeline import Collection
from pictier.pipeline.commands.cli import main


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test reads or writes the user's cache, or the repository's runs."""
    monkeypatch.setenv("PICTIER_CACHE_DIR", str(tmp_path / "user-cache"))
    monkeypatch.delenv("PICTIER_CONFIG_DIR", raising=False)
    monkeypatch.chdir(tmp_path)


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


@pytest.fixture
def photos(tmp_path):
    write_folder(tmp_path / "photos", ["bricks", "dots", "waves"])
    return tmp_path / "photos"


@pytest.fixture(scope="session")
def untidy_original(tmp_path_factory):
    root = tmp_path_factory.mktemp("untidy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PICTIER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        Collection.build(write_untidy(root / "data"), root / "saved").copies()
    return root


@pytest.fixture
def untidy(untidy_original, tmp_path):
    """The collection `saved`, of the folder `data`, under the default settings."""
    shutil.copytree(untidy_original, tmp_path, dirs_exist_ok=True)
    return Collection("saved")
