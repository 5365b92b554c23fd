"""Rules and engines from outside: one class and one YAML file each."""

import inspect
import sys
from pathlib import Path

import pytest
from running import only, scores_by_key
from synthetic import write_folder

from pictier.pipeline import Collection
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.config.registry import Registry

FILES = {
    "halves.py": """
import numpy as np

class Slices:
    def __init__(self, count: int = 2, margin: float = 0.0):
        self.count = count

    def fit_predict(self, x):
        return np.argsort(np.argsort(x.sum(axis=1))) * self.count // len(x)
""",
    "rule/slices.yaml": "_target_: halves.Slices\ncount: 2\nmargin: 1e-3",
    "rule/kmeans.yaml": "_target_: sklearn.cluster.KMeans\nn_clusters: 3\nn_init: 5",
    "kd.py": """
from scipy.spatial import KDTree
from pictier.stages.index import Engine

class KdTree(Engine):
    def __init__(self, leaf_size: int = 16):
        self.leaf_size = leaf_size

    def build(self, start):
        self.tree = KDTree(self.vectors_, self.leaf_size)

    def candidates(self, queries, k):
        return self.tree.query(queries, k)[1]

    def statistics(self):
        return {"leaf_size": self.leaf_size}
""",
    "engine/kd.yaml": "_target_: kd.KdTree\nleaf_size: 16",
}
GIST = ["descriptor@category=gist", "descriptor@object=gist"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    for name, text in FILES.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
    yield ["--config-dir", tmp_path / "mine"]
    for name in ("halves", "kd"):
        sys.modules.pop(name, None)


def test_a_rule_is_swept_beside_ours_and_reported(runs, mine, photos):
    said = runs.run("-m", *mine, "--images", photos, "index.rule=slices,kmeans,graph", "index.slices.count=4")
    rows = runs.results()
    assert only(rows, name="GG slices", rule="slices")["categories"] == "4"
    assert only(rows, rule="kmeans")["ari"] == only(rows, rule="graph")["ari"] == "1.0"
    assert "slices rule" in Path(said.out.partition("Report: ")[2].splitlines()[0]).read_text()


def test_editing_a_rule_computes_its_rows_again(runs, no_report, mine, photos):
    arguments = [*mine, "--images", photos, "index.rule=slices", "evaluate.methods=[two_level]"]
    runs.run(*arguments)
    Path("mine/halves.py").write_text(FILES["halves.py"].replace("= count", "= count + 1"))
    del sys.modules["halves"]
    runs.run(*arguments)
    assert [row["categories"] for row in runs.results()] == ["2", "3"]


def test_an_engine_gives_the_scores_of_exact_search(runs, no_report, mine):
    settings = ["dataset.subset=300", "index.radii=[0.9]", "evaluate.methods=[two_level,flat]"]
    runs.run("-m", *mine, *settings, "index.engine=exact,kd", "+index.kd.leaf_size=4")
    exact, ours = (
        scores_by_key(r for r in runs.results() if r["engine"] == name) for name in ("exact", "kd")
    )
    assert list(exact.values()) == list(ours.values())
    assert runs.logged("stage", stage="index", engine="kd")[0].data.metrics["category_leaf_size"] == 4


def test_a_collection_holds_them_by_name_and_needs_them_only_to_grow(pictier, runs, no_report, mine, photos):
    runs.run(*mine, "--images", photos, "index.rule=slices", "index.slices.count=3", "index.engine=kd")
    pictier("build", *mine, photos, "saved", "--run", only(runs.results(), method="two_level")["run_id"])
    assert (
        sorted(member.category for member in Collection("saved").groups()) == [0] * 12 + [1] * 12 + [2] * 12
    )
    assert not any("halves" in path.read_text() for path in Path("saved").glob("*.json"))

    new = write_folder(Path("more"), ["bricks"], per_class=13)[-1]
    (nearest,) = Collection("saved").search(new, 1)
    assert (
        "config_dir= in Python) the folder that holds rule/slices.yaml"
        in pictier("add", "saved", new, fails=True).err
    )
    pictier("add", *mine, "saved", new)
    assert dict(Collection("saved").groups())[str(new.resolve())] == nearest.category


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["index.rule=slice"], "Choose from: graph, kmeans, radius, slices."),
        (["index.rule=slices", "index.slices.cuont=3"], "There is no setting index.slices.cuont"),
        (["index.rule=slices", "index.slices.count=many"], "index.slices.count=many"),
        (["index.rule=slices", "index.categories=3"], "need index.rule=graph"),
        (["index.rule=slices", "index.slices._target_=kd.KdTree"], "no setting"),
        (["index.engine=kd", "index.kd._target_=halves.Slices"], "must be a subclass"),
        (["index.slise.count=3"], "There is no setting index.slise"),
    ],
)
def test_a_mistake_is_one_line(pictier, mine, overrides, named):
    (line,) = pictier("run", *mine, *overrides, fails=True).err.splitlines()
    assert named in line


@pytest.mark.parametrize("group", ["rule", "engine"])
def test_our_files_agree_with_their_classes_defaults(group):
    for name in Registry().names(group):
        arguments = getattr(Command([f"index.{group}={name}"]).settings(), group).arguments
        parameters = inspect.signature(Registry().class_named(group, name)).parameters
        assert arguments == {key: parameters[key].default for key in arguments}


def test_a_presets_controls_work_by_name_but_are_not_offered(pictier, mine):
    for config_dir in (None, mine[1]):
        settings = Command(
            ["descriptor@category=edge_vlad_u2", "halvings=3"], config_dir=config_dir
        ).settings()
        assert (settings.category.arguments["sampling"], settings.category.arguments["halvings"]) == (
            "pyramid",
            3,
        )
    offered = "bag, bow, dinov2, edge_vlad, fisher, gist, patch_vlad, precomputed, pretrained, siglip, vlad."
    assert offered in pictier("run", "descriptor@object=edgevlad", fails=True).err
    assert "normalise_bag" not in pictier("run", "--print-config").out
