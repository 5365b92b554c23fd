"""Wherever a set's images lie, experiments and collections give what they give for its folder."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from archives import KINDS, as_in_a_new_process, images_in, pack
from PIL import Image
from running import QUICK, SCORES
from servers import app
from synthetic import draw

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Folder
from pictier.stages.errors import PictierError

GIST = ["descriptor@category=gist", "descriptor@object=gist"]

BAG = ["descriptor@category=gist", "descriptor@object=bag", "object.words=30"]  # it learns from a sample


def short(path):
    return "/".join(Path(path).parts[-2:])


def findings(collection, query, with_audit=True):
    """All that a collection can tell, with each path cut to its class and name."""
    found = {
        "groups": sorted((short(row.path), row.category, row.label) for row in collection.groups()),
        "search": [(short(row.path), row.distance) for row in collection.search(query, 8)],
    }
    if with_audit:
        found["copies"] = sorted((short(row.path), *row[2:]) for row in collection.copies())
        found["check"] = sorted((short(row.path), row.finding, row.score) for row in collection.check())
    return found


@pytest.fixture
def with_copy(photos):
    """The photos with a re-encoded copy, and a query beside them."""
    Image.open(min((photos / "dots").iterdir())).save(photos / "dots" / "again.jpg", quality=95)
    Image.fromarray(draw(1, 99)).save("query.png")
    return photos


def everywhere(folder, bucket):
    packed = [pack(folder, kind, Path("packed").absolute()) for kind in KINDS]
    return [*packed, *(bucket.upload(path, f"sets/{path.name}") for path in [folder, *packed])]


@pytest.mark.slow
def test_collections_are_equal(with_copy, bucket):
    expected = findings(Collection.build(with_copy, "saved", BAG), "query.png")
    assert expected["copies"]
    for number, images in enumerate(everywhere(with_copy, bucket)):
        # The cache knows no image at this path, so each is read. It then spares equal pixels the describing.
        collection = Collection.build(images, f"saved-{number}", BAG)
        is_remote = str(images).startswith(bucket.url)  # the same readers serve an archive on disk
        found = findings(collection, "query.png", with_audit=is_remote)
        assert found == {name: expected[name] for name in found}, images
        assert collection.sync() == (0, 0, 0, 0, [], {})
        (own,) = collection.search(member := collection.groups()[0].path, 1)
        assert own[:4] == (member, 1, member, 0) and member.startswith(str(images))
        collection.export(f"export-{number}", by="label")
        exported = {name: path.read_bytes() for name, path in images_in(Path(f"export-{number}")).items()}
        assert {
            name: path.read_bytes() for name, path in images_in(with_copy).items()
        }.items() <= exported.items()


def test_experiments_are_equal_and_a_second_run_reads_nothing(with_copy, bucket, new_runs, no_report):
    def scores(runs, images):
        runs.run("--images", images, *QUICK, "evaluate.methods=[two_level]")
        return [[row[name] for name in SCORES] for row in runs.results()]

    expected = scores(new_runs("folder"), with_copy)
    for number, images in enumerate(everywhere(with_copy, bucket)[3::2]):
        assert scores(runs := new_runs(f"runs-{number}"), images) == expected, images
        if str(images).startswith(bucket.url):
            bucket.reads.clear()
            as_in_a_new_process()
            assert scores(runs, images) == expected and not bucket.reads


def test_labels_stay_with_pictures_when_an_archive_is_packed_anew_unpacked_or_away(photos):
    packed = pack(photos, "zip", Path("packed"))
    collection = Collection.build(packed, "saved", GIST)
    first, second, *_ = sorted((photos / "dots").iterdir())
    collection.label("mine", packed / "photos/dots" / first.name)

    def mine():
        return [
            short(row.path) for row in collection.labels() if row.label == "mine" and row.source == "user"
        ]

    first.rename(photos / "waves/moved.png")
    second.unlink()
    Image.fromarray(draw(1, 77)).save(photos / "dots/new.png")
    pack(photos, "zip", Path("packed"))
    assert collection.sync()[:4] == (1, 0, 1, 1) and mine() == ["waves/moved.png"]

    whole = packed.read_bytes()
    for spoil in (lambda: packed.write_bytes(whole[:999]), packed.unlink):
        spoil()
        assert collection.sync() == (0, 0, 0, 0, [], {str(packed): 36}) and mine() == ["waves/moved.png"]

    collection.add(photos)
    assert str(photos / "waves/moved.png") in [row.path for row in collection.labels() if row.label == "mine"]


def test_a_glob_is_watched_and_a_cut_shard_loses_nothing(photos):
    shards = pack(photos, "shards", Path())
    first, second, third = sorted(shards.absolute().iterdir())
    third.rename(aside := shards / "other.tar")
    collection = Collection.build("shards/set-*.tar", "saved", GIST)
    assert len(collection) == 24 and collection.sync()[:4] == (0, 0, 0, 0)
    aside.rename(third)
    assert collection.sync()[:4] == (12, 0, 0, 0)
    assert {(short(row.path), row.label) for row in collection.labels()} == {
        (name, name.partition("/")[0]) for name in images_in(photos)
    }

    first.write_bytes(first.read_bytes()[:5000])
    second.unlink()
    synced = collection.sync()
    assert (synced.deleted, synced.away, len(collection)) == (12, {str(first): 12}, 24)
    assert [(row.path, "cut short" in row.reason) for row in synced.skipped] == [(str(first), True)]

    Path("moved").mkdir()
    for name in ("shards", "saved"):
        shutil.move(name, "moved")
    shutil.copy(pack(photos, "shards", Path("again")) / second.name, "moved/shards")
    assert Collection("moved/saved").sync()[:4] == (12, 0, 0, 0)


@pytest.mark.parametrize("given", ["photos/more.zip", "photos/*.zip"])
def test_an_archive_that_is_added_from_among_the_photos_is_watched(of_photos, given):
    def put(seed):
        with (
            zipfile.ZipFile("photos/more.zip", "a") as archive,
            archive.open(f"dots/{seed}.png", "w") as member,
        ):
            Image.fromarray(draw(1, seed)).save(member, "PNG")

    collection = of_photos(GIST)
    put(50)
    assert collection.sync().new == 0 and collection.add(given).added == 1
    put(51)
    assert collection.sync()[:4] == (1, 0, 0, 0)
    assert Counter(row.label for row in collection.labels())["dots"] == 14


def test_add_takes_an_archive_or_one_of_its_members(of_photos):
    collection = of_photos(GIST)
    for name, seeds in (("more.zip", (50, 51)), ("single.zip", (52, 53))):
        with zipfile.ZipFile(name, "w") as archive:
            for seed in seeds:
                with archive.open(f"dots/{seed}.png", "w") as member:
                    Image.fromarray(draw(1, seed)).save(member, "PNG")
    assert collection.add(["more.zip", "single.zip/dots/52.png"]).added == 3
    assert Counter(row.label for row in collection.labels())["dots"] == 15
    assert collection.sync()[:4] == (0, 0, 0, 0) and collection.remove("more.zip") == 2
    assert collection.sync()[:4] == (0, 0, 0, 0)
    with pytest.raises(PictierError, match="Leave out --link"):
        collection.export("links", link=True)


@pytest.mark.slow
def test_the_app_and_the_offline_page_show_images_from_a_bucket(photos, bucket):
    collection = Collection.build(bucket.upload(pack(photos, "parquet", Path()), "rows"), "saved", GIST)
    collection.report("page.html")
    assert Path("page.html").read_text().count("data:image/webp") >= 36
    with app("saved") as server:
        origin, _, token = server.address.partition("/?token=")

        def get(route):
            with urlopen(f"{origin}{route}?token={token}") as response:
                return get(route) if response.status == 202 else response.read()  # 202 is: ask again

        shown = json.loads(get("/api/images/0"))
        assert re.fullmatch(r"s3://pictures/rows/data-00000-of-00003.parquet/\w+/[\w.]+", shown["path"])
        assert shown["bytes"] == (photos / short(shown["path"])).stat().st_size and shown["width"] == 48
        assert get("/pictures/0")[8:12] == b"WEBP"


def test_the_datasets_library_and_pictier_read_a_parquet_export_back(photos, pictier):
    collection = Collection.build(pack(photos, "tar.gz", Path()), "saved", GIST)
    collection.label(images=collection.groups()[0].path, clear=True)
    assert "train-00000-of-00001.parquet" in pictier("export", "saved", "out", "--format", "parquet").err
    pictier("export", "saved", "named.parquet")
    assert Path("named.parquet", "train-00000-of-00001.parquet").is_file()
    expected = {
        short(row.path): ((photos / short(row.path)).read_bytes(), row.label, row.category)
        for row in collection.groups()
    }
    loaded, found, splits = datasets.load_dataset("out"), {}, {}
    assert set(loaded) == {"train", "validation", "test"} and loaded["test"][0]["image"].size == (48, 48)
    for split, rows in loaded.items():
        for row in rows.cast_column("image", datasets.Image(decode=False)):
            label = rows.features["label"].int2str(row["label"]) if row["label"] >= 0 else None
            found[row["image"]["path"]] = row["image"]["bytes"], label, row["category"]
            splits[row["image"]["path"]] = split
    assert found == expected

    again = Collection.build("out", "again", GIST)
    assert {short(row.path): row.label for row in again.groups()} == {
        n: row[1] for n, row in expected.items()
    }
    again.export("again.csv")
    rows = (line.split(",") for line in Path("again.csv").read_text().splitlines()[1:])
    assert {short(path): split for path, _, split, _ in rows} == splits


def test_a_second_parquet_export_equals_a_fresh_one_and_overwrites_nobodys_file(photos, of_photos):
    def files(folder):
        return {name: path.read_bytes() for name, path in images_in(Path(folder)).items()}

    collection = of_photos(GIST)
    collection.export("out.parquet", format="folders")
    assert collection.export("out.parquet") == (36, 0, []) and len(files("out.parquet")) == 4
    assert collection.export("out.parquet") == (0, 36, [])
    collection.label("mine", photos / "dots")
    collection.remove(sorted((photos / "waves").iterdir())[:5])
    collection.export("out.parquet")
    collection.export("fresh", format="parquet")
    assert files("out.parquet") == (fresh := files("fresh"))

    (theirs := Path("fresh/more.parquet")).write_bytes(b"theirs")
    with pytest.raises(PictierError, match=r"more.parquet was not written by"):
        collection.export("fresh", format="parquet")
    theirs.unlink()
    next((photos / "dots").iterdir()).unlink()
    with pytest.raises(PictierError, match="may be its last copy"):
        collection.export("fresh", format="parquet")
    assert files("fresh") == fresh


def test_a_parquet_export_without_labels_has_none_when_it_is_read_back(photos):
    Collection.build(photos / "dots", "saved", GIST).export("out", format="parquet")
    assert {row["label"] for rows in datasets.load_dataset("out").values() for row in rows} == {-1}
    assert {item.label for item in Folder("out").items()} == {None}


def test_vectors_are_the_same_in_parquet_and_are_read_back_as_precomputed(photos, pictier):
    for name in ("x.npz", "x.parquet"):
        pictier("vectors", name, "--images", photos, "descriptor@category=gist")
    pictier(
        "vectors", "y.npz", "--images", photos, "descriptor@category=precomputed", "category.path=x.parquet"
    )
    table, arrays = pq.read_table("x.parquet").to_pydict(), np.load("x.npz")
    assert table["path"] == arrays["paths"].tolist() and np.array_equal(table["vector"], arrays["vectors"])
    assert np.allclose(np.load("y.npz")["vectors"], arrays["vectors"], atol=1e-6)


@pytest.mark.slow
def test_commands_on_plain_folders_import_neither_fsspec_nor_pyarrow(photos):
    program = (
        "import sys; from pictier.pipeline import Collection\n"
        f"built = Collection.build('photos', 'saved', {GIST}); built.sync(); built.search('photos/dots')\n"
        "built.export('out'); print({'fsspec', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
