"""One extractor, whoever calls it: an experiment, a build, or a saved model."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import write_png
from scenes import save, scene

from pictier.pipeline import Collection
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.model.extractor import Task, embed, extract_rows
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.training import read_images
from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError
from pictier.stages.extract import Gist, Loading, load_image


class Squares:
    """Of the value of images of one colour."""

    def __init__(self, fail_at=None):
        self.seen, self.fail_at = [], fail_at

    def __call__(self, images):
        numbers = [int(image[0, 0, 0]) for image in images]
        if self.fail_at in numbers:
            raise KeyboardInterrupt
        self.seen += numbers
        return np.square(numbers)[:, None]


def squares(folder, numbers, work, key="a" * 32):
    runner = Runner(Cache(folder), show_progress=False)
    items = [Item(str(place), np.full((2, 2), n, np.uint8)) for place, n in enumerate(numbers)]
    images = read_images(Listing(items, [], []), Loading(), runner)
    rows, _ = extract_rows(runner, "", images, Task(work, None, key, uses_all_cores=True))
    assert rows[:, 0].tolist() == [n * n for n in numbers]
    return sorted(work.seen)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1, max_size=3))
def test_each_image_is_computed_once_whatever_the_sets_it_comes_in(tmp_path_factory, sets):
    folder, known = tmp_path_factory.mktemp("cache"), set()
    for numbers in sets:
        assert squares(folder, numbers, Squares()) == sorted(set(numbers) - known)
        known |= set(numbers)


def test_an_interrupted_extraction_keeps_its_finished_shards(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    first = Squares(fail_at=70)
    with pytest.raises(KeyboardInterrupt):
        squares(tmp_path, range(100), first)
    assert len(first.seen) > 50
    assert squares(tmp_path, range(100), Squares()) == sorted(set(range(100)) - set(first.seen))
    assert squares(tmp_path, range(5), Squares(), key="b" * 32) == [0, 1, 2, 3, 4]


def test_a_file_that_changes_after_it_was_hashed_is_not_cached_under_its_old_hash(tmp_path):
    path, runner = save(tmp_path / "a.png", np.full((4, 4, 3), 3, np.uint8)), Runner(Cache(tmp_path / "c"))
    before, task = path.read_bytes(), Task(Squares(), None, "a" * 32)
    images = read_images(Listing([Item("a.png", path)], [], []), Loading(), runner)
    save(path, np.full((40, 40, 3), 5, np.uint8))
    with pytest.raises(PictierError, match=r"a\.png changed while it was being read"):
        extract_rows(runner, "", images, task)
    path.write_bytes(before)
    assert extract_rows(runner, "", images, task)[0].tolist() == [[9]]


@pytest.fixture(scope="module")
def gist():
    return Levels(*level_pair(Command([]).settings()))


def test_paths_bytes_and_arrays_give_the_descriptors_own_vectors(gist, tmp_path):
    path, grey = save(tmp_path / "a.png", scene()), np.full((50, 50), 128, np.uint8)
    found = embed(gist, Loading(), [path, str(path), path.read_bytes(), scene(), grey])
    assert np.array_equal(found.pair[0][:4], Gist().transform([load_image(path)] * 4))
    assert found.featureless.mask.tolist() == [False] * 4 + [True]
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_no_image_is_named_with_its_reason(gist, tmp_path, monkeypatch):
    PIL.Image.new("L", (300, 300)).save(large := io.BytesIO(), "PNG")
    monkeypatch.setattr("pictier.stages.extract.loading.settings_and_limits.MAX_PIXELS", 80_000)
    for image, complaint in [
        (b"words", "image 1 can't be read: not an image"),
        (b"", "image 1 can't be read: the file is empty"),
        (large.getvalue()[:100], "image 1 can't be read"),
        (large.getvalue(), "image 1 can't be read: larger than the limit"),
        (np.zeros((300, 300), np.uint8), "image 1 can't be read: larger than the limit"),
        (np.zeros((9, 9), int), "image 1 can't be read: an array must be uint8"),
        (tmp_path / "gone.png", "gone.png can't be read: No such file"),
    ]:
        with pytest.raises(PictierError, match=complaint):
            embed(gist, Loading(), [np.zeros((9, 9), np.uint8), image, b""])


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """JPEGs that each level would decode at another size, with a blank one and deep images."""
    folder = tmp_path_factory.mktemp("album")
    for seed in range(32):
        (label := folder / "ab"[seed % 2]).mkdir(exist_ok=True)
        PIL.Image.fromarray(scene(seed)).resize((1400, 1100) if seed % 4 else (300, 200)).save(
            label / f"{seed}.jpg"
        )
    noise = np.random.default_rng(0).integers(98, 102, (1100, 1400, 3), np.uint8)
    PIL.Image.fromarray(noise).save(folder / "a" / "blank.jpg")
    for seed in range(32, 38):
        write_png(folder / "b" / f"{seed}.png", (scene(seed)[..., 0] * (seed - 29.0) + 5000).astype("u2"))
    return folder


SMALL = ["category.words=8", "category.sample_images=12", "category.sample_size=2000"]


@pytest.mark.parametrize(
    "overrides",
    [
        ["descriptor@category=gist"],
        ["descriptor@category=bag", *SMALL, "lsa.k=3", "lsa.n=5", "sample.levels=20"],
        [*SMALL, "category.pca=16", "sample.levels=20"],
        ["descriptor@category=edge_vlad", *SMALL, "sample.levels=null"],
        [*SMALL, "category.pca=16", "sample.levels=null", "decoded_side=null"],
    ],
    ids=["gist", "bag with LSA", "fisher", "edge_vlad", "fisher as in run"],
)
@pytest.mark.slow
def test_a_build_learns_what_an_experiment_does(pictier, album, overrides):
    trial = trial_on(album, overrides)
    described = [trial.described(level) for level in (trial.category, trial.object)]
    Collection.build(album, "saved", overrides)
    with Storage(Path("saved").absolute()).reading() as snapshot:
        levels = Levels.restore(snapshot.state.settings.levels, snapshot.learned_arrays(), Registry(), "")
        loading = snapshot.loading
        slots = {file.path: picture.slot for file, picture in snapshot.catalogue.entries()}
        paths = [str(item.source) for item in trial.images.items]
        stored = snapshot.vectors.embeddings(np.array([slots[path] for path in paths]))[1]

    assert loading == trial.images.loading and loading.value_range
    expected = Levels(trial.category, trial.object).learned_arrays()
    np.testing.assert_equal(levels.learned_arrays(), expected)
    assert expected or overrides == ["descriptor@category=gist"]
    featureless = described[0].featureless.union(described[1].featureless)
    assert featureless.mask.any()
    for found in (stored, embed(levels, loading, paths)):
        np.testing.assert_equal(found.pair, [each.vectors for each in described])
        np.testing.assert_equal(found.featureless, featureless)


def test_gist_stands_in_for_fisher_in_an_experiment_too(pictier, photos):
    (photos / "dots").rename("few")
    assert trial_on(Path("few"), []).category.name == "gist"
    assert trial_on(Path("few"), ["category.words=5"]).category.name == "fisher"


def trial_on(folder, overrides):
    """With every image for training."""
    settings = Command(["experiment=collection", "dataset.leave_one_out=true", *overrides], folder).settings()
    return Trial(settings, 0, Session(settings, Listings(), ""))
