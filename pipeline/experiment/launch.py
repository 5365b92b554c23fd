"""`pictier run`: checks every job, runs them here or through Hydra's launcher, and gathers their results."""

import json
import re
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from pictier.pipeline.config.hydra_state import own_hydra
from pictier.pipeline.config.overrides import CONFIG_MODULE, Command, quoted, settings_of
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.preflight import check_jobs
from pictier.pipeline.runtime.console import activity, as_command
from pictier.pipeline.runtime.environment import temporary_environment
from pictier.pipeline.runtime.files import absolute, write_atomically
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    from pictier.pipeline.experiment.job import DoneJob
    from pictier.pipeline.experiment.session import Session
    from pictier.pipeline.experiment.tuning.study import Search

_JOB_RECORD = "results.json"
_COMMAND_RECORD = "command.txt"
_SWEPT_RECORD = "swept.json"
_LONG_SWEEP = 5  # jobs. With the default radii, so many log over 100 runs


class _Stop(BaseException):
    """Carries a job's error past Hydra's basic launcher, which would run the other jobs before raising it."""


class Done(NamedTuple):
    jobs: list["DoneJob"]
    searches: list["Search"]
    session: "Session"


@contextmanager
def run_jobs(command: Command) -> Iterator[Done]:
    """Runs the command's jobs. Their last results may still be being logged until the block ends."""
    jobs = command.jobs()
    run = _tune if any(job.tune for job in jobs) else _launch if command.uses_hydras_runtime else _run_in_turn
    with run(command, jobs) as done:
        yield done
        done.session.writer.leave_listing()


@contextmanager
def _run_in_turn(command: Command, jobs: list[Settings]) -> Iterator[Done]:
    """Hydra's basic launcher would do the same, but only after composing each job's settings twice more."""
    from pictier.pipeline.experiment.job import run_job
    from pictier.pipeline.experiment.session import Session

    session, overrides = Session(jobs[0], check_jobs(jobs), command.line), command.job_overrides()
    keys = _swept_keys(overrides)
    if len(jobs) >= _LONG_SWEEP:
        session.writer.expect_many_runs()
    with session.writer:
        done = []
        with activity("Running jobs", len(jobs)) as count_jobs:
            for job, own in zip(jobs, overrides, strict=True):
                done.append((job, run_job(job, session, _swept(own, keys))))
                count_jobs(1)
        yield Done(done, [], session)


@contextmanager
def _launch(command: Command, jobs: list[Settings]) -> Iterator[Done]:
    listings = check_jobs(jobs)
    folder = (
        absolute(jobs[0].runs_dir) / "hydra" / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{uuid.uuid4().hex[:6]}"
    )
    # Hydra first composes a sweep with the default parts, which lack the settings of those that are swept.
    checked = [
        re.sub(r"^(?=(category|object|dataset|classifier)\.)", "++", each) for each in command.overrides
    ]
    arguments = [*checked, f"hydra.run.dir={quoted(folder)}", f"hydra.sweep.dir={quoted(folder)}"]
    if command.config_dir:
        arguments.insert(0, f"--config-dir={command.config_dir}")  # for glob()
    folder.mkdir(parents=True)
    (folder / _COMMAND_RECORD).write_text(command.line, encoding="utf-8")
    (folder / _SWEPT_RECORD).write_text(json.dumps(_swept_keys(command.job_overrides())), encoding="utf-8")
    session = _session(str(folder), jobs[0], listings)  # a wrong store fails here, once, and not in each job
    argv, sys.argv = sys.argv, ["pictier", *["--multirun"] * command.multirun, *arguments]
    # With this variable Hydra raises, in place of printing a traceback and exiting.
    with temporary_environment({"HYDRA_FULL_ERROR": "1"}), session.writer:
        try:
            with own_hydra(), activity("Running jobs", len(jobs)) as session.count_jobs:
                hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")(_job)()
        except _Stop as stop:
            raise stop.args[0] from None
        finally:
            sys.argv = argv
        records = [json.loads(path.read_bytes()) for path in sorted(folder.rglob(_JOB_RECORD))]
        if not all(record["in_command"] for record in records):
            session.writer.wait()  # after which it finds what the workers have logged
        yield Done([(Settings.parse(record["settings"]), record["rows"]) for record in records], [], session)


@contextmanager
def _tune(command: Command, jobs: list[Settings]) -> Iterator[Done]:
    """In this process, as each trial depends on those before it."""
    from pictier.pipeline.experiment.session import Session
    from pictier.pipeline.experiment.tuning.space import Space
    from pictier.pipeline.experiment.tuning.study import searches_of

    if not all(job.tune for job in jobs):
        raise PictierError("experiment=tune can't be swept with other experiments. Run it alone.")
    overrides = command.job_overrides()
    spaces, keys = list(map(Space, overrides, jobs)), _swept_keys(overrides)
    session = Session(
        jobs[0], check_jobs([each for space in spaces for each in space.examples()]), command.line
    )
    with session.writer:
        searches = [
            search
            for space, settings, own in zip(spaces, jobs, overrides, strict=True)
            for search in searches_of(space, settings, session, _swept(own, keys))
        ]
        yield Done([job for search in searches for job in search.jobs], searches, session)


def _values(overrides: Sequence[str]) -> dict[str, str]:
    return {key.lstrip("+"): value for key, _, value in (override.partition("=") for override in overrides)}


def _swept_keys(jobs: Sequence[Sequence[str]]) -> list[str]:
    """From each job's overrides. A job's line of progress gives its seed anyway."""
    values = list(map(_values, jobs))
    return [key for key in values[0] if key != "seed" and len({own.get(key) for own in values}) > 1]


def _swept(overrides: Sequence[str], keys: Sequence[str]) -> str:
    return " ".join(f"{key}={value}" for key, value in _values(overrides).items() if key in keys)


def _job(config: DictConfig) -> None:
    from pictier.pipeline.experiment.job import run_job

    settings, running = settings_of(config), HydraConfig.get()
    keys = json.loads(Path(running.sweep.dir, _SWEPT_RECORD).read_bytes())
    in_command = running.runtime.choices["hydra/launcher"] == "basic"
    try:
        # Any setting may be a path from where the command was given, even one of the user's own class.
        with chdir(running.runtime.cwd) if running.job.chdir else nullcontext():
            session = _session(running.sweep.dir, settings, Listings())
            with ExitStack() as in_worker:
                if not in_command:
                    in_worker.enter_context(as_command())  # its messages are its log
                    # The command waits for its writer after the last job, but a worker may end with any.
                    in_worker.enter_context(session.writer)
                rows = run_job(settings, session, _swept(running.overrides.task, keys))
            session.count_jobs(1)
    except Exception as error:
        if in_command:
            raise _Stop(error) from error
        raise
    # Launchers return nothing to the caller of @hydra.main, and jobs may run on other machines.
    record = json.dumps({"settings": settings.model_dump(), "rows": rows, "in_command": in_command})
    write_atomically(Path(running.runtime.output_dir, _JOB_RECORD), record.encode())


_sessions: dict[str, "Session"] = {}


def _session(sweep: str, settings: Settings, listings: Listings) -> "Session":
    """One for all the jobs of a sweep that run in this process."""
    from pictier.pipeline.experiment.session import Session

    if sweep not in _sessions:
        _sessions.clear()
        _sessions[sweep] = Session(settings, listings, Path(sweep, _COMMAND_RECORD).read_text("utf-8"))
    return _sessions[sweep]
