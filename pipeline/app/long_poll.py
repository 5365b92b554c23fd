"""Long polling: a slow request is answered with 202, and the page repeats it until the result is ready."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from fastapi import Response

_WAIT_SECONDS = 1  # so that slow requests do not hold all of the browser's few connections
_MOST_JOBS = 64  # results that no page has come back for are dropped beyond this
ASK_AGAIN = 202


class LongPoll:
    def __init__(self) -> None:
        self._jobs: dict[object, Future[Response]] = {}

    def answer(self, key: object, work: Callable[[], Response]) -> Response:
        """Returns the result of `work`, or 202 while it runs. Requests with the same `key` share one run."""
        if (future := self._jobs.setdefault(key, new := Future[Response]())) is new:
            for abandoned in list(self._jobs)[:-_MOST_JOBS]:
                self._jobs.pop(abandoned, None)
            # Not a pool, whose threads would keep Ctrl-C waiting.
            threading.Thread(target=_run_into, args=(future, work), daemon=True).start()
        if not wait([future], _WAIT_SECONDS).done:
            return Response(status_code=ASK_AGAIN)
        self._jobs.pop(key, None)
        return future.result()


def _run_into(future: Future[Response], work: Callable[[], Response]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
