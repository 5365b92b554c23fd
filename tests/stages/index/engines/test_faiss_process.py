"""What macOS gets, forced here: faiss in a process of its own, with the same results."""

import copy
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from index_reference import assert_same, awkward

from pictier.stages.errors import PictierError
from pictier.stages.index import HnswIndex
from pictier.stages.index.engines import faiss_process
from pictier.stages.index.engines.faiss_graphs import Graph, MappedGraph, QuantisedGraph
from pictier.stages.index.engines.faiss_process import make_graph

WEAK = {"links": 3, "build_effort": 6, "search_effort": 6}  # so that its answers depend on the very graph
X = awkward("noise", 1500, 20)


@pytest.fixture
def apart(monkeypatch):
    monkeypatch.setattr(faiss_process, "KEPT_APART", True)


@pytest.mark.slow
def test_the_answers_are_the_same_from_any_thread_and_any_copy(monkeypatch):
    def built(seed):
        return HnswIndex(**WEAK, seed=seed).add(X[:1000]).add(X[1000:])

    expected = [built(seed).search(X[:200]) for seed in range(3)]
    monkeypatch.setattr(faiss_process, "KEPT_APART", True)
    with ThreadPoolExecutor(3) as pool:
        indexes = list(pool.map(built, range(3)))
    for index, answers in zip(indexes, expected, strict=True):
        for each in (index, copy.deepcopy(index), pickle.loads(pickle.dumps(index))):
            assert_same(each.search(X[:200]), answers)


def test_a_saved_graph_is_searched_in_its_file(apart, tmp_path):
    graph = make_graph(QuantisedGraph, X, 16, 48, 0)
    graph.add_with_ids(X, 7 * np.arange(len(X)))
    (tmp_path / "graph").write_bytes(graph.serialised().data)
    found = make_graph(MappedGraph, tmp_path / "graph").search(X[:50], 1, 64)
    assert found[:, 0].tolist() == list(range(0, 350, 7))
    with pytest.raises(FileNotFoundError):
        make_graph(MappedGraph, tmp_path / "gone")


def test_a_graph_is_freed_with_its_stand_in(apart):
    call = make_graph(Graph, 4, 4, 4, 0)._call
    gc.collect()
    with pytest.raises(KeyError):
        call("serialised")


@pytest.mark.parametrize(
    ("stop", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (EOFError, PictierError)]
)
@pytest.mark.slow
def test_a_request_that_is_cut_short_never_answers_a_later_one(apart, monkeypatch, stop, raised):
    def cut_short(_):
        raise stop

    index = HnswIndex().add(X[:100])
    with monkeypatch.context() as cutting, pytest.raises(raised):
        cutting.setattr(pickle, "load", cut_short)
        index.search(X[:1])
    with pytest.raises(PictierError, match="has ended"):
        index.search(X[1:2])
    assert HnswIndex().add(X[:100]).search(X[1:2], 1)[1].tolist() == [[1]]


PROGRAM = """
import sys, numpy as np
from pathlib import Path
from pictier.stages.index import HnswIndex
from pictier.stages.index.engines import faiss_process

faiss_process.KEPT_APART = True
x = np.arange(100, dtype=np.float32).reshape(50, 2)
assert HnswIndex().add(x).search(x, 1)[1][:, 0].tolist() == list(range(50))
for process in ("self", faiss_process._server.process._process.pid):
    loaded = Path(f"/proc/{process}/maps").read_text()
    print(*(name for name in ("faiss", "llvmlite", "torch", "sklearn") if f"/{name}/" in loaded))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's libraries from /proc")
@pytest.mark.slow
def test_faiss_is_loaded_only_in_its_own_process_and_nothing_else_is(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-W", "error", tmp_path / "program.py"], capture_output=True, text=True
    )
    assert (done.stdout.splitlines(), done.stderr) == (["llvmlite", "faiss"], "")


def test_no_other_module_imports_faiss():
    repository = Path(__file__).resolve().parents[4]
    sources = [path for folder in ("stages", "pipeline") for path in (repository / folder).rglob("*.py")]
    assert [path.name for path in sources if b"import faiss\n" in path.read_bytes()] == ["faiss_graphs.py"]
