"""Follows the manual: writes the files that it shows, and runs its `sh` and `python` blocks.

Blocks marked `bash` need real data, a cluster or an install, and are not run.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image
from running import PICTIER, only, parse_csv
from synthetic import draw, write_folder

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Digits
from pictier.pipeline.experiment.results import COLUMNS

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """What the manual takes a reader to have."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    paths = write_folder(tmp_path / "photos", ["bricks", "dots", "waves"], suffix=".jpg")
    Path("labels.csv").write_text("path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in paths))
    Image.fromarray(draw(1, 99)).save("query.jpg")
    for folder in ("more-photos", "pets"):
        Path(folder).mkdir()
    for seed in range(8):
        Image.fromarray(draw(3, seed)).save(f"more-photos/{seed}.jpg")
        for kind, name in enumerate(["cat", "dog"]):
            Image.fromarray(draw(kind, seed)).save(f"pets/{name}_{seed}.jpg")


def follow(page, pictier, names=None):
    """Returns each command's standard output. The Python blocks share the variables in `names`."""
    printed, names = {}, {} if names is None else names
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "pictier"
                printed[shlex.join(arguments)] = pictier(*arguments).out
    return printed


@pytest.mark.parametrize("page", ["README.md", "docs/collections.md"])
def test_collections(page, pictier, readers_folder, monkeypatch):
    monkeypatch.setattr("pictier.pipeline.report.sweep_report.write_reports", lambda _: None)  # slow figures
    printed = follow(page, pictier)
    (found,) = (out for command, out in printed.items() if command.startswith("search"))
    assert {Path(row["path"]).parent.name for row in parse_csv(found)} == {"dots"}
    assert len(list(Path("sorted").glob("*/*.jpg"))) == 44
    assert Path("gallery.html").read_text().count("data:image") > 0


@pytest.mark.slow
def test_python(pictier, readers_folder, capsysbinary):
    follow("docs/python.md", pictier)
    assert capsysbinary.readouterr().out.count(b"/dots/") == 3


def test_saved_models(pictier, readers_folder, runs, no_report):
    runs.run("--images", "photos", "index.rule=graph", "evaluate.methods=[two_level]")
    pictier("model", only(runs.results())["key"], "my-model")
    follow("docs/models.md", pictier, names := {})
    assert names["labels"].tolist() == names["answers"].label.tolist() == ["dots"]


def test_every_score_and_column_is_defined():
    text = "".join((REPOSITORY / "docs" / page).read_text() for page in ("scores.md", "experiments.md"))
    assert not [column for column in COLUMNS if f"`{column}`" not in text]


def test_every_setting_has_a_row_with_its_default():
    def leaves(values, prefix=""):
        for key, value in values.items():
            yield from (
                leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
            )

    conf = REPOSITORY / "conf"
    settings = yaml.safe_load((conf / "config.yaml").read_text())
    settings["index"] = yaml.safe_load((conf / "index/two_level.yaml").read_text())
    defaults = dict(leaves({key: settings[key] for key in settings.keys() - {"defaults", "hydra", "tune"}}))
    page = (REPOSITORY / "docs/configuration.md").read_text().partition("## The defaults of a collection")[0]
    # A default that follows another setting is shown as that setting's key.
    shown = {
        key: f"${{{text}}}" if text in defaults else yaml.safe_load(text)
        for key, text in re.findall(r"^\| `(\S+)` \| `(\S+)` \|", page, re.M)
    }
    assert {key: shown.get(key, "no row") for key in defaults} == defaults


def test_experiments(pictier, readers_folder, runs, no_report):
    printed = follow("docs/experiments.md", pictier)
    assert {row["rule"] for row in parse_csv(printed["results"])} == {"radius", "graph", ""}
    assert "\\begin{tabular}" in printed["results --summary --format latex"]


def test_retrieval(pictier, readers_folder, runs, no_report):
    follow("docs/retrieval.md", pictier)
    assert {row["task"] for row in runs.results()} == {"retrieval"}


def test_reports_and_descriptors(pictier, readers_folder, runs, no_report, monkeypatch):
    """Their commands use the default data set, which is cut short here."""
    items = Digits().items()[:100]
    monkeypatch.setattr(Digits, "items", lambda _: items)
    assert "chosen on validation" in follow("docs/reports.md", pictier)["results --summary"]
    follow("docs/descriptors.md", pictier, {"images": [draw(0, seed) for seed in range(4)]})
    assert "fisher+bag" in {row["combination"] for row in runs.results()}


def test_extending(pictier, readers_folder, runs, no_report):
    follow("docs/extending.md", pictier)
    rows = runs.results()
    assert only(rows, method="flat", category="histogram")["index_mb"] == str(24 * 6**3 * 4 / 1e6)
    assert only(rows, rule="ward", engine="kd")["ari"] == "1.0"
    for classifier in ("logistic", "nearest"):
        assert only(rows, method="two_level", classifier=classifier)["classification_f"] == "1.0"
    assert only(rows, method="flat", dataset="by_prefix")["classification_f"] == "1.0"
    # A collection names a class only by its config's name, so opening one imports nothing of its choosing.
    stored = b"".join(path.read_bytes() for path in Path("by-colour").rglob("*") if path.is_file())
    assert b'"histogram"' in stored and b"ColourHistogram" not in stored

    def command(*arguments):
        return subprocess.run([PICTIER, *arguments], capture_output=True, text=True).stderr

    assert "give --config-dir" in command("search", "by-colour", "query.jpg")
    save = [
        "vectors",
        "out.npz",
        "--config-dir",
        "mine",
        "--images",
        "photos",
        "descriptor@category=histogram",
    ]
    assert "Extracting" not in command(*save, "category.bins=6")
    source = Path("mine/histogram.py")
    source.write_text(source.read_text().replace("return counts /", "return 2 * counts /"))
    assert "Extracting histogram: 36 images" in command(*save, "category.bins=6")
    assert "have changed" in command("search", "--config-dir", "mine", "by-colour", "query.jpg")
    assert len(Collection("by-colour").groups()) == 36


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
