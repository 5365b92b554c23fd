import os
import subprocess
import sys
from threading import Barrier

import numpy as np
import pytest
from scenes import scene
from tiny_models import image_recipe, save_model

from pictier.stages.errors import PictierError
from pictier.stages.extract import Pretrained
from pictier.stages.extract.pretrained import onnx_runner, pretrained_model

pytestmark = pytest.mark.slow

IMAGES = [scene(seed, 60 + 30 * seed, 150, detail=9) for seed in range(4)]


def test_a_model_is_converted_once_and_again_only_if_that_is_damaged(
    tmp_path, own_cache, caplog, monkeypatch
):
    folder = save_model("resnet", tmp_path / "model")
    expected = image_recipe("resnet", folder, IMAGES)

    def conversions_so_far():
        pretrained_model._loaded.clear()
        np.testing.assert_allclose(Pretrained(str(folder)).transform(IMAGES), expected, atol=1e-5)
        assert all(isinstance(runner, onnx_runner.OnnxRunner) for runner in pretrained_model._loaded.values())
        return caplog.text.count("Converting")

    assert (conversions_so_far(), conversions_so_far()) == (1, 1)
    kept = max(own_cache.rglob("*.npz"), key=os.path.getsize)
    content = bytearray(kept.read_bytes())
    content[len(content) // 2] ^= 1
    kept.write_bytes(content)
    assert (conversions_so_far(), conversions_so_far()) == (2, 2)
    monkeypatch.setenv("PICTIER_CACHE_DIR", os.devnull)
    assert conversions_so_far() == 3


def test_int8_is_near_float32_and_each_image_is_decoded_and_run_by_its_own_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    model, together = (
        Pretrained(str(save_model("siglip", tmp_path)), precision="int8"),
        Barrier(2, timeout=20),
    )

    class Decoding(list):
        def __getitem__(self, row):
            together.wait()
            return super().__getitem__(row)

    found, expected = model.transform(Decoding(IMAGES)), image_recipe("siglip", tmp_path, IMAGES)
    assert 1e-4 < np.linalg.norm(found - expected, axis=1).max() < 0.05
    assert (model.transform(IMAGES[2:3]) == found[2]).all()


def test_a_model_that_cannot_be_converted_runs_on_torch_but_never_passes_for_int8(tmp_path):
    folder = save_model("naflex", tmp_path)
    found = Pretrained(str(folder)).transform(IMAGES)
    np.testing.assert_allclose(found, image_recipe("naflex", folder, IMAGES), atol=1e-5)
    with pytest.raises(PictierError, match="can't be converted to int8"):
        Pretrained(str(folder), precision="int8").transform(IMAGES)


OFFLINE = """
import sys, numpy as np
from pictier.stages.extract import Pretrained
Pretrained(sys.argv[1], precision="int8").transform([np.zeros((9, 9, 3), np.uint8)])
print(open("/proc/net/snmp").read())
"""


def test_the_runtime_sends_nothing_and_leaves_no_device_id(tmp_path, own_cache):
    namespace = ["unshare", "--net", "--map-root-user"]
    if sys.platform != "linux" or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("needs a network namespace")
    (home := tmp_path / "home").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PICTIER_CACHE_DIR": str(own_cache)}
    command = [*namespace, sys.executable, "-c", OFFLINE, save_model("vit", tmp_path / "model")]
    counters = subprocess.check_output(command, env=environment, text=True)
    names, counts = (line.split() for line in counters.splitlines() if line.startswith("Ip:"))
    assert (counts[names.index("OutRequests")], counts[names.index("OutNoRoutes")]) == ("0", "0")
    assert [path for path in home.rglob("*") if path.is_file()] == []
