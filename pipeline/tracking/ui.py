"""Serves a store in MLflow's UI, on loopback."""

import os
import socket
import subprocess
import sys
from typing import NoReturn

from pictier.pipeline.runtime.console import say
from pictier.pipeline.tracking.connection import NO_CATALOG
from pictier.pipeline.tracking.database import artifact_location
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

_HOST = "127.0.0.1"


def serve(store: Store, port: int) -> NoReturn:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise PictierError(
            f"Can't listen on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    for experiment in store.experiments:
        page = f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
        say(f"{experiment.name}: http://{_HOST}:{port}/{page}")
    # One worker and no job runner take 0.5 GB in place of 2.5.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    os.environ.update(NO_CATALOG)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    options = {
        "--backend-store-uri": store.uri,
        "--default-artifact-root": artifact_location(store.runs_dir, ""),
        "--host": _HOST,
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    arguments = [f"{name}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *arguments]
    if sys.platform == "win32":  # its exec splits arguments at spaces, and returns to the prompt
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)
