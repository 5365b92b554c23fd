"""A MkDocs hook that adds the README, the changelog and the source files that the manual links to.

The manual's links are written for the repository, where they also work. Here they are turned to those pages.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

REPOSITORY = Path(__file__).resolve().parents[2]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_ORIGINALS = {page: original for original, page in PAGES.items()}
# The path of a relative link, less any anchor. Code is matched too, so that it can be left alone.
_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|(?<=\]\()(?!\w+:)(?P<path>[^)#\s]+)")


def on_files(files, config):
    for original, page in PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(REPOSITORY / original)))
    linked = {
        _target(file, link["path"])
        for file in files.documentation_pages()
        for link in _LINK.finditer(file.content_string)
        if link["path"]
    }
    for path in sorted(linked):
        if (page := _on_site(path)).startswith("source/") and (source := REPOSITORY / path).is_file():
            text = f"# {path}\n\n````{source.suffix.removeprefix('.')}\n{source.read_text('utf-8')}````\n"
            text = "---\nsearch: {exclude: true}\n---\n" + text
            files.append(File.generated(config, page, content=text, inclusion=InclusionLevel.NOT_IN_NAV))


def on_page_markdown(markdown, page, **_):
    def relink(link):
        if not link["path"]:
            return link[0]
        target = _on_site(_target(page.file, link["path"]))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return _LINK.sub(relink, markdown)


def _target(file, link):
    """The path in the repository to which a link on this page leads."""
    original = _ORIGINALS.get(file.src_uri, f"docs/{file.src_uri}")
    return posixpath.normpath(posixpath.join(posixpath.dirname(original), link))


def _on_site(path):
    if path.startswith("docs/"):
        return re.sub(r"\.ipynb$", ".md", path.removeprefix("docs/"))
    return PAGES.get(path, f"source/{path}.md")
