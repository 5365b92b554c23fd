import pytest

from pictier.pipeline.datasets import Manifest, make_split
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

CLEAN = "path,label,split,group\nx/a.jpg,NA,train,001\nx/b.jpg,None,validation,1\nx/c.jpg,,test,\n"
EXPECTED = [
    ("x/a.jpg", "NA", "train", "001"),
    ("x/b.jpg", "None", "validation", "1"),
    ("x/c.jpg", None, "test", None),
]


@pytest.fixture
def write(tmp_path):
    (tmp_path / "x").mkdir()
    for name in "abc":
        (tmp_path / "x" / f"{name}.jpg").touch()

    def write(content):
        (tmp_path / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "labels.csv"

    return write


def fields(items):
    return [(item.name, item.label, item.split, item.group) for item in items]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"), id="European Excel"),
        pytest.param(CLEAN.replace(",", "\t").replace("\n", "\r"), id="tabs and CR"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="delimiter line"),
        pytest.param('Image paths, 5" prints,,\n\n' + CLEAN, id="title"),
        pytest.param(CLEAN.replace("\n", "\n\n,,,\n"), id="empty rows"),
        pytest.param("".join(f",{line},,\n" for line in CLEAN.splitlines()), id="empty columns"),
        pytest.param(CLEAN.replace("test,\n", "test"), id="a short last row"),
        pytest.param(CLEAN.replace(",", " , "), id="padding"),
        pytest.param(
            CLEAN.replace("path,label", "PATH,Label").replace("validation", "VAL"), id="letter case"
        ),
        pytest.param(CLEAN.replace("x/", ".\\x\\"), id="backslashes"),
        pytest.param(CLEAN.replace("x/", "x/../x/"), id="roundabout paths"),
        pytest.param('"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"', id="quotes"),
        pytest.param("Photos\nName,Ann\n" + CLEAN, id="a title like a header"),
        pytest.param(CLEAN.replace(",", "\u200b,\xa0").replace("\n", "\u200e\n"), id="invisible characters"),
        pytest.param(CLEAN + "\ufeff" + CLEAN, id="joined to a file with a byte-order mark"),
        pytest.param(CLEAN.replace("path,label", "File Name,Class").replace(".jpg", ""), id="other headers"),
        pytest.param(f"```csv\n{CLEAN}```\n", id="pasted from Markdown"),
        pytest.param(CLEAN.replace("train", "ｔｒａｉｎ"), id="full-width letters"),
        pytest.param(CLEAN + CLEAN, id="pasted twice"),
    ],
)
def test_spreadsheet_forms_read_like_a_clean_file(write, tmp_path, text):
    items = Manifest(write(text)).items()
    assert fields(items) == EXPECTED
    assert [item.source for item in items] == [tmp_path / name for name, *_ in EXPECTED]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("x/a.jpg;cat\nREADME\nx/b.jpg;dog\n", "no header: it starts with 'x/a.jpg;cat'"),
        ("a,cat\nb,dog\n", "no header: it starts with 'a,cat'"),
        ("path,label\n", "lists no images"),
        ("path,label,Label\nx/a.jpg,a,b\n", "two columns named 'label'"),
        ("path,label\nx/a.jpg,café\n".encode("cp1252"), "line 2: not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        ("path,label\n\nx/a.jpg,big,cat\n", "line 3: there are more cells"),
        ("path,label,\nx/a.jpg,big,cat\n", "line 2: there are more cells"),
        ("path,label\nx/a.jpg,cat\nx/b.jpg;cat\n", "line 3: .* ';'"),
        ('path,label\nx/a.jpg,"cat\nx/b.jpg,dog\n', "line 2: .*double quotes"),
        ('path,label\nx/a.jpg,"two\nlines"\n,cat\n', "line 4: the path is empty"),
        ("path\nx/a.jpg\0\n", "line 2: a cell holds a NUL"),
        ("path,split\nx/a.jpg,spare\n", "line 2: the split 'spare'"),
        (
            "path,label\nx/a.jpg,cat\n./x/a.jpg,dog\n",
            "line 3: 'x/a.jpg' is on line 2 too, with another label",
        ),
        ("path,split\nx/a.jpg,train\nx/b.jpg,\n", "'x/b.jpg' has no split"),
        ("path,split\nx/a.jpg,test\n", "No image is in the train split"),
        ("path,split,group\nx/a.jpg,train,g\nx/b.jpg,test,g\n", "Group 'g' straddles.*x/a.jpg.*x/b.jpg"),
        ("path\nd.jpg\ne.jpg\n", "None of the files.*d.jpg"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(PictierError, match=message) as caught:
        Manifest(write(content)).items()
    assert "\n" not in str(caught.value)


def test_a_missing_manifest_is_named(tmp_path):
    with pytest.raises(PictierError, match="CSV file"):
        Manifest(None).items()
    with pytest.raises(PictierError, match=r"gone\.csv can't be read"):
        Manifest(tmp_path / "gone.csv").items()
    with pytest.raises(PictierError, match="is a folder"):
        Manifest(tmp_path).items()


def test_absolute_and_missing_files_are_kept(write, tmp_path):
    items = Manifest(write(f"path\n{tmp_path}/x/a.jpg\n{tmp_path}/gone.jpg\nb.jpg\n"), tmp_path / "x").items()
    assert [item.name for item in items] == ["a.jpg", f"{tmp_path}/gone.jpg", "b.jpg"]


def test_both_forms_of_an_accent_are_one_name(write, tmp_path):
    composed, decomposed = "caf\xe9", "cafe\u0301"
    (tmp_path / f"{composed}.jpg").touch()
    (tmp_path / f"{decomposed}.png").touch()
    items = Manifest(write(f"path,label\n{decomposed}.jpg,{decomposed}\n{composed}.png,{composed}\n")).items()
    assert [(item.source.is_file(), item.label) for item in items] == [(True, composed)] * 2


def test_likely_slips_get_a_note(write):
    manifest = Manifest(write("path,label,patient\nx/a.jpg,Cat,1\nx/b.jpg,cat,1\nx/b.jpg,cat,1\n"))
    assert [item.label for item in manifest.items()] == ["Cat", "cat"]
    unused, repeated, twins = manifest.notes
    assert "'patient'" in unused
    assert repeated.endswith("left out: 1.")
    assert "'Cat' and 'cat'" in twins


def test_a_logged_split_reads_back(write, tmp_path):
    rows = [
        ("=1+1.jpg", "-", "train", "@g"),
        (' a;b,"c".jpg', "+ve; or, not", "validation", None),
        ("back\\slash.jpg", "'quoted", "test", "-3"),
        ("two\nlines.jpg", None, "train", None),
    ]
    for name, *_ in rows:
        (tmp_path / "x" / name).touch()
    items = Manifest(
        write(csv_text(["path", "label", "split", "group"], rows)), images=tmp_path / "x"
    ).items()
    assert fields(items) == rows
    assert [part.tolist() for part in make_split(items, seed=5)] == [[0, 1, 3], [1], [2]]
