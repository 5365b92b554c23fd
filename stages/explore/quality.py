"""Blank, dark, bright, blurred and tiny images, judged against the others in their set."""

from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.explore.copies.signature import resized
from pictier.stages.extract.image_stats import contrasts_of, image_sizes, is_flat

QUALITY_VERSION = 2
QUALITY = np.dtype(
    [
        ("size", "<i4", 2),  # width and height
        ("is_flat", "?"),
        ("contrast", "<f4"),
        ("highlights", "<f4"),  # the level that 99% of the pixels are below
        ("shadows", "<f4"),  # that 99% are above, a white background aside
        ("unburnt", "<f4"),  # the share with no channel at its top, likewise
        ("edge_width", "<f4"),  # in pixels, of the strongest edges, at _SIDE at most
    ]
)

_SIDE = 384
_BLUR = 2.5
_LEAST_WHITE = 0.01  # share of an overexposed image; chosen on brightened photos of five_domains
_ORDINARY = 20  # the percentile of the set that still counts as usual
# For each finding, its measure must be below this share of the usual one, and below this value.
_DARK, _BRIGHT, _BURNT, _BLURRED, _TINY = (0.42, 90), (0.4, 90), (0.4, 0.35), (0.55, 0.7), (0.35, 128)


def quality_of(image: Image, stats: Array) -> Array:
    """A scalar of the type QUALITY."""
    import cv2

    scale = min(1, _SIDE / (image.shape[0] * image.shape[1]) ** 0.5)
    image = resized(image, *(max(1, round(scale * side)) for side in image.shape[1::-1]))
    red, green, blue = cv2.split(image)
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    planes = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    grey, is_white, is_burnt = planes[0], least >= 245, most >= 252
    # Too much light turns some part white. Without that, a channel at its top is just a vivid colour.
    is_burnt &= (grey >= 128) & (np.count_nonzero(is_white) / is_white.size > _LEAST_WHITE)
    rim = np.concatenate([is_white[0], is_white[-1], is_white[:, 0], is_white[:, -1]])
    subject = ~is_white if rim.mean() > 0.8 and not is_white.all() else np.ones_like(is_white)
    unburnt = 1 - np.count_nonzero(is_burnt & subject) / np.count_nonzero(subject)
    row = stats[None]
    measures = (
        contrasts_of(row)[0],
        _level(most, 0.99),
        _level(least, 0.01, subject.view(np.uint8)),
        unburnt,
        _edge_width(_most_detailed(planes)),
    )
    return np.array((image_sizes(row)[0], is_flat(row)[0], *measures), QUALITY)


def quality_scores(qualities: Array) -> dict[str, Array]:
    """For each finding, (N,) scores: from 0.5 at its limit to 1 at worst, and 0 for no finding.

    An image has one finding at most, as darkness or too few pixels would also make it look blurred.
    """
    flat = qualities["is_flat"]

    def below(values: Array, limits: tuple[float, float]) -> Array:
        limit = min(limits[0] * np.percentile(values[~flat | flat.all()], _ORDINARY), limits[1])
        return np.where(values < limit, 1 - 0.5 * values / (limit or 1), 0)

    scores = {
        "blank": flat * (1 - qualities["contrast"] / 10) * (flat.mean() < 0.5),
        "tiny": below(np.sqrt(qualities["size"].prod(axis=1, dtype=float)), _TINY),
        "dark": below(qualities["highlights"], _DARK),
        "bright": np.maximum(below(255 - qualities["shadows"], _BRIGHT), below(qualities["unburnt"], _BURNT)),
        "blurred": below(1 / qualities["edge_width"], _BLURRED),
    }
    found = np.zeros(len(qualities), bool)
    for score in scores.values():
        score[found] = 0
        found |= flat | (score > 0)
    return scores


def _level(plane: Array, share: float, mask: Array | None = None) -> int:
    import cv2

    below = cv2.calcHist([plane], [0], mask, [256], (0, 256)).cumsum(dtype=np.int64)
    return int(np.searchsorted(below, share * below[-1]))


def _most_detailed(planes: Sequence[Array]) -> Array:
    """In a photo that is the brightness, but edges may also lie between colours of equal brightness."""
    import cv2

    return max(planes, key=lambda plane: cv2.norm(cv2.Laplacian(plane, cv2.CV_16S)))


def _edge_width(levels: Array) -> float:
    """Blurring an edge of width w by b leaves w / √(w² + b²) of its slope, whatever its contrast."""
    import cv2

    def steepest(plane: Array) -> float:
        slopes = cv2.magnitude(cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1)).ravel()
        return float(np.partition(slopes, place := int(0.997 * slopes.size))[place:].mean())

    plane = levels.astype(np.float32)
    left = np.clip(steepest(cv2.GaussianBlur(plane, (0, 0), _BLUR)) / (steepest(plane) + 1e-3), 0.05, 0.99)
    return float(_BLUR * left / np.sqrt(1 - left**2))
