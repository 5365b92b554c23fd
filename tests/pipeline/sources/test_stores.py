"""Remote stores: what is read again, what a stopped server costs, and where credentials must not go."""

import io
import os
import random
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from archives import as_in_a_new_process, pack
from bucket import SECRET
from PIL import Image
from running import QUICK
from synthetic import draw

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Folder
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.runtime import compute, filesystem
from pictier.pipeline.runtime.filesystem import reading, stores
from pictier.pipeline.runtime.filesystem.locations import location
from pictier.stages.errors import PictierError

GIST = ["descriptor@category=gist", "descriptor@object=gist"]


def rows(collection):
    return [(row.path, row.category, row.label) for row in collection.groups()]


def upload_new(bucket, key, seed):
    Image.fromarray(draw(1, seed)).save("new.png")
    return bucket.upload(Path("new.png"), key)


def test_only_new_and_changed_objects_are_read(photos, bucket):
    collection = Collection.build(url := bucket.upload(photos, "photos"), "saved", GIST)
    assert len(bucket.reads) == len(set(bucket.reads)) == 36
    moved, gone, changed, *_ = (row.path.removeprefix(f"{bucket.url}/") for row in collection.groups())
    collection.label("mine", f"{bucket.url}/{moved}")
    bucket.reads.clear()
    as_in_a_new_process()
    Collection.build(url, "second", GIST)
    assert collection.sync()[:4] == (0, 0, 0, 0) and not bucket.reads

    bucket.upload(Path(moved), "photos/other/moved.png")
    for key in (moved, gone):
        bucket.delete(key)
    for seed, key in enumerate([changed, "photos/dots/a b?c#é.png"]):
        upload_new(bucket, key, 70 + seed)
    assert collection.sync()[:4] == (1, 1, 1, 1) and len(bucket.reads) == 3
    assert [row.path for row in collection.groups() if row.label == "mine"] == [f"{url}/other/moved.png"]


def test_a_request_that_fails_is_tried_again(photos, bucket):
    url, bucket.failures = bucket.upload(photos, "photos"), 2
    collection = Collection.build(url, "saved", GIST)
    assert len(collection) == 36 and not collection.skipped and len(bucket.reads) == 38


@pytest.mark.parametrize(("kind", "reads"), [(None, 20), ("zip", 1), ("shards", 2)])
def test_a_build_whose_server_stops_fails_and_then_finishes(photos, of_photos, bucket, pictier, kind, reads):
    local = pack(photos, kind, Path("packed")) if kind else photos
    command = ["build", bucket.upload(local, local.name), "remote", *GIST]
    bucket.stop_after(reads)
    assert "can't be reached" in pictier(*command, fails=True).err
    bucket.start()
    pictier(*command)
    assert [row[1:] for row in rows(Collection("remote"))] == [row[1:] for row in rows(of_photos(GIST))]
    assert not Collection("remote").skipped


def test_a_store_that_stops_or_is_away_loses_nothing(photos, bucket, pictier):
    collection = Collection.build(url := bucket.upload(photos, "photos"), "saved", GIST)
    collection.label("mine", f"{url}/dots")
    before = rows(collection)
    for seed in range(6):
        upload_new(bucket, f"photos/waves/new-{seed}.png", 80 + seed)
    bucket.stop_after(2)
    assert "can't be reached" in pictier("sync", "saved", fails=True).err
    away = pictier("sync", "saved").err
    assert "0 deleted" in away and f"Kept 36 images whose folder {url}" in away
    assert rows(collection) == before and len(collection.search(photos / "dots", 1)) == 12
    bucket.start()
    assert collection.sync() == (6, 0, 0, 0, [], {}) and set(before) < set(rows(collection))


def test_a_remote_collection_joins_local_files_and_takes_its_own_table_of_labels(photos, bucket, pictier):
    collection = Collection.build(bucket.upload(photos / "dots", "dots"), "saved", GIST)
    collection.add(photos / "waves")
    collection.regroup()
    Path("labels.csv").write_text("path,label\n" + "".join(f"{row.path},x\n" for row in collection.groups()))
    assert collection.label_from("labels.csv") == 24
    assert "must be on this machine" in pictier("export", "saved", f"{bucket.url}/out", fails=True).err
    assert "does not exist" in pictier("add", "saved", f"{bucket.url}/nothing", fails=True).err


def test_a_whole_bucket_with_markers_of_folders_and_odd_keys(photos, bucket):
    url = bucket.upload(photos / "waves", "")
    bucket.upload(photos / "dots", "dots")
    for key in ("dots", "dots/", "empty/", "dots//twice.png"):
        bucket.put(key, b"")
    collection = Collection.build(url, "saved", GIST)
    assert len(collection) == 24 and list(collection.skipped.values()) == ["its name is not a plain path"]


def test_a_store_that_is_down_is_asked_once_however_many_folders_lie_in_it(photos, bucket, monkeypatch):
    collection = Collection.build(bucket.upload(photos, "photos"), "saved", [*GIST, "dataset.subset=18"])
    bucket.stop()
    as_in_a_new_process()
    asked, request = [], stores._request
    monkeypatch.setattr(stores, "_request", lambda url, ask: asked.append(url) or request(url, ask))
    assert len(collection.groups()) == 18 and len(asked) == 1
    assert sum(collection.sync().away.values()) == 18 and len(asked) == 2


def test_many_look_ups_list_the_folder_above_the_classes_but_not_the_bucket(bucket, monkeypatch):
    keys = [f"sets/photos/{number // 5}/{number}.png" for number in range(200)]
    for key in keys:
        bucket.put(key, b"x")
    asked, request = [], stores._request
    monkeypatch.setattr(stores, "_request", lambda url, ask: asked.append(url) or request(url, ask))
    assert all(filesystem.is_file(f"{bucket.url}/{key}") for key in keys)
    assert len(asked) < 40 and asked[-1] == f"{bucket.url}/sets/photos"


@pytest.mark.parametrize("name", ["a.parquet", "a.tar"])
def test_a_small_archive_is_downloaded_once_for_its_labels_and_images(bucket, monkeypatch, name):
    images = [random.Random(seed).randbytes(50_000) for seed in range(40)]
    pq.write_table(pa.table({"image": images, "label": list("xy" * 20)}), "a.parquet", row_group_size=10)
    with tarfile.open("a.tar", "w") as archive:
        for number, content in enumerate(images):
            (entry := tarfile.TarInfo(f"{'xy'[number % 2]}/{number}.png")).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    sizes, read = [], stores.read_range
    monkeypatch.setattr(stores, "read_range", lambda file, a, b: sizes.append(b - a) or read(file, a, b))
    items = Folder(bucket.upload(Path(name), name)).items()
    assert {Source(item).read(): item.label for item in items} == dict(zip(images, "xy" * 20, strict=True))
    assert sum(sizes) < 1.1 * Path(name).stat().st_size


def test_a_table_in_a_bucket_lists_images_beside_it(photos, bucket):
    names = [path.relative_to(photos).as_posix() for path in sorted(photos.rglob("*.png"))[::4]]
    (photos / "list.csv").write_text("path,label\n" + "".join(f"{name},{name[0]}\n" for name in names))
    url = bucket.upload(photos, "photos")
    collection = Collection.build(f"{url}/list.csv", "saved", GIST)
    assert {row.path: row.label for row in collection.groups()} == {
        f"{url}/{name}": name[0] for name in names
    }
    assert collection.sync()[:4] == (0, 0, 0, 0)


# Loaded by each worker: it can open nothing in the test's folder, but for its own part of that.
CONFINEMENT = """
import os, sys

own = os.path.join(os.getcwd(), "")
shared, refused = os.path.dirname(os.getcwd()), []

def confine(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"):
        if isinstance(arguments[0], (str, bytes, os.PathLike)):
            path = os.path.join(os.path.abspath(os.fsdecode(arguments[0])), "")
            if path.startswith(shared) and not path.startswith(own):
                refused.append(path)
                raise PermissionError(path)

sys.addaudithook(confine)
sys.refused_paths = refused
"""


@pytest.mark.slow
def test_dask_workers_without_a_shared_disk_read_the_bucket_themselves(
    photos, of_photos, bucket, monkeypatch
):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    urls = [bucket.upload(path, path.name) for path in (photos, pack(photos, "shards", Path()))]
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, ExitStack() as stack:
        for name in ("one", "other"):
            (folder := Path(name).absolute()).mkdir()
            (folder / "confinement.py").write_text(CONFINEMENT)
            command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
            command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            command += ["--preload=confinement.py"]
            own = dict.fromkeys(["PICTIER_CACHE_DIR", "TMPDIR"], str(folder))
            worker = stack.enter_context(subprocess.Popen(command, cwd=folder, env=os.environ | own))
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=300)
        dask = ["compute=dask", f"compute.address={cluster.scheduler_address}", "compute.workers=2"]
        client = stack.enter_context(compute._client(cluster.scheduler_address, 2))
        with monkeypatch.context() as patch:
            for module, name in ((stores, "read_range"), (reading, "read_objects")):
                patch.setattr(module, name, lambda *_: pytest.fail("the command read an object itself"))
            spread = []
            for number, url in enumerate(urls):
                patch.setenv("PICTIER_CACHE_DIR", f"cache-{number}")
                spread.append(Collection.build(url, f"spread-{number}", [*GIST, *dask]))
        assert list(client.run(lambda: sys.refused_paths).values()) == [[], []]
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        probes = client.run(Path.read_bytes, next(photos.rglob("*.png")), on_error="return")
        assert [type(outcome) for outcome in probes.values()] == [PermissionError] * 2
    local = of_photos(GIST)
    for collection in spread:
        assert [row[1:] for row in rows(collection)] == [row[1:] for row in rows(local)]
        assert sorted(collection.vectors().tolist()) == sorted(local.vectors().tolist())


def test_no_key_is_printed_or_stored(photos, bucket, runs, pictier, tmp_path, no_report):
    url = bucket.upload(pack(photos, "zip", Path()), "photos.zip")
    outcomes = [runs.run("--images", url, *QUICK), pictier("build", url, "saved", *GIST)]
    cells = [f"https://host/{path.parent.name}/{path.name}?sig={SECRET}" for path in photos.rglob("*.png")]
    (photos / "signed.csv").write_text("\n".join(["image", *cells, f"https://host/gone.png?sig={SECRET}"]))
    outcomes.append(pictier("build", photos / "signed.csv", "listed", *GIST))
    (photos / "signed.csv").unlink()
    assert "holds 36 images" in outcomes[-1].err
    for address in (url.replace("//", f"//dummy:{SECRET}@"), f"{url}?X-Amz-Signature={SECRET}"):
        outcomes += [
            runs.run("--images", address, fails=True),
            runs.run("dataset=folder", f"dataset.root={address}", fails=True),
            runs.run(f"vocabulary.root={address}", fails=True),
            pictier("build", address, "other", fails=True),
            *(pictier(command, "saved", address, fails=True) for command in ("add", "search", "remove")),
        ]
        assert all("holds credentials" in outcome.err for outcome in outcomes[-7:])
    assert not any(SECRET in outcome.out + outcome.err for outcome in outcomes)
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "address",
    ["s3://key:sec/ret@bucket/a", "https://token@host/a.zip", "sftp://me:secret@host/a", "gs:/a/b?sig=1"],
)
def test_each_form_of_a_secret_in_an_address_is_refused(address):
    with pytest.raises(PictierError, match="holds credentials"):
        location(address)


@pytest.mark.parametrize(
    "address",
    ["hf://datasets/a/b@main/data", "abfs://box@account/a", "http://host:8000/a@2x.zip", "s3://a/b?.jpg"],
)
def test_an_address_without_a_secret_is_kept(address):
    assert str(location(address)) == str(location(Path(address))) == address


def test_a_signed_address_in_a_drivers_error_is_not_shown(monkeypatch, pictier):
    def refuse(*_, **__):
        raise PermissionError(f"403 for url 'https://me:{SECRET}@cdn.example/a?Signature={SECRET}&b=1'")

    monkeypatch.setattr(fsspec.get_filesystem_class("memory"), "find", refuse)
    error = pictier("build", "memory://photos", "saved", fails=True).err
    assert "403 for url 'https://cdn.example/a'" in error and SECRET not in error


def test_a_subfolder_that_fails_to_be_listed_does_not_count_as_deleted(photos, monkeypatch, pictier):
    driver = fsspec.get_filesystem_class("memory")
    monkeypatch.setattr(driver, "store", {})
    monkeypatch.setattr(driver, "pseudo_dirs", [""])
    monkeypatch.setattr(driver, "find", fsspec.AbstractFileSystem.find)  # as for SFTP, folder by folder
    driver().put(str(photos), "/photos", recursive=True)
    collection, ls = Collection.build("memory://photos", "saved", GIST), driver.ls

    def failing(self, path, **options):
        if path.endswith("dots"):
            raise PermissionError("denied")
        return ls(self, path, **options)

    monkeypatch.setattr(driver, "ls", failing)
    told = pictier("sync", "saved").err
    assert "0 deleted" in told and "memory://photos can't be reached" in told
    assert len(collection) == 36


def test_a_missing_driver_is_named_with_its_install_command(monkeypatch, pictier):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert 'pip install ".[gcs]"' in pictier("build", "gs://pictures/a", "saved", fails=True).err
    assert "no store of the kind" in pictier("run", "--images", "nonesuch://a/b", fails=True).err
