"""Tables as Kaggle, Roboflow and pandas save them."""

import pytest

from pictier.pipeline.config.overrides import Command
from pictier.pipeline.datasets import Folder, Manifest
from pictier.pipeline.datasets.sources import list_dataset
from pictier.pipeline.datasets.tables import table_reader
from pictier.stages.errors import PictierError

PETS = {"p.jpg": "cat", "q.PNG": "dog", "r.1.jpg": "cat"}


@pytest.fixture
def table(tmp_path):
    def write(text, files=PETS, name="labels.csv", **settings):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        (tmp_path / name).write_text(text)
        return Manifest(tmp_path / name, **settings)

    return write


def labels(dataset):
    return {item.name: item.label for item in dataset.items()}


@pytest.mark.parametrize("folder", ["", "train/", "input/train_images/"])
@pytest.mark.parametrize(
    "text",
    [
        "id,breed\np,cat\nq,dog\nr.1,cat\n",
        "Id;Category\np;cat\nq;dog\nr.1;cat\n",
        "image_id,label,variety,age\np.jpg,cat,x,1\nq.PNG,dog,y,2\nr.1.jpg,cat,x,3\n",
        "image_name,patient_id,target\np,7,cat\nq,7,dog\nr.1,8,cat\n",
        "Image,Id\np.jpg,cat\nq.png,dog\nr.1.jpg,cat\n",
        "id,file_name,animal,width\n1,p.jpg,cat,64\n2,q.PNG,dog,64\n3,r.1.jpg,cat,64\n",
        "image_id,file_name,category_id\np,p.jpg,cat\nq,q.PNG,dog\nr.1,r.1.jpg,cat\n",
        ",filename,animal\n0,p.jpg,cat\n1,q.PNG,dog\n2,r.1.jpg,cat\n",
        "Tier,Bild\ncat,p\ndog,q\ncat,r.1\n",
        "filename,width,class,xmin\np.jpg,9,cat,1\np.jpg,9,cat,5\nq.PNG,9,dog,1\nr.1.jpg,9,cat,1\n",
        "filename, cat, dog\np.jpg, 1, 0\nq.PNG, 0, 1\nr.1.jpg, 1, 0\n",
        "image,cat,dog,eel\np,1.0,0.0,0.0\nq,0.0,1.0,0.0\nr.1,1.0,0.0,0.0\n",
        "image;cat;dog\np;1,0;0,0\nq;0,0;1,0\nr.1;1,0;0,0\n",
        "Unnamed: 0,id,cat,dog,vet\n0,p,TRUE,FALSE,Ann\n1,q,FALSE,TRUE,Ann\n2,r.1,TRUE,FALSE,Bo\n",
        "Bild;cat;dog\np;WAHR;FALSCH\nq;FALSCH;WAHR\nr.1;WAHR;FALSCH\n",
        "image_id,cat,dog,is_valid\np,1,0,True\nq,0,1,False\nr.1,1,0,False\n",
        "image_id,animal,kfold\np,cat,0\nq,dog,1\nr.1,cat,0\n",
        "path,cat,dog\np.jpg,x,\nq.PNG,,x\nr.1.jpg,x,\n",
    ],
)
def test_other_tables_read_like_path_and_label(table, text, folder):
    expected = {folder + name: label for name, label in PETS.items()}
    manifest = table(text, expected)
    assert labels(manifest) == expected
    assert "images are taken from the column" in manifest.notes[0]


def test_the_note_names_the_columns_taken(table):
    manifest = table("id,breed,age\np,cat,1\n")
    manifest.items()
    assert manifest.notes == [
        "labels.csv: images are taken from the column 'id', and labels from 'breed'.",
        "Columns that are not read: 'age'.",
    ]


def test_one_of_several_one_hot_columns_may_be_named_label(table):
    found = labels(table("filename, label, cap, bottle\np.jpg, 1, 0, 0\nq.PNG, 0, 1, 0\nr.1.jpg, 0, 0, 1\n"))
    assert list(found.values()) == ["label", "cap", "bottle"]


def test_one_column_of_zeros_and_ones_is_two_classes(table):
    files = ["0.jpg", "1.jpg", "2.jpg", "3.jpg"]
    found = labels(table("id,has_cactus\n0,1\n1,1\n2,0\n3,0\n", files))
    assert found == dict(zip(files, "1100", strict=True))


@pytest.mark.parametrize("name", ["path", "group", "target", "date"])
def test_a_class_may_be_named_like_a_column(table, name):
    expected = {"p.jpg": name, "q.PNG": "Tree"}
    assert labels(table(f"filename,{name},Tree\np.jpg,1,0\nq.PNG,0,1\n")) == expected
    assert labels(table(f"id,terrain\np,{name}\nq,Tree\n")) == expected


def test_one_hot_rows_without_one_class_have_no_label(table):
    marks = ["1,0,0", "0,0,0", "0,1,1", *["0,1,0", "0,0,1"] * 4]
    text = "filename,Unlabeled,cat,dog\n" + "".join(f"{n}.jpg,{row}\n" for n, row in enumerate(marks))
    manifest = table(text, [f"{n}.jpg" for n in range(11)])
    assert list(labels(manifest).values()) == [None] * 3 + ["cat", "dog"] * 4
    assert manifest.notes[1:] == [
        "Rows that mark several classes have no label: 1, from line 4.",
        "Rows that mark no class have no label: 2.",
    ]


@pytest.mark.parametrize(
    ("text", "names", "choice", "expected"),
    [
        ("id,breed,species\np,pug,dog\nq,rex,cat\n", "'breed', 'species'", "Species", ["dog", "cat"]),
        ("id,colour,2019\np,red,a\nq,tan,b\n", "'colour', '2019'", 2019, ["a", "b"]),
        ("id,colour,shape\np,red,a\nq,tan,b\n", "'colour', 'shape'", "none", [None, None]),
        ("id,hat,tie\np,1,1\nq,0,1\n", "'hat', 'tie'", "hat", ["1", "0"]),
        ("id,hat,tie\np,1,1\nq,0,1\n", "'hat', 'tie'", ["hat", "tie"], [None, "tie"]),
    ],
)
def test_ambiguous_labels_are_named_with_the_setting(table, text, names, choice, expected):
    with pytest.raises(PictierError, match=f"{names}. Set dataset.label_column"):
        table(text).items()
    assert list(labels(table(text, label_column=choice)).values()) == expected


def test_a_stray_cell_among_one_hot_columns_is_named(table):
    text = "id,cat,dog\np,1E+00,0\nq,#REF!,1\nr.1,1,NaN\n"
    with pytest.raises(PictierError, match="not one-hot, as line 3"):
        table(text).items()
    with pytest.raises(PictierError, match="line 3: '#REF!' under 'cat' is not 0 or 1"):
        table(text, label_column=["cat", "dog"]).items()


def test_an_empty_label_column_is_not_replaced_by_another(table):
    assert labels(table("id,breed,age\np,,1\nq,,1\n")) == {"p.jpg": None, "q.PNG": None}


def test_ambiguous_images_are_named_with_the_setting(table):
    text = "left_image,right_image,label\np.jpg,q.PNG,cat\n"
    with pytest.raises(PictierError, match=r"'left_image', 'right_image'.*dataset\.path_column"):
        table(text).items()
    assert labels(table(text, path_column="right_image")) == {"q.PNG": "cat"}
    with pytest.raises(PictierError, match=r"no column 'left'.*'left_image', 'right_image', 'label'"):
        table(text, path_column="left").items()


@pytest.mark.parametrize("header", ["camera,lens", "width,height", "class,species", "checked,sharp"])
def test_a_manifest_with_other_columns_stays_unlabelled(table, header):
    manifest = table(f"path,{header}\np.jpg,1,1\nq.PNG,0,0\n")
    assert labels(manifest) == {"p.jpg": None, "q.PNG": None}
    assert all(word in manifest.notes[0] for word in [*header.split(","), "dataset.label_column"])


@pytest.mark.parametrize("files", [["a.jpg", "a.png"], ["new/a.jpg", "old/a.jpg"]])
def test_an_id_of_two_files_names_both(table, files):
    with pytest.raises(PictierError, match="line 2: 'a' matches both '{}' and '{}'".format(*files)):
        table("id,label\na,cat\n", files).items()


def test_the_tables_name_or_a_setting_tells_folders_with_the_same_ids_apart(table, tmp_path):
    text, files = "id,label\n1,cat\n2,dog\n", ["train/1.jpg", "test/1.jpg", "test/2.jpg"]
    assert labels(table(text, files, "train_labels.csv")) == {"train/1.jpg": "cat", "2": "dog"}
    assert labels(table(text, files, images=tmp_path / "test")) == {"1.jpg": "cat", "2.jpg": "dog"}


def test_a_namesake_does_not_stand_in_for_a_missing_path(table):
    manifest = table("path,label\na.jpg,cat\nb.jpg,dog\n", ["a.jpg", "b.png", "other/b.jpg"])
    assert labels(manifest) == {"a.jpg": "cat", "b.jpg": "dog"}


def test_ids_that_a_spreadsheet_took_for_numbers(table):
    manifest = table("id,label\n7,a\n8.0,b\n09,c\n", ["007.jpg", "008.jpg", "09.jpg", "9.jpg"])
    assert labels(manifest) == {"007.jpg": "a", "008.jpg": "b", "09.jpg": "c"}


@pytest.mark.parametrize(
    "twin",
    ["oak\xa0leaf", "oak  leaf", "oak\u202fleaf\u3000", "\ufeffoak \u200bleaf", "o\u200dak le\xadaf\u200e"],
)
def test_invisible_differences_make_no_second_class(table, tmp_path, twin):
    files = ["oak leaf/a.jpg", f"{twin}/b.jpg"]
    items = table(f"id,label,group\na,oak leaf,oak leaf\nb,{twin},{twin}\n", files).items()
    assert [(item.label, item.group) for item in items] == [("oak leaf", "oak leaf")] * 2
    assert labels(Folder(tmp_path)) == dict.fromkeys(files, "oak leaf")


def test_joiners_that_shape_a_word_stay(table):
    word = "\u06af\u0644\u200c\u0647\u0627"
    assert labels(table(f"id,label\np,{word}\n")) == {"p.jpg": word}


def test_a_roboflow_folder_is_labelled_by_its_tables(table, tmp_path):
    table(
        "filename, cat, dog\na.jpg, 1, 0\nb.jpg, 0, 1\n", ["train/a.jpg", "train/b.jpg"], "train/_classes.csv"
    )
    table("filename, cat, dog\na.jpg, 0, 1\n", ["test/a.jpg"], "test/_classes.csv")
    table("filename, cat, dog\na.jpg, 1, 1\n", ["valid/a.jpg"], "valid/_classes.csv")
    folder = Folder(tmp_path)
    assert [(item.name, item.label, item.split) for item in folder.items()] == [
        ("test/a.jpg", "dog", "test"),
        ("train/a.jpg", "cat", "train"),
        ("train/b.jpg", "dog", "train"),
        ("valid/a.jpg", None, "validation"),
    ]
    assert any("valid/_classes.csv" in note and "dataset.label_column" in note for note in folder.notes)
    assert set(labels(Folder(tmp_path, 0)).values()) == {None}


def test_a_long_table_is_refused_before_its_rows_are_read(table):
    # Reading the rows would first find the stray cell.
    with pytest.raises(PictierError, match="more rows than the limit of 1,000,000"):
        table("path\np.jpg,stray\n" + "p.jpg\n" * 1_000_000).items()


def test_the_limit_counts_rows_and_a_subset_raises_it(table, monkeypatch):
    monkeypatch.setattr("pictier.pipeline.datasets.sources.MAX_ROWS", 2)

    def listed(text, *overrides):
        return list_dataset(Command(overrides, table(text).root).settings().dataset).items

    assert len(listed('Title\nid,note\np,"two\nlines"\n\n,\nq,\n')) == 2
    with pytest.raises(PictierError, match="limit of 2"):
        listed("id\np\nq\nr.1")
    assert len(listed("id\np\nq\nr.1", "dataset.subset=2")) == 2


def test_a_huge_file_is_refused_by_its_size(table, monkeypatch):
    monkeypatch.setattr(table_reader, "_MAX_BYTES", 8)
    with pytest.raises(PictierError, match="larger than the limit"):
        table("path\np.jpg\n").items()
