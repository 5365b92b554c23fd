"""A collection that is large enough ranks by its categories' metric, exactly, whatever happens to it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import scene
from scipy.spatial.distance import cdist
from stored import page_data
from synthetic import write_families

from pictier.pipeline import Collection
from pictier.pipeline.collection.transactions import Storage
from pictier.stages.index.embeddings import Embeddings


def metric_of(collection):
    with Storage(collection.path).reading() as snapshot:
        return snapshot.segments.metric


def assert_ranks_as_defined(collection):
    paths, metric = list(collection.table().path), metric_of(collection)
    images = Embeddings.of(collection.vectors("category"), collection.vectors("object"))
    plain = np.sqrt(np.prod([cdist(x, x) for x in images.pair], axis=0))
    learned, is_familiar = metric.transform(images), metric.transform_queries(images).any(axis=1)
    capped = np.minimum(cdist(learned, learned), (plain / metric.spacings[0]) ** 2)
    expected = np.where(is_familiar[:, None], np.cbrt(capped**2 * plain), plain)
    assert is_familiar.mean() > 0.5
    for row in range(0, len(paths), 29):
        everything = collection.search(paths[row], 1000)
        assert [match.distance for match in everything] == pytest.approx(np.sort(expected[row]), rel=1e-3)
        assert everything[0][2:4] == (paths[row], 0)
        assert collection.search(paths[row], 5) == everything[:5]


@pytest.mark.parametrize("engine", ["exact", "hnsw"])
def test_it_holds_through_adding_removing_and_growing(tmp_path, engine):
    write_families(first := tmp_path / "first", per_kind=30)
    collection = Collection.build(first, tmp_path / "saved", [f"index.engine={engine}"])
    learned_from = int(metric_of(collection).images)
    assert_ranks_as_defined(collection)
    near, paths = page_data(collection)["near"]["0"], list(collection.table().path)
    assert [paths[n] for n, _ in near] == [match.path for match in collection.search(paths[0], 7)[1:]]

    (few := tmp_path / "few").mkdir()
    for seed in range(5):
        Image.fromarray(scene(seed)).save(few / f"{seed}.png")
    collection.add(few)
    collection.remove(paths[:3])
    assert metric_of(collection).images == learned_from
    assert_ranks_as_defined(collection)

    write_families(more := tmp_path / "more", per_kind=20, first_seed=1000)
    collection.add(more)
    assert metric_of(collection).images == len(collection.table())
    assert_ranks_as_defined(collection)


def test_a_collection_without_a_metric_takes_it_up_at_regroup(tmp_path):
    write_families(tmp_path / "images", per_kind=30)
    collection = Collection.build(tmp_path / "images", tmp_path / "saved")
    with Storage(collection.path).changing() as snapshot:
        snapshot.refit_sketches(None)
    write_families(tmp_path / "more", per_kind=2, first_seed=1000)
    collection.add(tmp_path / "more")
    assert metric_of(collection) is None
    collection.regroup()
    assert_ranks_as_defined(collection)


def test_many_queries_get_the_same_matches_together_or_in_turns(tmp_path, monkeypatch):
    paths = write_families(tmp_path / "images", per_kind=14)[::3]
    collection = Collection.build(tmp_path / "images", tmp_path / "saved")
    together = collection.search(paths)
    monkeypatch.setattr("pictier.stages.index.two_level._ROWS_READ", 1)
    assert metric_of(collection) and len(paths) > 32
    assert collection.search(paths) == together == [m for path in paths for m in collection.search(path)]


def test_a_stored_metric_still_gives_the_matches_that_it_gave(tmp_path):
    fixture = Path(__file__).parents[2] / "fixtures" / "format-3-metric"
    collection = Collection(shutil.copytree(fixture / "saved", tmp_path / "saved"))
    found = collection.search(write_families(tmp_path / "queries", per_kind=1, first_seed=50)[::3], 2)
    names, distances = zip(*json.loads((fixture / "matches.json").read_text()), strict=True)
    assert metric_of(collection)
    assert tuple(match.path.partition("images/")[2] for match in found) == names
    assert [match.distance for match in found] == pytest.approx(distances, rel=0.01, abs=1e-3)
