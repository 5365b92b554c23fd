import io

import numpy as np
import pytest
from edits import ALTERING, EDITS, TWELVE, photograph, saved, scaled, screenshot
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scenes import page, scene
from sklearn.datasets import load_digits

from pictier.stages.arrays import component_labels
from pictier.stages.explore.copies import hamming_search, poses
from pictier.stages.explore.copies.candidate_pairs import by_pair, proposals, quick_proposals
from pictier.stages.explore.copies.change_detection import Change, change_between
from pictier.stages.explore.copies.copy_sets import SetFinder, in_words
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness, compare
from pictier.stages.explore.copies.signature import signature_of
from pictier.stages.extract import inspect_image, load_image


def compared(images, guesses):
    return {
        (a, b): compare(lambda _, a=a: images[a], lambda _, b=b: images[b], own)
        for (a, b), own in guesses.items()
    }


def every_comparison(pictures):
    images = list(map(np.asarray, pictures))
    return compared(
        images, by_pair(proposals(np.array(list(map(signature_of, images))), np.arange(len(images))))
    )


def alike_among(pictures):
    """The pairs of copies and variants."""
    return {pair: own for pair, own in every_comparison(pictures).items() if own.likeness >= Likeness.VARIANT}


def sets_among(pictures):
    """By the row to keep."""
    images = list(map(np.asarray, pictures))
    finder = SetFinder(
        every_comparison(images),
        lambda guesses: compared(images, {pair: [pose] for pair, pose in guesses.items()}),
        lambda row: (-images[row].size, row),
    )
    return dict(finder.sets())


def same_picture(a, b):
    return compared([a, b], {(0, 1): [np.eye(3)]})[0, 1].likeness == Likeness.COPY


def edited(pixels, size=None, quality=75):
    picture = Image.fromarray(pixels)
    picture.resize(size or picture.size).save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


def copies_among(images):
    """By the first step alone, as splits are."""
    found = compared(images, by_pair(quick_proposals(np.stack([inspect_image(image) for image in images]))))
    return component_labels(
        len(images), [pair for pair in found if found[pair].likeness == Likeness.COPY]
    ).tolist()


def sea(seed):
    return np.rint(np.random.default_rng(seed).normal((40, 60, 90), 1, (64, 64, 3))).astype(np.uint8)


def test_the_first_step_finds_resized_and_recompressed_pictures_alone():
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


@pytest.mark.parametrize("quality", [60, 75, 85])
def test_a_patch_of_colour_that_is_fainter_than_a_jpegs_noise_is_a_change(quality):
    random = np.random.default_rng(0)
    original = (np.asarray(photograph(0, (96, 64))) + random.normal(0, 15, (64, 96, 1))).clip(20, 225)
    original, patched = original.astype(np.uint8), original.copy()
    patched[18:26, 34:42] += (20, -12, 10)
    # The last is a copy that another decoder has rounded otherwise.
    sources = patched, original, original + random.integers(-1, 2, original.shape)
    jpegs = [np.asarray(saved(Image.fromarray(each.astype(np.uint8)), quality)) for each in sources]
    assert [bool(change_between(original, jpeg)) for jpeg in jpegs] == [True, False, False]
    assert change_between(jpegs[0], original)


@pytest.mark.parametrize("method", [Image.Resampling.LANCZOS, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("seed", range(3))
def test_a_faint_patch_is_a_change_in_a_jpeg_that_was_also_resized(seed, method):
    noise = np.random.default_rng(seed).normal(0, 15, (96, 128, 1))
    original = (np.asarray(photograph(seed, (128, 96))) + noise).clip(20, 225).astype(np.uint8)
    patched = original.copy()
    patched[30:40, 50:60] = patched[30:40, 50:60] + (20, -12, 10)
    jpegs = (saved(scaled(Image.fromarray(each), 0.75, method), 75) for each in (patched, original))
    assert [bool(change_between(original, np.asarray(jpeg))) for jpeg in jpegs] == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_scratch_is_a_change_in_a_webp_file(seed):
    noise = np.random.default_rng(seed).normal(0, 15, (96, 128, 1))
    original = (np.asarray(photograph(seed, (128, 96))) + noise).clip(20, 215).astype(np.uint8)
    scratched = original.copy()
    scratched[40, 50:64] += 24
    files = (saved(Image.fromarray(each), 75, "WEBP") for each in (scratched, original))
    assert [bool(change_between(original, np.asarray(file))) for file in files] == [True, False]


def test_a_jpeg_of_a_jpeg_is_a_copy():
    pictures = list(map(photograph, range(10)))
    changes = [change_between(np.asarray(own), np.asarray(saved(saved(own, 98), 50))) for own in pictures]
    assert changes.count(Change.NONE) >= 9


def test_a_subject_of_few_pixels_is_a_copy_only_if_it_hardly_differs():
    def product(seed):
        picture, subject = Image.new("RGB", (64, 48), "white"), photograph(0, (14, 10))
        picture.paste(Image.blend(subject, photograph(seed, (14, 10)), 0.5).convert("L"), (25, 19))
        return picture

    products = list(map(product, range(1, 9)))
    images = list(map(np.asarray, products))
    changes = [change_between(images[a], images[b]) for a in range(8) for b in range(a)]
    assert Change.UNCLEAR in changes and Change.NONE not in changes
    assert all(same_picture(np.asarray(own), np.asarray(saved(own, 95))) for own in products)


def test_thumbnails_of_different_shoes_are_not_copies(real_data):
    brands = ("irish_setter_boots", "nike_sandals", "quiksilver_sandals", "rider_sandals")
    paths = [path for brand in brands for path in sorted(real_data.glob(f"five_domains/shoes/{brand}/*.jpg"))]
    thumbnails = [np.asarray(saved(scaled(Image.open(path), 0.25), 75)) for path in paths]
    assert len(paths) > 50 and copies_among(thumbnails) == list(range(len(paths)))


@pytest.mark.parametrize("step", [1, -1])
def test_a_variant_is_proposed_though_lookalikes_are_nearer_to_its_original(step):
    def product(shade, mark="white"):
        pen = ImageDraw.Draw(picture := Image.new("RGB", (128, 128), "white"))
        pen.ellipse((40, 50, 90, 75), (shade,) * 3)
        pen.ellipse((5, 5, 15, 15), mark)
        return np.asarray(picture)

    images = [product(60, "black"), product(30), product(90), product(120), product(60)][::step]
    assert (0, 4) in by_pair(quick_proposals(np.stack([inspect_image(image) for image in images])))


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


def test_each_edit_is_found_and_named_and_the_original_is_kept():
    words = ["smaller", "saved again", "squashed", "brighter", "grey", "caption", "borders", "mirrored"]
    words += ["turned 270°", "tilted 8°", "cropped", "cropped", "watermark", "recoloured"]
    originals, random = list(map(photograph, range(len(EDITS)))), np.random.default_rng(0)
    copies = [saved(edit(original, random)) for edit, original in zip(EDITS.values(), originals, strict=True)]
    found = alike_among(originals + copies)
    assert list(found) == [(n, len(EDITS) + n) for n in range(len(EDITS))]
    for (a, b), name, word in zip(found, EDITS, words, strict=True):
        assert word in in_words(found[a, b], originals[a].size, copies[a].size)
        assert found[a, b].likeness == (Likeness.VARIANT if name in ALTERING else Likeness.COPY)
        assert found[a, b].flaws[0] <= found[a, b].flaws[1]


def test_all_the_copies_of_one_picture_are_one_set_around_the_original_wherever_it_comes():
    original, random = photograph(20), np.random.default_rng(1)
    copies = [saved(edit(original, random)) for edit in TWELVE.values()]
    plain = [copy for name, copy in zip(TWELVE, copies, strict=True) if name not in ALTERING]
    ((best, others),) = sets_among([*plain[3:], original, *plain[:3]]).items()
    assert len(others) == 9 and best in (1, 2, 6)  # a mirrored or turned one is as complete


def test_frames_from_a_tripod_are_variants_and_those_of_a_pan_are_similar():
    wide, thing = photograph(0, (320, 240)), photograph(1, (36, 44))
    frames = [wide.copy() for _ in range(3)]
    frames[1].paste(thing, (100, 100))
    frames[2].paste(thing, (170, 110))
    pans = [photograph(2, (320, 240)).crop((left, 10, left + 260, 230)) for left in (0, 30)]
    found = every_comparison(map(saved, frames + pans))
    assert {pair: own.likeness for pair, own in found.items() if own.likeness} == {
        **dict.fromkeys([(0, 1), (0, 2), (1, 2)], Likeness.VARIANT),
        (3, 4): Likeness.SIMILAR,
    }


def test_a_slanted_view_is_a_variant():
    picture = photograph(3, (320, 240))
    slanted = picture.transform((260, 220), Image.Transform.AFFINE, (1, 0.1, 10, 0, 1, 10), Image.BICUBIC)
    (found,) = every_comparison([picture, slanted]).values()
    assert (found.likeness, found.change) == (Likeness.VARIANT, "another viewpoint")


def test_products_that_share_only_an_outline_are_no_variants(real_data):
    brands = ("cobian_sandals", "grazie_sandals", "mephisto_slipons", "sebago_boat_shoes", "teva_sandals")
    paths = [path for brand in brands for path in sorted(real_data.glob(f"five_domains/shoes/{brand}/*.jpg"))]
    found = alike_among(Image.open(path).convert("RGB") for path in paths)
    assert len(paths) > 50 and sum(paths[a].parent != paths[b].parent for a, b in found) <= 1


def test_screenshots_pages_and_gradients_are_copies_only_of_themselves():
    ramps = [
        np.linspace(start, (200, 220, 90), 200).astype(np.uint8)[None].repeat(150, 0)
        for start in (0, (90, 0, 0))
    ]
    others = [*map(screenshot, range(6, 14)), *map(page, range(2)), *ramps]
    copies = [
        saved(screenshot(7).resize((480, 300))),
        screenshot(12).crop((0, 0, 560, 380)),
        ramps[0][:, ::-1].copy(),
    ]
    found = sets_among(others + copies)
    assert {best: list(own) for best, own in found.items()} == {1: [12], 6: [13], 10: [14]}


def test_a_smooth_picture_needs_no_keypoints():
    smooth = scene(3, 150, 200, detail=3)
    brighter = saved(Image.fromarray(smooth // 2 + 100).transpose(Image.Transpose.ROTATE_90))
    signatures = np.array(
        [signature_of(np.asarray(image)) for image in (smooth, scene(4, 150, 200, 3), brighter)]
    )
    signatures["count"] = 0
    found = compared([smooth, None, np.asarray(brighter)], by_pair(proposals(signatures, np.arange(3))))
    assert {pair: own.likeness for pair, own in found.items()} == {(0, 2): Likeness.VARIANT}


def test_a_collage_does_not_chain_its_parts_and_an_enlargement_is_not_kept():
    collage, small = Image.new("RGB", (512, 192)), photograph(2)
    for place in range(2):
        collage.paste(photograph(place), (256 * place, 0))
    found = sets_among([photograph(0), photograph(1), collage, saved(small.resize((640, 480))), small])
    assert list(found[4]) == [3]
    assert not any({0, 1} <= {best, *others} for best, others in found.items())


@pytest.mark.parametrize("table_size", [7, 2**17])
def test_votes_find_the_planted_codes_however_the_tables_are_cut(table_size, monkeypatch):
    monkeypatch.setattr(hamming_search, "_IMAGES_A_TABLE", table_size)
    random = np.random.default_rng(0)
    codes = random.integers(2**64, size=(30, 128, 2), dtype=np.uint64)
    flips = np.packbits(random.random((2, 20, 128)) < 0.08, axis=2).view(np.uint64)
    codes[21, :20] = codes[3, 50:70] ^ flips[0]
    codes[29, :20] = codes[28, :20] ^ flips[1] ^ np.array([0, 2**64 - 1], np.uint64)
    counts = np.full(30, 128)
    assert hamming_search.voted_pairs(codes, counts, np.arange(30)).tolist() == [[3, 21, 0], [28, 29, 1]]
    assert hamming_search.voted_pairs(codes, counts, np.array([29])).tolist() == [[28, 29, 1]]


@given(st.integers(0, 7), st.integers(0, 4), st.integers(0, 6))
def test_the_pose_of_a_turn_takes_each_pixel_where_the_turn_does(turn, row, column):
    image = np.arange(35).reshape(5, 7)
    result = poses.turned(image, turn)
    to_result = poses.to_pixels(result) @ poses.pose_of_turn(turn) @ np.linalg.inv(poses.to_pixels(image))
    x, y, _ = np.rint(to_result @ [column, row, 1]).astype(int)
    assert result[y, x] == image[row, column]


def test_edited_real_photos(real_data):
    paths, random = sorted((real_data / "background").glob("*.jpg"))[::11][:36], np.random.default_rng(0)
    originals = [Image.open(path).convert("RGB") for path in paths]
    copies = [saved(edit(own, random)) for own, edit in zip(originals, [*TWELVE.values()] * 3, strict=True)]
    found = alike_among(originals + copies)
    assert len(found) >= 34 and all(b == a + 36 for a, b in found)


def test_a_long_drifting_series_is_cut_into_sets_with_few_comparisons():
    def verdict(a, b):
        return Comparison(Likeness.COPY if abs(a - b) <= 3 else Likeness.SIMILAR, np.eye(3))

    asked = []
    finder = SetFinder(
        {(row, row + 1): verdict(0, 1) for row in range(399)},
        lambda guesses: asked.extend(guesses) or {pair: verdict(*pair) for pair in guesses},
        lambda row: row,
    )
    assert [(best, list(others)) for best, others in finder.sets()] == [
        (n, [n + 1, n + 2, n + 3]) for n in range(0, 400, 4)
    ]
    assert len(asked) < 400
