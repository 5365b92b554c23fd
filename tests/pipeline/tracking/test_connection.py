import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from running import QUICK, only
from servers import free_port

from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError

USERS_PROGRAM = """
import json, logging, os
before = dict(os.environ)
from pictier.pipeline.tracking.records import RunRecord
from pictier.pipeline.tracking.store import Store
levels = lambda: [logging.getLogger(name).level for name in ("mlflow", "alembic", "sqlalchemy")]
imported, store = levels(), Store("runs")
store.publish(store.experiment("set", "data"), RunRecord("result", "key", "name"))
changed = [name for name, value in os.environ.items() if before.get(name) != value and "MLFLOW" in name]
print(json.dumps([changed, imported, levels()]))
"""


def test_the_users_process_keeps_mlflows_settings_but_for_telemetry(runs):
    environment = {name: value for name, value in os.environ.items() if "MLFLOW" not in name}
    done = subprocess.run(
        [sys.executable, "-c", USERS_PROGRAM], env=environment, capture_output=True, check=True
    )
    changed, imported, after = json.loads(done.stdout)
    assert changed == ["MLFLOW_DISABLE_TELEMETRY"]
    assert imported == after == [20, 30, 30]  # as the libraries set them


def test_a_failing_server_is_given_up_at_first_contact_and_waited_for_later(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    failures, ours = [], {"experiment_id": "1", "tags": [{"key": "pictier.format", "value": "1"}]}

    class Flaky(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(failures.pop() if failures else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"experiments": [ours]}).encode())

    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        failures += [503] * 8
        with pytest.raises(PictierError, match="failed"):
            Store("runs", uri)
        assert len(failures) == 6
        failures.clear()
        store = Store("runs", uri)
        failures += [503] * 7
        assert store.finished("key") is None and not failures
        server.shutdown()


@pytest.mark.parametrize(
    ("uri", "named"),
    [
        ("postgresql://me:s3,cret@127.0.0.1:PORT/db", 'pip install "psycopg[binary]"'),
        ("postgresql+psycopg2://me@127.0.0.1:PORT/db?password=s3cret", "pip install psycopg2-binary"),
        ("mysql+pymysql://me:s3cret@127.0.0.1:PORT/db", "pip install pymysql"),
        ("postgresql://me:s3@cret@127.0.0.1:PORT/db", "not a valid URI"),
        ("postgres://me:s3cret@127.0.0.1:PORT/db", "'postgresql'"),
        ("http://me:s3cret@127.0.0.1:PORT", "refused"),
        ("http://me:s3/cret@127.0.0.1:PORT", "not a valid URI"),
        ("http://", "not a valid URI"),
        ("127.0.0.1:PORT", "http://127.0.0.1"),
        ("sqlite:///photos", "unable to open"),
        ("photos/dots/000.png", "is a file"),
    ],
)
def test_a_wrong_uri_is_one_line_without_the_password(pictier, photos, monkeypatch, uri, named):
    for driver in ("psycopg", "psycopg2", "pymysql"):
        monkeypatch.setitem(sys.modules, driver, None)
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest: look_up(host, *rest) if host == "127.0.0.1" else pytest.fail(host),
    )
    uri = uri.replace("PORT", str(free_port()))
    for command in (
        ["run", "-m", "--images", photos, f"tracking_uri={uri}"],
        ["results", "--tracking-uri", uri],
    ):
        (line,) = pictier(*command, fails=True).err.splitlines()
        assert named in line and "s3" not in line and "cret" not in line


def test_a_misspelt_key_does_not_show_the_password(pictier):
    said = pictier("run", "tracking_url=postgresql://me:s3(cret@127.0.0.1/db", fails=True).err
    assert "tracking_url" in said and "cret" not in said


@pytest.mark.parametrize("uri", ["./my runs", "file:my runs", "file://HERE/my%20runs"])
@pytest.mark.slow
def test_a_folder_is_a_store(pictier, photos, tmp_path, no_report, uri):
    uri = uri.replace("HERE", str(tmp_path))
    assert "no runs in" in pictier("results", "--tracking-uri", uri, fails=True).err
    command = ["run", "--images", photos, *QUICK, f"tracking_uri={uri}"]
    pictier(*command)
    assert " 0 new" in pictier(*command).err
    row = only(pictier("results", "--tracking-uri", uri).rows, method="two_level")
    pictier("build", photos, "saved", "--run", row["run_id"], "--tracking-uri", uri)
    assert len(list(Path("my runs").glob(f"*/{row['run_id']}/artifacts/confusion.csv"))) == 1
    assert not Path("runs/mlflow.db").exists()
