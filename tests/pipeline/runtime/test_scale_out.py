import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from running import PICTIER, QUICK, cached_rows, only, scores_by_key
from servers import free_port, serving

from pictier.pipeline.runtime import compute

BAG = ["dataset.subset=400", "dataset.size=128", "descriptor@object=bag", "object.words=60", *QUICK]


def kill_a_worker_once_bag_is_under_way(cluster, cache):
    """Stats, GIST and BAG are the three entries with a row for each image, in that order."""
    victim = next(iter(cluster.workers.values())).pid
    for _ in range(6000):
        counts = [len(cached_rows(path)) for path in cache.glob("extract/*/rows.sqlite")]
        if sum(count > 20 for count in counts) >= 3:
            os.kill(victim, signal.SIGKILL)
            return counts
        time.sleep(0.01)


def test_dask_equals_local_though_a_worker_is_killed_midway(new_runs, no_report):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    local, spread = new_runs("local"), new_runs("spread")
    local.run(*BAG)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_a_worker_once_bag_is_under_way, cluster, spread.folder / "cache")
        spread.run(*BAG, "compute=dask", f"compute.address={cluster.scheduler_address}", "compute.workers=2")
        compute._client(cluster.scheduler_address, 2).close()
        assert killing.result().count(400) == 2
    assert scores_by_key(spread.results()) == scores_by_key(local.results())


@pytest.mark.slow
def test_build_starts_a_cluster_of_its_own(pictier, photos, monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    gist = ["descriptor@category=gist", "descriptor@object=gist"]
    subprocess.run(
        [PICTIER, "build", photos, "spread", *gist, "compute=dask", "compute.workers=1"], check=True
    )
    monkeypatch.setenv("PICTIER_CACHE_DIR", "another-cache")
    pictier("build", photos, "local", *gist)
    assert pictier("search", "spread", photos).out == pictier("search", "local", photos).out


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_hydras_launchers_run_a_sweep(runs, photos, launcher):
    pytest.importorskip(
        f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher", reason="needs the cluster extra"
    )
    done = runs.run("-m", "--images", photos, *QUICK, "lsa.k=3,4", f"hydra/launcher={launcher}")
    assert {row["lsa_k"] for row in runs.results() if row["method"] == "two_level"} == {"3", "4"}
    assert "GG 3-100" in done.out and "GG 4-100" in done.out


@pytest.mark.slow
def test_a_sweep_logs_to_a_server_and_its_artifacts_read_back(
    pictier, photos, tmp_path, empty_database, monkeypatch
):
    from pictier.pipeline.tracking.store import Store

    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    port, backend = free_port(), shutil.copy(empty_database, tmp_path / "server.db")
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", f"sqlite:///{backend}"]
    command += ["--artifacts-destination", tmp_path / "served", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--uvicorn-opts", "--log-level warning"]
    with serving(command, port) as uri:
        pictier("run", "-m", "--images", photos, *QUICK, "lsa.k=3,4", f"tracking_uri={uri}")
        row = only(pictier("results", "--tracking-uri", uri).rows, combination="GG 4-100")
        store = Store("runs", uri)
        assert store.read_artifact(row["run_id"], "confusion.csv").startswith(
            b"label,bricks,dots,waves,no vote\n"
        )
        (report,) = store.runs_of_kind("report")
        assert b"GG 4-100" in store.read_artifact(report.info.run_id, "report.html")
    assert len(list((tmp_path / "served").rglob("confusion.csv"))) == 5
    assert not (tmp_path / "runs" / "mlflow.db").exists()
