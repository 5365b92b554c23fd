"""Logs runs in a background thread, in order, so that an experiment does not wait for MLflow.

A run is known by its key, since it has no id until it is stored. A failure stops the thread's work, and is
raised by the next call that gives it more or waits for it.

MLflow's client is pure Python and competes for the GIL, so the thread hands its calls to a store in another
process. If this process has imported MLflow already, only a long sweep repays the start of that one.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.files import absolute
from pictier.pipeline.tracking.records import (
    KEY_TAG,
    RunIdentity,
    RunRecord,
    RunValues,
    StoredRun,
    TagChange,
    changed_tags,
)
from pictier.pipeline.tracking.run_listing import listed_runs
from pictier.pipeline.tracking.settings import CLIENT_SETTINGS, DATABASE, environment_defaults, store_lock
from pictier.stages.arrays import blocks
from pictier.stages.child_process import ChildProcess
from pictier.stages.errors import PictierError
from pictier.stages.threads import thread_count

if TYPE_CHECKING:
    from pictier.pipeline.tracking.store import Store

# Runs read in one search at the start. Those of `make sweep` take 1 ms each, against 2 to 5 ms key by key.
_PREFETCHED_RUNS = 500
# Of artifacts that wait in memory. Past this, the experiment waits for the thread.
_MOST_QUEUED_BYTES = 64 << 20
# Starting a process that imports MLflow costs about as much as logging this many runs of `make sweep`.
_RUNS_BEFORE_A_PROCESS = 50
_ENDED = "The process that logs to MLflow ended with code {code}. Run the same command again."
_IDS_PER_SEARCH = 100  # keeps a filter well within what databases and servers accept


class BackgroundWriter:
    """For one thread's use, in a `with` block. Its end waits for the queue, even after an error."""

    def __init__(self, runs_dir: str | Path, tracking_uri: str | None = None) -> None:
        self.runs_dir = absolute(runs_dir)
        self._thread = ThreadPoolExecutor(1, "mlflow")
        self._queue: deque[tuple[Future[None], int]] = deque()  # with each one's bytes of artifacts
        self._failure: BaseException | None = None
        self._environment = ExitStack()
        self._last_start, self._runs_until_process = 0, _RUNS_BEFORE_A_PROCESS
        self._tracking_uri = tracking_uri
        self._opened: Store | None = None
        self._opening = threading.Lock()
        self._process: ChildProcess | None = None
        # By key: what each run will hold, tag changes not yet queued, and what is stored.
        self._values: dict[str, RunValues] = {}
        self._changes: dict[str, list[TagChange]] = {}
        self._infos: dict[str, RunIdentity] = {}
        self._stored_tags: dict[str, Mapping[str, str]] = {}
        self._knows_every_run = True
        for run in self._earlier_runs():
            self._remember(run)

    def __enter__(self) -> "BackgroundWriter":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self.wait()
        except Exception as failure:
            if error is None:
                raise
            if failure is not error:
                say(f"The last results were not logged: {failure}", is_warning=True)
        finally:
            self._end_process()

    @property
    def store(self) -> "Store":
        """The store, once it holds all that was given so far."""
        self.wait()
        return self._store

    def expect_many_runs(self) -> None:
        """Call before publishing: the process then starts with the first new run."""
        self._runs_until_process = 1

    def finished(self, key: str) -> RunValues | None:
        """What the run with that key holds, or will hold once the queue reaches it."""
        if key not in self._values and not self._knows_every_run and (run := self._store.finished(key)):
            self._remember(StoredRun.of(run))
        return self._values.get(key)

    def info(self, key: str) -> RunIdentity:
        """The run's id and name. Ask after `wait`, or from a later record's links or a tag change."""
        return self._infos[key]

    def publish(self, record: RunRecord, experiment: str, data: str) -> RunValues:
        """Queues the record, unless its key is finished, and returns what the run with that key holds.

        It goes in the experiment of the run whose key is `data`, or else in one named `experiment`.
        """
        if values := self.finished(record.key):
            return values
        artifacts = record.artifacts()  # here, as they may need what the experiment goes on to change
        ready = replace(record, artifacts=lambda: artifacts)
        # No two are equal, so that runs are always listed in this order.
        start = self._last_start = max(int(time.time() * 1000), self._last_start + 1)

        def write() -> None:
            self._runs_until_process -= 1
            first = self._infos.get(data)
            place = first.experiment_id if first else self._call("experiment", experiment, data)
            info = self._infos[record.key] = self._call("publish", place, ready.resolved(), start)
            if info.start_time != start:  # another process has logged it, and may be logging others
                self._knows_every_run = False

        self._submit(write, sum(map(len, artifacts.values())))
        values = self._values[record.key] = record.values()
        return values

    def retag(self, key: str, tags: Mapping[str, str]) -> RunValues:
        """Sets these tags of a finished run, and returns what it holds. An empty value removes a tag."""
        values = self.finished(key)
        if values is None:
            raise PictierError("A result of this command was deleted from MLflow. Run the command again.")
        if (changed := changed_tags(values.tags, lambda _: tags)) != values.tags:
            self.change_tags([key], lambda _: tags)
            values = self._values[key] = values._replace(tags=changed)
        return values

    def change_tags(self, keys: Iterable[str], change: TagChange) -> None:
        """Changes are gathered until `commit` or `wait`, so that each run is written to once."""
        for key in keys:
            if self.finished(key):
                self._changes.setdefault(key, []).append(change)

    def commit(self, message: str = "") -> None:
        """Queues the gathered tag changes. The message is shown once they and all earlier runs are stored."""
        changes, self._changes = self._changes, {}
        if changes:
            self._submit(lambda: self._write_tags(changes))
        if message:
            self._submit(lambda: say(message))

    def wait(self) -> None:
        """Returns when everything is stored, or raises what went wrong."""
        try:
            self.commit()
        finally:
            self._thread.submit(lambda: None).result()
            self._queue.clear()
            self._environment.close()
        self._raise_failure()
        # A launcher's workers may have logged meanwhile, and made experiments.
        self._knows_every_run = False
        if self._opened:
            self._opened.refresh()

    def leave_listing(self) -> None:
        """Spares the next command MLflow's start, unless the store is too large to be read again quickly."""
        self.commit()
        self._submit(self._renew_listing)

    def _renew_listing(self) -> None:
        if (
            (self._opened or self._process)
            and not self._tracking_uri
            and len(self._values) < _PREFETCHED_RUNS
        ):
            self._call("leave_listing")

    def _earlier_runs(self) -> list[StoredRun]:
        """No work starts before we know what is finished."""
        if not self._tracking_uri:
            if not (self.runs_dir / DATABASE).exists():
                self.runs_dir.mkdir(parents=True, exist_ok=True)
                self._submit(lambda: self._call("refresh"))  # which creates it meanwhile
                return []
            if (runs := listed_runs(self.runs_dir)) is not None:
                return runs
        runs = list(map(StoredRun.of, self._store.newest(_PREFETCHED_RUNS)))
        self._knows_every_run = len(runs) < _PREFETCHED_RUNS
        return runs

    @property
    def _store(self) -> "Store":
        """Opened when first needed. A sweep that finds all its rows in the listing never needs it."""
        with self._opening:
            if self._opened is None:
                from pictier.pipeline.tracking.store import Store

                self._opened = Store(self.runs_dir, self._tracking_uri)
            return self._opened

    def _remember(self, run: StoredRun) -> None:
        key = run.values.tags[KEY_TAG]
        self._infos[key], self._values[key], self._stored_tags[key] = *run, run.values.tags

    def _write_tags(self, changes: Mapping[str, list[TagChange]]) -> None:
        """A repeated sweep changes nothing, and then nothing is read or written."""
        needed = {}
        for key, own in changes.items():
            tags = self._stored_tags.get(key)
            if tags is None or changed_tags(tags, *own) != tags:
                needed[self._infos[key].run_id] = own
                self._stored_tags.pop(key, None)
        run_ids = list(needed)
        for part in blocks(len(run_ids), _IDS_PER_SEARCH):
            with store_lock(self.runs_dir):
                # As they are now, since people may have edited them.
                current = self._call("tags_of", run_ids[part])
                differences = {
                    run_id: _difference(tags, changed_tags(tags, *needed[run_id]))
                    for run_id, tags in current.items()
                }
                self._call("set_tags", differences)

    def _call(self, method: str, *arguments: Any) -> Any:
        repays = self._runs_until_process <= 0 or "mlflow" not in sys.modules
        if repays and not self._process and thread_count() > 1:
            uri = self._tracking_uri and self._store.uri
            kind = "pictier.pipeline.tracking.store:Store"
            self._process = ChildProcess(kind, self.runs_dir, uri, ended=_ENDED)
        if self._process:
            return self._process.call(method, *arguments)
        return getattr(self._store, method)(*arguments)

    def _end_process(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._runs_until_process = None, _RUNS_BEFORE_A_PROCESS

    def _submit(self, task: Callable[[], object], size: int = 0) -> None:
        self._raise_failure()
        if not self._queue:
            # Held until `wait`, since it is not safe for the thread to change the environment.
            self._environment.enter_context(environment_defaults(CLIENT_SETTINGS))
        while self._queue and (
            self._queue[0][0].done() or sum(queued for _, queued in self._queue) > _MOST_QUEUED_BYTES
        ):
            self._queue.popleft()[0].result()
        self._queue.append((self._thread.submit(self._run, task), size))

    def _run(self, task: Callable[[], object]) -> None:
        if self._failure is None:
            try:
                task()
            except BaseException as error:
                self._failure = error

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure


class MemoryWriter(BackgroundWriter):
    """Knows what each of its runs would hold, and neither reads nor writes a store."""

    def _earlier_runs(self) -> list[StoredRun]:
        return []

    def _submit(self, task: Callable[[], object], size: int = 0) -> None:
        pass


def _difference(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    return {name: new.get(name, "") for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
