import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plain_features
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene

from pictier.stages.errors import PictierError
from pictier.stages.extract import Gist
from pictier.stages.extract.fft32 import inverse_dft_transposed


@pytest.mark.parametrize("gist", [Gist().transform, plain_features.gist], ids=["tuned", "plain"])
def test_equals_lears_program(reference, gist):
    expected = np.load(reference / "gist.npz")
    x = gist(expected["images"])
    assert x.dtype == np.float32
    np.testing.assert_allclose(x, expected["descriptors"], rtol=0, atol=1e-5)


@given(st.integers(1, 150), st.integers(1, 150), st.booleans())
def test_equals_the_plain_version_at_any_size(height, width, grey):
    image = np.random.default_rng([height, width]).integers(0, 256, (height, width, 3), np.uint8)
    if grey:
        image[...] = image[..., :1]
    expected = plain_features.gist([plain_features.area_resize(image)])
    np.testing.assert_allclose(Gist().transform([image]), expected, rtol=0, atol=1e-5)


def test_the_transform_equals_numpys():
    parts = np.random.default_rng(0).normal(size=(2, 32, 32)).astype(np.float32)
    expected = np.fft.ifft2(parts[0] + 1j * parts[1], norm="forward").T
    out = np.empty_like(parts)
    inverse_dft_transposed(parts.ravel(), out.ravel())
    np.testing.assert_allclose(out[0] + 1j * out[1], expected, rtol=0, atol=1e-4)


def test_values_do_not_depend_on_the_batch_or_the_thread():
    images = [scene(seed, 20 + seed, 50) if seed % 3 else scene(seed)[..., 0] for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda image: Gist().transform([image]), images)))
    assert np.array_equal(Gist().transform(images), alone)


def test_flat_images_give_zeros():
    images = [np.full((*shape, 3), (200, 30, 0), np.uint8) for shape in ((1, 1), (45, 70))]
    assert not Gist().transform(images).any()
    assert Gist().transform([]).shape == (0, Gist.dimensions)


def test_floats_are_refused():
    with pytest.raises(PictierError, match="must be uint8"):
        Gist().transform([scene() / 255])


@pytest.mark.slow
def test_importing_is_light():
    code = "import sys, pictier.stages.extract; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"cv2", "sklearn", "tifffile", "torch", "scipy.fft"} & set(modules.split())
