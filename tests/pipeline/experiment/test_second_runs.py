"""What a second run computes again, and how its rows stand beside the first's."""

import pytest
from running import QUICK, only

from pictier.pipeline.experiment import trial
from pictier.pipeline.model import level
from pictier.stages import codebook, extract, index
from pictier.stages.codebook.encoders import Encoding
from pictier.stages.codebook.pca import Projection
from pictier.stages.codebook.vocabulary import Vocabulary
from pictier.stages.evaluate import Concatenation
from pictier.stages.semantic_map import Lsa, RandomMerge, SemanticMap

SWEEP = ["descriptor@object=fisher", "object.words=2", "object.local_pca=8", "object.pca=8"]
SWEEP += ["lsa.category.k=3", "lsa.n=8", "evaluate.kmeans.clusters=3"]

RADIUS, GRAPH = "gist 3-8+fisher r=99", "gist 3-8+fisher graph"
JOINED, KMEANS = {"flat gist+fisher 3-8", "flat gist+fisher/balanced 3-8"}, "k-means gist 3-8"
LSA = {RADIUS, GRAPH, *JOINED, KMEANS, "flat gist 3-8"}
FISHER = {RADIUS, GRAPH, *JOINED, "flat fisher", "one cluster, fisher"}
GIST = LSA | {"flat gist", "flat gist/pca 8", "flat gist/random 8"}

# An algorithm, its version's name, the rows that depend on it, and a stage whose cache must miss.
VERSIONS = [
    (extract, "LOADER_VERSION", GIST | FISHER, "extract"),
    (extract.Gist, "version", GIST, "extract"),
    (extract.Sift, "version", FISHER, "codebook"),
    (Vocabulary, "version", FISHER, "codebook"),
    (codebook.GaussianMixture, "version", FISHER, "codebook"),
    (Encoding, "version", FISHER, "extract"),
    (Projection, "version", FISHER, "codebook"),
    (codebook.Pca, "version", FISHER | {"flat gist/pca 8"}, "codebook"),
    (codebook.KMeans, "version", FISHER | LSA, "semantic_map"),
    (Lsa, "version", LSA, "semantic_map"),
    (SemanticMap, "version", LSA, "semantic_map"),
    (RandomMerge, "version", {"flat gist/random 8"}, "semantic_map"),
    (index.RadiusRule, "version", {RADIUS}, "index"),
    (index.GraphRule, "version", {GRAPH}, "index"),
    (index.TwoLevelIndex, "version", {RADIUS, GRAPH}, None),
    (index.ExactIndex, "version", (GIST | FISHER) - {KMEANS}, "index"),
    (index.Vote, "version", (GIST | FISHER) - {KMEANS}, None),
    (index.Discriminant, "version", set(), None),
    (index.SlimTree, "version", set(), None),
    (extract.Dinov2, "version", set(), None),
    (Concatenation, "version", JOINED, None),
    (level, "FEATURELESS_VERSION", GIST | FISHER, None),
    (trial, "SCORES_VERSION", GIST | FISHER, None),
]


def test_raising_a_version_computes_again_just_the_rows_that_depend_on_it(
    runs, no_report, photos, monkeypatch
):
    def run():
        for rule in ("index.radii=[99]", "index.rule=graph"):
            runs.run(*SWEEP, rule, "--images", photos)
        return {row["run_id"]: row["name"] for row in runs.results()}, set(runs.folder.glob("cache/*/*/*"))

    rows, cached = run()
    assert set(rows.values()) == GIST | FISHER
    for owner, name, dependent, stage in VERSIONS:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, getattr(owner, name) + 1)
            rows_before, cached_before, (rows, cached) = rows, cached, run()
        assert {rows[run_id] for run_id in rows.keys() - rows_before} == dependent, owner
        assert stage is None or stage in {path.parents[1].name for path in cached - cached_before}, owner


def test_kmeans_stays_in_the_headline_when_its_settings_change(runs, photos):
    arguments = ["--images", photos, "index.rule=graph", "evaluate.controls=false"]
    runs.run(*arguments)
    assert "k-means, as many clusters" in runs.run(*arguments, "evaluate.kmeans.restarts=1").out


def test_a_subset_is_logged_apart_from_its_whole_set(runs, no_report):
    runs.run("-m", "dataset.subset=120,240", *QUICK)
    logged = runs.logged("result", method="two_level")
    assert sorted(run.data.params["n_images"] for run in logged) == ["120", "240"]
    names = {runs.store().client.get_experiment(run.info.experiment_id).name for run in logged}
    assert names == {"digits, subset=120", "digits, subset=240"}


def test_shattered_categories_lose_on_validation(runs, no_report):
    runs.run("dataset.subset=300", "index.radii=[0.001,0.9,99]", "evaluate.methods=[two_level]")
    rows = runs.results()
    assert only(rows, radius="0.001")["validation_f"] == "0.0"
    for row in rows:
        assert float(row["validation_f"]) == pytest.approx(float(row["harmonic_f"]), abs=0.03)


def test_headings_say_what_was_measured(runs, pictier, photos):
    printed = runs.run("--images", photos, "evaluate.select_by=ari", "evaluate.depth=10").out
    assert "Valid. ARI" in printed and "Valid. F" not in printed
    assert "mAP at 10" in pictier("results", "--runs-dir", runs.folder, "--summary").out
