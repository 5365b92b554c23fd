"""A number of categories holds with featureless images too."""

import numpy as np
from PIL import Image

from pictier.pipeline import Collection


def test_build_and_regroup_give_exactly_that_many(photos, pictier):
    board = np.uint8([(0, 255, 255), (200, 153, 255)])[(np.indices((128, 128)) // 8).sum(axis=0) % 2]
    Image.fromarray(board).save(photos / "dots/board.png")
    for colour in ("black", "white", "red"):
        Image.new("RGB", (48, 48), colour).save(photos / f"dots/{colour}.png")
    said = pictier("build", photos, "saved", "index.categories=10").err
    assert "no features in 3 images" in said and "board.png" not in said
    collection = Collection("saved")
    assert len({member.category for member in collection.groups()}) == 10
    for wanted in (1, 2, 5):
        collection.regroup(categories=wanted)
        assert len({member.category for member in collection.groups()}) == wanted


def test_an_experiment_gives_exactly_that_many(photos, runs, no_report):
    for level in range(0, 255, 40):
        Image.new("L", (48, 48), level).save(photos / f"dots/grey {level}.png")
    runs.run("--images", photos, "index.rule=graph", "index.categories=4", "evaluate.controls=false")
    assert [row["categories"] for row in runs.results() if "graph" in row["name"]] == ["4"]
