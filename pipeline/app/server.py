"""Builds the FastAPI app, and serves it on loopback."""

import asyncio
import errno
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from pictier.pipeline.app.auth import HOST, TokenAuth, error_response
from pictier.pipeline.app.pages import app_page
from pictier.pipeline.app.protocol import ServedCollection
from pictier.pipeline.app.read_routes import read_routes, searcher
from pictier.pipeline.app.screens import Screens
from pictier.pipeline.app.uploads import Uploads
from pictier.pipeline.app.write_routes import StaleImages, write_routes
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.runtime.console import print_text, say
from pictier.pipeline.runtime.files import encodable
from pictier.stages.errors import PictierError


def make_app(collection: ServedCollection, auth: TokenAuth, scratch: Path) -> FastAPI:
    app, storage, uploads = FastAPI(openapi_url=None), Storage(collection.path), Uploads(scratch)
    page = app_page(collection.path.name)
    app.get("/")(lambda: HTMLResponse(page))
    screens = Screens(searcher(collection, storage, uploads))
    storage.read(screens.summary)  # so that the first screen need not wait for it
    app.include_router(read_routes(storage, screens, uploads))
    app.include_router(write_routes(collection, storage, screens, uploads))
    app.middleware("http")(auth)
    app.exception_handler(PictierError)(
        lambda request, error: error_response(request, 400, encodable(str(error)))
    )
    app.exception_handler(StaleImages)(
        lambda request, error: error_response(request, 409, str(error), stale=error.ids)
    )
    app.exception_handler(OSError)(
        lambda request, error: error_response(request, 507, f"{error.strerror or error}.")
    )
    for kind in (HTTPException, 404, 405):
        app.exception_handler(kind)(
            lambda request, error: error_response(request, error.status_code, error.detail)
        )
    app.exception_handler(RequestValidationError)(
        lambda request, error: error_response(
            request, 422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        )
    )
    return app


def serve(collection: ServedCollection, port: int, opens_browser: bool) -> None:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise PictierError(f"Port {port} is in use. Leave out --port to get a free one.") from error
    with listener, _deferring_signals() as signals, tempfile.TemporaryDirectory(prefix="pictier-") as scratch:
        app = make_app(collection, auth := TokenAuth(), Path(scratch))
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token="
        print_text(f"{address}{auth.token}\n")
        say("Whoever has this address on this machine can see and change the collection. Ctrl-C stops it.")
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[f"{address}{auth.ticket}"], daemon=True).start()

        async def stop_if_asked() -> None:
            server.should_exit |= bool(signals)

        # No access log, as each address holds the token.
        config = uvicorn.Config(
            app,
            log_config=None,  # or it would configure the whole process's logging
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
            callback_notify=stop_if_asked,
            timeout_notify=0,
        )
        with suppress(KeyboardInterrupt):
            _run(server := uvicorn.Server(config), listener)


def _run(server: uvicorn.Server, listener: socket.socket) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's thread has an event loop already, and can't run a second
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(server.run, [listener]).result()
            finally:
                server.should_exit = True
    server.run([listener])


@contextmanager
def _deferring_signals() -> Iterator[list[int]]:
    """`kill` or a closed terminal ends the process only after the block has tidied up. Yields any so far."""
    received: list[int] = []
    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in (own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP")):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda number, _: received.append(number))
                    restoring.callback(signal.signal, number, signal.SIG_DFL)
        yield received
    if received:
        signal.raise_signal(received[0])
