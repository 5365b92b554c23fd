"""Archives that are damaged, or were made to do harm."""

import gzip
import io
import os
import struct
import tarfile
import tracemalloc
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from archives import images_in, pack

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Folder
from pictier.pipeline.datasets.images import ReadingPlan, Source, read_ahead
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem import contents, recent_bytes, streams, tar_files
from pictier.pipeline.runtime.filesystem.parquet_files import ImageColumn
from pictier.stages.errors import PictierError
from pictier.stages.extract import UnreadableImage

GIST = ["descriptor@category=gist", "descriptor@object=gist"]


def write_archive(path, members):
    """Each member is a name with its bytes, or with the text of a link's target."""
    if path.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o120777 if isinstance(content, str) else 0o100644) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return Path(path)
    with tarfile.open(path, "w:gz" if path.endswith(".gz") else "w") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return Path(path)


@pytest.fixture
def members(photos):
    return [(name, path.read_bytes()) for name, path in images_in(photos).items()]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("zip", r"photos.zip is cut short"),
        ("tar", r"photos.tar is cut short.* photos/dots/"),
        ("tar.gz", r"photos.tar.gz is cut short.* photos/dots/"),
        ("tar.xz", r"photos.tar.xz is cut short.* photos/dots/"),
        ("shards", r"set-000002.tar is cut short.* \w+/"),
        ("parquet", r"data-00002-of-00003.parquet is cut short"),
    ],
)
def test_a_cut_archive_is_an_error_that_says_where(photos, kind, message):
    packed = pack(photos, kind, Path("packed"))
    cut = max(packed.iterdir()) if packed.is_dir() else packed
    os.truncate(cut, cut.stat().st_size // 2)
    with pytest.raises(PictierError, match=message):
        Folder(packed).items()
    with pytest.raises(PictierError, match=message):
        Collection.build(packed, "saved", GIST)


def test_a_tar_that_is_cut_between_two_members_is_not_taken_for_a_whole_one(members):
    with tarfile.open(path := write_archive("a.tar", members)) as archive:
        fifth = archive.getmembers()[5]
    os.truncate(path, fifth.offset)
    with pytest.raises(PictierError, match=f"cut short or damaged after {members[4][0]}"):
        Folder(path).items()


def test_a_changed_byte_in_a_gzip_is_an_error_and_in_a_zip_costs_one_image(members):
    for path in (write_archive(name, members) for name in ("a.zip", "a.tar.gz")):
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 1
        path.write_bytes(content)
    with pytest.raises(PictierError, match=r"a.tar.gz is .*damaged"):
        Folder("a.tar.gz").items()
    collection = Collection.build("a.zip", "saved", GIST)
    assert len(collection) == len(members) - 1 and "checksum" in "".join(collection.skipped.values())


def test_an_encrypted_member_is_named(members):
    content = bytearray(write_archive("a.zip", members).read_bytes())
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    Path("a.zip").write_bytes(content)
    with pytest.raises(PictierError, match=f"{members[-1][0]} in .*a.zip is encrypted"):
        Folder("a.zip").items()


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_two_members_of_one_name_are_named(members, name):
    with pytest.raises(PictierError, match=r"two members named cat/1.png"):
        Folder(write_archive(name, [("cat/1.png", members[0][1]), ("./cat//1.png", members[1][1])])).items()


def test_a_row_with_no_image_is_listed_by_its_number(members):
    cells = [{"bytes": content, "path": name} for name, content in members[:3]]
    pq.write_table(pa.table({"image": [*cells, None, {"bytes": None, "path": "far/away.png"}]}), "a.parquet")
    skipped = Collection.build("a.parquet", "saved", GIST).skipped
    assert {Path(path).name: reason for path, reason in skipped.items()} == {
        "a_row_3.jpg": "row 3 has no image in the column 'image'",
        "away.png": "row 4 has no image in the column 'image'",
    }
    pq.write_table(pa.table({"url": ["a.png"]}), "b.parquet")
    with pytest.raises(PictierError, match=r"no column of images' bytes. It has: url"):
        Folder("b.parquet").items()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_no_name_or_link_leads_outside_the_archive_or_an_export(members, name, photos, tmp_path):
    outside, (first, second, third, *sound) = str(next(photos.rglob("*.png"))), members
    unsafe = [("../up.png", first[1]), ("dots\\..\\..\\back.png", second[1]), ("dots/link.png", outside)]
    write_archive(name, [*unsafe, ("/waves/rooted.png", third[1]), ("out", str(tmp_path)), *sound])
    collection = Collection.build(name, "saved", GIST)
    assert len(collection) == len(sound) + 1 and len(collection.skipped) == len(unsafe)
    before = set(tmp_path.rglob("*.png"))
    collection.export("deep/export", by="label")
    written = set(tmp_path.rglob("*.png")) - before
    assert len(written) == len(collection) and {path.parents[1] for path in written} == {
        tmp_path / "deep/export"
    }
    assert not any(path.is_symlink() for path in (tmp_path / "deep").rglob("*"))
    assert collection.sync()[:4] == (0, 0, 0, 0)


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_member_past_the_limit_is_skipped_without_being_inflated(members, name, monkeypatch):
    write_archive(name, [("dots/huge.png", bytes(40_000_000)), *members])
    for module in ("reading", "tar_files"):
        monkeypatch.setattr(f"{filesystem.__name__}.{module}.MAX_MEMBER_BYTES", 2**20)
    monkeypatch.setattr(streams.recent, "put", lambda *_: None)
    tracemalloc.start()
    with pytest.raises(UnreadableImage, match="larger than the limit"):
        Source.of_file(f"{name}/dots/huge.png").read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


@pytest.mark.parametrize(
    ("method", "size", "bound"),
    [(zipfile.ZIP_DEFLATED, 10**7, 10**6), (zipfile.ZIP_BZIP2, 15 * 10**7, 12 * 10**7)],
)
def test_a_zip_member_that_understates_its_size_is_not_inflated_whole(method, size, bound, members):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr(*members[0])
        archive.writestr("lies.png", bytes(size))
    content = bytearray(Path("a.zip").read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 1000)
    Path("a.zip").write_bytes(content)
    assert Source.of_file(f"a.zip/{members[0][0]}").read() == members[0][1]
    tracemalloc.start()
    with pytest.raises(UnreadableImage, match="checksum"):
        Source.of_file("a.zip/lies.png").read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bound


def test_bombs_are_refused_from_their_headers(monkeypatch, members):
    entry = tarfile.TarInfo("zeros.png")
    entry.size = 2**40
    Path("a.tar.gz").write_bytes(gzip.compress(entry.tobuf() + bytes(2**20)))
    with pytest.raises(PictierError, match=r"would inflate .* from zeros.png on"):
        Folder("a.tar.gz").items()

    content = bytearray(write_archive("overlaps.zip", members[:2]).read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 42, 0)
    Path("overlaps.zip").write_bytes(content)
    with pytest.raises(PictierError, match="overlaps another member"):
        Folder("overlaps.zip").items()

    monkeypatch.setattr(contents, "MAX_MEMBER_BYTES", 2**20)
    write_archive("many.zip", [(f"{number}.png", bytes(2**19)) for number in range(9)])
    pq.write_table(pa.table({"image": [bytes(2**21)]}), "a.parquet", compression="zstd")
    for name in ("many.zip", "a.parquet"):
        with pytest.raises(PictierError, match="would inflate"):
            Folder(name).items()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_of_empty_members_is_refused_early(name, monkeypatch):
    monkeypatch.setattr(contents, "_MAX_EMPTY", 50)
    with pytest.raises(PictierError, match=r"more than 50 empty members, such as 50.png"):
        Folder(write_archive(name, [(f"{number}.png", b"") for number in range(200)])).items()


@pytest.fixture
def large_tar(monkeypatch):
    """Gives members' contents, which fill many more blocks than are kept, and the ranges that get read."""
    noise, ranges, read_range = np.random.default_rng(0), [], streams.read_range
    members = {f"{number * 7 % 60:02d}.png": noise.bytes(20_000) for number in range(60)}
    for name, size in (("BLOCK_BYTES", 2**14), ("FETCH_BYTES", 2**16), ("_NEAR_BLOCKS", 4)):
        monkeypatch.setattr(tar_files, name, size)
    for name, size in (("SHARD_BYTES", 2**12), ("_SMALL_SET_BYTES", 2**17), ("core_count", lambda: 30)):
        monkeypatch.setattr(recent_bytes, name, size)
    monkeypatch.setattr(tar_files, "_ENTRIES_AT_ONCE", 7)
    streams.release()

    def noting(file, start, end):
        ranges.append(len(content := read_range(file, start, end)))
        return content

    monkeypatch.setattr(streams, "read_range", noting)
    return members, ranges


def test_a_large_tar_that_packs_into_little_takes_no_more_memory_than_another(large_tar):
    members, _ = large_tar
    path = write_archive("a.tar.gz", dict.fromkeys(members, members["00.png"]).items())
    assert Path(path).stat().st_size < recent_bytes._SMALL_SET_BYTES and len(Folder(path).items()) == 60
    assert 0 < recent_bytes.recent._kept.currsize <= recent_bytes.SHARD_BYTES * 32


@pytest.mark.parametrize("compression", ["gz", "xz"])
def test_a_compressed_tar_is_read_in_one_pass_whatever_order_is_asked_for(large_tar, compression):
    (members, ranges), path = large_tar, Path(f"a.tar.{compression}")
    with (
        tarfile.open(write_archive("a.tar", members.items())) as plain,
        tarfile.open(path, f"w:{compression}") as packed,
    ):
        for entry in plain:
            packed.addfile(entry, plain.extractfile(entry))
    items = Folder(path).items()
    assert sum(ranges) <= path.stat().st_size
    ranges.clear()
    read = {
        source.item.name: source.read() for source in read_ahead(ReadingPlan.of(map(Source, items)).sources)
    }
    assert read == members and sum(ranges) <= path.stat().st_size


def test_a_build_reads_a_small_compressed_tar_once(members, monkeypatch):
    path, ranges, read_range = write_archive("a.tar.gz", members), [], streams.read_range
    monkeypatch.setattr(streams, "read_range", lambda *where: ranges.append(read_range(*where)) or ranges[-1])
    monkeypatch.setattr(tar_files, "BLOCK_BYTES", 2**12)
    monkeypatch.setattr(recent_bytes, "SHARD_BYTES", 2**10)  # so that it is not kept just for being recent
    streams.release()
    assert len(Collection.build(path, "saved", [*GIST, "sample.levels=20"])) == len(members)
    assert b"".join(ranges) == path.read_bytes()


def test_a_reader_that_is_dropped_halfway_frees_its_buffers_at_once(members):
    pq.write_table(pa.table({"image": [content for _, content in members]}), "a.parquet")
    file, _ = filesystem.in_archive("a.parquet")
    (column := ImageColumn(file, "image")).block(0)
    dropped = weakref.ref(column)
    del column
    assert dropped() is None


def test_any_member_of_a_gzip_of_several_streams_is_reached_from_an_index(large_tar):
    members, ranges = large_tar
    plain = write_archive("a.tar", members.items()).read_bytes()
    Path("a.tgz").write_bytes(gzip.compress(plain[:500_001]) + gzip.compress(plain[500_001:]) + bytes(100))
    items = Folder("a.tgz").items()
    for _ in range(2):  # the first round makes the index
        most = 0
        for item in items:
            ranges.clear()
            assert Source(item).read() == members[item.name]
            most = max(most, sum(ranges))
    assert most < len(plain) / 2
