"""An S3 bucket on loopback, served by moto in this process, with keys that open nothing else."""

import logging
import os
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from servers import free_port

SECRET = "dummy-secret-of-the-tests"


class Bucket:
    """`reads` has the key of each request for an object's bytes. Objects outlast a `stop`."""

    url = "s3://pictures"

    def __init__(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends
        from moto.server import create_backend_app

        self.port, self.reads, self._app = free_port(), [], create_backend_app("s3")
        self._server, self._stop_at, self.failures = None, None, 0
        self._lock = threading.Lock()
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]  # far quicker than requests
        self._backend.create_bucket("pictures", "us-east-1")

    def start(self):
        from werkzeug.serving import make_server

        with self._lock:
            self._server = make_server("127.0.0.1", self.port, self._answer, threaded=True)
            self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True)
            self._thread.start()

    def stop(self):
        with self._lock:
            if server := self._server:
                self._server = self._stop_at = None
                server.shutdown()
                self._thread.join()  # which closes the socket

    def stop_after(self, reads):
        self._stop_at = len(self.reads) + reads

    def upload(self, local: Path, key: str) -> str:
        for path in filter(Path.is_file, [local, *local.rglob("*")]):
            self.put(Path(key, path.relative_to(local)).as_posix(), path.read_bytes())
        return f"{self.url}/{key}"

    def put(self, key, content):
        self._backend.put_object("pictures", key, content)

    def delete(self, key):
        self._backend.delete_object("pictures", key)

    def _answer(self, request, respond):
        if request["REQUEST_METHOD"] == "GET" and not request["QUERY_STRING"]:
            self.reads.append(unquote(request["PATH_INFO"]).removeprefix("/pictures/"))
            if is_stopping := self._stop_at is not None and len(self.reads) > self._stop_at:
                self.stop()
            if is_stopping or self.failures > 0:
                self.failures -= not is_stopping
                respond("503 Service Unavailable", [])
                return [b""]
        return self._app(request, respond)


@contextmanager
def bucket(monkeypatch):
    import s3fs
    from moto.s3.models import s3_backends

    served = Bucket()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{served.port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_MAX_ATTEMPTS": "1",  # or each failure would take many seconds
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3fs.S3FileSystem.clear_instance_cache()
    served.start()
    try:
        yield served
    finally:
        served.stop()
        s3fs.S3FileSystem.clear_instance_cache()
        s3_backends.reset()
