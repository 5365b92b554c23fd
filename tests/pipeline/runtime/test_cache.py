import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pictier.pipeline.runtime.cache import Cache
from pictier.pipeline.runtime.runner import Runner


class Squares:
    def __init__(self, fail_at=None):
        self.seen, self.fail_at = [], fail_at

    def __call__(self, numbers):
        if self.fail_at in numbers:
            raise KeyboardInterrupt
        self.seen += numbers
        return {"values": np.square(numbers)}


def squares(cache, numbers, work, inputs="squares"):
    runner = Runner(cache, show_progress=False)
    output = runner.per_image("", inputs, [str(n) for n in numbers], list(numbers), work, uses_all_cores=True)
    assert output.arrays["values"].tolist() == [n * n for n in numbers]
    return sorted(work.seen)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1, max_size=3))
def test_each_image_is_computed_once_whatever_the_sets_it_comes_in(tmp_path_factory, sets):
    cache, known = Cache(tmp_path_factory.mktemp("cache")), set()
    for numbers in sets:
        assert squares(cache, numbers, Squares()) == sorted(set(numbers) - known)
        known |= set(numbers)


def test_other_settings_share_nothing(tmp_path):
    squares(Cache(tmp_path), range(5), Squares())
    assert squares(Cache(tmp_path), range(5), Squares(), inputs="other") == [0, 1, 2, 3, 4]


def test_an_interrupted_extraction_keeps_its_finished_shards(tmp_path):
    first = Squares(fail_at=70)
    with pytest.raises(KeyboardInterrupt):
        squares(Cache(tmp_path), range(100), first)
    assert len(first.seen) > 50
    assert squares(Cache(tmp_path), range(100), Squares()) == sorted(set(range(100)) - set(first.seen))


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:200] + b"!" + b[201:]]
)
def test_a_damaged_shard_alone_is_computed_again(tmp_path, damage):
    squares(Cache(tmp_path), range(100), Squares())
    shard = next(tmp_path.rglob("*.npz"))
    lost = sorted(map(int, np.load(shard)["ids"]))
    shard.write_bytes(damage(shard.read_bytes()))
    assert squares(Cache(tmp_path), range(100), Squares()) == lost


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
