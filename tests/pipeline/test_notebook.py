"""The library in a real Jupyter kernel, whose user has set up logging, MLflow, Hydra and Matplotlib."""

import pytest

pytestmark = pytest.mark.slow

SET_UP = """
import logging, os, signal, sys, threading, urllib.request
import cv2, hydra, matplotlib, mlflow, pictier, sklearn  # importing these changes the environment
from hydra.core.hydra_config import HydraConfig

mlflow.set_tracking_uri("sqlite:///own.db")
own_run = mlflow.start_run()
hydra.initialize_config_dir(os.path.abspath("own"), job_name="own", version_base="1.2")
logging.basicConfig()
matplotlib.use("svg")

def state():
    loggers = map(logging.getLogger, ["", "mlflow", "hydra", "pictier"])
    return {
        "logging": [(each.level, each.disabled, list(each.handlers)) for each in loggers],
        "mlflow": (mlflow.active_run().info.run_id, mlflow.get_tracking_uri(), mlflow.get_registry_uri()),
        "hydra": (hydra.compose("own"), hydra.version.getbase(), HydraConfig.initialized()),
        "matplotlib": (matplotlib.get_backend(), dict(matplotlib.rcParams)),
        "process": (os.getcwd(), list(sys.argv)),
        **os.environ,
    }

before = state()
settings = {"index.rule": "graph", "index.k": [1, 3], "evaluate.methods": ["two_level"]}
"""
# As the notebook's stop button does, at the moment when a bar first advances.
INTERRUPTING = """
from pictier.pipeline.runtime.runner import Progress

def interrupting(self, count, advance=Progress.advance):
    advance(self, count)
    if count:
        Progress.advance = advance
        signal.raise_signal(signal.SIGINT)

Progress.advance = interrupting
"""
BUILD = 'collection = pictier.Collection.build("photos", "saved", {"descriptor@object": "gist"})'
RUN = 'results = pictier.run_experiment(settings, images="photos")'
SERVE = """
import socket, time
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]

def stop_once_it_answers():
    while not answers:
        try:
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
                answers.append(client.recv(4))
        except ConnectionError:
            time.sleep(0.05)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

answers = []
threading.Thread(target=stop_once_it_answers, daemon=True).start()
collection.open(port, browser=False)
assert answers == [b"HTTP"]
"""
CHECK = """
assert (len(collection), results.k.tolist()) == (36, [1, 3])
after = state()
assert after == before, [name for name in {*before, *after} if before.get(name) != after.get(name)]
"""


def test_calls_show_bars_survive_interrupts_and_leave_the_session_alone(photos, runs, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    (tmp_path / "own.db").write_bytes((runs.folder / "mlflow.db").read_bytes())
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "own.yaml").write_text("rate: 1")
    sources = [SET_UP, INTERRUPTING + BUILD, BUILD, INTERRUPTING + RUN, RUN]
    sources += ['collection.search("photos/dots/000.png")', SERVE, CHECK]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, allow_errors=True, startup_timeout=600).execute(cwd=tmp_path)

    _, stopped_build, build, stopped_run, run, search, serve, check = (
        cell.outputs for cell in notebook.cells
    )
    for outputs in (stopped_build, stopped_run):
        assert [output.get("ename", output.output_type) for output in outputs] == [
            "display_data",
            "KeyboardInterrupt",
        ]
    caveats = run.pop()  # so few images earn a warning
    assert caveats.name == "stderr" and "validation images" in caveats.text
    for outputs in (build, run):
        assert [output.output_type for output in outputs] == ["display_data"], outputs
        assert '<progress value="1.000"' in outputs[0].data["text/html"]
    assert [output.data["text/html"].count("<img") for output in search] == [6]
    assert [output.get("text", "")[:17] for output in serve] == ["http://127.0.0.1:"], serve
    assert not check
