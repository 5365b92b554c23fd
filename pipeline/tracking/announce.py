"""Prints its links once a server answers, and may open the last: HOST PORT 0|1 LINE..."""

import http.client
import os
import sys
import time
import webbrowser
from contextlib import suppress


def _answers(host: str, port: int) -> bool:
    connection = http.client.HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == http.HTTPStatus.OK
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def main(host: str, port: str, open_browser: str, *lines: str) -> None:
    server, deadline = os.getppid(), time.monotonic() + 120
    while not _answers(host, int(port)):
        if os.getppid() != server or time.monotonic() > deadline:
            return
        time.sleep(0.1)
    print(*lines, sep="\n", file=sys.stderr, flush=True)
    if open_browser == "1":
        webbrowser.open(lines[-1].rpartition(" ")[2])


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
