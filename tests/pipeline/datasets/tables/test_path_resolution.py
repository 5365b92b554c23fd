"""A cell names the one file that it can only mean."""

import random
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote

import pytest

from pictier.pipeline.datasets import Manifest
from pictier.pipeline.datasets.tables import path_resolution
from pictier.pipeline.datasets.tables.path_resolution import Locator
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

FILES = ["pets/cat/it's (1).JPG", "pets/cat/café 2.jpeg", "pets/3/100%.png", "pets/3/IMG_4.jpg"]


def uploaded(path):
    """As Django, and so Label Studio, stores a name."""
    return "".join(c for c in Path(path).name.replace(" ", "_") if c.isalnum() or c in "-_.")


FORMS = {
    "as it is": str,
    "an upload": lambda path: f"/data/upload/3/{len(path):08}-{quote(uploaded(path))}",
    "an upload with its host": lambda path: f"http://localhost:8080/data/upload/3/a1b2c3d4-{uploaded(path)}",
    "an early upload": lambda path: "/data/upload/" + uploaded(path).replace(".", "_mLPkNFG."),
    "an upload that was exported": lambda path: f"images\\90fbb0c7-{uploaded(path)}",
    "a local file": lambda path: f"/data/local-files/?d={quote('srv/' + path)}",
    "a local file on Windows": lambda path: "/data/local-files/?d=" + quote(path.replace("/", "\\")),
    "Roboflow": lambda path: uploaded(path).replace(".", "_") + ".rf.0123abcd.jpg",
    "encoded": quote,
    "a bucket": lambda path: f"s3://bucket/v2/{quote(path)}",
    "a signed address": lambda path: f"https://example.org/{quote(path)}?expires=1&key=a/b.png",
    "a file address": lambda path: f"file:///C:/Users/me/{quote(path)}",
    "Windows": lambda path: "D:\\Work\\" + path.replace("/", "\\"),
    "copied as a path": lambda path: '"D:\\Work\\' + path.replace("/", "\\") + '"',
    "a share": lambda path: "\\\\nas\\share\\" + path.replace("/", "\\"),
    "a notebook": lambda path: f"../input/set/{path}",
    "a root of another name": lambda path: path.replace("pets", "/content/drive/animals"),
    "from before the sorting": lambda path: f"/Users/me/inbox/{Path(path).name}",
    "from the root": lambda path: path.removeprefix("pets"),
    "lower case": str.lower,
    "upper case": str.upper,
    "jpg for jpeg": lambda path: path.replace("jpeg", "jpg"),
    "decomposed": lambda path: normalize("NFD", f"/Volumes/x/{path}"),
    "no suffix": lambda path: "C:/" + path.rpartition(".")[0],
    "before a conversion": lambda path: path.rpartition(".")[0] + ".tif",
    "a bare name": lambda path: Path(path).name,
}


@pytest.fixture
def read(tmp_path):
    def read(cells, files, header="path"):
        """Each cell's file, or None where it has none."""
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        rows = [(cell, f"row {row}") for row, cell in enumerate(cells)]
        (tmp_path / "labels.csv").write_text(csv_text([header, "label"], rows))
        return [
            item.name if item.source.exists() else None for item in Manifest(tmp_path / "labels.csv").items()
        ]

    return read


@pytest.mark.parametrize("header", ["path", "image"])
@pytest.mark.parametrize("form", FORMS)
def test_a_path_as_tools_and_other_machines_write_it(read, form, header):
    assert read(map(FORMS[form], FILES), FILES, header) == FILES


def test_one_table_may_mix_the_forms(read):
    forms = [FORMS[name] for name in ("as it is", "an upload", "a local file", "Windows")]
    assert read([form(file) for form, file in zip(forms, FILES, strict=True)], FILES) == FILES


def test_a_file_address_may_lead_anywhere(read, tmp_path_factory):
    (elsewhere := tmp_path_factory.mktemp("elsewhere") / "a b.jpg").touch()
    assert read([elsewhere.as_uri()], []) == [str(elsewhere)]


def test_namesakes_are_told_apart_by_their_folders(read):
    files = [f"{split}/{label}/1.jpg" for split in ("train", "test") for label in ("cat", "dog")]
    assert read([f"C:\\set\\{file}" for file in files], files) == files


def test_the_exact_spelling_wins(read, tmp_path):
    files = ["a.jpg", "a.JPG", "a%20b.jpg", "a b.jpg", "a.jpg.png"]
    if len({read([file], files)[0] for file in files}) > len(list(tmp_path.glob("a*"))):
        pytest.skip("this file system ignores case")
    assert read([f"/old/{file}" for file in files], files) == files


@pytest.mark.parametrize(
    ("cell", "files"),
    [
        ("/data/upload/3/a1b2c3d4-1.jpg", ["3/1.jpg", "4/1.jpg"]),
        ("/data/upload/3/a1b2c3d4-a_b.jpg", ["a b.jpg", "a (b).jpg"]),
        ("C:\\pics\\1.jpg", ["cat/1.jpg", "dog/1.jpg"]),
        ("/old/cat/1.jpg", ["test/cat/1.jpg", "train/cat/1.jpg"]),
        ("1.png", ["images/1.png", "labels/1.png"]),
        ("1.tif", ["1.jpg", "1.png"]),
    ],
)
def test_a_cell_that_may_mean_two_files_names_both(read, cell, files):
    with pytest.raises(PictierError, match=r"line 2: .* matches both") as caught:
        read([cell], files)
    assert all(file in str(caught.value) for file in files)


@pytest.mark.parametrize("header", ["path", "image"])
@pytest.mark.parametrize(
    ("present", "missing", "stranger"),
    [
        ("cat/1.jpg", "cat/2.jpg", "dog/2.jpg"),
        ("cat/1.jpg", "eel/2.jpg", "dog/2.jpg"),
        ("/old/cat/1.jpg", "/old/cat/2.jpg", "dog/2.jpg"),
        ("/old/cat/1.jpg", "/old/eel/2.jpg", "dog/2.jpg"),
        ("/old/cat/1.jpg", "/old/cat/2.jpg", "cat/2.png"),
        ("/old/cat/1.jpg", "/other/eel/1.jpg", "dog/2.jpg"),
        ("/old/cat/1.jpg", "/other/train/dog/2.jpg", "test/dog/2.jpg"),
        ("{root}/cat/1.jpg", "{root}/2023/2.jpg", "2024/2.jpg"),
        ("cat/1.jpg", "cat/20240101-2.jpg", "cat/2.jpg"),
        ("cat/1.jpg", "cat/a (2).jpg", "cat/a_2.jpg"),
    ],
)
def test_a_missing_file_has_no_stand_in(read, tmp_path, present, missing, stranger, header):
    cells = [cell.format(root=tmp_path) for cell in (present, missing)]
    assert read(cells, ["cat/1.jpg", stranger], header) == ["cat/1.jpg", None]


def test_a_name_in_two_of_a_collections_folders_is_ambiguous(tmp_path):
    files = [tmp_path / "a" / "1.jpg", tmp_path / "b" / "1.jpg"]
    for file in files:
        file.parent.mkdir()
        file.touch()
    folders = [file.parent for file in files]
    assert Locator(tmp_path / "labels.csv", folders, files).locate(["1.jpg"], True).matches == [files]
    assert Locator(tmp_path / "a" / "labels.csv", folders, files).locate(["1.jpg"]).matches == [files[:1]]


@pytest.mark.parametrize("seed", range(30))
def test_a_moved_table_never_names_another_file(seed):
    """Names repeat in every folder, and some rows and files are gone."""
    rng, root = random.Random(seed), Path("/new/place")
    names = [f"{split}/{kind}/{n}.jpg" for split in ("train", "test") for kind in "abc" for n in range(3)]
    listed, present = rng.sample(names, 8), rng.sample(names, rng.randint(9, 18))
    start = rng.choice(["/old/", "E:/a/", "https://example.org/x/", "../b/", "/data/local-files/?d=c/"])
    locator = Locator(root / "labels.csv", [root], [root / name for name in present])
    found = locator.locate([start + name for name in listed]).matches
    assert found == [[root / name] if name in present else [] for name in listed]


@pytest.mark.parametrize("form", ["/old/{folder}/{name}", "/old/other {folder}/{name}", "{name}"])
def test_the_work_grows_with_the_files_and_not_their_square(monkeypatch, form):
    def look_ups(folders):
        calls, spell = [], path_resolution._folders
        pairs = [(folder, f"{name}.jpg") for folder in range(folders) for name in range(5)]
        locator = Locator(Path("/new/train.csv"), [Path("/new")], [Path(f"/new/{f}/{n}") for f, n in pairs])
        with monkeypatch.context() as patch:
            patch.setattr(path_resolution, "_folders", lambda *given: calls.append(1) or spell(*given))
            matches = locator.locate([form.format(folder=f, name=n) for f, n in pairs]).matches
        return len(calls) + sum(map(len, {id(files): files for files in matches}.values()))

    assert look_ups(400) <= 4 * look_ups(100)
