"""Checks each request's token, Host and Origin, to keep out other users of the machine and other sites."""

import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from pictier.pipeline.app.pages import error_page

HOST = "127.0.0.1"
# With any port, so that a tunnel works. Any other name may be a site that has pointed itself at loopback.
_OWN_NAMES = (HOST, "localhost")
_OLD_ADDRESS = (
    "This address is incomplete or out of date. "
    "pictier open prints a new one, with its token, each time it starts. Use that."
)
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class TokenAuth:
    """Middleware that refuses any request without the `token`.

    Other users can read the command line that starts the browser. So it gets a `ticket` instead, which is
    exchanged for the token once.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)

    async def __call__(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        host, given = request.headers.get("host", ""), request.query_params.get("token", "").encode()
        name, _, port = host.partition(":")
        if (
            name not in _OWN_NAMES
            or not (port or "0").isdecimal()
            or request.headers.get("origin", f"http://{host}") != f"http://{host}"
        ):
            response: Response = error_response(
                request, 403, "Requests are accepted only from the app's own page."
            )
        elif secrets.compare_digest(given, self.token.encode()):
            response = await answer(request)
        elif self.ticket and secrets.compare_digest(given, self.ticket.encode()):
            response, self.ticket = RedirectResponse(f"/?token={self.token}"), None
        else:
            response = error_response(request, 403, _OLD_ADDRESS)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def error_response(request: Request, status: int, message: str, **details: object) -> Response:
    """A page for a person who has opened the address, and JSON for a script."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(error_page(message), status)
    return JSONResponse({"error": message, **details}, status)
