import socket
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import uvicorn
from app_steps import settle, tab_to
from browser import visit
from made_up import append_rows

from pictier.pipeline.app.auth import TokenAuth
from pictier.pipeline.app.server import make_app
from pictier.pipeline.collection.transactions import Storage


@pytest.fixture
def serve(tmp_path):
    """Gives a collection's address. In this process, as starting another takes seconds."""

    @contextmanager
    def serving(collection):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            config = uvicorn.Config(make_app(collection, auth := TokenAuth(), tmp_path), log_level="error")
            thread = threading.Thread(target=(server := uvicorn.Server(config)).run, args=[[listener]])
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={auth.token}"
            thread.start()
            try:
                yield address
            finally:
                server.should_exit = server.force_exit = True
                thread.join()

    with ExitStack() as servers:
        yield lambda collection: servers.enter_context(serving(collection))


@pytest.fixture
def open_app(browser, serve):
    """Gives a collection's page. It must log no error, and ask nothing of any other server."""

    @contextmanager
    def watched(collection):
        address = serve(collection)
        with visit(browser, address) as seen:
            seen.page.set_default_timeout(15_000)
            yield seen.page
        assert [error for error in seen.errors if "Failed to load resource" not in error] == []
        assert all(url.removeprefix("blob:").startswith(address.partition("?")[0]) for url in seen.requests)

    with ExitStack() as pages:
        yield lambda collection: pages.enter_context(watched(collection))


@pytest.fixture
def page(open_app, untidy):
    return open_app(untidy)


@pytest.fixture
def long_grid(open_app, untidy):
    """Gives the untidy collection's page after adding that many made-up images, with the grid in focus."""

    def with_more(count):
        with Storage(untidy.path).changing() as snapshot:
            x = [
                np.random.default_rng(0).random((count, width), np.float32) for width in snapshot.state.widths
            ]
            append_rows(snapshot, x, np.zeros(count, int))
        settle(page := open_app(untidy))
        tab_to(page, page.get_by_role("listbox"))
        return page

    return with_more
