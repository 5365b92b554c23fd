"""Renders the app's HTML, with the front end's ES modules embedded in it.

An import map gives each module in `static/` as a data: URL, under the name `app/FILE`. So the page needs no
build step and no other file, and works from file:// too, where browsers refuse to load modules from disk.
"""

import base64
import secrets
from pathlib import Path
from typing import Any

from pictier.pipeline import report
from pictier.pipeline.report.page import render

_PACKAGE = "pictier.pipeline.app"
_STATIC = Path(__file__).parent / "static"
_SHARED_MODULE = Path(report.__file__).parent / "templates" / "page.js"
_SERVER_SOURCE, _EMBEDDED_SOURCE = "app/server_source.js", "app/embedded_source.js"


def app_page(title: str, stored: dict[str, Any] | None = None) -> str:
    """The live app's page, or with `stored` data the offline page."""
    files = {f"app/{path.relative_to(_STATIC).as_posix()}": path for path in sorted(_STATIC.rglob("*.js"))}
    server, embedded = files.pop(_SERVER_SOURCE), files.pop(_EMBEDDED_SOURCE)
    files |= {"app/source.js": embedded if stored else server, "report/page.js": _SHARED_MODULE}
    return render(
        "app.html",
        _PACKAGE,
        title=title,
        stored=stored,
        style=(_STATIC / "app.css").read_text("utf-8"),
        modules={name: _data_url(name, path) for name, path in files.items()},
        # The policy runs only the scripts that carry it, and the modules that those import.
        nonce=secrets.token_urlsafe(16),
    )


def error_page(message: str) -> str:
    return render("error.html", _PACKAGE, title="Not shown", message=message)


def _data_url(name: str, path: Path) -> str:
    text = (
        f"{path.read_text('utf-8')}//# sourceURL={name}"  # so that debuggers and stack traces show its name
    )
    return f"data:text/javascript;base64,{base64.b64encode(text.encode()).decode()}"
