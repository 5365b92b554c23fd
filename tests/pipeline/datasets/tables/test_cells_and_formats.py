"""What a label's cell means, rows that are not images, workbooks and JSON Lines."""

import shutil
from pathlib import Path

import pytest

from pictier.pipeline.datasets import Manifest
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

WORKBOOKS = Path(__file__).parents[3] / "fixtures" / "workbooks"


@pytest.fixture
def table(tmp_path):
    for name in [*range(10), "007", "008", "c, d"]:
        if name not in (7, 8):
            (tmp_path / f"{name}.jpg").touch()

    def write(text, name="labels.csv"):
        (tmp_path / name).write_text(text)
        return Manifest(tmp_path / name)

    return write


def with_labels(cells, header="label"):
    return csv_text(["path", header], ((f"{row}.jpg", cell) for row, cell in enumerate(cells)))


def labels(manifest):
    return [item.label for item in manifest.items()]


@pytest.mark.parametrize(
    "cell",
    [
        '{"choices": ["Cat", "Dog"]}',
        '[{"choices": ["Cat"]}, {"choices": ["Eel"]}]',
        '[{"taxonomy": [["Pet", "Cat"], ["Pet", "Dog"]]}]',
        '["Cat", "Eel"]',
        "['Cat', 'Eel']",
        "Cat;Dog",
        "Dog | Cat | Eel",
        "Cat, Dog",
    ],
)
def test_several_choices_give_no_label_and_a_note(table, cell):
    manifest = table(with_labels(["Cat", cell, "Dog"]))
    assert labels(manifest) == ["Cat", None, "Dog"]
    assert manifest.notes == ["Rows with several choices have no label: 1, from line 3."]


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ('{"choices": ["Cat"]}', "Cat"),
        ('[{"taxonomy": [["Pet", "Cat"]]}]', "Cat"),
        ('[{"x": 1, "rectanglelabels": ["Cat"]}, {"x": 5, "rectanglelabels": ["Cat"]}]', "Cat"),
        ("['Cat']", "Cat"),
        ("[3.0]", "3"),
        ("[]", None),
        ("#N/A", None),
        ("[other]", "[other]"),
        ("Cat, black", "Cat, black"),
        ("tench, Tinca tinca", "tench, Tinca tinca"),
    ],
)
def test_a_cell_with_one_choice_or_none(table, cell, label):
    assert labels(table(with_labels(["Cat", cell, "Dog"]))) == ["Cat", label, "Dog"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "0.00", "-1.0"], ["1", "1", "0", "-1"]),
        (["1.000E+00", "１", "1e5", "2e+01"], ["1", "1", "1e5", "20"]),
        (["1.0", "1.5", "2", "2.0"], ["1.0", "1.5", "2", "2"]),
        (["001", "1", "1.1", "1.10"], ["001", "1", "1.1", "1.10"]),
    ],
)
def test_a_whole_number_is_one_label_and_one_group(table, cells, expected):
    assert labels(table(with_labels(cells))) == expected
    assert [item.group for item in table(with_labels(cells, "group")).items()] == expected


def test_a_suggestion_is_no_label_and_our_own_labels_stand(table):
    rows = ["1.0,user,", "1,folder,", "1,suggested,0.9", '"1,1.0",csv,']
    manifest = table("path,label,source,confidence\n" + "".join(f"{n}.jpg,{r}\n" for n, r in enumerate(rows)))
    assert labels(manifest) == ["1.0", "1", None, "1,1.0"]
    assert "'suggested' give no label: 1." in manifest.notes[-1]


@pytest.mark.parametrize("given", ["cat", ""])
def test_the_apps_download_gives_its_labels_and_not_its_suggestions(table, given):
    text = f"path,category,name,label,suggested,confidence\n0.jpg,0,pets,{given},,\n1.jpg,1,,,dog,0.9\n"
    assert labels(table(text)) == [given or None, None]


def test_label_studios_own_columns_are_no_rivals(table):
    text = "annotation_id,annotator,created_at,id,image,lead_time,mood,updated_at\n" + "".join(
        f"{n},1,2024,{n + 1},/data/upload/1/0000abcd-{n}.jpg,2.5,{mood},2024\n"
        for n, mood in enumerate("aba")
    )
    assert [(item.name, item.label) for item in table(text).items()] == [
        ("0.jpg", "a"),
        ("1.jpg", "b"),
        ("2.jpg", "a"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n0.jpg,cat\n1.jpg,dog\nTotal,2\n",
        "id,label\n0,cat\nSubtotal,1\n1,dog\nGrand total:,2\n",
        "label,path\ncat,0.jpg\ndog,1.jpg\nTOTAL,\n",
        "filename,cat,dog\n0.jpg,1,0\n1.jpg,0,1\nSumme,12,30\n",
        "path,label\n0.jpg,cat\n1.jpg,dog\n\nExported on 3 May\n",
    ],
)
def test_a_total_or_a_remark_is_no_image(table, text):
    manifest = table(text)
    assert [(item.name, item.label) for item in manifest.items()] == [("0.jpg", "cat"), ("1.jpg", "dog")]
    assert "Totals and remarks are left out" in manifest.notes[-1]


def test_a_tables_splits_have_the_names_that_folders_have(table):
    manifest = table(with_labels(["Training_set", "dev", "eval"], "split"))
    assert [item.split for item in manifest.items()] == ["train", "validation", "test"]


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.xls", "labels.ods"])
def test_a_workbook_reads_like_a_csv_file(table, tmp_path, name):
    """Each has a title, a total, and sheets of notes and counts. The first also merges cells."""
    items = Manifest(shutil.copy(WORKBOOKS / name, tmp_path)).items()
    assert [(item.name, item.label, item.split, item.group) for item in items] == [
        ("007.jpg", "1", "train", "17"),
        ("008.jpg", "1", "train", "17"),
        ("c, d.jpg", "café", "test", "two lines"),
    ]


def test_a_workbook_with_two_tables_names_their_sheets():
    with pytest.raises(PictierError, match="sheets 'Monday', 'Tuesday'"):
        Manifest(WORKBOOKS / "two_tables.xlsx").items()


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.xls", "labels.ods"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_a_workbook_that_is_cut_short_is_named(tmp_path, name, share):
    content = (WORKBOOKS / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(PictierError, match=f"{name} can't be read as a workbook"):
        Manifest(tmp_path / name).items()


def test_json_lines_may_differ_in_their_keys_and_types(table):
    lines = [
        '{"file_name": "0.jpg", "label": 1}',
        "",
        '{"label": [1.0], "file_name": "1.jpg", "size": [2, 3]}',
    ]
    lines += [
        '{"file_name": "2.jpg", "label": null}',
        '{"file_name": "3.jpg", "label": NaN}',
        '{"file_name": 4}',
    ]
    assert labels(table("\r\n".join(lines), "rows.jsonl")) == ["1", "1", None, None, None]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{'a': 1}", "not JSON"),
        ("[1]", "not an object"),
        ('{"label": "\\ud800"}', "a value holds a NUL or half"),
    ],
)
def test_a_bad_line_of_json_is_named(table, line, message):
    with pytest.raises(PictierError, match=f"line 2: {message}"):
        table('{"file_name": "0.jpg"}\n' + line, "rows.jsonl").items()
