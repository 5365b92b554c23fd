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
from pictier.pipeline.runtime.files import write_checked
from pictier.stages.errors import PictierError

FIXTURE = Path(__file__).parents[3] / "fixtures" / "format-1"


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

    grown, x_category, x_object = (
        list(collection.table().path),
        *map(collection.vectors, ("category", "object")),
    )
    assert len(grown) == 21

    def distance(x, *paths):
        a, b = (x[grown.index(str(root / path))] for path in paths)
        return np.linalg.norm(a - b)

    # The first release printed the distance at the object level alone.
    for query, path, printed in expected["matches"]:
        assert distance(x_object, query, path) == pytest.approx(printed, abs=1e-3)
    for match in matches:
        both = [distance(x, match.query, match.path) for x in (x_category, x_object)]
        assert match.distance == pytest.approx(np.prod(both) ** 0.5, abs=1e-3)


def test_its_blank_and_deep_images_are_known_and_told_apart(root):
    collection = Collection(root / "untidy")
    before = collection.groups()
    Image.new("RGB", (20, 20), "darkblue").save("blue.png")
    tifffile.imwrite("deep.tif", draw(3, 1)[..., 0].astype(np.uint16) * 16)

    assert collection.classify("blue.png")[0].label == "one colour"
    assert list(collection.table().label).count("one colour") == 2  # one has a no-break space
    for _ in range(2):  # as stored, and after a first change
        assert [Path(m.path).name for m in collection.search("blue.png", 2)] == ["blue.png", "red.png"]
        assert Path(collection.search("deep.tif")[0].path).name == "1.tif"
        assert collection.add([root / "images", root / "untidy-images"])[:2] == (0, 22)
        assert collection.groups() == before


def answers(collection, root):
    queries = root / "queries"
    return (
        collection.table().to_dict(),
        collection.vectors().tolist(),
        collection.search(queries, 30),
        collection.classify(queries),
    )


@pytest.mark.parametrize("name", ["default", "semantic", "untidy"])
@pytest.mark.parametrize("images_are_there", [True, False])
def test_looking_changes_no_byte_and_the_migration_no_answer(name, images_are_there, root):
    if not images_are_there:
        for folder in root.glob("*images"):
            shutil.rmtree(folder)
    stored = {path: path.read_bytes() for path in (root / name).iterdir()}
    before = answers(collection := Collection(root / name), root)
    assert {path: path.read_bytes() for path in (root / name).iterdir()} == stored
    with pytest.raises(PictierError, match="no category"):
        collection.category.rename(99, "x")
    assert {path: path.read_bytes() for path in (root / name).glob("[!.]*")} == stored

    collection.category.rename(0, "")
    assert json.loads((root / name / "collection.json").read_text()) == {"format": 3}
    assert not list((root / name).glob("*.npy"))
    assert answers(Collection(root / name), root) == answers(collection, root) == before


def test_its_labels_from_a_table_outlast_an_add_and_its_copies_keep_their_own(root):
    manifest = json.loads((root / "default/collection.json").read_text())
    table = json.loads((root / "default" / manifest["files"]["table"]).read_text())
    table["labels"][0] = table["labels"][2] = "fixed"
    table["ids"][3] = table["ids"][2]
    shutil.copy(root / "images/a/002.png", root / "images/a/003.png")
    manifest["files"]["table"] = write_checked(root / "default", json.dumps(table).encode(), ".json").name
    (root / "default/collection.json").write_text(json.dumps(manifest))
    collection = Collection(root / "default")
    for change in (
        lambda: None,
        collection.sync,
        lambda: Collection.build(root / "images", root / "default", replace=True),
    ):
        change()
        assert list(collection.table().label) == table["labels"]
    assert list(collection.table().source[:4]) == ["csv", "folder", "csv", "folder"]
