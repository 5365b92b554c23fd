"""Puts the app together, and serves it."""

import errno
import socket
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from pictier.pipeline.app.changing import changing_routes
from pictier.pipeline.app.guard import HOST, Guard, refusal
from pictier.pipeline.app.looking import looking_routes
from pictier.pipeline.app.uploads import Uploads
from pictier.pipeline.collection.api import Collection
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.report.page import render
from pictier.pipeline.runtime.console import print_text, say
from pictier.pipeline.runtime.files import encodable
from pictier.stages.errors import PictierError


def make_app(collection: Collection, guard: Guard, scratch: Path) -> FastAPI:
    app, storage, uploads = FastAPI(openapi_url=None), Storage(collection.path), Uploads(scratch)
    page = render("gallery/page.html", title=collection.path.name, stored=None)
    app.get("/")(lambda: HTMLResponse(page))
    app.include_router(looking_routes(collection, storage, uploads))
    app.include_router(changing_routes(collection, storage, uploads))
    app.middleware("http")(guard)
    app.exception_handler(PictierError)(lambda _, error: refusal(400, encodable(str(error))))
    app.exception_handler(OSError)(lambda _, error: refusal(507, f"{error.strerror or error}."))
    app.exception_handler(HTTPException)(lambda _, error: refusal(error.status_code, error.detail))
    app.exception_handler(RequestValidationError)(
        lambda _, error: refusal(
            422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        )
    )
    return app


def serve(collection: Collection, port: int, opens_browser: bool) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise PictierError(f"Port {port} is in use. Leave out --port to get a free one.") from error
    with listener, tempfile.TemporaryDirectory(prefix="pictier-") as scratch:
        app = make_app(collection, guard := Guard(), Path(scratch))
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token="
        print_text(f"{address}{guard.token}\n")
        say("Whoever has this address on this machine can see and change the collection. Ctrl-C stops it.")
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[f"{address}{guard.ticket}"], daemon=True).start()
        # No access log, as each address holds the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=2
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
