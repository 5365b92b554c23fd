"""A MkDocs hook that fails a strict build if a page would make the reader's browser contact another host."""

import logging
import re

_REMOTE = re.compile(r"""<(?:link\b[^<>]*\bhref|\w+\b[^<>]*\bsrc)=["']?((?:https?:)?//[^"' >]+)""")


def on_post_page(output, page, **_):
    for address in _REMOTE.findall(output):
        logging.getLogger("mkdocs.hooks").warning(f"{page.file.src_uri} loads {address} from another host.")
