import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import page, scene
from sklearn.datasets import load_digits

from pictier.stages.connectivity import linked_groups
from pictier.stages.explore.copies import copy_candidates, same_picture
from pictier.stages.extract import inspect_image, load_image


def edited(pixels, size=None, quality=75):
    picture = Image.fromarray(pixels)
    picture.resize(size or picture.size).save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


def copies_among(images):
    pairs = copy_candidates(np.stack([inspect_image(image) for image in images]))
    return linked_groups(
        len(images), [(a, b) for a, b in pairs if same_picture(images[a], images[b])]
    ).tolist()


def sea(seed):
    return np.rint(np.random.default_rng(seed).normal((40, 60, 90), 1, (64, 64, 3))).astype(np.uint8)


def test_resized_and_recompressed_pictures_are_copies_and_edited_ones_are_not():
    original = scene(0, 403, 601, detail=12)
    marked = Image.fromarray(original)
    ImageDraw.Draw(marked).rectangle((300, 200, 320, 215), "black")
    copies = [edited(original, quality=30), edited(original, (64, 43)), edited(original, (224, 224))]
    others = [np.array(marked), original[:, ::-1], np.ascontiguousarray(original[..., ::-1]), scene(1)]
    assert copies_among([original, *copies, *others]) == [0, 0, 0, 0, 1, 2, 3, 4]


def test_pages_and_wallpapers_that_differ_in_their_letters_are_not_copies():
    def wallpaper(letter):
        picture = Image.new("RGB", (1920, 1080))
        ImageDraw.Draw(picture).text((1400, 500), letter, "white", font_size=30)
        return np.array(picture)

    images = [*map(page, range(4)), *map(wallpaper, "CGO"), edited(page(2), (400, 500))]
    assert not any(same_picture(images[a], images[b]) for a in range(7) for b in range(a))
    assert copies_among(images) == [0, 1, 2, 3, 4, 5, 6, 2]


def test_low_contrast_and_flat_images_are_copies_only_of_their_own_pixels():
    flat = [np.full((40, 40, 3), value, np.uint8) for value in (200, 201)]
    images = [*map(sea, range(20)), *flat]
    assert copies_among(images + images) == [*range(22)] * 2


def test_skies_with_other_stars_are_not_copies_but_a_faint_photo_saved_again_is():
    def sky(seed):
        pixels = scene(0, 2000, 2000, detail=2) // 2
        for y, x in np.random.default_rng(seed).integers(1990, size=(300, 2)):
            pixels[y : y + 2, x : x + 2] = 255
        return pixels

    assert not same_picture(sky(0), sky(1))
    assert same_picture(sky(0), edited(sky(0)))
    faint = 100 + scene(0, 200, 300, detail=40) // 20
    assert same_picture(faint, edited(faint))


def test_two_crowds_of_copies_are_one_set():
    original = scene(0, 200, 300)
    images = [original] * 10 + [edited(original, (90, 60))] * 10
    order = np.random.default_rng(0).permutation(20)
    assert copies_among([images[row] for row in order]) == [0] * 20


def test_no_digit_is_a_copy_of_another():
    digits = [load_image(image) for image in np.rint(load_digits().images * 255 / 16).astype(np.uint8)]
    assert copies_among(digits) == list(range(1797))


@pytest.mark.parametrize("longer_side", [256, 64])
def test_real_photos_and_their_copies(real_data, longer_side):
    paths = (
        sorted((real_data / "five_domains").rglob("*.jpg"))[::40]
        + sorted(real_data.glob("leaves/*.jpg"))[:40]
    )
    photos = [load_image(path) for path in paths]
    sizes = [tuple(side * longer_side // max(photo.shape) for side in photo.shape[1::-1]) for photo in photos]
    found = copies_among(photos + [edited(photo, size) for photo, size in zip(photos, sizes, strict=True)])
    assert found[: len(photos)] == list(range(len(photos)))
    assert np.mean(np.array(found[len(photos) :]) == np.arange(len(photos))) >= 0.98
