import pickle

import cv2
import numpy as np
import plain_features
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene

from pictier.stages.errors import PictierError
from pictier.stages.extract import Sift, draw_edge_keypoints

TEXTURE = scene(0, 96, 128, detail=24)
VARIANTS = [{"sampling": name} for name in ("keypoints", "dense", "edges", "pyramid")]
VARIANTS.append({"sampling": "dense", "backend": "opencv"})


def lengths(descriptors):
    """(n, channels)"""
    return np.linalg.norm(descriptors.reshape(len(descriptors), -1, 128), axis=2)


def opencv_sift(image):
    keypoints, descriptors = cv2.SIFT_create().detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
    return np.rint([keypoint.pt for keypoint in keypoints]), descriptors / 512


@given(st.integers(4, 24), st.integers(1, 30), st.integers(0, 30), st.integers(0, 30), st.randoms())
def test_dense_equals_the_plain_version(patch, step, spare_height, spare_width, random):
    shape = (patch + spare_height, patch + spare_width, 3)
    image = np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
    x = Sift(True, "dense", patch=patch, step=step, min_working_side=None).extract(image)
    rows, columns = spare_height // step + 1, spare_width // step + 1
    assert x.shape == (rows * columns, 384) and x.dtype == np.float32

    i, j = random.randrange(rows), random.randrange(columns)
    centre = [spare % step // 2 + patch // 2 + n * step for spare, n in ((spare_height, i), (spare_width, j))]
    red, green, blue = image.transpose(2, 0, 1).astype(float)
    channels = (red - green) / 2, (red + green - 2 * blue) / 4, (red + green + blue) / 3
    expected = [plain_features.upright_sift(channel, *centre, patch) for channel in channels]
    found = x[i * columns + j].reshape(3, 128)
    np.testing.assert_allclose(found / lengths(found), expected, atol=1e-3)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("patch", [16, 24])
def test_both_backends_describe_the_same_patches(colour, patch):
    native, opencv = (
        Sift(colour, "dense", backend=name, patch=patch).extract(TEXTURE) for name in ("native", "opencv")
    )
    assert lengths(native) == pytest.approx(1, abs=1e-5)
    assert lengths(native - opencv).max() < 0.03


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("root", [False, True])
def test_grey_images_have_zero_colour_channels(variant, root):
    x = Sift(colour=True, root=root, **variant).extract(TEXTURE[..., 0])
    assert len(x) and not x[:, :256].any()
    np.testing.assert_allclose(x[:, 256:], Sift(root=root, **variant).extract(TEXTURE[..., 0]), atol=0.01)


@pytest.mark.parametrize("backend", ["native", "opencv"])
def test_flat_patches_are_zero(backend):
    image = TEXTURE.copy()
    image[48:] = (201, 77, 13)
    x = Sift(True, "dense", backend=backend).extract(image).reshape(11, 15, 384)
    assert x[:5].any(axis=2).all() and not x[8:].any()


def test_faint_noise_stays_faint():
    image = np.random.default_rng(0).integers(127, 130, (64, 64, 3), np.uint8)
    assert 0 < lengths(Sift(True, "dense").extract(image)).max() < 0.2


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (70, 90), (1, 3000)])
def test_blank_images_have_no_features(variant, colour, shape):
    feature = Sift(colour, root=True, **variant)
    x = feature.extract(np.full((*shape, 3), (201, 77, 13), np.uint8))
    assert (x.shape, x.dtype) == ((0, feature.dimensions), np.float32)


def test_keypoints_are_opencvs():
    assert np.array_equal(pickle.loads(pickle.dumps(Sift())).extract(TEXTURE), opencv_sift(TEXTURE)[1])


def test_root_sift_gives_the_hellinger_kernel():
    plain, rooted = Sift().extract(TEXTURE), Sift(root=True).extract(TEXTURE)
    np.testing.assert_allclose(rooted, np.sqrt(plain / plain.sum(axis=1, keepdims=True)), atol=2e-3)


@pytest.mark.parametrize("distance", [1, 2, 3])
def test_edge_keypoints_lie_near_an_edge(distance):
    positions, descriptors = opencv_sift(TEXTURE)
    edges = np.argwhere(cv2.Canny(cv2.cvtColor(TEXTURE, cv2.COLOR_RGB2GRAY), 100, 200))[:, ::-1]
    near = np.linalg.norm(positions[:, None] - edges, axis=2).min(axis=1) <= distance
    assert 0 < near.sum() < len(near)
    assert np.array_equal(Sift(sampling="edges", edge_distance=distance).extract(TEXTURE), descriptors[near])


def test_an_image_may_have_keypoints_but_no_edges():
    soft = scene(0, 300, 300, detail=8) // 2
    assert len(Sift().extract(soft)) > 0 == len(Sift(sampling="edges").extract(soft))


@pytest.mark.parametrize(
    ("shape", "halvings", "done"),
    [
        ((200, 240), 1, 1),
        ((200, 240), 3, 3),
        ((64, 64), None, 0),
        ((224, 224), None, 1),
        ((592, 896), None, 2),
    ],
)
def test_pyramid_levels(shape, halvings, done):
    level = image = scene(0, *shape, detail=8)
    for _ in range(done):
        level = cv2.pyrDown(level)
    assert np.array_equal(Sift(sampling="pyramid", halvings=halvings).extract(image), opencv_sift(level)[1])


@pytest.mark.parametrize(
    ("shape", "working"),
    [((8, 8), (48, 48)), ((28, 56), (48, 96)), ((592, 896), (592, 896)), ((1500, 2000), (768, 1024))],
)
def test_working_size(shape, working):
    assert Sift().working_image(np.zeros(shape, np.uint8)).shape[:2] == working


def test_the_drawing_tells_kept_from_dropped():
    def orange(distance):
        drawing = draw_edge_keypoints(TEXTURE, Sift(sampling="edges", edge_distance=distance))
        assert drawing.shape == TEXTURE.shape
        return np.sum(drawing[..., 0].astype(int) - drawing[..., 2] > 150)

    assert 0 < orange(1) < orange(50)


@pytest.mark.parametrize(
    "setting",
    [
        {"sampling": "grid"},
        {"backend": "vlfeat"},
        {"patch": 2},
        {"step": 1.5},
        {"max_working_side": 20},
        {"halvings": -1},
        {"edge_distance": -1},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(PictierError, match=f"^{next(iter(setting))}="):
        Sift(**setting).check()


def test_positions_are_where_each_descriptor_was_taken():
    height, width = TEXTURE.shape[:2]
    (found,) = Sift().detect([TEXTURE])
    points = cv2.KeyPoint_convert(cv2.SIFT_create().detect(cv2.cvtColor(TEXTURE, cv2.COLOR_RGB2GRAY)))
    np.testing.assert_allclose(found.positions * (width, height) - 0.5, points, atol=1e-3)

    corner = np.full_like(TEXTURE, 128)
    corner[:24, -24:] = TEXTURE[:24, -24:]
    (dense,) = Sift(sampling="dense").detect([corner])
    x, y = (dense.positions[dense.descriptors.any(axis=1)] * (width, height)).T
    assert len(x) and x.min() > width - 24 - 16 and y.max() < 24 + 16
