"""A MkDocs hook that shows each notebook of docs/tutorials as a page, with its outputs.

The notebooks are committed without outputs. The tests run them and leave the outputs in build/tutorials, so
the site runs only a notebook whose code has changed since, or that has never been run.
"""

import html
import re
import tempfile
from pathlib import Path

import nbformat
from markdown import markdown
from mkdocs.structure.files import File
from nbclient import NotebookClient
from traitlets.config import Config

REPOSITORY = Path(__file__).resolve().parents[2]
TUTORIALS = sorted((REPOSITORY / "docs" / "tutorials").glob("*.ipynb"))
_OUTPUTS = REPOSITORY / "build" / "tutorials"
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def run(tutorial, folder):
    """Runs the notebook in a fresh kernel that works in `folder`. Stores and returns it with its outputs."""
    notebook = nbformat.read(tutorial, as_version=4)
    with tempfile.TemporaryDirectory() as sockets:  # which, unlike ports, no other process can take first
        kernel = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        client = NotebookClient(notebook, config=kernel, coalesce_streams=True)
        client.execute(cwd=folder)
    # The reader's folder is another one, so paths are shown from it.
    text = nbformat.writes(notebook).replace(f"{Path(folder).resolve()}/", "")
    _OUTPUTS.mkdir(parents=True, exist_ok=True)
    (_OUTPUTS / tutorial.name).write_text(text, "utf-8")
    return nbformat.reads(text, as_version=4)


def on_files(files, config):
    for tutorial in TUTORIALS:
        page = _page(_with_outputs(tutorial), tutorial.name)
        files.append(File.generated(config, f"tutorials/{tutorial.stem}.md", content=page))


def _with_outputs(tutorial):
    notebook = nbformat.read(tutorial, as_version=4)
    if (stored := _OUTPUTS / tutorial.name).exists():
        now, then = _code_cells(notebook), _code_cells(nbformat.read(stored, as_version=4))
        if [cell.source for cell in now] == [cell.source for cell in then]:
            for cell, earlier in zip(now, then, strict=True):
                cell.outputs = earlier.outputs
            return notebook
    with tempfile.TemporaryDirectory() as folder:
        return run(tutorial, folder)


def _code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _page(notebook, name):
    parts = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts.append(cell.source)
            continue
        parts.append(f"```python\n{cell.source}\n```")
        parts += [f'<div class="output">{shown}</div>' for shown in map(_as_html, cell.outputs) if shown]
    parts.insert(1, f'<a class="md-button" href="{name}" download>Download this notebook</a>')
    return "\n\n".join(parts)


def _as_html(output):
    data = {"text/plain": output.text} if output.output_type == "stream" else output.data
    if "text/html" in data:
        return data["text/html"]
    if "text/markdown" in data:
        return markdown(data["text/markdown"], extensions=["tables"])
    if "image/png" in data:
        return (
            f'<img alt="{html.escape(data["text/plain"])}" src="data:image/png;base64,{data["image/png"]}">'
        )
    text = _TERMINAL_CODES.sub("", data.get("text/plain", "")).strip("\n")
    return f"<pre>{html.escape(text)}</pre>" if text else ""
