"""Semantic maps as a Hydra group: ours, scikit-learn's and a user's own."""

import sys
from pathlib import Path

import numpy as np
import pytest
from running import only
from sklearn.decomposition import TruncatedSVD
from synthetic import write_folder

from pictier import conf
from pictier.pipeline import Collection, load_model
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.model.level import level_pair

OWN_CLASS = """
import numpy as np

class MostVaried:
    lsa_sizes = ("n",)

    def __init__(self, n: int):
        self.n, self.spread = n, lambda x: x.var(axis=0)

    def fit(self, x):
        self.kept = np.argsort(-self.spread(x))[: self.n]

    def transform(self, x):
        return x[:, self.kept]
"""
MAPS = {
    "varied": "varied.MostVaried",
    "svd": "sklearn.decomposition.TruncatedSVD, n_components: 6",
    "isomap": "sklearn.manifold.Isomap, n_components: 3, n_neighbors: 15, neighbors_algorithm: kd_tree",
    "tsne": "sklearn.manifold.TSNE",
}
GIST = ["descriptor@category=gist", "descriptor@object=gist"]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    (folder := tmp_path / "mine/semantic_map").mkdir(parents=True)
    (folder.parent / "varied.py").write_text(OWN_CLASS)
    (folder / "flat.yaml").write_text("name: flat\n_target_: varied.MostVaried")
    for name, target in MAPS.items():
        (folder / f"{name}.yaml").write_text(f"semantic_map: {{name: {name}, _target_: {target}}}")
    yield ["--config-dir", folder.parent]
    sys.modules.pop("varied", None)


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ([], ["gist", "gist"]),
        (["lsa.k=5"], ["gist 5-100", "gist 5-100"]),
        (["semantic_map@object=lsa"], ["gist", "gist 25-100"]),
        (["semantic_map@category=none", "lsa.k=5", "lsa.n=9"], ["gist", "gist 5-9"]),
        (
            ["semantic_map@category=pca", "semantic_map@object=random", "lsa.object.n=7"],
            ["gist/pca 100", "gist/random 7"],
        ),
    ],
)
def test_lsa_k_picks_lsa_where_no_map_is_picked(overrides, names):
    assert [level.name + level.lsa_suffix for level in level_pair(Command(overrides).settings())] == names


def test_maps_are_swept_named_and_computed_again(runs, pictier, mine, photos):
    sweep = "semantic_map@category=none,pca,varied,isomap"
    runs.run("-m", *mine, "--images", photos, sweep, "lsa.n=5", "index.rule=graph")
    rows = runs.results()
    indexes = {row["name"]: row for row in rows if row["method"] == "two_level"}
    mapped = ["gist/pca 5", "gist/varied 5", "gist/isomap"]
    assert indexes.keys() == {"GG graph", *(f"{name}+gist graph" for name in mapped)}
    assert {f"flat {name}" for name in [*mapped, "gist/random 5"]} <= {row["name"] for row in rows}
    assert len({row["key"] for row in rows}) == len(rows)
    pictier("rerun", *mine, indexes["gist/varied 5+gist graph"]["run_id"])


def test_a_scikit_learn_map_gives_its_own_values_fresh_and_from_the_cache(pictier, mine, photos):
    whole = ["--images", photos, "split.test_share=0.01", "split.validation_share=0"]
    pictier("vectors", "gist.npz", *whole)
    for name in ("fresh.npz", "cached.npz"):
        pictier("vectors", name, *mine, *whole, "semantic_map@category=svd")
    x, fresh, cached = (np.load(f"{name}.npz")["vectors"] for name in ("gist", "fresh", "cached"))
    np.testing.assert_array_equal(fresh, cached)
    # The first direction hardly depends on the few test images, which the map did not see.
    np.testing.assert_allclose(fresh[:, 0], TruncatedSVD(6, random_state=0).fit_transform(x)[:, 0], rtol=0.1)


def test_a_run_s_map_and_its_settings_reach_a_collection(runs, no_report, pictier, mine, photos):
    sizes = "object.semantic_map.n_components=4,5"
    runs.run("-m", *mine, "--images", photos, "semantic_map@object=svd", sizes, "index.rule=graph")
    row = only(runs.results(), method="two_level", options="object.semantic_map.n_components=4")
    pictier("build", *mine, photos, "taken", "--run", row["run_id"])
    typed = [*GIST, "semantic_map@object=svd", "object.semantic_map.n_components=4"]
    pictier("build", *mine, photos, "typed", *typed)
    query = next(photos.rglob("*.png"))
    taken, typed = (Collection(name, config_dir=mine[1]).search(query) for name in ("taken", "typed"))
    assert taken == typed and taken[0].distance == pytest.approx(0, abs=1e-3)


def test_a_saved_model_holds_a_scikit_learn_map_or_refuses_it(runs, no_report, pictier, mine, photos):
    quick = ["index.rule=graph", "evaluate.methods=[two_level]"]
    runs.run("-m", *mine, "--images", photos, "semantic_map@object=svd,isomap", *quick)
    plain, pickled = (only(runs.results(), object=f"gist/{name}") for name in ("svd", "isomap"))
    assert "can't be stored" in pictier("model", *mine, pickled["run_id"], "refused", fails=True).err
    pictier("model", *mine, plain["run_id"], "model")
    logged = runs.table(plain["run_id"], "predictions.csv")
    predicted = load_model("model", config_dir=mine[1]).predict([photos / row["path"] for row in logged])
    assert list(predicted) == [row["predicted"] for row in logged]


def test_the_preset_has_every_map_at_each_size_on_both_levels():
    pairs = [level_pair(job) for job in Command(["experiment=semantic_maps"]).jobs()]
    assert all(category is objects for category, objects in pairs)
    others = {path.stem for path in (Path(conf.__path__[0]) / "semantic_map").glob("*.yaml")} - {
        "none",
        "lsa",
    }
    ends = ["", " 25-25", " 25-100", *(f"/{name} {n}" for name in others for n in (25, 100))]
    expected = {descriptor + end for descriptor in ("gist", "bag") for end in ends}
    assert {level.name + level.lsa_suffix for level, _ in pairs} == expected


@pytest.mark.parametrize(("category", "objects"), [("plsa", "lda"), ("nmf", "nmf")])
def test_topic_models_go_from_a_run_to_a_saved_model_and_a_collection(
    runs, no_report, pictier, photos, category, objects
):
    maps = [f"semantic_map@category={category}", f"semantic_map@object={objects}", "lsa.n=5"]
    runs.run("--images", photos, *maps, "index.rule=graph", "evaluate.methods=[two_level]")
    run_id = only(runs.results(), category=f"gist/{category}", object=f"gist/{objects}")["run_id"]
    stage = runs.logged("stage", stage="semantic_map")[0].info.run_id
    assert {row["topic"] for row in runs.table(stage, "topics.csv")} == set("01234")

    pictier("model", run_id, "model")
    logged = runs.table(run_id, "predictions.csv")
    predicted = load_model("model").predict([photos / row["path"] for row in logged])
    assert list(predicted) == [row["predicted"] for row in logged]

    pictier("build", photos, "saved", "--run", run_id)
    first = Collection("saved").search(photos / logged[0]["path"])[0]
    assert str(first.path).endswith(logged[0]["path"]) and first.distance == pytest.approx(0, abs=1e-3)


def test_a_collection_refuses_a_map_whose_code_has_changed(pictier, mine, photos, monkeypatch):
    pictier("build", *mine, photos, "saved", *GIST, "semantic_map@object=varied", "lsa.n=8")
    query = write_folder(Path("more"), ["bricks"], per_class=13)[-1]
    assert pictier("search", *mine, "saved", query).rows
    (mine[1] / "varied.py").write_text(OWN_CLASS.replace("(-self", "(self"))
    del sys.modules["varied"]
    assert "gist/varied have changed" in pictier("search", *mine, "saved", query, fails=True).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["semantic_map@object=isomap"], "isomap can't be stored: its attribute nbrs_ holds"),
        (["semantic_map@object=tsne"], "tsne needs fit(x) and transform(x)"),
        (["semantic_map@object=flat"], "under the key `semantic_map:`"),
        (["semantic_map@object=absent"], "Choose from: flat, isomap, lda, lsa"),
        (["semantic_map@category=random"], "random makes no sense for fisher"),
        (["semantic_map@category=plsa"], "plsa makes no sense for fisher: it models counts, and some values"),
        (["semantic_map@object=pca", "+object.semantic_map.size=3"], "no setting object.semantic_map.size"),
    ],
)
def test_a_bad_map_is_refused_before_any_image_is_read(pictier, mine, overrides, message):
    Path("unreadable").mkdir()
    Path("unreadable/a.png").write_text("no image")
    assert message in pictier("build", *mine, "unreadable", "saved", *overrides, fails=True).err
