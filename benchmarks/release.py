"""Runs this release, or an earlier one from the history: as a command, in Python or as the app."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.commands import watch
from benchmarks.harness import REPOSITORY, SCRATCH

RELEASE = "f2254b8"
PREVIOUS = "f35dadc"
RELEASE_PROGRAM = [sys.executable, "-c", "from pictier.pipeline.cli import main; main()"]
_MAIN = [sys.executable, "-P", "-c", "from pictier.pipeline.commands.cli import main; main()"]
_INTERPRETER = "import sys\nfor line in sys.stdin: exec(line); print(flush=True)"
_ASK_AGAIN = 202


def unpacked_release(commit: str = RELEASE) -> Path:
    folder = SCRATCH / commit
    if not folder.is_dir():
        archive = subprocess.check_output(["git", "archive", "--prefix=pictier/", commit], cwd=REPOSITORY)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def cost_to(process: subprocess.Popen, call: Callable[[], object]) -> Cost:
    """Of a call that makes a running process work."""
    cpu_clock = (~process.pid << 3) | 2  # what Linux's clock_getcpuclockid gives, which Python lacks
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # starts its peak memory anew
    start, cpu_start = time.perf_counter(), time.clock_gettime(cpu_clock)
    call()
    seconds, cpu_seconds = time.perf_counter() - start, time.clock_gettime(cpu_clock) - cpu_start
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return Cost(seconds, cpu_seconds, int(peak) * 1024 / 1e9)


class Interpreter(NamedTuple):
    process: subprocess.Popen

    def run(self, statement: str) -> None:
        print(statement, file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise RuntimeError(f"{statement} failed")


class Server(NamedTuple):
    process: subprocess.Popen
    address: str  # on loopback, as the server printed it

    def ask(self, route: str, body: dict[str, Any] | bytes | None = None) -> Any:
        """A POST if there is a body. Like the page, it repeats the request until the answer is ready."""
        base, token = self.address.split("/?")
        request = urllib.request.Request(
            f"{base}{route}{'&' if '?' in route else '?'}{token}",
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {"Content-Type": "application/json"},
        )
        while True:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                if answer.status != _ASK_AGAIN:
                    return json.load(answer) if "json" in answer.headers["Content-Type"] else answer.read()


class Release:
    """A commit, or the working tree for None. Each has its own folder and its own cache."""

    def __init__(self, commit: str | None) -> None:
        self.commit, self.folder = commit, SCRATCH / "everything" / (commit or "now")
        self.source = unpacked_release(commit) / "pictier" if commit else REPOSITORY
        self.cache = self.folder / "cache"
        self.variables = {"PICTIER_CACHE_DIR": str(self.cache)}
        if commit:
            self.variables["PYTHONPATH"] = str(self.source.parent)
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self, *arguments: object) -> Cost:
        done = watch(*arguments, program=_MAIN, **self.variables)
        return Cost(done.seconds, done.cpu_seconds, done.peak_gb)

    def printed_by(self, *arguments: str | Path) -> str:
        return subprocess.check_output([*_MAIN, *arguments], text=True, env=os.environ | self.variables)

    @contextmanager
    def interpreter(self) -> Iterator[Interpreter]:
        with self._running(sys.executable, "-P", "-c", _INTERPRETER) as process:
            yield Interpreter(process)

    @contextmanager
    def server(self, collection: Path) -> Iterator[Server]:
        with self._running(*_MAIN, "open", collection, "--no-browser") as process:
            yield Server(process, process.stdout.readline().strip())

    @contextmanager
    def _running(self, *command: str | Path) -> Iterator[subprocess.Popen]:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=os.environ | self.variables
        ) as process:
            try:
                yield process
            finally:
                process.terminate()
