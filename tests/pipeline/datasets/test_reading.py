"""Reading image files, from the commands' side."""

import errno
import shutil

import imagecodecs
import numpy as np
import pytest
from image_files import SAMPLES, write_png
from scenes import save, scene

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.model.training import read_images
from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.extract import Gist, Loading

GIST = ["descriptor@category=gist", "descriptor@object=gist"]


def deep(folder, seeds, low, high):
    folder.mkdir(parents=True, exist_ok=True)
    return [
        write_png(folder / f"{seed}.png", (low + (high - low) / 255 * scene(seed)[..., 0]).astype("u2"))
        for seed in seeds
    ]


def distances(pictier, query):
    return {row["path"]: float(row["distance"]) for row in pictier("search", "c", query, "-k", 1000).rows}


@pytest.mark.parametrize("arrival", ["build", "add"])
def test_bright_images_among_dim_ones_stay_apart(pictier, tmp_path, arrival):
    dim = deep(tmp_path / "images", range(98), 100, 700)
    bright = deep(tmp_path / ("images" if arrival == "build" else "later"), (98, 99), 1000, 4000)
    pictier("build", "images", "c", *GIST)
    if arrival == "add":
        pictier("add", "c", "later")
    typical = np.median(list(distances(pictier, dim[0]).values()))
    assert distances(pictier, bright[0])[str(bright[1])] > typical / 2
    (query,) = deep(tmp_path / "queries", [7], 0, 65_535)
    found = distances(pictier, query)
    assert min(found, key=found.get) == str(dim[7])


def test_a_range_that_the_user_set_still_clips_in_a_collection(pictier, tmp_path):
    deep(tmp_path / "images", range(4), 100, 700)
    deep(tmp_path / "later", (4, 5), 1000, 4000)
    pictier("build", "images", "c", *GIST, "dataset.value_range=[100,700]")
    assert "no features in 2 images" in pictier("add", "c", "later").err


def test_a_set_range_and_an_equal_fitted_one_share_no_cache_entry(tmp_path):
    paths = deep(tmp_path, [0], 0, 4095) + deep(tmp_path, [1], 0, 65535)
    items = [Item(path.name, path) for path in paths]
    fitted = read_images(Listing(items, [], []), Loading(), Runner()).with_range_from([0])
    chosen = read_images(
        Listing(items, [], []), Loading(value_range=(0.0, 4095.0)), Runner()
    ).with_range_from([0])
    assert fitted.ids[1] == f"{fitted.sources[1].digest} (0.0, 4095.0)"  # as stored collections have it
    assert fitted.ids[1] != chosen.ids[1]
    assert np.array_equal(fitted.sources[1].load(fitted.loading, None)[..., 0], scene(1)[..., 0])


def test_an_experiment_keeps_test_images_beyond_the_training_range(pictier, tmp_path):
    for label, seeds in (("a", (0, 1)), ("b", (2, 3))):
        deep(tmp_path / "images" / "train" / label, seeds, 0, 4095)
        deep(tmp_path / "images" / "test" / label, seeds, 0, 65_535)
    pictier("vectors", "x.npz", "--images", "images", "descriptor@category=gist")
    with np.load("x.npz") as saved:
        vectors = dict(zip(saved["paths"].tolist(), saved["vectors"], strict=True))
    for name in ("a/0.png", "b/3.png"):
        assert vectors[f"test/{name}"] == pytest.approx(vectors[f"train/{name}"], abs=0.01)


def test_no_cameras_file_is_left_out_silently(pictier, tmp_path):
    (tmp_path / "card").mkdir()
    read = {"a.MPO", "b.jps", "c.insp", "camera.HIF", "plain.jxl"}
    raw = {f"raw.{suffix}" for suffix in ("3FR", "CR3", "IIQ", "RAW", "RWL", "X3F", "gpr", "mrw", "sr2")}
    for seed, name in enumerate(sorted(read | raw)):
        if (SAMPLES / name).exists():
            shutil.copy(SAMPLES / name, tmp_path / "card")
        else:
            save(tmp_path / "card" / name, scene(seed), format="TIFF" if name in raw else "JPEG")
    pictier("build", "card", "c", *GIST)
    collection = Collection("c")
    assert {member.path for member in collection.groups()} == {str(tmp_path / "card" / name) for name in read}
    assert set(collection.skipped) == {str(tmp_path / "card" / name) for name in raw}


@pytest.mark.parametrize("names", [("a.nef", "b.tif"), ("a.tif", "b.nef")])
def test_a_suffix_does_not_decide_for_a_file_of_equal_content(tmp_path, names):
    items = [Item(name, save(tmp_path / name, scene(), format="TIFF")) for name in names]
    runner = Runner(Cache(tmp_path / "cache"))
    for _ in ("computed", "cached"):
        images = read_images(Listing(items, [], []), Loading(), runner)
        assert [name[1:] for name in images.names] == [".tif"]
        assert [skipped.path[1:] for skipped in images.skipped] == [".nef"]


@pytest.mark.parametrize(
    ("error", "reason"),
    [(MemoryError(), "not enough memory"), (OSError(errno.EIO, "Input/output error"), "Input/output")],
)
def test_a_failed_read_is_tried_again_and_a_sound_one_is_not(tmp_path, monkeypatch, error, reason):
    def fail(*_):
        raise error

    items = [Item(name, save(tmp_path / name, scene())) for name in ("a.png", "b.jpg")]
    runner = Runner(Cache(tmp_path / "cache"))
    with monkeypatch.context() as failing:
        failing.setattr(imagecodecs, "png_decode", fail)
        ((path, given),) = read_images(Listing(items, [], []), Loading(), runner).skipped
        assert path == "a.png" and reason in given
    assert read_images(Listing(items, [], []), Loading(), runner).names == ["a.png", "b.jpg"]
    monkeypatch.setattr(imagecodecs, "png_decode", fail)
    assert read_images(Listing(items, [], []), Loading(), runner).names == ["a.png", "b.jpg"]


def test_a_lack_of_memory_while_describing_is_one_line(pictier, photos, monkeypatch):
    monkeypatch.setattr(Gist, "transform", lambda *_: np.empty(1 << 60, np.uint8))
    outcome = pictier("build", photos, "c", *GIST, fails=True)
    assert outcome.err.splitlines()[-1].startswith("pictier: There is not enough memory.")
