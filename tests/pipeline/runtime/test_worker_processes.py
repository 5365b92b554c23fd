"""Worker processes give what threads give, and threads do whatever a process can't."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from archives import pack
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from untidy import write_untidy

from pictier.pipeline import Collection
from pictier.pipeline.datasets import Item
from pictier.pipeline.datasets.images import Source, with_bytes
from pictier.pipeline.model.extractor import Extraction, FileFeatures, Inspection
from pictier.pipeline.runtime import worker_processes
from pictier.pipeline.runtime.runner import _shrinking
from pictier.pipeline.runtime.worker_processes import FEWEST_IMAGES, SharedWork
from pictier.stages.child_process import ChildProcess
from pictier.stages.extract import Loading

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def answers(monkeypatch):
    """What the processes have given."""
    given, call = [], ChildProcess.call
    monkeypatch.setattr(ChildProcess, "call", lambda *args: given.append(answer := call(*args)) or answer)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    worker_processes.stop_idle_processes()
    yield given
    worker_processes.stop_idle_processes()


def shared(work, images=FEWEST_IMAGES, threads=2):
    return SharedWork(work, lambda shard: shard, images, threads)


def process_of(**options):
    return int(shared(os.readlink, **options)("/proc/self"))


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="asks /proc which process it is")


@pytest.mark.parametrize("kind", ["folder", "tar.gz"])
def test_a_collection_is_the_same_with_processes(kind, answers, monkeypatch):
    folder = write_untidy(Path("data").absolute())
    images = folder if kind == "folder" else pack(folder, kind, Path("packed").absolute())

    def outcome(name):
        monkeypatch.setenv("PICTIER_CACHE_DIR", f"{name} cache")
        collection = Collection.build(images, name)
        return collection.vectors(), [collection.copies(), collection.skipped, collection.groups()]

    expected_vectors, expected = outcome("threads")
    assert not answers
    monkeypatch.setattr(worker_processes, "FEWEST_IMAGES", 1)
    vectors, found = outcome("processes")
    np.testing.assert_equal(vectors, expected_vectors)
    assert found == expected
    kinds = {type(shard[0]).__name__ for shard in answers if shard}
    assert kinds == {"FileFeatures", "tuple", "Comparison"}


@on_linux
def test_only_a_large_job_starts_a_process_and_the_next_job_uses_it():
    assert process_of(images=FEWEST_IMAGES - 1) == process_of(threads=1) == os.getpid()
    assert os.getpid() != process_of() == process_of(images=2)


@on_linux
def test_a_process_that_has_died_is_replaced():
    os.kill(first := process_of(), signal.SIGKILL)
    assert shared(sorted)([2, 1]) == [1, 2]
    assert process_of() not in (first, os.getpid())


def own_code(shard):
    return os.getpid()


@pytest.mark.parametrize("work", [own_code, partial(own_code), lambda _: os.getpid()])
def test_a_users_own_code_stays_in_their_process(work):
    assert shared(work)([]) == os.getpid()


def test_an_error_is_raised_as_by_a_thread():
    with pytest.raises(ValueError, match="invalid literal"):
        shared(int)("x")


def test_a_process_follows_the_working_folder(tmp_path, answers, monkeypatch):
    for folder in (tmp_path, tmp_path.parent):
        monkeypatch.chdir(folder)
        assert shared(os.path.realpath)(".") == answers[-1] == str(folder.resolve())


def test_a_huge_image_is_left_to_the_threads_which_share_a_memory_budget(tmp_path, answers):
    work = SharedWork(Extraction(Loading(), inspection=Inspection()).run, with_bytes, FEWEST_IMAGES, 2)
    for side in (64, 7000):
        Image.new("1", (side, side)).save(path := tmp_path / f"{side}.png")
        (found,) = work([(Source.of_file(str(path)), FileFeatures())])
        assert (found.stats[0], found.reason, len(answers)) == (side, "", 1)


def test_large_arrays_are_not_copied_to_a_process():
    with pytest.raises(MemoryError):
        with_bytes([(Source(Item("huge", np.broadcast_to(np.uint8(0), (6000, 6000, 3)))),)])


PROGRAM = """
import os, signal
from pictier.pipeline.runtime.worker_processes import SharedWork
print(SharedWork(os.readlink, str, 10**6, 2)("/proc/self"), flush=True)
"""


@on_linux
@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_no_process_outlives_a_script_or_runs_it_again(ending):
    Path("script.py").write_text(PROGRAM + ending)
    done = subprocess.run([sys.executable, "-W", "error", "script.py"], capture_output=True, timeout=120)
    assert done.stderr == b""
    deadline = time.monotonic() + 60
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if psutil.Process(int(done.stdout)).status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(int(done.stdout))


@given(st.integers(0, 3000), st.integers(1, 256), st.integers(1, 32))
def test_shards_hold_each_image_once_and_never_grow(count, size, workers):
    shards = [range(count)[part] for part in _shrinking(count, size, workers)]
    assert [row for shard in shards for row in shard] == list(range(count))
    assert sorted(lengths := [size, *map(len, shards)], reverse=True) == lengths and 0 not in lengths
