import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from made_up import MISSING, append_rows
from PIL import Image
from scipy.spatial.distance import cdist
from stored import GIST, labels_of, save, size_of

from pictier.pipeline import Collection
from pictier.pipeline.collection import transactions
from pictier.pipeline.collection.storage.segments import Segments
from pictier.pipeline.collection.transactions import Storage
from pictier.stages.errors import PictierError
from pictier.stages.extract import Gist, load_image
from pictier.stages.index.embeddings import Embeddings

TWO_LEVELS = ["descriptor@category=bow", "category.words=24"]


def grown(photos, count, overrides=GIST, blanks=0):
    """With made-up rows around the photos' own."""
    collection, random = Collection.build(photos, "saved", overrides), np.random.default_rng(0)
    levels = [collection.vectors(level) for level in ("category", "object")[: 1 + (overrides is TWO_LEVELS)]]
    near = random.integers(36, size=(2, count))
    xs = [
        (x[near[0]] + random.normal(0, 0.2, (count, 1)) * (x[near[1]] - x[near[0]])).astype("f4")
        for x in levels
    ]
    with Storage(collection.path).changing() as snapshot:
        append_rows(snapshot, xs, collection.table().category.to_numpy()[near[0]], np.arange(count) < blanks)
    return collection


@pytest.fixture
def small_segments(monkeypatch):
    for module in ("segments", "vector_store"):
        monkeypatch.setattr(f"pictier.pipeline.collection.storage.{module}.SEGMENT_ROWS", 1024)


@pytest.fixture
def rows_read(monkeypatch):
    counts, read = [], Segments.read
    monkeypatch.setattr(
        Segments, "read", lambda self, level, slots: counts.append(len(slots)) or read(self, level, slots)
    )
    return counts


@pytest.mark.parametrize("overrides", [GIST, TWO_LEVELS])
def test_search_is_exact_and_reads_few_vectors(photos, overrides, small_segments, rows_read):
    collection = grown(photos, 6000, overrides, blanks=5)
    collection.remove([MISSING / "00002", MISSING / "00003/00003500.jpg"])
    with Storage(collection.path).reading() as snapshot:
        ids, stored = snapshot.vectors.embeddings(snapshot.segments.all_slots())
        asked = stored.take(np.r_[37, 100:5000:120])
        asked = (
            Embeddings(tuple(x * np.float32(1.01) for x in asked.pair), asked.featureless)
            if overrides is TWO_LEVELS
            else asked
        )
        x, q = (each.set_apart(snapshot.state.reaches) for each in (stored, asked))
        true = np.sqrt(cdist(q[0], x[0]) * cdist(q[1], x[1]))
        for rows, k in [(slice(None), 7), (slice(4), 1500), (slice(1, 2), 10)]:
            rows_read.clear()
            distances, found = snapshot.index().nearest(asked.take(rows), k)
            assert distances == pytest.approx(np.sort(true[rows])[:, :k], rel=1e-4)
            assert distances == pytest.approx(
                np.take_along_axis(true[rows], ids.argsort()[np.searchsorted(np.sort(ids), found)], 1),
                rel=1e-4,
            )
    assert sum(rows_read) < 0.1 * len(ids) * len(stored.by_level)


def test_one_more_image_reads_and_writes_little_and_joins_its_kind(photos, rows_read):
    collection = grown(photos, 30_000)
    before = {path: path.stat() for path in collection.path.iterdir()}
    rows_read.clear()
    Image.open(photos / "dots/000.png").save(new := "new.bmp")
    assert collection.add(new)[:3] == (1, 0, 0)
    assert sum(rows_read) < 4000 and size_of("saved") - sum(s.st_size for s in before.values()) < 50_000
    assert {path: path.stat().st_ino for path in collection.path.iterdir()} == {
        p: s.st_ino for p, s in before.items()
    }
    assert len({match.category for match in collection.search(new, 3)}) == 1


def test_the_space_of_removed_images_is_won_back(photos, small_segments):
    collection = grown(photos, 5000)
    full, query = size_of("saved"), save("query.png", 1, 90)
    expected = [m[2:] for m in collection.search(query, 6000) if "/00001/" in m.path or str(photos) in m.path]
    collection.remove([MISSING / f"0000{n}" for n in (0, 2, 3, 4, 5)])
    assert size_of("saved") < 0.3 * full
    assert [match[2:] for match in Collection("saved").search(query, 6000)] == expected


def test_hnsw_saves_its_graph_and_later_images_are_found_beside_it(photos, rows_read, monkeypatch):
    collection = grown(photos, 3000, [*GIST, "index.engine=hnsw"])
    (graph,) = collection.path.glob("*.hnsw")
    collection.add(new := save("new.png", 1, 90))
    collection.remove(photos / "dots/000.png")
    assert list(collection.path.glob("*.hnsw")) == [graph] and collection.search(new)[0][2:4] == (str(new), 0)
    query, paths = photos / "dots/000.png", collection.table().path
    true = cdist(Gist().transform([load_image(query)]), collection.vectors())[0].argsort()[:10]
    monkeypatch.setattr("faiss.IndexHNSWSQ", None)
    assert len({match.path for match in collection.search(query, 10)} & set(paths[true])) >= 9


def test_a_reader_neither_waits_for_a_writer_nor_sees_half_of_its_change(photos):
    collection = Collection.build(photos, "saved", GIST)
    before = collection.search(photos / "dots", 3)
    with pytest.raises(KeyboardInterrupt), Storage(collection.path).changing() as snapshot:
        snapshot.catalogue.database.execute("PRAGMA cache_size = 1")  # so that it spills
        append_rows(snapshot, [np.repeat(collection.vectors(), 100, axis=0)], np.zeros(3600, int))
        assert Collection("saved").search(photos / "dots", 3) == before
        raise KeyboardInterrupt
    collection.add(save("new.png", 3, 0))
    assert Collection("saved").search(photos / "dots", 3) == before


def test_a_reader_starts_again_if_its_files_are_replaced(photos):
    collection, calls = Collection.build(photos, "saved", GIST), []

    def read(snapshot):
        calls.append(calls or collection.remove(photos / "dots"))
        return len(snapshot.segments.read(0, snapshot.segments.all_slots())[0])

    assert Storage(collection.path).read(read) == 24 and len(calls) == 2


def test_a_read_only_collection_answers_and_stays_untouched(photos, monkeypatch):
    before = Collection.build(photos, "saved", GIST).search(photos / "dots")
    changed = Path("saved").stat().st_mtime_ns
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    assert Collection("saved").search(photos / "dots") == before
    assert Path("saved").stat().st_mtime_ns == changed


def bytes_of_rows(database):
    """Where a SQLite file holds its tables' rows, as against its schema, its indexes and page headers."""
    size, places = int.from_bytes(database[16:18]), []
    for page in range(size, len(database), size):
        if database[page] == 0x0D:  # a table's leaf, whose rows fill it from the end
            places += range(page + int.from_bytes(database[page + 5 : page + 7]), page + size)
    return places


@pytest.mark.parametrize("verified_on_opening", [True, False])
@pytest.mark.slow  # over 300 random flips
def test_a_flipped_bit_is_named_as_damage_or_changes_no_answer(photos, monkeypatch, verified_on_opening):
    collection = Collection.build(photos, "saved", GIST)
    collection.label("a person's label", photos / "dots")
    collection.category.rename(0, "a person's name")
    monkeypatch.setattr(transactions, "_MOST_VERIFIED_ON_OPENING", 100 * verified_on_opening)

    def answers():
        opened = Collection("saved")
        return opened.table().to_dict(), opened.search(photos / "dots/000.png", 36)

    expected, random, detected = answers(), np.random.default_rng(0), 0
    for path in collection.path.glob("[!.]*"):
        whole = path.read_bytes()
        places = np.flatnonzero(np.frombuffer(whole, np.uint8))
        if path.suffix == ".sqlite" and not verified_on_opening:  # only a whole check sees a bad index
            places = np.intersect1d(places, bytes_of_rows(whole))
        for place in random.choice(places, 300 if path.suffix == ".sqlite" else 4):
            path.write_bytes(
                whole[:place] + bytes([whole[place] ^ 1 << random.integers(8)]) + whole[place + 1 :]
            )
            try:
                assert answers() == expected, (path.name, place)
            except PictierError as error:
                detected += 1
                assert "damaged" in str(error) or "Upgrade" in str(error)
        path.write_bytes(whole)
    assert detected > 30  # most of the catalogue is previews, which these commands need not read


@pytest.mark.parametrize("by", ["path", "folder", "digest"])
def test_a_flipped_bit_in_an_indexs_key_hides_no_row_from_a_search(photos, monkeypatch, by):
    path = Collection.build(photos, "saved", GIST).path / "catalogue.sqlite"
    monkeypatch.setattr(transactions, "_MOST_VERIFIED_ON_OPENING", 0)
    entries = transactions.Storage(path.parent).read(lambda snapshot: list(snapshot.catalogue.entries()))
    keys = [picture.digest if by == "digest" else file.path for file, picture in entries]

    def searches(snapshot):
        files, pictures = snapshot.catalogue.files, snapshot.catalogue.pictures
        if by == "folder":
            return [files.under(str(folder)) for folder in sorted(photos.iterdir())]
        return [(files if by == "path" else pictures).find(by, key) for key in keys]

    whole, random, detected = path.read_bytes(), np.random.default_rng(0), 0
    expected, rows = transactions.Storage(path.parent).read(searches), set(bytes_of_rows(whole))
    for key in keys:
        ends = [found.end() for found in re.finditer(re.escape(key.encode()), whole)]
        for place in {end - 1 - int(random.integers(16)) for end in ends} - rows:
            path.write_bytes(
                whole[:place] + bytes([whole[place] ^ 1 << random.integers(7)]) + whole[place + 1 :]
            )
            try:
                assert transactions.Storage(path.parent).read(searches) == expected, place
            except PictierError as error:
                detected += "damaged" in str(error)
    assert detected >= len(keys)


def test_a_new_build_saves_what_it_can_of_a_damaged_collection(photos, pictier):
    Collection.build(photos, "saved", GIST).label("mine", photos / "dots/000.png")
    for path in [*Path("saved").glob("*.vectors"), Path("saved/collection.json")]:
        path.write_text("damaged")
    assert (
        labels_of(Collection.build(photos, "saved", GIST, replace=True))[str(photos / "dots/000.png")]
        == "mine"
    )
    os.truncate("saved/catalogue.sqlite", 9000)
    assert "catalogue.damaged" in pictier("build", photos, "saved", *GIST, "--replace").err
    assert len(Collection("saved")) == 36 and Path("saved/catalogue.damaged").stat().st_size == 9000


def test_any_sqlite_client_can_read_the_catalogue(photos):
    Collection.build(photos, "saved", GIST)
    with closing(sqlite3.connect("saved/catalogue.sqlite")) as database:
        query = "SELECT files.label, COUNT(*) FROM files JOIN pictures ON pictures.id = picture GROUP BY 1"
        assert dict(database.execute(query)) == {"bricks": 12, "dots": 12, "waves": 12}


def test_a_damaged_cache_costs_only_time(photos):
    expected = Collection.build(photos, "saved").groups()
    for path in Path("user-cache").rglob("*.sqlite"):
        path.write_bytes(path.read_bytes()[:40_000])
    shutil.rmtree("saved")
    assert Collection.build(photos, "saved").groups() == expected


def test_another_programs_catalogue_is_left_alone(photos):
    Path("theirs").mkdir()
    with closing(sqlite3.connect("theirs/catalogue.sqlite")) as database:
        database.execute("CREATE TABLE albums (name)")
    with pytest.raises(PictierError, match="is not a collection"):
        Collection.build(photos, "theirs", GIST, replace=True)
    assert [path.name for path in Path("theirs").iterdir()] == ["catalogue.sqlite"]


@pytest.mark.parametrize("tree", ["files", "files_by_path"])
def test_a_page_that_has_lost_a_row_gives_no_short_listing(photos, monkeypatch, tree):
    path = Collection.build(photos, "saved", GIST).path / "catalogue.sqlite"
    monkeypatch.setattr(transactions, "_MOST_VERIFIED_ON_OPENING", 0)
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [tree]).fetchone()
        (size,) = database.execute("PRAGMA page_size").fetchone()
    content, start = bytearray(path.read_bytes()), (page - 1) * size
    if content[start] in (2, 5):  # an interior page, whose header ends in its last child
        start = (int.from_bytes(content[start + 8 : start + 12]) - 1) * size
    content[start + 4] -= 1  # the low byte of its count of cells
    path.write_bytes(content)
    with pytest.raises(PictierError, match="is damaged"):
        list(Collection("saved").groups())
