"""Tests run with the thresholds that are shipped, by which most of their sets are small enough to scan."""

import pytest

from pictier.stages.index.engines.exact import exact_index, pca_bounds

# These search through masks and limits, where the scan and the bounds have code of their own.
_RUN_BOTH_WAYS = ("test_ranking.py", "test_search.py")


@pytest.fixture
def bounds_in_small_sets(monkeypatch):
    monkeypatch.setattr(exact_index, "SMALL_SCAN", 0)
    monkeypatch.setattr(pca_bounds, "FEWEST_FOR_AXES", 0)


@pytest.fixture(autouse=True)
def thresholds(request):
    if getattr(request, "param", "shipped") == "lowered":
        request.getfixturevalue("bounds_in_small_sets")


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.name in _RUN_BOTH_WAYS:
        metafunc.parametrize("thresholds", ["shipped", "lowered"], indirect=True)
