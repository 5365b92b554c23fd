import threading
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from scenes import save, scene

from pictier.stages.extract import UnreadableImage, inspect_image, load_image
from pictier.stages.extract.loading.memory_budget import DECODING_BUDGET


@pytest.mark.parametrize(("limit", "expected"), [(1, 1), (1 << 30, 2)])
@pytest.mark.parametrize("read", [load_image, inspect_image])
def test_images_are_decoded_together_only_within_the_budget(tmp_path, monkeypatch, read, limit, expected):
    path, decode = save(tmp_path / "a.png", scene()), imagecodecs.png_decode
    alone = read(path)
    both, in_flight, counts = threading.Event(), [], []

    def waiting_for_company(data):
        in_flight.append(data)
        counts.append(len(in_flight))
        if len(in_flight) == 2:
            both.set()
        both.wait(0.1 if expected == 1 else 60)
        return decode(in_flight.pop())

    monkeypatch.setattr(DECODING_BUDGET, "limit", limit)
    monkeypatch.setattr(imagecodecs, "png_decode", waiting_for_company)
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(result, alone) for result in pool.map(read, [path, path]))
    assert max(counts) == expected


def test_a_lack_of_memory_is_a_reason_and_frees_the_budget(tmp_path, monkeypatch):
    path = save(tmp_path / "a.png", scene())
    monkeypatch.setattr(DECODING_BUDGET, "limit", 1)
    with monkeypatch.context() as short:
        short.setattr(imagecodecs, "png_decode", lambda _: np.empty(1 << 60, np.uint8))
        with pytest.raises(UnreadableImage, match="not enough memory"):
            load_image(path)
    assert np.array_equal(load_image(path), scene())
