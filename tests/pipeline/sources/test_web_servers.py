"""Images behind http://, from Python's own file server, which can't send a part of a file."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from archives import images_in, pack

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Folder
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.runtime.filesystem import stores

GIST = ["descriptor@category=gist", "descriptor@object=gist"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves the test's folder at `url`. It answers the paths in `statuses` with those."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if status := server.statuses.get(self.path):
                return self.send_error(status)
            return super().send_head()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    monkeypatch.setattr(stores, "_WAITS", ())
    with Server(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.url, server.statuses = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def contents(root):
    return [(item.name, item.label, Source(item).read()) for item in Folder(root).items()]


def test_a_folder_an_archive_and_a_glob_give_the_images_on_disk(photos, site):
    (photos / "dots").rename(photos / "café au lait")
    for kind in ("zip", "parquet"):
        pack(photos, kind, Path())
    for path in ("photos", "photos.zip", "parquet/*.parquet"):
        assert contents(f"{site.url}/{path}") == contents(photos), path


def test_a_table_needs_no_index_and_a_failing_server_deletes_nothing(photos, site):
    names = list(images_in(photos))
    (photos / "list.csv").write_text("path,label\n" + "".join(f"{name},{name[0]}\n" for name in names))
    site.statuses = {"/photos/": 403, "/photos/dots/": 403, "/photos/waves/": 404}
    collection = Collection.build(f"{site.url}/photos/list.csv", "saved", GIST)
    assert collection.export("out") == (36, 0, [])
    for status, deleted in ((503, 0), (404, 1)):
        site.statuses = {f"/photos/{names[0]}": status}
        assert collection.sync().deleted == deleted and len(collection) == 36 - deleted
