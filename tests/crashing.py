"""Breaks off every command that writes at seeded moments, and checks that nothing is lost.

    python tests/crashing.py [MOMENTS [SEED]]

A moment is shortly after the n-th write that the command starts: a file, a rename, a deletion or a database
commit. The fault is SIGKILL, Ctrl-C, or a full disk, as a file size limit of zero. Commands are forked from
this process, so that they need not import everything again.
"""

import itertools
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import sqlalchemy
from running import cached_rows, scores_by_key
from synthetic import write_folder

from pictier.pipeline import Collection
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.commands import cli
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.tracking.records import KEY_TAG
from pictier.pipeline.tracking.store import Store

SMALL_BAG = ["descriptor@category=gist", "descriptor@object=bag", "object.words=30", "lsa.k=4", "lsa.n=10"]
COMMANDS = {
    "run": ["run", "--images", "../photos", *SMALL_BAG, "index.radii=[3,6]", "evaluate.controls=false"],
    "build": ["build", "../photos", "saved", *SMALL_BAG],
    "migration": ["label", "saved", "mine", "--category", "0"],
    "sync": ["sync", "saved"],
    "remove": ["remove", "saved", "../photos/a"],
    "regroup": ["regroup", "saved", "--categories", "7"],
    "add": ["add", "saved", "../more"],
    "add to a small start": ["add", "saved", "../photos"],
    "replace": ["build", "../drifting", "saved", "--replace", *SMALL_BAG],
    "label": ["label", "saved", "mine", "../photos/b"],
    "category": ["category", "saved", "merge", "0", "1"],
    "undo": ["undo", "saved"],
    "review": ["review", "saved", "discard", "../photos/c"],
}
# What makes the collection that a command starts from, if not "build".
PREPARATIONS = {
    "run": [],
    "build": [],
    "migration": [],
    "sync": [["build", "../drifting", "saved", *SMALL_BAG], ["label", "saved", "mine", "../drifting/b"]],
    "add to a small start": [["build", "../more/d", "saved", *SMALL_BAG]],
    "undo": [COMMANDS["build"], COMMANDS["label"], COMMANDS["category"]],
}
PREPARATIONS["replace"] = PREPARATIONS["sync"]
ONLY_ONCE = ("remove", "category", "undo")
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1" / "semantic"
FAULTS = {
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "Ctrl-C": lambda: os.kill(os.getpid(), signal.SIGINT),
    "full disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
}
COMMIT_WRITES = 3  # that a catalogue's commit counts as, since SQLite's own are out of sight
WRITES_MARK = "writes: "


def execute(arguments, folder, fault=None, at_write=None, delay=0.0):
    """Returns the exit code and all that was printed."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with os.fdopen(reading) as output:
            printed = output.read()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), printed
    for stream in (1, 2):
        os.dup2(writing, stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ["PICTIER_CACHE_DIR"] = str(folder / "cache")
    sys.argv, writes = ["pictier", *arguments], itertools.count()

    def count_write(*_):
        if next(writes) == at_write:
            threading.Timer(delay, FAULTS[fault]).start() if delay else FAULTS[fault]()

    def audit(event, arguments):
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if opens_to_write or event in ("os.rename", "os.remove"):
            count_write()

    def finish_and_count(snapshot, finish=Snapshot.finish):
        finish(snapshot)
        for _ in range(COMMIT_WRITES):
            count_write()

    Snapshot.finish = finish_and_count

    sys.addaudithook(audit)
    sqlalchemy.event.listen(sqlalchemy.Engine, "commit", count_write)
    code = 1
    try:
        cli.main()
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        print(f"{WRITES_MARK}{next(writes)}", flush=True)
        os._exit(code)


def state(command, folder):
    """What the user has: None for nothing yet. Fails if it does not open, or holds anything unfinished."""
    if command != "run":
        if not (folder / "saved").exists():
            return None
        opened = Collection(folder / "saved")  # which checks all of a small one
        table = opened.table().to_csv().replace(str(folder), "")
        reviews = Storage(opened.path).read(lambda own: [file.review for file in own.catalogue.files])
        return fingerprint(table, reviews, opened.vectors("category"), opened.vectors("object"))
    if not (folder / "runs" / "mlflow.db").exists():
        return None
    store = Store(folder / "runs")
    runs = [run for kind in ("data", "stage", "result", "report") for run in store.runs_of_kind(kind)]
    assert all(count == 1 for count in Counter(run.data.tags[KEY_TAG] for run in runs).values())
    artifacts = {
        run.data.tags[KEY_TAG]: sorted(
            p.name for p in Path(unquote(run.info.artifact_uri.removeprefix("file://"))).iterdir()
        )
        for run in runs
    }
    scores = scores_by_key(read_results(store.runs_dir).map(str).to_dict("records"))
    return {key: (names, scores.get(key)) for key, names in artifacts.items()}


def cached(folder):
    """Every output and row in the cache. Fails on a file that is not whole."""
    outputs = {path: files.read_checked(path) for path in folder.glob("**/cache/*/*/*.npz")}
    assert len({path.parent for path in outputs}) == len(outputs)
    tables = folder.glob("**/cache/*/*/rows.sqlite")
    return outputs | {key: row for path in tables for key, row in cached_rows(path).items()}


def check_moments(root, count=330, seed=0):
    write_folder(root / "photos", ["a", "b", "c"], per_class=10)
    write_folder(root / "more", {"a": 12, "b": 0, "c": 0, "d": 10})
    drifting = write_folder(root / "drifting", ["a", "b", "c"], per_class=10)
    # Forked commands then find the kernels loaded.
    os.environ["PICTIER_CACHE_DIR"] = str(root / "cache")
    Collection.build(root / "photos", root / "warm", ["descriptor@category=gist"]).add(root / "more")

    commands, before, after, writes = list(COMMANDS)[:count], {}, {}, {}
    for command in commands:
        (start := root / f"before {command}").mkdir()
        if command == "migration":
            shutil.copytree(FORMAT_1, start / "saved")
        for arguments in PREPARATIONS.get(command, [COMMANDS["build"]]):
            assert execute(arguments, start)[0] == 0
    for path in drifting[:9]:
        path.unlink()
    drifting[10].rename(drifting[10].with_name("moved.png"))
    shutil.copy(root / "more/d/000.png", drifting[11])
    for command in commands:
        start, undisturbed = root / f"before {command}", root / f"undisturbed {command}"
        code, printed = execute(COMMANDS[command], shutil.copytree(start, undisturbed))
        before[command], after[command] = state(command, start), state(command, undisturbed)
        assert code == 0 and before[command] != after[command], printed
        writes[command] = int(printed.rpartition(WRITES_MARK)[2])

    draw, outcomes = random.Random(seed), Counter()
    for moment in range(count):
        command = commands[moment % len(commands)]
        fault = list(FAULTS)[(moment + moment // len(commands)) % len(FAULTS)]
        at_write, delay = draw.randrange(writes[command]), draw.choice([0, draw.uniform(0, 0.003)])
        folder = shutil.copytree(root / f"before {command}", root / f"moment {moment}")
        code, printed = execute(COMMANDS[command], folder, fault, at_write, delay)
        what = f"moment {moment}: {fault} at write {at_write} of {command}, exit {code}\n{printed}"

        broken, kept = state(command, folder), cached(folder)
        if command == "run":
            assert all(after[command].get(key) == logged for key, logged in (broken or {}).items()), what
        else:
            assert broken in (before[command], after[command]), what
        assert code != 0 or broken == after[command], what

        is_done = command in ONLY_ONCE and broken == after[command]
        again, printed_again = (0, "") if is_done else execute(COMMANDS[command], folder)
        assert again == 0 and state(command, folder) == after[command], what + printed_again
        # A row holds the time that it took, so one that was computed again would differ.
        now = cached(folder)
        assert all(now.get(key) == value for key, value in kept.items()), what
        outcomes[command, fault, "finished first" if code == 0 else "broke off"] += 1
        if "Traceback" in printed:
            print(what)
        shutil.rmtree(folder)
    return outcomes


if __name__ == "__main__":
    os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"  # an open connection must not cross a fork
    warnings.filterwarnings("ignore", ".*use of fork")  # the only other threads are idle ones of BLAS
    with tempfile.TemporaryDirectory() as scratch:
        seen = check_moments(Path(scratch).resolve(), *map(int, sys.argv[1:]))
    for outcome, times in sorted(seen.items()):
        print(times, *outcome, sep=", ")
    print(f"Nothing was lost at {seen.total()} moments.")
