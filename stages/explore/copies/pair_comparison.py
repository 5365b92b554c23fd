"""Whether two images are copies, variants, similar or unrelated, by their pixels.

Lenient tests decide whether they show the same scene. Such a pair is a variant, unless a strict test finds
that nothing differs but the framing, the size and the compression.
"""

from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Image, Load
from pictier.stages.explore.copies import overlays, poses
from pictier.stages.explore.copies.alignment import AlignedPair, overlaid, refined, sharply_overlaid
from pictier.stages.explore.copies.change_detection import Change, change_between, change_within
from pictier.stages.explore.copies.overlays import SOUND, Flaw
from pictier.stages.explore.copies.photometric import (
    PhotometricMatch,
    agree_as_a_whole,
    correlation,
    details_of,
    matched,
)
from pictier.stages.explore.copies.quick_comparison import COMPARED_SIDE, is_mostly_unedited, is_unedited
from pictier.stages.explore.copies.signature import FEWEST_EDITED_PIXELS, resized
from pictier.stages.extract.image_stats import YCBCR

# The limits were chosen on planted edits of the tuning photos (see docs/results/cleaning.md).
GLANCED_SIDE = 128  # files are decoded at this side first, and in full only if they may be copies
_ROUGH_SIDE, _ALIGNED_SIDE = 64, 320  # of the two rounds of alignment
_OVERLAID_SIDE = 1024  # at which edits are looked for
# As shares of a side: poses this near give one result, and those nearer than the second are not both tried.
_SAME_POSE, _TRIED_POSE = 0.03, 0.005
_THUMBNAIL_LEVELS = 8  # the mean difference of two thumbnails, up to which the images may be unedited
_LEAST_CORRELATION = 0.45  # of the aligned details; with less, the alignment has failed
_LEAST_OVERLAP = 0.2  # of the second image
_SIMILAR_CORRELATION, _SIMILAR_SHARE = (
    0.6,
    0.5,
)  # of similar images' details, and of their texture that agrees
_UNCOVERED_CORRELATION = 0.9  # below it, an overlay may have pulled the alignment off
_LEAST_UNCOVERED, _LEAST_TEXTURE_SHOWN = 0.45, 0.2  # of the overlap and of its texture, that overlays leave
_MEAN_EXCESS, _MARKED_MEAN_EXCESS = 0.2, 0.12  # the most beside overlays, without and with a watermark
_GREY_LEVELS, _GREY_RATIO = 1.5, 3  # an image with less colour, and a third of the other's, was made grey
_SHADE_LEVELS = 4  # a larger mean change of brightness or colour is an edit
_LEAST_TILT_DEGREES, _MOST_CENTRE_SHIFT = 2, 0.006  # of an image that was turned about its centre
_ENLARGED_AREA, _SMALLEST_ENLARGED = 1.7, 32  # the least ratio of pixels, and side, that show an enlargement
# An enlargement has under this share of the usual energy in the first band, given that in the second. Both
# are frequencies, where 1 is the highest that the smaller image holds.
_ENLARGED_DETAIL, _ENLARGED_BANDS = 0.3, ((1.1, 1.3), (0.5, 0.7))
# Two images with one framing show one scene if their details correlate this well, whatever their colours,
# or if this share of their texture agrees. Chosen on the tuning photos.
_VARIANT_CORRELATION, _VARIANT_SHARE = 0.85, 0.8
# Corners farther apart than this share of a side make another framing, which needs this correlation.
# With less, alignment fits one product's outline to another's. Chosen on the tuning photos' shoes.
_SAME_FRAMING, _REFRAMED_CORRELATION = 0.02, 0.95
_MOST_SKEW = 0.035  # about 2°; resizing and turning keep right angles, but another viewpoint does not
# No pixel tells these from an object that has appeared, or from a product in another colour.
_ADDITIONS = Flaw.CAPTION | Flaw.WATERMARK | Flaw.GREY

# Products on one plain background all look alike, so there the subject alone must agree.
_BACKGROUND_LEVELS, _BACKGROUND_SHARE = 4, 0.3  # this share of both images is this near one colour
_SMALLEST_SUBJECT = 20  # pixels
_FAINT_LEVELS = 8  # a subject with fainter details has none that could disagree
_PALE_LEVELS, _COLOURED_LEVELS = 2, 8  # hues are compared if both have the first colour, and one the second
_RELIT_GAIN = 1.5  # the ratio of brightness from which two subjects count as lit differently
# The least correlations: of hues; and of the details of like subjects, of the same, and of the same relit.
_SAME_HUES, _ALIKE, _SAME, _SAME_RELIT = 0.5, 0.85, 0.92, 0.97


class Likeness(IntEnum):
    NONE = 0
    SIMILAR = 1  # another view of the scene, or another page of the layout
    VARIANT = 2  # the same scene, with something that differs
    COPY = 3  # either adds nothing to the other but pixels


class Comparison(NamedTuple):
    likeness: Likeness
    pose: Array  # from the first image to the second
    flaws: tuple[Flaw, Flaw] = (SOUND, SOUND)
    brighter: int = 0  # 1 if the second is, and -1 if it is darker
    recoloured: bool = False
    change: Change = Change.NONE  # what makes it a variant

    def reversed(self) -> "Comparison":
        return self._replace(pose=np.linalg.inv(self.pose), flaws=self.flaws[::-1], brighter=-self.brighter)


def compare(load_a: Load, load_b: Load, guesses: Iterable[Array]) -> Comparison:
    """The best that comes of these rough poses."""
    load_a, load_b = cache(load_a), cache(load_b)
    best, tried = Comparison(Likeness.NONE, np.eye(3)), list[Array]()
    for pose in guesses:
        is_settled = best.likeness == Likeness.COPY or (
            best.likeness == Likeness.VARIANT and poses.apart(pose, best.pose) <= _SAME_POSE
        )
        if not is_settled and all(poses.apart(pose, other) > _TRIED_POSE for other in tried):
            tried.append(pose)
            # The second is to be the one that shows less.
            if poses.area_of(pose) >= 1:
                found = _compare(load_a, load_b, pose)
            else:
                found = _compare(load_b, load_a, np.linalg.inv(pose)).reversed()
            best = found if found.likeness > best.likeness else best
    return best


def _compare(load_a: Load, load_b: Load, pose: Array) -> Comparison:
    a, b = load_a(GLANCED_SIDE), load_b(GLANCED_SIDE)
    is_small = min(a.size, b.size) < 3 * FEWEST_EDITED_PIXELS
    turn = poses.turn_near(pose, _SAME_POSE)
    if turn is not None and (is_small or _look_alike(poses.turned(a, turn), b)):
        whole = np.ascontiguousarray(poses.turned(_fully(load_a), turn)), _fully(load_b)
        if is_unedited(*whole):
            found = Comparison(Likeness.COPY, poses.pose_of_turn(turn), _enlargement(*whole))
            return _with_change(found, change_between(*whole))
        if is_small and is_mostly_unedited(*whole):
            return Comparison(Likeness.VARIANT, poses.pose_of_turn(turn), change=Change.DETAIL)
    if is_small or not poses.overlaps(pose):
        return Comparison(Likeness.NONE, pose)
    for side in (_ROUGH_SIDE, _ALIGNED_SIDE):
        fit, pose = refined(a, b, pose, side)
        if fit < _LEAST_CORRELATION or not poses.overlaps(pose):
            if turn is None:
                return Comparison(Likeness.NONE, pose)
            pose = poses.pose_of_turn(turn)  # a smooth picture has no detail to align by
            break
    a, b = _fully(load_a), _fully(load_b)
    found = _compare_edited(a, b, pose, fit)
    if found.likeness >= Likeness.VARIANT or turn is None:
        return found
    # What differs, such as a bar's edge, may have pulled the alignment off.
    if is_mostly_unedited(np.ascontiguousarray(poses.turned(a, turn)), b):
        return Comparison(Likeness.VARIANT, poses.pose_of_turn(turn), change=Change.DETAIL)
    if _SIMILAR_CORRELATION <= fit < _UNCOVERED_CORRELATION:
        again = _compare_edited(a, b, poses.pose_of_turn(turn), fit)
        return again if again.likeness >= Likeness.VARIANT else found
    return found


def _with_change(copy: Comparison, change: Change) -> Comparison:
    return copy._replace(likeness=Likeness.VARIANT, change=change) if change else copy


def _fully(load: Load) -> Image:
    glanced = load(GLANCED_SIDE)
    return glanced if min(glanced.shape[:2]) < 2 * GLANCED_SIDE else load(COMPARED_SIDE)


def _look_alike(a: Image, b: Image) -> bool:
    first, second = (resized(np.ascontiguousarray(image), 16, 16).astype(np.int16) for image in (a, b))
    return bool(np.abs(first - second).mean() <= _THUMBNAIL_LEVELS)


def _compare_edited(a: Image, b: Image, pose: Array, fit: float) -> Comparison:
    pair = overlaid(a, b, pose, _OVERLAID_SIDE)
    if pair.inside.mean() < _LEAST_OVERLAP:
        return Comparison(Likeness.NONE, pose)
    tones = matched(pair)
    a_flaw, b_lack, a_has_more = overlays.beyond(a, np.linalg.inv(pose))
    b_flaw, a_lack, b_has_more = overlays.beyond(b, pose)
    flaws = [a_flaw | a_lack, b_flaw | b_lack]
    has_panned = a_has_more and b_has_more and not _is_turned_on_the_spot(a, b, pose)
    bare = None if has_panned else _without_overlays(pair, tones, pose, flaws, a)
    if bare is not None and agree_as_a_whole(pair, tones, bare) and _is_same_subject(pair, tones, bare):
        found = _with_colours(pair.a[bare], pair.b[bare], pose, flaws)
        if (flaws[0] | flaws[1]) & _ADDITIONS or found.brighter or found.recoloured:
            return found._replace(likeness=Likeness.VARIANT)
        return _with_change(found, _change_at(a, b, pose))
    agreeing = (tones.excess[tones.textured] <= 1).sum() / (tones.textured.sum() or 1)
    if fit < _SIMILAR_CORRELATION or not _is_like_subject(pair, tones):
        return Comparison(Likeness.NONE, pose)
    if poses.turn_near(pose, _SAME_FRAMING) is None:
        is_variant = fit >= _REFRAMED_CORRELATION
    else:
        is_variant = fit >= _VARIANT_CORRELATION or agreeing >= _VARIANT_SHARE
    if is_variant and not has_panned:
        return Comparison(Likeness.VARIANT, pose, (a_flaw | a_lack, b_flaw | b_lack), change=Change.DETAIL)
    return Comparison(Likeness.SIMILAR if agreeing >= _SIMILAR_SHARE else Likeness.NONE, pose)


def _change_at(a: Image, b: Image, pose: Array) -> Change:
    """Whole images are compared up to their edges."""
    if poses.skew_of(poses.in_pixels(pose, a.shape[1::-1], b.shape[1::-1])) > _MOST_SKEW:  # type: ignore[arg-type]
        return Change.VIEW
    if (turn := poses.turn_near(pose, 1 / min(*a.shape[:2], *b.shape[:2]))) is not None:
        return change_between(np.ascontiguousarray(poses.turned(a, turn)), b)
    return change_within(*sharply_overlaid(a, b, pose))


def _is_turned_on_the_spot(a: Image, b: Image, pose: Array) -> bool:
    """Such an edit may fill the corners with anything."""
    degrees = poses.degrees_of(poses.in_pixels(pose, a.shape[1::-1], b.shape[1::-1]))  # type: ignore[arg-type]
    is_tilted = _LEAST_TILT_DEGREES < degrees % 90 < 90 - _LEAST_TILT_DEGREES
    return is_tilted and np.abs(pose @ [0.5, 0.5, 1] - [0.5, 0.5, 1]).max() < _MOST_CENTRE_SHIFT


def _without_overlays(
    pair: AlignedPair, tones: PhotometricMatch, pose: Array, flaws: list[Flaw], a: Image
) -> Array | None:
    """Where neither has one, if overlays account for every change. They are added to the `flaws`."""
    bare, changed = pair.inside.copy(), tones.excess > 1
    if np.count_nonzero(changed) > (1 - _LEAST_UNCOVERED) * np.count_nonzero(bare):
        return None
    drawn = bool(changed.any()) and overlays.is_drawn(a)
    # Those that account for most come first, so that a plain sky is not taken for one more.
    found = sorted(overlays.bars(pair, pose, changed, drawn), key=lambda bar: -changed[bar[2]].sum())
    for which, flaw, covered in found:
        if (changed & bare & covered).any():
            flaws[which] |= flaw
            bare &= ~covered
    if not drawn and (changed & bare).any() and (band := overlays.band(tones, bare)):
        flaws[band[0]] |= Flaw.CAPTION
        bare &= ~band[1]
    if (changed & bare).any():
        if drawn or not (mark := overlays.marks(pair, tones, changed & bare, bare)):
            return None
        flaws[mark[0]] |= Flaw.WATERMARK
        bare &= ~mark[1]
    enough = np.count_nonzero(bare) >= _LEAST_UNCOVERED * np.count_nonzero(pair.inside)
    shown = np.count_nonzero(tones.textured & bare) >= _LEAST_TEXTURE_SHOWN * np.count_nonzero(tones.textured)
    if not (enough and shown):
        return None
    # Two shots of a still scene differ a little everywhere, and a mark may be what has moved in it.
    most = _MARKED_MEAN_EXCESS if Flaw.WATERMARK in flaws[0] | flaws[1] else _MEAN_EXCESS
    return bare if tones.excess[bare].mean() <= most else None


def _with_colours(a: Array, b: Array, pose: Array, flaws: list[Flaw]) -> Comparison:
    first, second = a @ YCBCR.T, b @ YCBCR.T
    shift = (second - first)[:, 0].mean()
    brighter = int(np.sign(shift)) if abs(shift) > _SHADE_LEVELS else 0
    # Less light weakens the colours too, so they are also compared at the darker image's brightness.
    lights = [each[:, 0].mean() + 1 if brighter else 1 for each in (first, second)]
    dimmed = [each[:, 1:] * min(lights) / light for each, light in zip((first, second), lights, strict=True)]
    chroma = [np.abs(each[:, 1:]).mean() for each in (first, second)]
    for this, other in ((0, 1), (1, 0)):
        expected = np.abs(dimmed[other]).mean()
        is_too_dark_to_tell = lights[this] < lights[other] and expected < _GREY_LEVELS
        if chroma[this] < min(_GREY_LEVELS, expected / _GREY_RATIO) and not is_too_dark_to_tell:
            flaws[this] |= Flaw.GREY
    colour_change = min(np.abs(second - first)[:, 1:].mean(), np.abs(dimmed[1] - dimmed[0]).mean())
    is_recoloured = colour_change > _SHADE_LEVELS or (
        not brighter and np.abs(second - first)[:, 0].mean() > _SHADE_LEVELS
    )
    return Comparison(Likeness.COPY, pose, (flaws[0], flaws[1]), brighter, bool(is_recoloured))


def _enlargement(a: Image, b: Image) -> tuple[Flaw, Flaw]:
    """The larger was made from the smaller if it has next to no detail that the smaller lacks."""
    import cv2

    if a.size < b.size:
        return _enlargement(b, a)[::-1]
    if a.size < _ENLARGED_AREA * b.size or min(b.shape[:2]) < _SMALLEST_ENLARGED:
        return SOUND, SOUND
    grey = cv2.cvtColor(
        resized(a, *np.minimum(a.shape[1::-1], 2 * np.array(b.shape[1::-1]))), cv2.COLOR_RGB2GRAY
    )
    grey = grey[: len(grey) // 2 * 2, : grey.shape[1] // 2 * 2].astype(np.float32)
    down, across = np.ogrid[: len(grey), : grey.shape[1]]
    frequencies, energy = np.maximum(down / b.shape[0], across / b.shape[1]), cv2.dct(grey) ** 2
    above, below = (
        np.sqrt(energy[(frequencies >= low) & (frequencies < high)].mean()) for low, high in _ENLARGED_BANDS
    )
    return Flaw.ENLARGED if above < _ENLARGED_DETAIL * below / 2 else SOUND, SOUND


def _is_same_subject(pair: AlignedPair, tones: PhotometricMatch, where: Array) -> bool:
    """In its details and its hues."""
    if (subject := _subject(pair, where)) is None:
        return True
    a, b = (image[subject] @ YCBCR.T for image in (pair.a, pair.b))
    paler, stronger = sorted(np.percentile(np.abs(each[:, 1:]).max(axis=1), 99) for each in (a, b))
    if paler > _PALE_LEVELS and stronger > _COLOURED_LEVELS and correlation(a[:, 1:], b[:, 1:]) < _SAME_HUES:
        return False
    darker, lighter = sorted(each[:, 0].mean() + 10 for each in (a, b))
    return _agrees(tones, subject, _SAME if lighter < _RELIT_GAIN * darker else _SAME_RELIT)


def _is_like_subject(pair: AlignedPair, tones: PhotometricMatch) -> bool:
    subject = _subject(pair, pair.inside)
    return subject is None or _agrees(tones, subject, _ALIKE)


def _subject(pair: AlignedPair, where: Array) -> Array | None:
    """Without its outline. None if they share no plain background."""
    import cv2

    background = overlays.commonest_colour(overlays.pixels_in(pair.a, where))
    if any(
        overlays.near(image, background, _BACKGROUND_LEVELS)[where].mean() < _BACKGROUND_SHARE
        for image in (pair.a, pair.b)
    ):
        return None
    subject = where & ~overlays.near(pair.a, background) & ~overlays.near(pair.b, background)
    subject = cv2.erode(subject.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return subject if np.count_nonzero(subject) >= _SMALLEST_SUBJECT else None


def _agrees(tones: PhotometricMatch, subject: Array, least: float) -> bool:
    details = details_of(tones, subject, 5)
    return bool(details[0].std() <= _FAINT_LEVELS or correlation(*details) >= least)
