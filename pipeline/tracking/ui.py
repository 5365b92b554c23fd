"""Runs `mlflow server` on a runs folder, on loopback, and prints a link to each experiment."""

import os
import socket
import subprocess
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from importlib.metadata import entry_points

from pictier.pipeline.runtime.console import printable, say
from pictier.pipeline.tracking.settings import NO_CATALOG, UI_RUNS_VARIABLE, artifact_location
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

_HOST = "127.0.0.1"
_PLUGIN = "pictier"  # the entry point of ui_plugin.py
_POLL_SECONDS = 0.1
_SERVER_SETTINGS = NO_CATALOG | {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # its workers take 2 GB
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}
_QUIET = {"MLFLOW_LOGGING_LEVEL": "ERROR", "PYTHONWARNINGS": "ignore"}


def serve(store: Store, port: int, open_browser: bool) -> None:
    """Serves the store until this process is interrupted."""
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise PictierError(
            f"Can't listen on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    server = _start_server(store, port)
    try:
        if _comes_to_listen(server, port):
            links = _links(store, f"http://{_HOST}:{port}/")
            for name, link in links:
                say(f"{printable(name)}: {link}")
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[links[-1][1]], daemon=True).start()
        assert server.stderr
        for line in server.stderr:
            if not line.startswith("[MLflow]"):  # its greeting recommends options that this command lacks
                sys.stderr.write(line)
        if server.wait():
            raise PictierError(f"mlflow server ended with code {server.returncode}.")
    finally:
        server.communicate()  # closes its input, at which the plugin ends it


def _start_server(store: Store, port: int) -> "subprocess.Popen[str]":
    if not entry_points(group="mlflow.app", name=_PLUGIN):
        raise PictierError("pictier's plugin for MLflow is not registered. Install pictier again.")
    options = {
        "backend-store-uri": store.uri,
        "default-artifact-root": artifact_location(store.runs_dir, ""),
        "host": _HOST,
        "port": port,
        "workers": 1,
        "app-name": _PLUGIN,
        "uvicorn-opts": "--interface wsgi --log-level warning",  # a plugin is a Flask app
    }
    own = {UI_RUNS_VARIABLE: str(store.runs_dir), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    return subprocess.Popen(
        [*command, *(f"--{name}={value}" for name, value in options.items())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        cwd=store.runs_dir,  # or a module in the user's folder could take the place of a library
        env=_QUIET | dict(os.environ) | _SERVER_SETTINGS | own,
        start_new_session=True,  # out of reach of Ctrl-C, which would print a traceback while it starts
    )


def _comes_to_listen(server: "subprocess.Popen[str]", port: int) -> bool:
    while server.poll() is None:
        with suppress(ConnectionError), socket.create_connection((_HOST, port)):
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _links(store: Store, address: str) -> list[tuple[str, str]]:
    """Each experiment's name and list of runs. The one last used comes last."""
    links = []
    for experiment in store.experiments:
        number = experiment.experiment_id
        used = run.info.start_time if (run := store.latest(number)) else 0
        links.append(
            (used, experiment.name, f"{address}#/experiments/{number}/runs?workflowType=machine_learning")
        )
    return [(name, link) for _, name, link in sorted(links)] or [("MLflow", address)]
