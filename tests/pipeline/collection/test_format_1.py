"""Collections saved by the first release, from synthetic images, with its answers. Never rebuild them."""

import json
import shutil
from pathlib import Path

import pytest

from pictier.pipeline import Collection

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.mark.parametrize("name", ["default", "semantic"])
def test_it_opens_whole_answers_as_it_did_and_grows(name, tmp_path):
    root = shutil.copytree(FIXTURE, tmp_path / "moved")
    expected, collection = json.loads((root / "answers.json").read_text())[name], Collection(root / name)
    assert dict(collection.groups()) == {
        str(root / path): number for path, number in expected["groups"].items()
    }
    assert [
        (match.query, match.path, match.distance) for match in collection.search(root / "queries", 3)
    ] == [
        (str(root / query), str(root / path), pytest.approx(distance, abs=1e-3))
        for query, path, distance in expected["matches"]
    ]
    assert (
        [found.label for found in collection.classify(root / "queries")]
        == expected["labels"]
        == ["a", "b", "c"]
    )
    assert collection.add(root / "queries").added == 3
    assert len(Collection(root / name)) == 21
