import json
import pickle
import subprocess
import sys
from importlib.resources import files

import cv2
import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from omegaconf import OmegaConf
from scipy.spatial.distance import cdist

from pictier.stages.codebook import Encoding, LocalDescriptor, Vocabulary
from pictier.stages.errors import PictierError, SettingTooLarge
from pictier.stages.estimator import Estimator
from pictier.stages.extract import Sift
from pictier.stages.protocols import Keypoints

BLANK = np.full((40, 40, 3), 90, np.uint8)
DOT = np.full((1, 1, 3), 200, np.uint8)
LOCAL_CONFIGS = sorted(
    {path.name.removesuffix(".yaml") for path in files("pictier.conf").joinpath("descriptor").iterdir()}
    - {"base", "gist", "dinov2", "precomputed", "pretrained", "siglip"}
)


def blobs(seed, side=96):
    random, image = np.random.default_rng(seed), np.full((side, side, 3), 128, np.uint8)
    for x, y in random.integers(side, size=(60, 2)).tolist():
        cv2.circle(
            image, (x, y), int(random.integers(2, side // 8)), random.integers(256, size=3).tolist(), -1
        )
    return image


def configured(name, *overrides):
    with initialize_config_module("pictier.conf", version_base=None):
        node = compose("config", [f"descriptor@category={name}", *overrides]).category
        settings = OmegaConf.to_container(node, resolve=True)
    assert settings.pop("name") == name
    assert settings.keys() - {"_target_"} == LocalDescriptor().get_params().keys() - {"seed"}
    return instantiate(settings, _convert_="all")


@pytest.fixture(scope="module")
def images():
    return [blobs(seed) for seed in range(6)]


@pytest.mark.parametrize("codebook", ["kmeans", "hartigan", "tree", "mixture"])
@pytest.mark.parametrize(("encoder", "size"), [("bow", 12), ("vlad", 96), ("fisher", 192)])
def test_any_encoder_goes_with_any_codebook_and_can_be_stored(images, codebook, encoder, size):
    settings = {"sampling": "dense", "local_pca": 8, "words": 12, "codebook": codebook, "encoder": encoder}
    fitted = LocalDescriptor(**settings).fit(images[:4])
    x = fitted.transform(images)
    assert (x.shape, x.dtype, fitted.dimensions) == ((6, size), np.float32, size)
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1, rtol=1e-5)
    restored = LocalDescriptor(**settings).set_state(fitted.get_state())
    np.testing.assert_array_equal(x, [restored.transform([image])[0] for image in images])


def test_bag_equals_plain_pca_and_nearest_words(images):
    bag = LocalDescriptor("colour_sift", "dense", local_pca=16, words=30, normalise=False).fit(images)
    local, state = Sift(colour=True, sampling="dense", patch=24).extract(images[0]), bag.get_state()
    words = cdist(
        (local - state["codebook.mean_"]) @ state["codebook.components_"], state["codebook.centres_"]
    ).argmin(axis=1)
    counts = np.bincount(words, minlength=30)
    np.testing.assert_array_equal(bag.transform(images[:1])[0], counts)
    normalised = bag.set_params(normalise=True).transform(images[:1])[0]
    np.testing.assert_allclose(normalised, np.sqrt(counts / counts.sum()), rtol=1e-6)


def test_counts_are_normalised_last_unless_pca_follows(images):
    for pca in (None, 4):
        bow = LocalDescriptor(words=8, pca=pca).fit(images)
        x = bow.encoding(bow.learned_["codebook"]).transform(images)
        assert bow.summable == np.array_equal(x, x.round()) == (pca is None)
        assert np.array_equal(bow.finish(x), x) != bow.summable


def test_edge_vlad_joins_its_halves_from_vlads_vocabulary(images):
    whole, u1, u2, plain = (
        LocalDescriptor(sampling=sampling, encoder="vlad", words=4, halvings=1)
        for sampling in (["edges", "pyramid"], "edges", "pyramid", "keypoints")
    )
    assert len({json.dumps(each.vocabulary().identity()) for each in (whole, u1, u2, plain)}) == 1
    assert (
        len({json.dumps(each.encoding(each.vocabulary()).identity()) for each in (whole, u1, u2, plain)}) == 4
    )
    halves = np.hstack([half.fit(images).transform(images) for half in (u1, u2)])
    np.testing.assert_allclose(whole.fit(images).transform(images), halves / np.sqrt(2), atol=1e-6)


def test_settings_with_no_bearing_stay_out_of_the_keys():
    plain = LocalDescriptor()
    other = LocalDescriptor(
        patch=32, branching=3, halvings=1, local_whiten=True, signed_root=True, whiten=True
    )
    assert plain.vocabulary().identity() == other.vocabulary().identity()
    assert plain.encoding(plain.vocabulary()).identity() == other.encoding(other.vocabulary()).identity()


class Pixels(Estimator):
    """A local feature that is not SIFT: the colours of a sparse grid of pixels."""

    dimensions, uses_all_cores = 3, False

    def extract(self, image):
        return image[::16, ::16].reshape(-1, 3).astype(np.float32)

    def identity(self):
        return {}

    def detect(self, images):
        return [Keypoints(None, self.extract(image)) for image in images]


def test_any_local_feature_can_be_encoded(images):
    vocabulary = Vocabulary([Pixels()], words=5)
    centres = vocabulary.fit(vocabulary.sample(images, len(images))).codebook_.centres_
    counts = [
        np.bincount(cdist(Pixels().extract(image), centres).argmin(axis=1), minlength=5) for image in images
    ]
    np.testing.assert_array_equal(Encoding(vocabulary, [Pixels()]).transform(images), counts)
    assert vocabulary.identity()["feature_0.algorithm"] == "Pixels"


def test_the_sample_is_bounded_but_takes_all_of_a_small_set(images):
    vocabulary = LocalDescriptor(sampling="dense", sample_size=300).vocabulary()
    everything, share = vocabulary.sample(images[:1], 2), vocabulary.sample(images[:1], 30)
    np.testing.assert_array_equal(everything, Sift(sampling="dense", patch=24).extract(images[0]))
    assert len(share) == 10
    assert not cdist(share, everything).min(axis=1).any()
    np.testing.assert_array_equal(share, vocabulary.sample([images[0].copy()], 30))


@pytest.mark.parametrize("setting", ["words", "local_pca", "pca"])
@pytest.mark.parametrize("encoder", ["bow", "vlad", "fisher"])
def test_the_largest_value_is_named_and_works(images, setting, encoder):
    descriptor = LocalDescriptor(encoder=encoder, words=2).set_params(**{setting: 10**6})
    with pytest.raises(SettingTooLarge) as error:
        descriptor.fit(images[:2])
    assert error.value.setting == setting
    with pytest.raises(SettingTooLarge):
        descriptor.set_params(**{setting: error.value.largest + 1}).fit(images[:2])
    x = descriptor.set_params(**{setting: error.value.largest}).fit(images[:2]).transform(images)
    assert x.shape[1] == descriptor.dimensions
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("name", ["bag", "bow", "vlad", "fisher", "edge_vlad"])
def test_defaults_fitted_on_two_images_find_resized_copies(images, name):
    descriptor = configured(name, "category.words=16").fit([blobs(8, 300), blobs(9, 300)])
    photos = [blobs(seed, 600) for seed in range(4)]
    copies = [cv2.resize(photo, (350, 350), interpolation=cv2.INTER_AREA) for photo in photos]
    x = descriptor.transform([*photos, *copies, BLANK, DOT])
    assert cdist(x[4:8], x[:4]).argmin(axis=1).tolist() == [0, 1, 2, 3]
    assert x.any(axis=1).tolist() == [True] * 8 + [False] * 2


@pytest.mark.parametrize("sampling", ["keypoints", "dense"])
def test_blank_training_images_are_refused_with_a_way_out(sampling):
    with pytest.raises(PictierError, match=r"No image gave a local feature.*gist"):
        LocalDescriptor(sampling=sampling).fit([BLANK, DOT])


@pytest.mark.parametrize(
    "bad",
    [
        {"feature": "surf"},
        {"sampling": "corners"},
        {"sampling": []},
        {"sampling": None},
        {"codebook": "forest"},
        {"encoder": "vald"},
        {"words": 0},
        {"words": 2.5},
        {"pca": -1},
        {"branching": 1},
        {"step": 0},
        {"whiten": "flase"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(PictierError, match=next(iter(bad))):
        LocalDescriptor(**{"sampling": "dense"} | bad).check()


@pytest.mark.parametrize("name", LOCAL_CONFIGS)
def test_every_config_lists_all_settings_and_is_short(name):
    descriptor = configured(name, *["category.feature=sift"] * (name == "patch_vlad"))  # with no download
    descriptor.check()
    assert descriptor.dimensions <= (960 if descriptor.encoder == "bow" else 512)


def test_an_encoding_can_be_sent_to_a_worker(images):
    descriptor = LocalDescriptor(encoder="fisher", words=3, pca=8).fit(images)
    encoding = descriptor.encoding(descriptor.learned_["codebook"])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(encoding)).transform(images), encoding.transform(images)
    )


@pytest.mark.slow
def test_importing_needs_no_heavy_library():
    code = (
        "import sys, pictier.stages.semantic_map; print(*{'sklearn', 'pandas', 'faiss'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
