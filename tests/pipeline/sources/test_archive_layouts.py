"""Which images, labels and splits an archive, a shard or a Parquet file gives."""

import io
import json
import random
import shutil
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from archives import images_in, pack, write_parquet
from PIL import Image
from synthetic import draw, write_fgcomp

from pictier.pipeline.datasets import FgComp2013, Folder, Leaves
from pictier.pipeline.datasets.images import Source
from pictier.stages.errors import PictierError


def png(seed):
    Image.fromarray(draw(0, seed, (8, 8))).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def write(root, names):
    for seed, name in enumerate(names):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(png(seed))
    return Path(root).absolute()


def write_shard(path, samples):
    with Path(path).open("wb") as file, webdataset.TarWriter(file) as writer:
        for number, sample in enumerate(samples):
            writer.write({"__key__": f"{number:03d}", "png": png(number)} | sample)
    return path


def listed(root, **settings):
    return [(item.name, item.label, item.split) for item in Folder(root, **settings).items()]


def labels(root, **settings):
    return [label for _, label, _ in listed(root, **settings)]


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "shards", "parquet"])
def test_each_kind_gives_the_folders_names_labels_and_bytes(photos, kind):
    items = Folder(packed := pack(photos, kind, Path("packed"))).items()
    assert listed(packed) == listed(photos)
    assert [Source(item).read() for item in items] == [
        path.read_bytes() for path in images_in(photos).values()
    ]


def test_compression_is_told_by_the_content_and_zstandard_is_read(photos):
    with pa.CompressedOutputStream("photos.tar.zst", "zstd") as packed:
        packed.write(pack(photos, "tar", Path()).read_bytes())
    misnamed = pack(photos, "tar.gz", Path()).rename("really-gzip.tar")
    assert listed("photos.tar.zst") == listed(misnamed) == listed(photos)


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
@pytest.mark.parametrize(
    "names",
    [
        ["images/train/cat/1.png", "images/train/dog/2.png", "images/val/cat/3.png", "masks/4.png"],
        ["cat/1.png", "dog/é 2.PNG", "__MACOSX/cat/._1.png", ".ipynb_checkpoints/3.png", "cat/._4.png"],
        ["1.png", "2.png"],
    ],
)
def test_folders_in_an_archive_are_read_as_on_disk(names, kind):
    folder = write("set", names)
    assert listed(pack(folder, kind, Path("packed"))) == listed(folder)


@pytest.mark.parametrize(("name", "text"), [("cat/1.txt", "caption"), ("cat/1.json", '{"label": "mine"}')])
def test_a_stray_note_in_a_tar_takes_no_label_away(name, text):
    folder = write("set", ["cat/1.png", "cat/2.png", "dog/3.png"])
    (folder / name).write_text(text)
    assert labels(pack(folder, "tar.gz", Path("packed"))) == ["cat", "cat", "dog"]


def test_a_table_beside_the_images_in_an_archive_gives_their_labels():
    folder = write("set", ["train/1.png", "train/2.png"])
    (folder / "train/metadata.csv").write_text("file_name,label\n1.png,cat\n2.png,dog\n")
    assert labels(pack(folder, "zip", Path("packed"))) == ["cat", "dog"]


def test_an_archive_in_a_folder_counts_as_a_folder_of_its_name():
    folder = write("set", ["train/cat/1.png", "train/dog/2.png", "test/cat/3.png"])
    for split in ("train", "test"):
        pack(folder / split, "zip", Path("splits"))
    for name in ("cat", "dog"):
        shutil.make_archive(f"classes/{name}", "tar", folder / "train" / name)
    assert [row[1:] for row in listed("splits")] == [("cat", "test"), ("cat", "train"), ("dog", "train")]
    assert labels("classes") == ["cat", "dog"]
    assert listed("splits/train.zip/train/dog") == [("2.png", None, None)]


def test_splits_come_from_the_names_of_parquet_files_and_a_glob_takes_some():
    files = images_in(write("set", ["cat/1.png", "dog/2.png", "cat/3.png"]))
    Path("repo/data").mkdir(parents=True)
    stems = ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001-9a1b"]
    for stem, name in zip(stems, ["cat/1.png", "dog/2.png", "cat/3.png"], strict=True):
        write_parquet(Path(f"repo/data/{stem}.parquet"), {name: files[name]}, ["cat", "dog"])
    expected = [("cat/1.png", "cat", "train"), ("cat/3.png", "cat", "test"), ("dog/2.png", "dog", "train")]
    assert listed("repo/data") == expected
    write("repo", ["banner.png"])
    assert [row[1:] for row in listed("repo/**/*.parquet")] == [row[1:] for row in expected]
    assert labels("repo/data/train-*") == ["cat", "dog"]
    with pytest.raises(PictierError, match="holds no images"):
        listed("repo/*.parquet")


def test_archives_among_images_are_not_opened_and_a_note_says_so(photos):
    before = listed(photos)
    (photos / "backup.zip").write_bytes(b"not even a zip")
    folder = Folder(photos)
    assert [(item.name, item.label, item.split) for item in folder.items()] == before
    assert "backup.zip" in folder.notes[0]


def test_a_link_to_an_archive_keeps_its_suffix_as_in_the_hubs_cache(photos, pictier):
    (shard, *_) = sorted(pack(photos, "parquet", Path()).iterdir())
    Path("linked.parquet").symlink_to(shard.rename("blob"))
    pictier("build", "linked.parquet", "saved", "descriptor@category=gist", "descriptor@object=gist")
    assert len(pictier("groups", "saved").rows) == 12


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([{"cls": 3, "txt": "a cat"}, {"cls": 5, "txt": "a dog"}], ["3", "5"]),
        ([{"txt": "cat\n"}, {"txt": "dog\n"}], ["cat", "dog"]),
        ([{"json": {"label": "cat", "width": 8}}, {"json": {"label": "dog", "width": 8}}], ["cat", "dog"]),
        ([{"txt": "a cat on a mat"}, {"txt": "two dogs in a park"}], [None, None]),
    ],
)
def test_a_shards_cls_txt_or_json_gives_the_label_but_a_caption_does_not(samples, expected):
    assert labels(write_shard("shard-000.tar", samples)) == expected


def test_rival_columns_of_a_shard_name_the_setting_that_chooses():
    shard = write_shard("a.tar", [{"json": {"species": "cat", "breed": "rex"}, "seg.png": png(9)}])
    with pytest.raises(PictierError, match=r"'png', 'seg.png'. Set dataset.path_column"):
        listed(shard)
    with pytest.raises(PictierError, match=r"'species', 'breed'. Set dataset.label_column"):
        listed(shard, path_column="png")
    assert listed(shard, path_column="seg.png", label_column="breed") == [("000.seg.png", "rex", None)]


def test_rival_columns_of_a_parquet_file_name_the_setting_that_chooses():
    kinds = {"img": datasets.Image(), "mask": datasets.Image()}
    kinds |= {"fine": datasets.ClassLabel(names=["pug", "rex"]), "coarse": datasets.ClassLabel(names=["dog"])}
    rows = {
        "img": [{"bytes": png(0)}, {"bytes": png(1)}],
        "mask": [{"bytes": png(2)}, {"bytes": png(3)}],
        "fine": [1, -1],
        "coarse": [0, 0],
    }
    datasets.Dataset.from_dict(rows, datasets.Features(kinds)).to_parquet("a.parquet")
    with pytest.raises(PictierError, match=r"'img', 'mask'. Set dataset.path_column"):
        listed("a.parquet")
    with pytest.raises(PictierError, match=r"'fine', 'coarse'. Set dataset.label_column"):
        listed("a.parquet", path_column="img")
    with pytest.raises(PictierError, match="no column 'other'"):
        listed("a.parquet", path_column="img", label_column="other")
    items = Folder("a.parquet", path_column="mask", label_column="fine").items()
    assert [(Source(item).read(), item.label) for item in items] == [(png(2), "rex"), (png(3), None)]


def test_bare_bytes_and_rows_that_share_a_path_are_all_read():
    columns = {"jpg": list(map(png, range(3))), "path": ["1.png", "1.png", "../2.png"], "class": [7, 8, 9]}
    pq.write_table(pa.table(columns), "a.parquet", row_group_size=2)
    items = Folder("a.parquet").items()
    assert [(item.name, item.label) for item in items] == [
        ("1.png", "7"),
        ("a_row_1.png", "8"),
        ("a_row_2.png", "9"),
    ]
    assert [Source(item).read() for item in items] == columns["jpg"]


@pytest.mark.parametrize("nest", [lambda cells: cells, lambda cells: {"id": 1, "photos": cells}])
def test_images_are_found_in_lists_and_nested_columns(nest):
    cells = [{"bytes": png(seed), "path": None} for seed in range(3)]
    pq.write_table(pa.table({"sample": [nest(cells[:2]), nest(cells[2:])], "label": ["x", "y"]}), "a.parquet")
    assert [(item.label, Source(item).read()) for item in Folder("a.parquet").items()] == [
        (label, png(seed)) for seed, label in enumerate("xxy")
    ]


def test_a_zips_members_are_read_whatever_their_compression():
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    contents = [random.Random(method).randbytes(10_000) for method in methods]
    with zipfile.ZipFile("a.zip", "w") as archive:
        for number, method in enumerate(methods):
            archive.writestr(f"{number}.png", contents[number], method)
    assert [Source(item).read() for item in Folder("a.zip").items()] == contents


def test_a_zip_from_macos_and_a_tar_of_the_current_folder_give_the_folders_images():
    folder = write("pets", ["café/1.png", "dog/2.png"])
    with zipfile.ZipFile("mac.zip", "w") as archive, tarfile.open("dot.tar", "w") as tar:
        tar.add(folder, ".")
        for name, path in images_in(folder).items():
            archive.write(path, f"pets/{unicodedata.normalize('NFD', name)}")
            archive.writestr(f"__MACOSX/pets/{name.replace('/', '/._')}", b"resource fork")
    assert listed("dot.tar") == listed(folder) and labels("mac.zip") == ["café", "dog"]


def test_shards_that_share_names_keep_their_own_in_the_images_names():
    Path("shards").mkdir()
    for number in range(2):
        write_shard(f"shards/{number:03d}.tar", [{"json": json.dumps({"label": number}).encode()}])
    assert listed("shards") == [("000.tar/000.png", "0", None), ("001.tar/000.png", "1", None)]


def test_published_sets_are_read_from_their_archives():
    write_fgcomp(Path("fgcomp"), 3)
    write("leaves", ["image_0001.jpg", "image_0100.jpg"])
    for kind, folder in ((FgComp2013, Path("fgcomp")), (Leaves, Path("leaves"))):
        packed, plain = (
            [(item.name, item.label, item.split, Source(item).read()) for item in kind(root).items()]
            for root in (pack(folder.absolute(), "tar", Path("packed")), folder)
        )
        assert packed == plain


def test_an_archive_of_archives_says_why_it_holds_no_images(photos):
    with tarfile.open("outer.tar", "w") as outer:
        outer.add(pack(photos, "zip", Path()), "inner.zip")
    with pytest.raises(PictierError, match=r"inner.zip is an archive inside an archive"):
        listed("outer.tar")
