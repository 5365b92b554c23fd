"""What the server refuses."""

import http.client
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect
from running import PICTIER
from servers import app
from stored import save

from pictier.pipeline.app import uploads
from pictier.pipeline.app.long_poll import ASK_AGAIN
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.runtime.files import TABLE_SUFFIXES


def ask(address, path, body=None, *, token=None, **headers):
    """Returns the status, the body and the headers. It asks again while the server is still at work."""
    while (answer := ask_once(address, path, body, token, headers))[0] == ASK_AGAIN:
        pass
    return answer


def ask_once(address, path, body, token, headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    query = parts.query if token is None else f"token={token}"
    body, headers = (
        json.dumps(body) if isinstance(body, dict) else body,
        {"Content-Type": "application/json"} | headers,
    )
    try:
        connection.request(
            "GET" if body is None else "POST", f"{path}{'&' if '?' in path else '?'}{query}", body, headers
        )
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


REQUESTS = [
    ("/", None),
    ("/api/summary", None),
    ("/pictures/0", None),
    ("/api/sync", {"at": 1}),
]


def addresses(address):
    """Of the images, as a change names them."""
    return [[image["id"], image["digest"]] for image in json.loads(ask(address, "/api/images")[1])["images"]]


@pytest.mark.parametrize(
    "stranger",
    [
        {"token": ""},
        {"token": "%C3%A9" + "x" * 31},
        {"Host": "photos.example"},
        {"Host": "localhost.example:80"},
        {"Origin": "https://photos.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_a_request_without_the_token_or_from_elsewhere_is_refused(serve, untidy, stranger):
    address = serve(untidy)
    version = json.loads(ask(address, "/api/summary")[1])["version"]
    export = "/api/export", {"folder": "out", "by": "label", "without_copies": False, "version": version}
    label = "/api/label", {"images": addresses(address)[:1], "labels": ["x"]}
    for path, body in [export, label, *REQUESTS, ("/nothing", None)]:
        assert ask(address, path, body, **stranger)[0] == 403
    assert "x" not in set(untidy.table().label) and not Path("out").exists()
    for path, body in [export, label, *REQUESTS]:
        assert ask(address, path, body, Origin=address.partition("/?")[0])[0] == 200
    assert Path("out").is_dir()
    assert "x" in set(untidy.table().label)


def test_only_the_collections_own_pictures_are_served(serve, untidy):
    untidy.sync()
    address, outside = serve(untidy), save("private.png", 4, 0)
    for path in (quote(str(outside), safe=""), "..%2Fprivate.png", "../private.png", "-1", "9999", "9" * 30):
        assert ask(address, f"/pictures/{path}")[0] in (404, 422)
    assert ask(address, f"/api/images?upload={quote(str(outside))}")[0] == 400
    assert ask(address, "/docs")[0] == ask(address, "/openapi.json")[0] == 404

    (linked, removed), shown = list(untidy.table().path[:2]), addresses(address)
    assert ask(address, "/pictures/0")[1].startswith(b"RIFF") and ask(address, "/pictures/1")[0] == 200
    Path(linked).unlink()
    Path(linked).symlink_to(outside)
    untidy.remove(removed)
    assert ask(address, "/pictures/0")[0] == ask(address, "/pictures/1")[0] == 404
    status, text, _ = ask(address, "/api/label", {"images": shown, "labels": ["x"]})
    assert status == 409 and b"Nothing was changed" in text and "x" not in set(untidy.table().label)


def test_bad_requests_get_a_message_and_an_upload_has_a_limit(serve, untidy, monkeypatch):
    address = serve(untidy)
    for path, body in [
        ("/api/images?tier=9", None),
        ("/api/categories?tier=9", None),
        ("/api/images?like=9999", None),
        ("/api/images?region=x", None),
        ("/api/images?text=a+bus", None),
        ("/api/images/9999", None),
        ("/api/label", {"images": addresses(address)[:1], "labels": [" "]}),
        ("/api/rename", {"category": 99, "name": "x"}),
        ("/api/review", {"images": addresses(address)[:1], "decision": "delete"}),
        ("/api/choices?name=old&start=0&count=1", None),
        ("/api/images?region=0,0,1,1&layout=old", None),
        ("/api/export", {"folder": " ", "by": "label", "without_copies": False, "version": ""}),
    ]:
        status, text, _ = ask(address, path, body)
        assert status in (400, 422) and json.loads(text)["error"], path
    monkeypatch.setattr(uploads, "MOST_MEGABYTES", 0.001)
    for body in (b"x" * 1001, iter([b"x" * 600] * 2)):
        assert ask(address, "/api/uploads", body)[0] == 413
    key = json.loads(ask(address, "/api/uploads?name=list.png/../../x", b"path\n")[1])
    assert [path.name for path in Path().glob(f"{key}*")] == [f"{key}.png"]


def test_no_table_is_taken_as_an_upload(serve, untidy):
    address, before = serve(untidy), set(Path().iterdir())
    for suffix in TABLE_SUFFIXES:
        for name in (f"list{suffix}", f"list{suffix.upper()}"):
            status, text, _ = ask(address, f"/api/uploads?name={name}", b"path\ndata/test/dots/0.png\n")
            assert status == 400 and json.loads(text)["error"].startswith(f"{name} is a table")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("is_synced", [False, True])
def test_no_change_reaches_a_picture_that_the_page_did_not_show(serve, untidy, is_synced):
    untidy.sync()
    address, first = serve(untidy), untidy.table().path[0]
    shown = addresses(address)[:2]
    with Image.open(first) as image:
        image.point(lambda level: level * 0.9).save(first)
    if is_synced:
        assert untidy.sync().changed == 1
    revision = json.loads(ask(address, "/api/summary")[1])["revision"]
    for path, body in [
        ("label", {"labels": ["x"]}),
        ("clear", {}),
        ("review", {"decision": "discard"}),
        ("move", {"category": "new"}),
    ]:
        status, text, _ = ask(address, f"/api/{path}", body | {"images": shown})
        assert (status, json.loads(text)["stale"]) == (409, [shown[0][0]])
    assert json.loads(ask(address, "/api/summary")[1])["revision"] == revision


@pytest.mark.slow
def test_the_command_listens_on_loopback_and_gives_the_browser_a_ticket_for_one_use(
    untidy, pictier, tmp_path
):
    (browser := tmp_path / "browser").write_text(
        f"#!{sys.executable}\nimport sys; print(sys.argv[1], flush=True)"
    )
    browser.chmod(0o755)
    environment = os.environ | {"BROWSER": str(browser), "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PICTIER, "open", "saved"], env=environment, **pipes) as server:
        try:
            address, launched = (server.stdout.readline().strip() for _ in range(2))
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address) and launched != address
            assert address.endswith(ask(launched, "/")[2]["Location"]) and ask(launched, "/")[0] == 403
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.2", urlsplit(address).port))
            assert "is in use" in pictier("open", "saved", "--port", urlsplit(address).port, fails=True).err
            assert ask(address, "/api/uploads", b"x")[0] == 200 and list(tmp_path.glob("pictier-*/*"))
            server.send_signal(signal.SIGINT)
            said = server.communicate()[1]
        finally:
            server.kill()
    assert server.returncode == 0 and "Traceback" not in said and not list(tmp_path.glob("pictier-*"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP], ids=lambda own: own.name)
@pytest.mark.slow
def test_uploads_are_deleted_when_the_command_is_ended(untidy, tmp_path, stop):
    default = partial(signal.signal, stop, signal.SIG_DFL)  # whatever the tests were started with
    with app("saved", env=os.environ | {"TMPDIR": str(tmp_path)}, preexec_fn=default) as server:
        assert ask(server.address, "/api/uploads", b"x")[0] == 200 and list(tmp_path.glob("pictier-*/*"))
        server.send_signal(stop)
        assert server.wait(60) == -stop
    assert not list(tmp_path.glob("pictier-*"))


def test_an_old_or_mistyped_address_gets_a_page_in_words(page):
    address = page.url.partition("#")[0]
    page.goto(address[:-3])
    expect(page.get_by_role("main")).to_contain_text("pictier open prints a new one")
    page.goto(address.replace("/?", "/nothing?"))
    expect(page.get_by_role("heading")).to_have_text("pictier can't show this page")


def test_a_label_reads_only_its_own_rows_again_and_shows_what_a_new_server_does(serve, untidy, monkeypatch):
    def shown(address):
        paths = ["summary", "images?label=a", "images?unlabelled=true&name=1", "categories?tier=0"]
        return [json.loads(ask(address, f"/api/{path}")[1]) for path in paths]

    reads, read = [], Catalogue.file_summaries
    monkeypatch.setattr(Catalogue, "file_summaries", lambda *given: reads.append(1) or read(*given))
    images, draw = addresses(address := serve(untidy)), random.Random(0)
    for step, label in enumerate(["b", "a", None, "c", "a", "d", None]):
        some = draw.sample(images, len(images) if step == 5 else 9)  # once, every other label goes
        body = {"images": some, "labels": [label]} if label else {"images": some}
        reads.clear()
        assert ask(address, "/api/label" if label else "/api/clear", body)[0] == 200
        found = shown(address)
        assert not reads
        assert found == shown(serve(untidy))
    untidy.label("from elsewhere", category=0)
    ask(address, "/api/label", {"images": images[:1], "labels": ["e"]})
    assert shown(address) == shown(serve(untidy))
