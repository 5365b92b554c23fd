import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from browser import visit

from pictier.pipeline.app.auth import TokenAuth
from pictier.pipeline.app.server import make_app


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
def page(browser, serve, untidy):
    """The app on the untidy collection. It must log no error, and ask nothing of any other server."""
    address = serve(untidy)
    with visit(browser, address) as seen:
        seen.page.set_default_timeout(15_000)
        yield seen.page
    assert [error for error in seen.errors if "Failed to load resource" not in error] == []
    assert all(url.removeprefix("blob:").startswith(address.partition("?")[0]) for url in seen.requests)
