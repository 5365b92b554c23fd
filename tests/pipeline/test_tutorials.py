"""Runs the tutorials as notebooks, and checks what their text claims. The site shows these runs' outputs."""

import base64
import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from sklearn.datasets import load_digits

SITE = runpy.run_path(str(Path(__file__).resolve().parents[2] / "docs" / "site" / "tutorial_pages.py"))
TUTORIALS = {path.stem: path for path in SITE["TUTORIALS"]}


def run(name):
    """Runs it in the working folder. Returns a function that gives the output of the cell with some code."""
    cells = [cell for cell in SITE["run"](TUTORIALS[name], Path.cwd()).cells if cell.cell_type == "code"]
    printed = "".join(output.get("text", "") for cell in cells for output in cell.outputs)
    assert not re.search(r"\wWarning: ", printed), "A library's warning would show on the site"

    def shown(code, form="text/plain"):
        (output,) = (cell.outputs[-1] for cell in cells if code in cell.source)
        return output.get("text") or output.data[form]

    return shown


def test_each_is_run_here_and_committed_without_outputs():
    assert TUTORIALS.keys() == {"sweep", "labelling", "places"}
    for path in TUTORIALS.values():
        assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


@pytest.mark.slow
def test_sweep():
    shown, digit = run("sweep"), str(load_digits().target[1003])
    assert base64.b64decode(shown("results.plot", "image/png")).startswith(b"\x89PNG")
    table = shown("Markdown(", "text/markdown")
    assert re.search(r"\| chosen on validation \|[^|]*\| −0\.0\d+ \| \[−[\d.]+, \+[\d.]+\]", table)
    assert "\\begin{tabular}" in shown('"latex"')
    assert f"labels=array(['{digit}']" in shown("model.classify")
    assert shown("served.predict").splitlines()[1].split()[1] == digit


@pytest.mark.slow
def test_labelling():
    shown = run("labelling")
    assert shown("collection.copies()", "text/html").count("<img") == 6
    # Each drawing is exported once, nearly all under their materials, with no spare copy and no bad shot.
    drawn = np.random.default_rng(0).choice(["pebbles", "straw", "bricks", "peas"], 80)
    labels = {path.name: path.parent.name for path in Path("clean").glob("*/*.jpg")}
    assert sorted(labels) == [f"{number:03}.jpg" for number in range(80)]
    assert sum(label == drawn[int(name[:3])] for name, label in labels.items()) >= 72
    assert "label='bricks'" in shown("collection.classify")


@pytest.mark.slow
def test_places():
    shown = run("places")
    rows = map(str.split, shown("run_experiment").splitlines()[1:])
    first_hits = {(name, option): float(hits) for _, name, option, hits, *_ in rows}
    plain, matched = (first_hits["thumbnail", f"rerank={name}"] for name in ("none", "match"))
    assert plain < first_hits["gist", "rerank=none"] and plain + 0.1 < matched
    estimate, truth = (np.array(line.split()[1:], float) for line in shown('"truth"').splitlines()[1:])
    assert np.linalg.norm(estimate - truth) <= 40
