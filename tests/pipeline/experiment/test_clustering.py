"""experiment=clustering: all images, and nothing chosen by their labels."""

from pathlib import Path

import numpy as np
import pytest
from running import only
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from synthetic import write_folder

from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.report.headline import headline

CLUSTERING = ["experiment=clustering", "--images=set", "descriptor@category=precomputed"]
CLUSTERING += ["category.path=vectors.npz", "object.path=vectors.npz"]


@pytest.fixture(autouse=True)
def overlapping_classes(own_folders, no_report):
    """With a split of their own, which clustering ignores."""
    paths = [*write_folder("set/train", "abcd", 8), *write_folder("set/test", "abcd", 4, ".bmp")]
    centres = np.array([[0, 0], [1.5, 0], [9, 0], [0, 9]])[["abcd".index(path.parent.name) for path in paths]]
    x = centres + np.random.default_rng(0).normal(0, 0.6, centres.shape)
    np.savez(
        "vectors.npz", paths=[path.relative_to("set").as_posix() for path in paths], vectors=x.astype("f4")
    )


def categories_of(runs, run_id, name):
    return {path: category for path, category, *_ in map(dict.values, runs.table(run_id, name))}


def test_all_images_are_scored_beside_kmeans_told_the_count(runs):
    runs.run(*CLUSTERING, "index.categories=2")
    rows = runs.results()
    index, kmeans = only(rows, method="two_level"), only(rows, name="k-means precomputed")
    assert (index["n_train"], index["n_test"], index["n_validation"], index["validation_f"]) == (
        "48",
        "0",
        "0",
        "",
    )
    assert (kmeans["categories"], index["kmeans_key"]) == ("4", kmeans["key"])
    for row, file in ((index, "tiers.csv"), (kmeans, "categories.csv")):
        found = categories_of(runs, row["run_id"], file)
        both = [Path(path).parent.name for path in found], list(found.values())
        counts = metrics.cluster.contingency_matrix(*both)
        assert [float(row[name]) for name in ("ari", "nmi", "accuracy")] == pytest.approx(
            [
                metrics.adjusted_rand_score(*both),
                metrics.normalized_mutual_info_score(*both),
                counts[linear_sum_assignment(counts, maximize=True)].sum() / 48,
            ]
        )


def test_labels_change_neither_the_categories_nor_the_setting_shown(new_runs):
    found = []
    for depth in (1, 0):
        runs = new_runs(f"runs{depth}")
        runs.run(*CLUSTERING, f"dataset.label_depth={depth}", "index.rule=radius", "index.radii=[0.3,1,3,20]")
        frame, (stage,) = read_results(runs.folder), runs.logged("stage", stage="index")
        found.append((chosen_row(prepared(frame))["name"], runs.table(stage.info.run_id, "categories.csv")))
        assert ("The oracle is the setting with the best ARI" in headline(frame)) == bool(depth)
        assert ("The images have no labels" in headline(frame)) != bool(depth)
    assert found[0] == found[1]
