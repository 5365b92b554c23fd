from pathlib import Path

import pytest
from running import QUICK
from stored import GIST, labels_of
from synthetic import write_folder

from pictier.pipeline import Collection


@pytest.fixture
def kinds(tmp_path):
    """As on Kaggle: images by id in train/ and test/, and tables whose labels could be in two columns."""
    write_folder(tmp_path / "drawn", ["bricks", "dots"], per_class=10)
    found, lines = {}, {"train": ["id,texture,shop,split"], "test": ["id,texture,shop,split"]}
    for number, drawn in enumerate(sorted((tmp_path / "drawn").glob("*/*"))):
        part = "train" if number % 5 else "test"
        (tmp_path / part).mkdir(exist_ok=True)
        found[str(drawn.rename(tmp_path / part / f"{number:03}.png"))] = drawn.parent.name
        lines[part].append(f"{number:03},{drawn.parent.name},{number % 2},{part}")
    for part, own in lines.items():
        Path(f"{part}.csv").write_text("\n".join(own))
    return found


@pytest.mark.parametrize("by_option", [False, True])
def test_the_label_column_is_picked_in_build_and_add(pictier, kinds, by_option):
    def given(part):
        return [part, "--labels", f"{part}.csv"] if by_option else [f"{part}.csv"]

    images, *option = given("test")
    build = ["build", images, "saved", *option, *GIST]
    assert "'texture', 'shop'. Set dataset.label_column" in pictier(*build, fails=True).err
    pictier(*build, "dataset.label_column=texture")
    assert "--label-column" in pictier("add", "saved", *given("train"), fails=True).err
    pictier("add", "saved", *given("train"), "--label-column", "texture")
    assert labels_of(Collection("saved")) == kinds


def test_queries_need_neither_labels_nor_a_train_split(pictier, kinds):
    Collection.build("train.csv", "saved", [*GIST, "dataset.label_column=texture"])
    tests = {path: kind for path, kind in kinds.items() if Path(path).parent.name == "test"}
    assert {row["query"]: row["label"] for row in pictier("classify", "saved", "test.csv").rows} == tests

    Path("pairs.csv").write_text("first_id,second_id,split\n000,001,holdout\n")
    for command in ("search", "classify"):
        assert "--path-column" in pictier(command, "saved", "pairs.csv", fails=True).err
        rows = pictier(command, "saved", "pairs.csv", "--path-column", "second_id").rows
        assert {row["query"] for row in rows} == {str(Path("train/001.png").absolute())}


def test_the_label_column_is_picked_in_run(runs, kinds, no_report):
    arguments = ["--images", "train.csv", *QUICK]
    assert "dataset.label_column" in runs.run(*arguments, fails=True).err
    runs.run(*arguments, "dataset.label_column=texture")
    assert {float(row["classification_f"]) for row in runs.results()} == {1}


def test_a_collection_holds_one_name_of_a_file(kinds):
    Path("train/link.png").hardlink_to("test/000.png")
    collection = Collection.build(".", "saved", GIST)
    assert sorted(path for path, _ in collection.groups()) == sorted(kinds)
    assert list(collection.skipped.values()) == [f"another name for {Path('test/000.png').absolute()}"]
