"""Re-ranking in experiments and in collections."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import only
from scenes import scene

from pictier.pipeline import Collection
from pictier.stages.errors import PictierError
from pictier.stages.index import LocalMatching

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
    refused = runs.run("--images", "walk/visits.csv", *FLAT, *given, "rerank=match", fails=True)
    assert "precomputed vectors have none" in refused.err
    firsts = []
    for place in range(PLACES):
        others = [other for other in range(PLACES) if other // 2 != place // 2]
        nearest = min(others, key=lambda other: abs(along[other] - along[place]))
        ranking = sorted(others, key=lambda other: abs(along[other] - along[nearest]))
        firsts.append(1 + [other // 4 for other in ranking].index(place // 4))
    logged = runs.table(only(runs.results(), rerank="nearest")["run_id"], "queries.csv")
    assert [int(row["first_rank"]) for row in logged] == firsts


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([*FLAT, "rerank=expand", "rerank.candidates=0"], "rerank.candidates=0 must be"),
        ([*FLAT, "rerank=expand", "rerank.alpha=-1"], "rerank.alpha=-1.0 must be"),
        ([*FLAT, "rerank=ransac"], "There is no rerank ransac. Choose from: expand, match, none"),
        (["rerank=expand"], "Add experiment=retrieval"),
    ],
)
def test_a_mistake_is_named_before_any_work(runs, walk, arguments, said):
    (line,) = runs.run("--images", walk, *arguments, fails=True).err.splitlines()
    assert said in line


def stems(found):
    return [Path(each.path).stem for each in found]


@pytest.mark.parametrize("images", ["walk/ref", "ref.zip"])
def test_a_collection_matches_its_candidates_wherever_their_files_lie(pictier, walk, images):
    shutil.make_archive("ref", "zip", walk / "ref")
    collection = Collection.build(
        images, "saved", ["descriptor@category=gist", *WEAK[:2], "index.categories=1"]
    )
    rows = pictier("search", "saved", walk / "query", "-k", 1, "--rerank", "match").rows
    assert [Path(row["path"]).stem for row in rows] == [str(place) for place in range(PLACES)]
    assert stems(collection.search(walk / "query", 1)) != [str(place) for place in range(PLACES)]

    class Reversed(LocalMatching):
        def score(self, query, candidate):
            return -super().score(query, candidate)

    query = walk / "query" / "3.png"
    plain, worst_first = collection.search(query, 20), collection.search(query, 20, rerank=Reversed())
    assert stems(worst_first)[-1] == "3" and [each.rank for each in worst_first] == [*range(1, PLACES + 1)]
    assert {each[2:] for each in worst_first} == {each[2:] for each in plain}


def test_a_candidate_whose_file_is_away_keeps_its_rank(pictier, walk):
    collection, query = Collection.build(walk / "ref", "saved", WEAK[:2]), walk / "query" / "3.png"
    before = stems(collection.search(query, PLACES))
    rank = next(rank for rank in (1, 2) if before[rank] != "3")
    (walk / "ref" / f"{before[rank]}.png").unlink()
    outcome = pictier("search", "saved", query, "-k", PLACES, "--rerank", "match")
    after = [Path(row["path"]).stem for row in outcome.rows]
    assert (after[0], after[rank]) == (
        "3",
        before[rank],
    ) and "files of 1 candidate are unavailable" in outcome.err


def test_a_collection_without_local_features_expands_and_matches_by_sift(pictier, walk, mine):
    collection, query = Collection.build(walk / "ref", "saved"), walk / "query" / "3.png"
    (nearest,) = collection.search(query, 1)
    rows = pictier("search", "saved", query, mine, "--rerank", "nearest").rows
    as_query = collection.search(nearest.path)
    assert [row["path"] for row in rows] == [each.path for each in as_query]
    assert collection.search(query, 1, rerank="expand")[0].distance < nearest.distance
    others = [walk / "query" / f"{place}.png" for place in range(PLACES)]
    firsts = [stems(collection.search(each, 1, rerank="match"))[0] for each in others]
    assert firsts == [each.stem for each in others]
    for arguments, said in [
        (["search", "saved", query, "--rerank", "ransac"], "Choose from: expand, match, none"),
        (["search", "saved", "--text", "a bus", "--rerank", "expand"], "needs a query image"),
        (["build", walk, "other", "rerank=match"], "stores no re-ranker"),
    ]:
        assert said in pictier(*arguments, fails=True).err
    with pytest.raises(PictierError, match="needs `candidates`"):
        collection.search(query, rerank=object())
