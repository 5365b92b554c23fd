import pytest

from pictier.stages.index.engines.exact import basis, exact_index


@pytest.fixture(autouse=True)
def bounds_in_small_sets(monkeypatch):
    """By default they would be scanned, which is what the bounds are tested against."""
    monkeypatch.setattr(exact_index, "SMALL_SCAN", 0)
    monkeypatch.setattr(basis, "FEWEST_FOR_AXES", 0)
