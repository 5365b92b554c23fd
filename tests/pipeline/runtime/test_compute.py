"""The GPUs here are mocks."""

import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from pictier.pipeline.runtime import compute, gpus
from pictier.pipeline.runtime.gpus import Gpu
from pictier.stages.errors import PictierError

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")

OWN_CLUSTER = """
import json, os
from pictier.pipeline.runtime import compute
from pictier.stages.threads import thread_count

environment = lambda: {name: value for name, value in os.environ.items() if name != "__DASK_PARENT_PID"}
before, cores, dask = environment(), thread_count(), compute.DaskCompute(None, 1)
seen = []
for _ in range(2):
    ((_, in_worker),) = dask.map(lambda _: thread_count(), [0], False)
    seen.append([in_worker, thread_count() == cores, environment() == before])
    compute._client(None, 1).restart()
print(json.dumps(seen))
"""


@pytest.mark.parametrize("own_threads", [{}, {"OMP_NUM_THREADS": "3"}])
@pytest.mark.slow
def test_a_local_cluster_leaves_our_environment_alone_even_as_workers_restart(own_threads):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", OWN_CLUSTER]
    printed = subprocess.check_output(command, env=environment | own_threads)
    assert json.loads(printed) == [[1, True, True]] * 2


def test_each_gpu_gets_one_worker_and_workers_without_one_all_help():
    a0, a1, b0 = Gpu("a", "0"), Gpu("a", "1"), Gpu("b", "0")
    visible = {"a1": [a0, a1], "a2": [a0, a1], "a3": [a0, a1], "b1": [b0], "b2": [b0], "c1": [], "c2": []}
    assert gpus.share_out(visible) == {"a1": 0, "a2": 1, "b1": 0, "c1": None, "c2": None}
    assert gpus.share_out({"a1": [a0, a1], "a2": [a1, a0], "a3": [a1]}) == {"a1": 0, "a2": 0}


@pytest.fixture
def two_gpus(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the deep extra")
    current = threading.local()
    mocks = {
        "device_count": lambda: 2,
        "current_accelerator": lambda **_: SimpleNamespace(type="cuda"),
        "set_device_index": lambda index: setattr(current, "index", index),
        "current_device_index": lambda: getattr(current, "index", 0),
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.accelerator, name, mock)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    monkeypatch.delenv("PICTIER_DEVICE", raising=False)
    faults = {}
    monkeypatch.setattr("pictier.stages.extract.pretrained.torch_runner._lasting_fault_of", faults.get)
    return faults


@pytest.fixture
def cluster(monkeypatch):
    options = {
        "n_workers": 4,
        "threads_per_worker": 1,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.Client(processes=False, **options) as client:
        monkeypatch.setattr(compute, "_client", lambda *_: client)
        yield client


def test_four_workers_put_one_model_on_each_of_two_gpus(two_gpus, cluster):
    def place(_):
        import time

        from pictier.stages.extract.pretrained.torch_runner import chosen_device

        time.sleep(0.1)  # long enough for idle workers to take some over
        return distributed.get_worker().address, str(chosen_device("auto"))

    assert [gpu.name for gpu in gpus.visible_gpus()] == ["5", "3"]
    dask = compute.DaskCompute(None, 4)
    places = dict(dask.map(place, range(40), uses_all_cores=True))
    assert sorted(places) == list(range(40))
    assert sorted(device for _, device in set(places.values())) == ["cuda:0", "cuda:1"]
    assert len({worker for _, (worker, _) in dask.map(place, range(40), uses_all_cores=False)}) == 4


def test_a_gpu_that_does_not_work_gets_no_model(two_gpus, cluster):
    two_gpus["cuda:0"] = "no kernel image is available for execution on the device"
    assert list(compute._model_workers(cluster).values()) == [1]
    two_gpus["cuda:1"] = two_gpus["cuda:0"]
    assert compute._model_workers(cluster) == {}


def test_workers_take_the_commands_device(two_gpus, cluster, monkeypatch):
    def asked(_):
        from pictier.stages.extract.pretrained.devices import default_device

        return default_device()

    monkeypatch.setenv("PICTIER_DEVICE", "mps")  # which the workers here share
    monkeypatch.setattr(compute, "default_device", lambda: "auto")
    assert dict(compute.DaskCompute(None, 4).map(asked, [0], uses_all_cores=True)) == {0: "mps"}
    monkeypatch.setattr(compute, "default_device", lambda: "cpu")
    monkeypatch.setattr(gpus, "share_out", None)  # on the CPU every worker takes part
    assert dict(compute.DaskCompute(None, 4).map(asked, [0], uses_all_cores=True)) == {0: "cpu"}


def test_losing_the_workers_with_the_gpus_is_an_error_not_a_wait(two_gpus, cluster, monkeypatch):
    monkeypatch.setattr(compute, "_model_workers", lambda _: {"gone": 0})
    with pytest.raises(PictierError, match="GPUs died"):
        list(compute.DaskCompute(None, 4).map(abs, range(4), uses_all_cores=True))
