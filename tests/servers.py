"""Servers that a test starts on loopback, and stops."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from running import PICTIER


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Runs the command until the block ends, which starts once it listens on the port."""
    server = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        for _ in range(900):
            assert server.poll() is None, "the server stopped"
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def app(collection, **options):
    """`pictier open`, until the block ends. Yields the process, with the `address` that it printed."""
    command = [PICTIER, "open", str(collection), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            server.address = server.stdout.readline().strip()
            assert server.address, "the server stopped"
            yield server
        finally:
            server.kill()
