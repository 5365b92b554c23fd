"""A `Store` in a process of its own. MLflow's client is pure Python, so a thread competes for the GIL."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pictier.stages.errors import PictierError


class StoreProcess:
    """The process ends when its input does, so it outlives a killed command by at most one call."""

    def __init__(self, runs_dir: Path, tracking_uri: str | None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # out of reach of Ctrl-C, after which the queue is still written
        )
        self._store = runs_dir, tracking_uri  # sent through the pipe, as the URI may hold a password

    def call(self, method: str, *arguments: Any) -> Any:
        """Returns what that method of the store returns, or raises what it raises."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((self._store, method, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise PictierError(
                f"The process that logs to MLflow ended with code {self._process.wait()}. "
                "Run the same command again."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._process.communicate()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    from pictier.pipeline.tracking.store import Store

    store = None
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # the command has ended
        while True:
            location, method, arguments = pickle.load(sys.stdin.buffer)
            try:
                if store is None:
                    store = Store(*location)
                    gc.freeze()  # or MLflow's many lasting objects are searched for cycles again and again
                answer = getattr(store, method)(*arguments)
            except Exception as error:
                answer = error
            pickle.dump(answer, answers)
            answers.flush()
    os._exit(0)  # the command is waiting, and every write is complete


if __name__ == "__main__":
    _serve()
