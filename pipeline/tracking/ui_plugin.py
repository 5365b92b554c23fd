"""The app plugin that `pictier ui` gives to `mlflow server`. Each list of runs opens on its scores."""

import json
import os
import sys
import threading
from functools import partial
from http import HTTPStatus
from typing import Any

from flask import Flask, Response, request
from mlflow.server import app

from pictier.pipeline.tracking.records import KIND_TAG, OPTIONS_TAG
from pictier.pipeline.tracking.settings import UI_RUNS_VARIABLE
from pictier.pipeline.tracking.store import DATA_TAG, Store

# Results are sorted by the first of these that they have.
_SCORES = ("validation_f", "harmonic_f", "classification_f", "clustering_f", "ari", "map", "categories")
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


def create_app() -> Flask:
    """MLflow's own app, extended as its manual describes. pyproject.toml names this as an entry point."""
    if runs_dir := os.environ.get(UI_RUNS_VARIABLE):
        app.after_request(partial(_with_views, runs_dir))
        threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    return app


def _exit_when_input_ends() -> None:
    """`pictier ui` holds the other end of the pipe, so the server ends with it, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _with_views(runs_dir: str, response: Response) -> Response:
    """The store is read for each load of the page, as a sweep may be adding experiments."""
    if request.path != "/" or response.status_code != HTTPStatus.OK:
        return response
    store = Store(runs_dir, create=False)
    # One address serves any runs folder, and each numbers its experiments from 1.
    views = {
        each.experiment_id: {"data": each.tags.get(DATA_TAG), "state": _view(store, each.experiment_id)}
        for each in store.experiments
    }
    script = _SET_VIEWS.replace("VIEWS", json.dumps(views).replace("<", "\\u003c"))
    response.direct_passthrough = False
    response.set_data(response.get_data(as_text=True).replace("</head>", f"{script}</head>"))
    response.cache_control.no_store = True
    return response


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
