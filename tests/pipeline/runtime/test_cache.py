import os
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pictier.pipeline.runtime.cache import Cache, MemoryCache
from pictier.pipeline.runtime.runner import Runner

KEY, OTHER_KEY = "a" * 32, "b" * 32
ROWS = {str(n): f"row {n:03}".encode() for n in range(100)}


@pytest.mark.parametrize("is_writable", [True, False])
def test_rows_are_found_by_their_key_and_id(tmp_path, is_writable):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path if is_writable else tmp_path / "file")
    cache.put_rows(KEY, ROWS)
    assert cache.get_rows(KEY, ["7", "x", "3"]) == [b"row 007", None, b"row 003"]
    assert cache.get_rows(OTHER_KEY, ["7"]) == [None]


def test_a_damaged_row_alone_is_lost(tmp_path):
    Cache(tmp_path).put_rows(KEY, ROWS)
    (path,) = tmp_path.rglob("*.sqlite")
    path.write_bytes(path.read_bytes().replace(b"row 042", b"row 043"))
    assert Cache(tmp_path).get_rows(KEY, list(ROWS)) == list((ROWS | {"42": None}).values())


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"!" + b[1:]])
def test_a_damaged_file_counts_as_absent(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.put_rows(KEY, ROWS)
    Runner(cache).once("index", 0, lambda: {"x": 1})
    for path in [*tmp_path.rglob("*.sqlite"), *tmp_path.rglob("*.npz")]:
        path.write_bytes(damage(path.read_bytes()))
    assert cache.get_rows(KEY, ["7"]) == [None]
    assert Runner(cache).once("index", 0, lambda: {"x": 2}).arrays == {"x": 2}


def test_an_output_is_keyed_by_its_inputs_content(tmp_path):
    runner, x = Runner(Cache(tmp_path)), np.arange(6.0)
    runner.once("index", x, lambda: {"sum": x.sum()})
    assert runner.once("index", x.copy(), pytest.fail).arrays == {"sum": 15}
    x[0] = 1
    assert runner.once("index", x, lambda: {"sum": x.sum()}).arrays == {"sum": 16}


def test_pruning_spares_what_is_recent_in_use_or_not_ours(pictier, tmp_path):
    cache = Cache(tmp_path / "runs" / "cache")
    old, recent, busy = (
        Runner(cache).once("index", n, lambda: {"x": np.zeros(50_000)}).key for n in range(3)
    )
    (notes := cache.folder / "index" / "notes").mkdir()
    assert [row["megabytes"] for row in pictier("cache").rows if row["entries"] == "3"] == ["1.2"]
    os.utime(cache.folder / "index" / old, (0, 0))
    pictier("cache", "--prune", "--unused-days", 7)
    assert {path.name for path in notes.parent.iterdir()} == {recent, busy, "notes"}
    with cache.entry("index", busy):
        pictier("cache", "--prune")
    assert {path.name for path in notes.parent.iterdir()} == {busy, "notes"}


def test_memory_drops_the_least_recently_used_result_before_it_computes_another():
    cache = MemoryCache(2)
    first, second = (weakref.ref(cache.get([np.arange(n)], lambda: np.zeros(1))) for n in (1, 2))
    assert cache.get([np.arange(1)], pytest.fail) is first()
    assert cache.get("third", lambda: [first() is None, second() is None]) == [False, True]
    assert pickle.loads(pickle.dumps(cache)).get("third", list) == []
    nothing = MemoryCache(0)
    assert [nothing.get("key", lambda n=n: n) for n in (1, 2)] == [1, 2]


def test_threads_wait_for_the_one_that_computes_their_result():
    cache, started, may_finish = MemoryCache(1), threading.Event(), threading.Event()

    def slow():
        started.set()
        return may_finish.wait()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.get, "key", slow)
        started.wait()
        second = pool.submit(cache.get, "key", lambda: "computed again")
        may_finish.set()
    assert first.result() is second.result() is True
