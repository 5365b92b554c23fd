"""Serves a store in MLflow's UI, on loopback, with each experiment's list of runs set to show its scores."""

import json
import logging
import os
import socket
import sys
import threading
import warnings
import webbrowser
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn

from pictier.pipeline.runtime.console import printable, say
from pictier.pipeline.tracking.records import KIND_TAG, OPTIONS_TAG
from pictier.pipeline.tracking.settings import NO_CATALOG, artifact_location
from pictier.pipeline.tracking.store import DATA_TAG, Store
from pictier.stages.errors import PictierError

_HOST = "127.0.0.1"
# Results are sorted by the first of these that they have.
_SCORES = ("validation_f", "harmonic_f", "classification_f", "clustering_f", "ari", "categories")
_SETTINGS = ("metrics.`radius`", "metrics.`lsa_k`", "params.`seed`", "params.`classifier`")
_OPTIONS_PIXELS = 240

# MLflow keeps a list's columns in the browser, and forgets those of a shared view on Back or a reload. So our
# view is put in its place there, once: what the user then changes stays, until the experiment needs another.
_SET_VIEWS = """<script>
for (const [id, view] of Object.entries(VIEWS)) {
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
  const ours = JSON.stringify(view);
  if (localStorage.getItem(`pictier-view-${id}`) !== ours) {
    localStorage.setItem(key, JSON.stringify({...JSON.parse(localStorage.getItem(key)), ...view.state}));
    localStorage.setItem(`pictier-view-${id}`, ours);
  }
}
// Or the assistant's panel opens by itself, over the scores.
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
</script>"""


def serve(store: Store, port: int, open_browser: bool) -> None:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise PictierError(
            f"Can't listen on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    with listener:
        server = uvicorn.Server(uvicorn.Config(_mlflow_app(store), log_level="warning"))
        links = _links(store, f"http://{_HOST}:{port}/")
        for name, link in links:
            say(f"{printable(name)}: {link}")
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[links[-1][1]], daemon=True).start()
        server.run([listener])


def _mlflow_app(store: Store) -> Any:
    """The app of `mlflow server`, in this process. It reads its settings from the environment."""
    os.environ.update(
        NO_CATALOG, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false"
    )
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="mlflow|sqlalchemy")
    # There are no accounts here. But each search of runs tries to import MLflow's plugin for them, and other
    # requests, such as the assistant's, crash if they find it half imported. So it is marked as absent.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]

    from mlflow.server import app, constants
    from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_location(store.runs_dir, "")
    page = Path(app.static_folder, "index.html").read_text("utf-8")
    app.view_functions[app.url_map.bind("").match("/")[0]] = partial(_with_views, page, store.runs_dir)
    return create_fastapi_app(app)


def _with_views(page: str, runs_dir: Path) -> str:
    """The store is read for each load of the page, as a sweep may be adding experiments."""
    store = Store(runs_dir, create=False)
    # One address serves any runs folder, and each numbers its experiments from 1.
    views = {
        each.experiment_id: {"data": each.tags.get(DATA_TAG), "state": _view(store, each.experiment_id)}
        for each in store.experiments
    }
    script = _SET_VIEWS.replace("VIEWS", json.dumps(views).replace("<", "\\u003c"))
    return page.replace("</head>", f"{script}</head>")


def _view(store: Store, experiment: str) -> dict[str, Any]:
    """The results, the best first."""
    scores = [f"metrics.`{name}`" for name in _SCORES if store.latest(experiment, f"metrics.{name} > -1")]
    options, caveats = f"tags.`{OPTIONS_TAG}`", "tags.`caveats`"
    columns = [options, *scores, *_SETTINGS, caveats]
    return {
        "searchFilter": f"tags.`{KIND_TAG}` = 'result' AND attributes.status = 'FINISHED'",
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {options: _OPTIONS_PIXELS},
        **({"orderByKey": scores[0], "orderByAsc": False} if scores else {}),
    }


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
