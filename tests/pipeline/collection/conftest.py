from collections import Counter

import pytest

from pictier.stages.extract.loading import loader


@pytest.fixture
def default(of_photos):
    """A collection of the photos, under the default settings."""
    return of_photos()


@pytest.fixture
def decoded(monkeypatch):
    """How often each file has been decoded, by its path."""
    counts, decode = Counter(), loader.decode

    def counting(source, request):
        counts[str(getattr(source, "path", source))] += 1
        return decode(source, request)

    monkeypatch.setattr(loader, "decode", counting)
    return counts
