"""An object in a process of its own, whose methods are called through a pipe.

Not by multiprocessing, whose children import the user's main module, and run it unless it is guarded.
"""

import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock
from typing import Any

from pictier.stages.errors import PictierError

_PIPE_BYTES = 2**20


class ChildProcess:
    """The process ends when its input does, so it outlives a killed parent by one call at most.

    `kind` is the object's class, as "module:name", which only the child need import. `ended` is the message
    for a child that has died, in which {code} stands for its exit code.
    """

    def __init__(
        self, kind: str, *arguments: Any, ended: str, variables: Mapping[str, str] | None = None
    ) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), **(variables or {})},
            pipesize=_PIPE_BYTES,
            start_new_session=True,  # what Ctrl-C ends is for the parent to decide
        )
        self._arguments = arguments  # they go through the pipe, as they may hold a password
        self._ended, self._parent, self._lock = ended, os.getpid(), Lock()

    @property
    def is_running(self) -> bool:
        """A fork of the parent can't use it."""
        return self._parent == os.getpid() and self._process.poll() is None

    def call(self, method: str, *arguments: Any) -> Any:
        """Returns what that method returns, or raises what it raises."""
        with self._lock:
            try:
                if not self.is_running:
                    raise EOFError
                pickle.dump(
                    (self._arguments, method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL
                )
                self._process.stdin.flush()
                answer = pickle.load(self._process.stdout)
            except BaseException as error:
                self.close()  # or the next call would get this one's answer
                if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                    raise PictierError(self._ended.format(code=self._process.returncode)) from error
                raise
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._parent == os.getpid():
            with suppress(BrokenPipeError), self._process:
                self._process.kill()


def _serve(kind: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no sessions
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    make, held = pkgutil.resolve_name(kind), None
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # the parent has ended
        while True:
            made_from, method, arguments = pickle.load(sys.stdin.buffer)
            try:
                if held is None:
                    held = make(*made_from)
                    gc.freeze()  # or the libraries' lasting objects are searched for cycles again and again
                answer = getattr(held, method)(*arguments)
            except Exception as error:
                answer = error
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
            del arguments, answer
    os._exit(0)  # or an answer that nobody reads would be written again, with an error


if __name__ == "__main__":
    _serve(sys.argv[1])
