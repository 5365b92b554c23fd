import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PICTIER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PICTIER_DEVICE", raising=False)
    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model._loaded", {})
    return tmp_path / "cache"


@pytest.fixture
def unconverted(monkeypatch):
    """Runs on torch, as a GPU does. It also saves the seconds that a conversion takes."""
    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model.onnx_runner", lambda *_: None)
    monkeypatch.setattr("pictier.stages.extract.pretrained.pretrained_model.onnx_text_tower", lambda _: None)
