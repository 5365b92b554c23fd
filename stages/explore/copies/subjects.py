"""Products on one plain background all look alike, so there the subject alone must agree."""

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.explore.copies.aligning import Overlaid
from pictier.stages.explore.copies.overlays import commonest_colour, near
from pictier.stages.explore.copies.tones import Matched, correlation, details_of
from pictier.stages.extract.image_stats import YCBCR

_PLAIN_SHARE, _FEWEST_PIXELS, _FAINT_LEVELS = 0.3, 20, 8
_GREY_LEVELS, _COLOURED_LEVELS, _USUAL_GAIN = 2, 8, 1.5
_SAME_HUES, _ALIKE, _SAME, _SAME_RELIT = 0.5, 0.85, 0.92, 0.97  # correlations


def is_same_subject(pair: Overlaid, tones: Matched, where: Array) -> bool:
    """In its details and its hues."""
    if (subject := _subject(pair, where)) is None:
        return True
    a, b = (image[subject] @ YCBCR.T for image in (pair.a, pair.b))
    paler, stronger = sorted(np.percentile(np.abs(each[:, 1:]).max(axis=1), 99) for each in (a, b))
    if paler > _GREY_LEVELS and stronger > _COLOURED_LEVELS and correlation(a[:, 1:], b[:, 1:]) < _SAME_HUES:
        return False
    darker, lighter = sorted(each[:, 0].mean() + 10 for each in (a, b))
    return _agrees(tones, subject, _SAME if lighter < _USUAL_GAIN * darker else _SAME_RELIT)


def is_like_subject(pair: Overlaid, tones: Matched) -> bool:
    subject = _subject(pair, pair.inside)
    return subject is None or _agrees(tones, subject, _ALIKE)


def _subject(pair: Overlaid, where: Array) -> Array | None:
    """Without its outline. None if they share no plain background."""
    import cv2

    background = commonest_colour(pair.a[where])
    if any(near(image, background, 4)[where].mean() < _PLAIN_SHARE for image in (pair.a, pair.b)):
        return None
    subject = where & ~near(pair.a, background) & ~near(pair.b, background)
    subject = cv2.erode(subject.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return subject if np.count_nonzero(subject) >= _FEWEST_PIXELS else None


def _agrees(tones: Matched, subject: Array, least: float) -> bool:
    details = details_of(tones, subject, 5)
    return bool(details[0].std() <= _FAINT_LEVELS or correlation(*details) >= least)
