"""Serves a store in MLflow's UI, on loopback."""

import json
import os
import socket
import subprocess
import sys
from typing import NoReturn

from pictier.pipeline.runtime.console import printable
from pictier.pipeline.tracking import announce
from pictier.pipeline.tracking.connection import NO_CATALOG
from pictier.pipeline.tracking.database import artifact_location
from pictier.pipeline.tracking.records import KIND_TAG
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

_HOST = "127.0.0.1"
_VIEW = "results"
# Results are sorted by the first of these that they have.
_SCORES = ("validation_f", "harmonic_f", "classification_f", "clustering_f", "ari", "categories")


def serve(store: Store, port: int, open_browser: bool) -> NoReturn:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise PictierError(
            f"Can't listen on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    links = [f"{printable(name)}: http://{_HOST}:{port}/{page}" for name, page in _pages(store)]
    links = links or [f"http://{_HOST}:{port}/"]
    # The server takes this process's place, so another one waits for it.
    subprocess.Popen(
        [sys.executable, "-m", announce.__name__, _HOST, str(port), str(int(open_browser)), *links]
    )
    # One worker and no job runner take 0.5 GB in place of 2.5.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    os.environ.update(NO_CATALOG)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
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


def _pages(store: Store) -> list[tuple[str, str]]:
    """Each experiment's name and the view of its results, best first. The one last used comes last."""
    pages = []
    for experiment in store.experiments:
        number = experiment.experiment_id
        scores = [f"metrics.`{name}`" for name in _SCORES if store.latest(number, f"metrics.{name} > -1")]
        view = {
            "searchFilter": f"tags.`{KIND_TAG}` = 'result'",
            "selectedColumns": [*scores, "params.`seed`", "params.`classifier`"],
            **({"orderByKey": scores[0], "orderByAsc": False} if scores else {}),
        }
        store.tag_experiment(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view))
        used = run.info.start_time if (run := store.latest(number)) else 0
        page = f"#/experiments/{number}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}"
        pages.append((used, experiment.name, page))
    return [(name, page) for _, name, page in sorted(pages)]
