"""Photometric matching: where two aligned images differ, once a change of light or colour is undone."""

from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, median
from pictier.stages.explore.copies.alignment import AlignedPair
from pictier.stages.explore.copies.quick_comparison import allowed_error, patch_deviations, patch_means
from pictier.stages.extract.image_stats import YCBCR
from pictier.stages.jit import compiled

# The limits were chosen on planted edits of the tuning photos (see docs/results/cleaning.md).
_SAMPLE = 800  # pixels, to which the tone curves are fitted
_SAME_TONES_LEVELS, _SAME_TONES_PERCENTILE = 4, 70  # if that many pixels are this near, no curve is needed
_KNOTS = 9  # of each channel's curve
_ROUNDS, _STIFFNESS = 5, 0.02  # of the reweighted fit, and its penalty on bends
_PENALTY = np.diag([*([1e-6] + [_STIFFNESS] * (_KNOTS - 1)) * 3, 0]) + 1e-6 * np.eye(3 * _KNOTS + 1)
_OUTLIER_MEDIANS, _OUTLIER_LEVELS = 3, 12  # a pixel whose error is above their sum hardly counts in the fit
# What may remain in a patch: as a share of its contrast, or in grey levels.
_PATCH_SHARE, _PATCH_LEVELS, _PATCH_COLOUR_LEVELS = 0.45, 11, 20
_SHIFT_SHARE = 0.2  # of a change of tone, which clips before or after resampling
_BURNT, _BURNT_LEVELS = 250, 8  # near a pixel above the first level, the second is allowed besides
_TEXTURE_LEVELS = 5  # a patch with less contrast is plain
_LEAST_CORRELATION = 0.6  # of the two pictures' brightness, before any curve
_DETAIL_SCALES = 12  # details are what is finer than the picture's side divided by this
_LEAST_DETAIL_LEVELS, _LEAST_DETAIL_CORRELATION = 0.5, 0.95  # details this strong must agree this well
_LEAST_SHAPE_LEVELS, _LEAST_SHAPE_CORRELATION = 2, 0.995  # likewise, for a smooth picture less its slope
_SLOPE_SAMPLE = 4000  # pixels, to which that slope is fitted


class PhotometricMatch(NamedTuple):
    """The brightness of both, one in the other's tones."""

    a: Array
    b: Array
    excess: Array  # each patch's difference, over what resampling and compression could leave
    textured: Array


def matched(pair: AlignedPair) -> PhotometricMatch:
    """Clipping and greying can't be undone, so the image that has lost less must take the other's tones."""
    import cv2

    first, second = (cv2.transform(image, YCBCR) for image in (pair.a, pair.b))
    rows = _sample(first[..., 0], second[..., 0], pair.inside)
    a, b, a_tones, b_tones = (
        image.reshape(-1, 3).take(rows, axis=0) for image in (pair.a, pair.b, first, second)
    )
    if np.percentile(np.linalg.norm(a_tones - b_tones, axis=1), _SAME_TONES_PERCENTILE) <= _SAME_TONES_LEVELS:
        return _differences(first, second, np.float32(0), pair.inside)
    # Where one is burnt out, no curve gives back its detail.
    burnt = (
        cv2.dilate(np.maximum.reduce(cv2.split(cv2.max(pair.a, pair.b))), np.ones((5, 5), np.uint8)) > _BURNT
    )
    slack = np.float32(_BURNT_LEVELS) * burnt
    mapped = _through(pair.a, _curves(a, b_tones))
    forward = _differences(
        mapped, second, slack + _SHIFT_SHARE * np.abs(mapped[..., 0] - first[..., 0]), pair.inside
    )
    if forward.excess.max() <= 1:
        return forward
    mapped = _through(pair.b, _curves(b, a_tones))
    backward = _differences(
        first, mapped, slack + _SHIFT_SHARE * np.abs(mapped[..., 0] - second[..., 0]), pair.inside
    )
    return min(forward, backward, key=lambda tones: np.count_nonzero(tones.excess > 1))


def _differences(a: Array, b: Array, slack: Array | np.float32, inside: Array) -> PhotometricMatch:
    """Of YCbCr images. `slack` is what a change of tone may leave besides."""
    import cv2

    brightness, *colours = cv2.split(cv2.subtract(a, b, np.zeros_like(a), inside.view(np.uint8)))
    a, b = a[..., 0].copy(), b[..., 0].copy()
    deviations = patch_deviations(a), patch_deviations(b)
    allowed = _PATCH_SHARE * np.minimum(*deviations) + slack + _PATCH_LEVELS
    excess = np.sqrt(np.abs(patch_means(brightness**2))) / allowed
    colour = np.maximum(*(np.abs(patch_means(plane)) for plane in colours))
    excess = np.maximum(excess, colour / (allowed / 2 + _PATCH_COLOUR_LEVELS))
    return PhotometricMatch(a, b, excess * inside, inside & (np.maximum(*deviations) > _TEXTURE_LEVELS))


def _sample(a: Array, b: Array, inside: Array) -> Array:
    """Pixels of every brightness, or a plain background would be all that is matched."""
    random, rows = np.random.default_rng(0), np.flatnonzero(inside)
    rows = rows[random.integers(len(rows), size=8 * _SAMPLE)]
    shades = [np.maximum((plane.ravel()[rows] * (1 / 16)).astype(int), 0) for plane in (a, b)]
    weights = 1 / np.maximum(*(np.bincount(shade)[shade] for shade in shades)).clip(len(rows) / 50)
    return rows[np.searchsorted(weights.cumsum(), np.arange(_SAMPLE) / _SAMPLE * weights.sum())]


def agree_as_a_whole(pair: AlignedPair, tones: PhotometricMatch, where: Array) -> bool:
    """In faint pictures no patch differs much. And in other tones, any two gradients would be one."""
    a, b = tones.a[where], tones.b[where]
    if not np.sqrt(np.mean((a - b) ** 2)) < allowed_error(min(a.std(), b.std())):
        return False
    if correlation(*(image[where] @ YCBCR[0] for image in (pair.a, pair.b))) < _LEAST_CORRELATION:
        return False
    some = slice(None, None, len(a) // _SLOPE_SAMPLE + 1)
    plane = np.column_stack([*(places[some] for places in np.nonzero(where)), np.ones(len(a[some]))])
    shapes = [values[some] - plane @ np.linalg.lstsq(plane, values[some])[0] for values in (a, b)]
    if min(shape.std() for shape in shapes) < _LEAST_SHAPE_LEVELS:
        return False
    details = details_of(tones, where, max(5, round(where.size**0.5 / _DETAIL_SCALES)) | 1)
    if min(detail.std() for detail in details) >= _LEAST_DETAIL_LEVELS:
        return correlation(*details) >= _LEAST_DETAIL_CORRELATION
    return correlation(*shapes) >= _LEAST_SHAPE_CORRELATION


def details_of(tones: PhotometricMatch, where: Array, side: int) -> list[Array]:
    """Of each image, those pixels less the mean of the ones around them."""
    import cv2

    weights, box = where.astype(np.float32), (side, side)
    around = cv2.blur(weights, box)[where]
    return [plane[where] - cv2.blur(plane * weights, box)[where] / around for plane in (tones.a, tones.b)]


def correlation(a: Array, b: Array) -> float:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return float((a * b).sum() / (np.sqrt((a * a).sum() * (b * b).sum()) + 1e-6))


def _curves(source: Array, target: Array) -> Array:
    """(3, 256, 3): each level of each channel's share of the target's YCbCr.

    By reweighted least squares, which captions and other outliers hardly move.
    """
    low, high = source.min(), source.max() + 1
    knots = np.linspace(low, high, _KNOTS + 1)[:-1]

    def ramps(levels: Array) -> Array:
        return np.maximum(levels[..., None, :] - knots[:, None], 0) / (high - low)

    # With a column for each pixel, as NumPy is slow along a short last axis.
    x = np.vstack([*ramps(source.T.copy()), np.ones(len(source))])
    wanted = target.T.astype(np.float64, order="C")
    # The first guess: the same ranks of brightness.
    ranks = [np.argsort(np.argsort(each)) for each in (source @ YCBCR[0], target[:, 0])]
    errors = np.abs(ranks[0] - ranks[1]) / len(source) * 255
    for _ in range(_ROUNDS):
        weighted = x * (1 + (errors / (_OUTLIER_MEDIANS * median(errors) + _OUTLIER_LEVELS)) ** 2) ** -2
        slopes = np.linalg.solve(weighted @ x.T + _PENALTY, weighted @ wanted.T)
        errors = np.sqrt(np.square(slopes.T @ x - wanted).sum(axis=0))
    curves = ramps(np.arange(256.0)).T @ slopes[:-1].reshape(3, _KNOTS, 3) + slopes[-1] / 3
    return curves.astype(np.float32)


@compiled()
def _through(image: Array, curves: Array) -> Array:
    mapped = np.zeros_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for channel in range(3):
                level = min(int(np.rint(abs(image[y, x, channel]))), 255)
                for k in range(3):
                    mapped[y, x, k] += curves[channel, level, k]
    return mapped
