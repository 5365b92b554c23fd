import gzip
import shutil
from collections import Counter
from importlib.resources import files

import numpy as np
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf
from synthetic import DOMAINS, write_fgcomp

from pictier.pipeline.datasets import Digits, FashionMnist, FgComp2013, Leaves, make_split
from pictier.pipeline.datasets.published import read_annotations
from pictier.stages.errors import PictierError
from pictier.stages.evaluate import clustering_scores


def test_digits_span_eight_bits():
    items = Digits().items()
    assert len({item.name for item in items}) == 1797
    assert [item.label for item in items[:3]] == ["0", "1", "2"]
    assert items[0].source[0].tolist() == [0, 0, 80, 207, 143, 16, 0, 0]  # 0 0 5 13 9 1 0 0 of 16
    assert max(item.source.max() for item in items) == 255


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("folder", "subfolder per class"),
        ("manifest", "CSV"),
        ("leaves", "image_0001.jpg"),
        ("fgcomp2013", "train_annos.txt"),
        ("fashion_mnist", "apt-get install"),
    ],
)
def test_each_config_says_what_to_put_where(name, advice):
    config = OmegaConf.create((files("pictier.conf") / "dataset" / f"{name}.yaml").read_text())
    assert config.pop("name") == name
    config.pop("leave_one_out", None)
    with pytest.raises(PictierError, match=advice):
        instantiate(config, root=None).items()


def test_leaves_are_labelled_by_number(tmp_path):
    leaves = Leaves(tmp_path)
    with pytest.raises(PictierError, match="directly in it"):
        leaves.items()
    for number in (1, 66, 67, 126, 127, 186, 187):
        (tmp_path / f"image_{number:04d}.JPG").touch()
    assert [item.label for item in leaves.items()] == list("AABBCC")
    assert "180 of the 186" in leaves.notes[0]


def test_the_real_leaves(real_data):
    assert Counter(item.label for item in Leaves(real_data / "leaves").items()) == {"A": 66, "B": 60, "C": 60}


def test_the_real_fgcomp2013_annotations(real_data):
    items = read_annotations(real_data / "fgcomp2013_devkit", crop=True)
    assert Counter(item.split for item in items) == {"train": 49_052, "test": 28_481}
    assert (items[0].label, items[0].box) == ("aircraft", (2, 143, 998, 431))
    assert all(item.box[0] < item.box[2] and item.box[1] < item.box[3] for item in items)
    truth = np.array([DOMAINS.index(items[row].label) for row in make_split(items, seed=0).train])
    assert round(clustering_scores(truth, np.zeros_like(truth))["clustering_f"], 4) == 0.5206


@pytest.fixture
def tree(tmp_path):
    write_fgcomp(tmp_path, per_domain=2)
    return tmp_path


def test_fgcomp_needs_no_domain_names_and_crops_on_request(tree):
    (tree / "domain_meta.txt").unlink()
    items = FgComp2013(tree).items()
    assert [item.label for item in items if item.split == "test"] == list(DOMAINS)
    assert {item.box for item in items} == {None}
    assert {item.box for item in FgComp2013(tree, crop=True).items()} == {(2, 4, 46, 44)}


def test_fgcomp_says_which_domains_are_missing(tree):
    dataset = FgComp2013(tree)
    items = dataset.items()
    assert dataset.notes == []
    for item in [items[0], *(item for item in items if item.label == "birds")]:
        item.source.unlink()
    assert len(dataset.items()) == 11
    assert dataset.notes == [
        "Images of aircraft are missing: 1 of 2 train images.",
        "Images of birds are missing: 2 of 2 train and 1 of 1 test images.",
    ]
    shutil.rmtree(tree / "train_images")
    with pytest.raises(PictierError, match="Unpack train_images/"):
        dataset.items()


def test_fgcomp_with_track_2_or_no_test_annotations(tree):
    (tree / "test_annos_track1.txt").unlink()
    dataset = FgComp2013(tree)
    assert [len(part) for part in make_split(dataset.items(), seed=0)] == [5, 0, 5]
    assert "no test images" in dataset.notes[0]
    (tree / "test_annos_track2.txt").write_text("2,test_images/0000/FGCOMP_0000002.jpg,2\r\n")
    assert [item.label for item in dataset.items() if item.split == "test"] == ["birds"]
    with pytest.raises(PictierError, match="test_annos_track1"):
        FgComp2013(tree, crop=True).items()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,b.jpg,1", "expected image_index"),
        ("2,b.jpg,9,1,1,2,1,2", "there is no domain '9'"),
        ("2,b.jpg,1,1,1,x,1,2", "the box"),
        ("2,a.jpg,1,1,1,2,1,2", "a.jpg is listed a second time"),
    ],
)
def test_a_bad_annotation_is_named_by_line(tmp_path, row, message):
    (tmp_path / "train_annos.txt").write_text(f"1,a.jpg,1,1,1,2,1,2\n{row}\n")
    with pytest.raises(PictierError, match=f"train_annos.txt, line 2: {message}"):
        read_annotations(tmp_path, crop=True)


@pytest.fixture
def idx(tmp_path):
    images = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 3, *range(12)])
    labels = bytes([0, 0, 8, 1, 0, 0, 0, 2, 9, 1])
    for name, content in (("images-idx3-ubyte", images), ("labels-idx1-ubyte", labels)):
        (tmp_path / f"train-{name}").write_bytes(content)
        (tmp_path / f"t10k-{name}.gz").write_bytes(gzip.compress(content))
    return tmp_path


def test_fashion_mnist_gzipped_or_not(idx):
    items = FashionMnist(idx).items()
    assert [(item.name, item.label, item.split) for item in items[1:3]] == [
        ("train/00001", "Trouser", "train"),
        ("test/00000", "Ankle boot", "test"),
    ]
    assert items[1].source.tolist() == items[3].source.tolist() == [[6, 7, 8], [9, 10, 11]]


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "t10k-labels-idx1-ubyte.gz"])
def test_a_cut_or_missing_idx_file_is_named(idx, name):
    (idx / name).write_bytes((idx / name).read_bytes()[:-3])
    with pytest.raises(PictierError, match=f"{name} can't be read"):
        FashionMnist(idx).items()
    (idx / name).unlink()
    with pytest.raises(PictierError, match="ubyte is not in"):
        FashionMnist(idx).items()
