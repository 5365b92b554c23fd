"""Collections saved by the first release, from synthetic images, with its answers. Never rebuild them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from synthetic import draw

from pictier.pipeline import Collection
from pictier.pipeline.collection import storage

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "moved")


@pytest.mark.parametrize("name", ["default", "semantic"])
def test_it_opens_whole_describes_as_it_did_and_grows(name, root):
    expected, collection = json.loads((root / "answers.json").read_text())[name], Collection(root / name)
    assert dict(collection.groups()) == {
        str(root / path): number for path, number in expected["groups"].items()
    }
    labels = [found.label for found in collection.classify(root / "queries")]
    assert labels == expected["labels"] == ["a", "b", "c"]
    matches = collection.search(root / "queries", 18)
    assert collection.add(root / "queries").added == 3

    grown = storage.load(root / name)
    assert len(grown.paths) == 21

    def distance(x, *paths):
        a, b = (x[grown.paths.index(str(root / path))] for path in paths)
        return np.linalg.norm(a - b)

    # The first release printed the distance at the object level alone.
    for query, path, printed in expected["matches"]:
        assert distance(grown.x_object, query, path) == pytest.approx(printed, abs=1e-3)
    for match in matches:
        both = [distance(x, match.query, match.path) for x in (grown.x_category, grown.x_object)]
        assert match.distance == pytest.approx(np.prod(both) ** 0.5, abs=1e-3)


def test_its_blank_and_deep_images_are_known_and_told_apart(root):
    collection = Collection(root / "untidy")
    before = collection.groups()
    Image.new("RGB", (20, 20), "darkblue").save("blue.png")
    tifffile.imwrite("deep.tif", draw(3, 1)[..., 0].astype(np.uint16) * 16)

    assert collection.classify("blue.png")[0].label == "one colour"
    assert storage.load(collection.path).labels.count("one colour") == 2  # one has a no-break space
    for _ in range(2):  # as stored, and after a first change
        assert [Path(m.path).name for m in collection.search("blue.png", 2)] == ["blue.png", "red.png"]
        assert Path(collection.search("deep.tif")[0].path).name == "1.tif"
        assert collection.add([root / "images", root / "untidy-images"])[:2] == (0, 22)
        assert collection.groups() == before
