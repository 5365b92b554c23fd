import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from pictier.stages.errors import PictierError
from pictier.stages.extract.pretrained.model_files import find_model

pytestmark = pytest.mark.slow

pytest.importorskip("huggingface_hub", reason="needs the deep extra")

COMMIT = "c" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch, caplog):
    """A hub of one model. `fetched` has each file that was downloaded, with what had been said by then."""

    class Hub(BaseHTTPRequestHandler):
        files = {  # noqa: RUF012
            "config.json": b'{"model_type": "vit"}',
            "preprocessor_config.json": b'{"size": 32}',
            "model.safetensors": bytes(3_000_000),
            "pytorch_model.bin": bytes(5_000_000),
            "modeling.py": b"",
        }
        requests, fetched = [], {}
        refusal = None  # the paths' start, the status, and the hub's error code and message

        def do_HEAD(self):
            self.requests.append(self.path)
            name = self.path.rpartition("/")[2]
            if self.refusal and self.path.startswith(self.refusal[0]):
                self.send_response(self.refusal[1])
                self.send_header("X-Error-Code", self.refusal[2])
                self.send_header("X-Error-Message", self.refusal[3])
                self.send_header("Content-Length", "0")
                self.end_headers()
                return None, b""
            if "/tree/" in self.path:
                listed = [
                    {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for n, c in self.files.items()
                ]
                content = json.dumps(listed).encode()
            elif self.path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in self.files]
                content = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": siblings}).encode()
            else:
                content = self.files[name]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return name, content

        def do_GET(self):
            name, content = self.do_HEAD()
            if name in self.files:
                self.fetched[name] = caplog.text
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
            address + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        Thread(target=server.serve_forever, daemon=True).start()
        yield Hub
        server.shutdown()


def test_the_size_is_said_first_only_safe_files_come_and_the_hub_is_not_asked_again(hub):
    found = find_model("a/b", None, "preprocessing")
    assert (found.revision, found.digest()) == (COMMIT, hashlib.sha256(bytes(3_000_000)).hexdigest())
    assert set(hub.fetched) == {"config.json", "preprocessor_config.json", "model.safetensors"}
    assert all("Downloading a/b, once: 3 MB." in said for said in hub.fetched.values())
    hub.requests.clear()
    assert find_model("a/b", None, "preprocessing") == find_model("a/b", COMMIT, "weights") == found
    assert hub.requests == []


def test_the_weights_of_a_model_that_takes_no_images_are_not_downloaded(hub):
    del hub.files["preprocessor_config.json"]
    with pytest.raises(PictierError, match="a/b is no image model"):
        find_model("a/b", None, "preprocessing")
    assert set(hub.fetched) == {"config.json"}


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (("/a/b/", 401, "GatedRepo", "Please log in."), "gated. Ask for access at .*/a/b, .* Please log in"),
        (("/a/b/", 403, "GatedRepo", "Your request is awaiting a review."), "gated.* awaiting a review"),
        (
            ("/", 401, "RepoNotFound", "Invalid username or password."),
            "no model on the hub has that name.* private",
        ),
        (("/", 404, "RepoNotFound", "Repository not found"), "no model on the hub has that name"),
        (("/", 404, "RevisionNotFound", "Invalid rev id"), "no such revision"),
        (("/", 401, "", "Invalid credentials in Authorization header"), "Invalid credentials"),
        (("/", 403, "", "Access to this resource is disabled."), "resource is disabled"),
        (("/a/b/", 403, "", "Your token lacks a permission"), "token lacks a permission"),
    ],
)
def test_a_refusal_gives_the_hubs_reason_in_one_line(hub, refusal, reason):
    hub.refusal = refusal
    with pytest.raises(PictierError, match=rf"\ACan't load the model 'a/b': .*{reason}.*\Z"):
        find_model("a/b", None, "weights")


def test_being_offline_by_choice_is_not_called_a_failed_connection(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(PictierError, match="not on this machine, and HF_HUB_OFFLINE is set"):
        find_model("a/b", None, "weights")
