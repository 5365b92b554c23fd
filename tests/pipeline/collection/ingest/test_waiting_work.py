"""Collections of each format with work on files that are removed or away. Never rebuild them.

Each image is named for what was done to it.
"""

import json
import shutil
from pathlib import Path

import pytest
from file_model import drawn
from PIL import Image

from pictier.pipeline import Collection
from pictier.stages.errors import PictierError

FIXTURES = Path(__file__).parents[3] / "fixtures"


@pytest.fixture(params=["format-2-work", "format-3"])
def stored(request, tmp_path):
    shutil.copytree(FIXTURES / request.param, tmp_path, dirs_exist_ok=True)
    return Collection("saved")


def exported(collection):
    collection.export("out", by="label")
    return {path.stem: path.parent.name == "mine" for path in Path("out").glob("*/*")}


def test_looking_and_a_failed_change_leave_the_catalogue_as_it_was(stored):
    before = {name: Path("saved", name).read_bytes() for name in ("catalogue.sqlite", "collection.json")}
    assert exported(stored) == {"labelled": True, "overwritten": True, "edited": True, "plain": False}
    with pytest.raises(PictierError, match="no category"):
        stored.category.rename(99, "x")
    assert {name: Path("saved", name).read_bytes() for name in before} == before


def test_work_stays_with_its_picture_through_the_first_change_and_later_ones(stored):
    Image.open("images/edited.png").save("images/edited.png", dpi=(300, 300))
    drawn(99).save("images/overwritten.png")
    Path("images/removed.png").rename("images/removed and moved.png")
    shutil.copytree("away", "images/back")
    stored.sync()
    expected = {"labelled": True, "overwritten": False, "edited": True, "plain": False, "labelled away": True}
    assert exported(stored) == expected
    assert json.loads(Path("saved/collection.json").read_text()) == {"format": 3}

    Image.open("images/labelled.png").rotate(90).save("images/labelled.png")
    assert stored.add("images").added == 3
    assert exported(stored) == expected | {"removed and moved": False}
    stored.undo(), stored.undo()
    assert (
        exported(stored)["discarded"] is exported(stored)["labelled"] is exported(stored)["edited"] is False
    )


@pytest.mark.parametrize("stored", ["format-3"], indirect=True)
def test_groups_and_previews_are_read(stored):
    assert {Path(row.path).stem for row in stored.check() if row.finding == "leak"} == {"labelled", "plain"}
    Image.open("images/labelled.png").rotate(90).save("images/labelled.png")
    assert stored.sync().changed == 1 and exported(stored)["labelled"]
