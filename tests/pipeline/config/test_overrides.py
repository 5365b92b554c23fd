import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import PICTIER

from pictier.pipeline.config.overrides import Command, quoted


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["index.radi=[1]"], "index.radi"),
        (["+index.radi=[1]"], "index.radi"),
        (["index.radii=[-1]"], "index.radii"),
        (["index.radii=[]"], "index.radii"),
        (["index.rule=grpah"], "index.rule"),
        (["index.categories=4"], "index.rule=graph"),
        (["index.engine=slim", "+index.slim.capasity=3"], "index.slim.capasity"),
        (["granularity=2"], "Did you mean index.granularity?"),
        (["index.radius=2"], "Did you mean index.radii?"),
        (["descriptor=bag"], "descriptor@"),
        (["descriptor@object=gits"], "There is no descriptor gits. Choose from: bag, "),
        (["category.words=5"], "The descriptor gist has no settings"),
        (["-m", "descriptor@object=bag,gist", "object.words=5"], "The descriptor gist has no settings"),
        (["."], "--images ."),
        (["lsa.k=0"], "lsa.k"),
        (["seed=-1"], "seed"),
        (["dataset=foldr"], "foldr"),
        (["dataset.size=big"], "dataset.size"),
        (["dataset.value_range=[5,1]"], "value_range"),
        (["dataset=leaves"], "image_0001.jpg"),
        (["--images", "no such folder"], "no such folder"),
        (["vocabulary.root=nowhere"], "vocabulary.root"),
        (["descriptor@object=bag", "object.words=many"], "object.words"),
        (["descriptor@object=bag", "object.encoder=vald"], "object.encoder"),
        (["descriptor@object=vlad", "lsa.k=5"], "LSA makes no sense for vlad"),
        (["descriptor@object=bow", "object.words=1000000", "lsa.k=5"], "would not fit in memory"),
        (["descriptor@category=vlad", "index.radii=paper"], "index.radii=paper"),
        (["descriptor@object=precomputed"], "object.path"),
        (["lsa.k=5,25"], "-m"),
        (["-m", "lsa.k=5,25,-1"], "lsa.k=-1"),
        (["what is this"], "what is this"),
    ],
)
def test_a_mistake_is_one_line_that_names_it_before_any_work(pictier, tmp_path, overrides, named):
    (line,) = pictier("run", *overrides, fails=True).err.splitlines()
    assert named in line
    assert not list(tmp_path.iterdir())


@given(st.text(" ,=[]()~'\"#&${}\\é中_1.*?:", min_size=1, max_size=12))
def test_any_text_survives_as_an_override(text):
    assert Command([f"runs_dir={quoted('/' + text)}"]).settings().runs_dir == "/" + text


@pytest.mark.parametrize("name", ["2024_01", "a, b (1) [é]", "x=y's #1"])
def test_paths_need_no_quotes(name, tmp_path):
    settings = Command([f"vocabulary.root={name}"], images=name).settings()
    assert settings.dataset.name == "folder"
    assert settings.dataset.arguments["root"] == str(tmp_path / name)
    assert settings.vocabulary.root == name


def test_images_gives_way_to_a_data_set_that_is_named():
    assert Command(["dataset=fgcomp2013"], "x").settings().dataset.name == "fgcomp2013"
    assert Command(["experiment=edge_vlad"], "x").jobs()[0].dataset.name == "leaves"
    assert Command([], "x.csv").settings().dataset.name == "manifest"


def test_hierarchy_is_the_papers_twenty_combinations_with_raw_counts():
    jobs = Command(["experiment=hierarchy"]).jobs()
    assert sorted((job.category.name, job.object.name, job.lsa.k or 0, job.lsa.n) for job in jobs) == [
        (category, objects, k, 100)
        for category in ("bag", "gist")
        for objects in ("bag", "gist")
        for k in (0, 5, 25, 50, 100)
    ]
    assert not any(job.object.arguments.get("normalise") for job in jobs)
    assert Command(["descriptor@object=bag"]).settings().object.arguments["normalise"]


def test_the_command_line_narrows_a_presets_sweep():
    assert [job.lsa.k for job in Command(["experiment=hierarchy", "lsa.k=7"]).jobs()] == [7] * 4


def test_a_level_overrides_lsa():
    lsa = Command(["lsa.k=5", "lsa.object.k=null", "lsa.category.n=20"]).settings().lsa
    assert (lsa.category.k, lsa.category.n, lsa.object.k) == (5, 20, None)


@pytest.mark.slow
def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", PICTIER, "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "build" in shown.stdout
    assert not {"numpy", "hydra", "mlflow"} & {line.split()[-1] for line in shown.stderr.splitlines()}


def test_version(pictier):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert pictier("--version").out == f"pictier {project['version']}\n"


def test_ctrl_c_says_how_to_go_on_and_exits_as_the_shell_expects(pictier, monkeypatch):
    monkeypatch.setattr(
        "pictier.pipeline.Collection", lambda *_: signal.default_int_handler(signal.SIGINT, None)
    )
    monkeypatch.setattr("os._exit", sys.exit)
    stopped = pictier("undo", "saved", fails=True)
    assert stopped.code == 130 and stopped.err.startswith("pictier: interrupted")
