"""Re-ranking in experiments and in collections."""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import only
from scenes import scene

PLACES = 8
WEAK = [
    "descriptor@object=bow",
    "object.words=2",
    "category.words=2",
]  # its vectors can't tell the places apart
FLAT = ["experiment=retrieval", "evaluate.methods=[flat]", "evaluate.within=0"]

NEAREST = """
class Nearest:
    def __init__(self, candidates: int):
        self.candidates = candidates

    def expand(self, query, neighbours):
        return neighbours[0]
"""


@pytest.fixture
def walk():
    """Two crops of each place, which overlap."""
    lines = ["path,x"]
    for side, left in (("query", 0), ("ref", 16)):
        Path("walk", side).mkdir(parents=True)
        for place in range(PLACES):
            Image.fromarray(scene(place, 72, 104, detail=12)[:, left : left + 88]).save(
                f"walk/{side}/{place}.png"
            )
            lines.append(f"{side}/{place}.png,{place}")
    Path("walk/metadata.csv").write_text("\n".join(lines))
    return Path("walk").absolute()


@pytest.fixture
def mine(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", "")
    Path("mine/rerank").mkdir(parents=True)
    Path("mine/nearest_first.py").write_text(NEAREST)
    Path("mine/rerank/nearest.yaml").write_text(
        "name: nearest\n_target_: nearest_first.Nearest\ncandidates: 1"
    )
    return "--config-dir=mine"


def test_matching_finds_the_places_that_the_vectors_miss(runs, no_report, pictier, walk):
    runs.run("-m", "--images", walk, "experiment=retrieval", "evaluate.within=0", *WEAK, "rerank=none,match")
    for method in ("flat", "two_level"):
        plain, matched = (only(runs.results(), method=method, rerank=name) for name in ("none", "match"))
        assert float(plain["hit_rate_at_1"]) < 0.7 and float(matched["hit_rate_at_1"]) == 1
        assert matched["options"] == "rerank=match" and float(matched["ms_per_query"]) > 0
    assert matched["flat_key"] == only(runs.results(), method="flat", rerank="match")["key"]
    pictier("rerun", matched["run_id"])


def test_a_users_expansion_never_sees_an_image_that_is_left_out(runs, no_report, walk, mine):
    names = [f"ref/{place}.png" for place in range(PLACES)]
    along = np.array([0, 1, 10, 13, 17, 30, 38, 47.0])
    np.savez("vectors.npz", paths=names, vectors=np.float32(along[:, None]))
    rows = "".join(f"{name},{place // 4},g{place // 2}\n" for place, name in enumerate(names))
    Path("walk/visits.csv").write_text("path,x,group\n" + rows)
    given = ["descriptor@object=precomputed", "category.path=vectors.npz", "object.path=vectors.npz"]
    runs.run("--images", "walk/visits.csv", mine, *FLAT, *given, "rerank=nearest")
    firsts = []
    for place in range(PLACES):
        others = [other for other in range(PLACES) if other // 2 != place // 2]
        nearest = min(others, key=lambda other: abs(along[other] - along[place]))
        ranking = sorted(others, key=lambda other: abs(along[other] - along[nearest]))
        firsts.append(1 + [other // 4 for other in ranking].index(place // 4))
    logged = runs.table(only(runs.results(), rerank="nearest")["run_id"], "queries.csv")
    assert [int(row["first_rank"]) for row in logged] == firsts
