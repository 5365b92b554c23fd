"""Collections saved as format 2 was fixed, from synthetic images, with their answers. Never rebuild them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pictier.pipeline import Collection

FIXTURE = Path(__file__).parents[3] / "fixtures" / "format-2"


def table_of(collection):
    table = collection.table()
    return json.loads(table.assign(path=table.path.map(os.path.relpath)).to_json(orient="records"))


@pytest.mark.parametrize("name", ["fisher", "semantic"])
def test_it_opens_whole_with_its_work_describes_as_it_did_and_is_undone(name, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    expected, collection = json.loads(Path("answers.json").read_text())[name], Collection(name)
    assert table_of(collection) == expected["table"]
    matches = [
        [*map(os.path.relpath, (m.query, m.path)), m.distance] for m in collection.search("queries", 3)
    ]
    assert matches == [[*paths, pytest.approx(length, rel=0.02)] for *paths, length in expected["matches"]]
    assert [Path(row.path).name for row in collection.copies()] == ["twin.png", "000.png"]
    assert [Path(path).name for path in collection.skipped] == ["broken.png"]

    assert collection.sync()[:4] == (0, 0, 0, 0)  # what was removed stays out
    for _ in range(4):
        collection.undo()
    assert table_of(collection) == expected["before"]
    assert [Path(row.path).name for row in collection.copies()] == ["000.png", "twin.png"]
    assert collection.add("queries").added == 3
