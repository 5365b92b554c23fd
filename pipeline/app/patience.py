"""Answers that may take longer than a browser waits."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from fastapi import Response

_SECONDS = 1
_MOST_OPEN = 64
ASK_AGAIN = 202


class Patience:
    def __init__(self) -> None:
        self._working: dict[object, Future[Response]] = {}

    def answer(self, question: object, work: Callable[[], Response]) -> Response:
        """The work goes on between two askings of one question."""
        if (future := self._working.setdefault(question, new := Future[Response]())) is new:
            for abandoned in list(self._working)[:-_MOST_OPEN]:
                self._working.pop(abandoned, None)
            # Not a pool, whose threads would keep Ctrl-C waiting.
            threading.Thread(target=_fulfil, args=(future, work), daemon=True).start()
        if not wait([future], _SECONDS).done:
            return Response(status_code=ASK_AGAIN)
        self._working.pop(question, None)
        return future.result()


def _fulfil(future: Future[Response], work: Callable[[], Response]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
