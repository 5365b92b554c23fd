import pytest
from archives import as_in_a_new_process
from bucket import bucket as serving_bucket

from pictier.pipeline.runtime import filesystem


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """`datasets` asks no hub, and keeps nothing in the user's home."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    as_in_a_new_process()


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(filesystem.stores, "_WAITS", (0, 0))
    with serving_bucket(monkeypatch) as served:
        yield served
