"""What an editor lays over a picture or around it: bars, borders, lettering and logos.

They say that two images show one picture, and name the edit. Only a plain border leaves it a copy.
"""

from collections.abc import Iterator
from enum import IntFlag, auto

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.explore.copies.aligning import Overlaid
from pictier.stages.explore.copies.poses import footprint
from pictier.stages.explore.copies.signature import resized
from pictier.stages.explore.copies.tones import Matched


class Flaw(IntFlag):
    """What makes a copy a worse one to keep, from the least to the worst."""

    ENLARGED = auto()
    BORDERS = auto()
    GREY = auto()
    WATERMARK = auto()
    CAPTION = auto()
    CROPPED = auto()


SOUND = Flaw(0)

_PLAIN_LEVELS = 12
_DEEPEST_BAR, _BAR_SHARE, _LETTERED_SHARE = 0.4, 0.4, 0.93
_MARGIN_SHARE = 0.55
# A border holds something if less than this share is plain, or if any of it is this far off its colour.
# Both leave room for the ringing of a JPEG of quality 20.
_LETTERED_MARGIN_SHARE, _MARGIN_MARK_LEVELS = 0.8, 30
_BAND_LEVELS, _BAND_SHARE, _TALLEST_BAND = 6, 0.75, 0.3
_MARK_EXCESS, _MOST_MARKED = 0.55, 0.4
_LINE_SHAPE, _SHORTEST_LINE, _MOST_SOLID = 2.2, 0.1, 0.2
_CORNER, _SMALLEST_LOGO, _LOGO_SHARE = 0.3, 0.04, 0.35
_DRAWN_COLOURS, _DRAWN_SHARE = 5, 0.9
_SIDE = 192


def near(pixels: Array, colour: Array, levels: float = _PLAIN_LEVELS) -> Array:
    red, green, blue = (np.abs(pixels[..., channel] - colour[channel]) for channel in range(3))
    return np.maximum(np.maximum(red, green), blue) <= levels


def commonest_colour(pixels: Array) -> Array:
    """Of (N, 3) float pixels."""
    pixels = pixels[:: len(pixels) // 2000 + 1]
    cells = (pixels.clip(0, 255) // 16).astype(int) @ [256, 16, 1]
    return np.median(pixels[cells == np.bincount(cells).argmax()], axis=0)


def is_drawn(image: Image) -> bool:
    """A page, a screenshot or a diagram: a few flat colours, with thin strokes on them."""
    import cv2

    pixels = cv2.medianBlur(resized(image, *np.minimum(image.shape[1::-1], 2 * _SIDE)), 5)[::4, ::4]
    rest = pixels.reshape(-1, 3).astype(np.float32)
    most = (1 - _DRAWN_SHARE) * len(rest)
    for _ in range(_DRAWN_COLOURS):
        if len(rest := rest[~near(rest, commonest_colour(rest), 3)]) <= most:
            return True
    return False


def bars(pair: Overlaid, pose: Array, changed: Array, drawn: bool) -> Iterator[tuple[int, Flaw, Array]]:
    """Which image has a bar of one colour along an edge of the overlap, what kind, and where."""
    if not changed.any():
        return
    rows, columns = np.nonzero(pair.inside)
    pixels, is_changed = [image[pair.inside] for image in (pair.a, pair.b)], changed[pair.inside]
    for depths in _depths(rows, columns, pair.inside.shape, pose):
        lines = np.bincount(depths).clip(1)
        reach = np.arange(len(lines)) < _DEEPEST_BAR * len(lines)
        if not is_changed[reach[depths]].any():
            continue
        for which, (own, other) in enumerate([pixels, pixels[::-1]]):
            colour = commonest_colour(own[depths <= 1])
            plain = np.bincount(depths, near(own, colour))
            shares = np.cumsum(plain) / np.cumsum(lines)
            # It ends in a line of its colour, as lettering keeps clear of the picture.
            if not len(ends := np.flatnonzero(reach & (plain >= 0.6 * lines) & (shares >= _BAR_SHARE))):
                continue
            bar = depths <= ends[-1]
            is_ink = (
                np.ptp(colour) <= _PLAIN_LEVELS and not _PLAIN_LEVELS < colour.mean() < 255 - _PLAIN_LEVELS
            )
            # A plain sky is no bar, so it must hide most of what the other has there.
            hides = is_changed[bar].mean() >= _BAR_SHARE or (
                is_ink and near(other[bar], colour, 4).mean() < _BAR_SHARE
            )
            if hides and not (drawn and near(commonest_colour(other), colour)):  # blank paper is none either
                covered = np.zeros_like(changed)
                covered[pair.inside] = depths <= ends[-1] + 4
                lettered = shares[ends[-1]] < _LETTERED_SHARE
                yield which, Flaw.CAPTION if lettered else Flaw.BORDERS | Flaw.CROPPED, covered


def _depths(rows: Array, columns: Array, shape: tuple[int, ...], pose: Array) -> Iterator[Array]:
    """Each pixel's distance from each side, of either image's frame."""
    normals = [np.array([1.0, 0]), np.array([0, 1.0])]
    for normal in np.linalg.inv(pose)[:2, :2] / shape[::-1]:
        if np.abs(normal := normal / np.linalg.norm(normal)).min() > 0.01:
            normals.append(normal)
    for across, down in normals:
        along = columns * across + rows * down
        yield (along - along.min()).astype(int)
        yield (along.max() - along).astype(int)


def band(tones: Matched, inside: Array) -> tuple[int, Array] | None:
    """Which image has a translucent strip from side to side, and where."""
    difference, lines = (tones.a - tones.b) * inside, inside.sum(axis=1).clip(1)
    for sign in (1, -1):
        shares = (sign * difference > _BAND_LEVELS).sum(axis=1) / lines
        if len(found := np.flatnonzero(shares >= _BAND_SHARE)) > 2 and np.ptp(found) < _TALLEST_BAND * len(
            lines
        ):
            covered = np.zeros_like(inside)
            covered[max(found[0] - 4, 0) : found[-1] + 5] = True
            # Inside the strip the picture is paler, but still there.
            spreads = [plane[found[0]][inside[found[0]]].std() for plane in (tones.a, tones.b)]
            edges = np.abs(np.diff((sign * difference).sum(axis=1) / lines))
            if edges.max() > 0.25 * (sign * difference[found]).mean():
                return int(spreads[1] < spreads[0]), covered
    return None


def marks(pair: Overlaid, tones: Matched, changed: Array, uncovered: Array) -> tuple[int, Array] | None:
    """Which image has lettering or a logo that accounts for all that has changed, and where."""
    import cv2

    gap = max(3, round(changed.size**0.5 / 25)) | 1
    suspect = (tones.excess > _MARK_EXCESS) & uncovered
    count, parts = cv2.connectedComponents(cv2.dilate(suspect.view(np.uint8), np.ones((gap, gap), np.uint8)))
    numbers, sizes = np.unique(parts[changed], return_counts=True)
    covered = np.isin(np.arange(count), numbers)[parts]
    if covered.mean() > _MOST_MARKED or (which := _with_the_strokes(tones, changed, parts, numbers)) is None:
        return None
    largest = suspect & (parts == numbers[sizes.argmax()])
    is_mark = _is_lettering(tones, largest) or _is_lettering(tones, suspect & covered)
    return (which, covered) if is_mark or _is_logo(pair[which], changed) else None


def _with_the_strokes(tones: Matched, changed: Array, parts: Array, numbers: Array) -> int | None:
    """The image whose edges follow those of the difference. Something that has moved has edges in both."""
    import cv2

    fine = [cv2.Laplacian(plane, cv2.CV_32F) for plane in (tones.a, tones.b)]
    gains = [
        np.bincount(parts.ravel(), (a * (a - b)).ravel())[numbers].clip(0).sum()
        for a, b in (fine, fine[::-1])
    ]
    signed = (tones.a - tones.b)[changed]
    is_one_ink = abs((signed * np.abs(signed)).sum()) > 0.9 * (signed**2).sum()
    return int(np.argmax(gains)) if min(gains) <= (0.9 if is_one_ink else 0.4) * max(gains) else None


def _is_lettering(tones: Matched, where: Array) -> bool:
    """A line, of strokes that are thinner than it is tall."""
    import cv2

    height, length = sorted(cv2.minAreaRect(cv2.findNonZero(where.view(np.uint8)))[1])
    if length < max(_LINE_SHAPE * height, _SHORTEST_LINE * where.size**0.5):
        return False
    difference = np.abs(tones.a - tones.b) * where
    strong = (difference > 0.5 * np.percentile(difference[where], 90)).view(np.uint8)
    thick = np.ones((max(4, round(height / 3)),) * 2, np.uint8)
    return bool(cv2.erode(strong, thick).sum() < _MOST_SOLID * strong.sum())


def _is_logo(image: Array, changed: Array) -> bool:
    """In a corner, and mostly of one colour."""
    places = np.argwhere(changed) / changed.shape
    is_in_corner = ((places.max(axis=0) < _CORNER) | (places.min(axis=0) > 1 - _CORNER)).all()
    pixels = image[changed]
    is_large = np.ptp(places, axis=0).max() >= _SMALLEST_LOGO
    return bool(is_in_corner and is_large and near(pixels, commonest_colour(pixels)).mean() > _LOGO_SHARE)


def beyond(image: Image, other_pose: Array) -> tuple[Flaw, Flaw, bool]:
    """By what the image holds outside another's footprint: its flaw, the other's, and if that is picture."""
    import cv2

    pixels, within = resized(image, _SIDE, _SIDE).astype(np.float32), np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillConvexPoly(
        within, np.rint(16 * (footprint(other_pose) * _SIDE - 0.5)).astype(np.int32), 1, shift=4
    )
    outside = cv2.dilate(within, np.ones((3, 3), np.uint8)) == 0
    if outside.mean() < 0.004:
        return SOUND, SOUND, False
    is_plain = near(pixels, commonest_colour(pixels[outside]))
    shapes = cv2.erode((outside & ~is_plain).astype(np.uint8), np.ones((9, 9), np.uint8), borderValue=0)
    if is_plain[outside].mean() < _MARGIN_SHARE or shapes.mean() > 0.01:
        return SOUND, Flaw.CROPPED, True
    rim = (cv2.dilate(outside.astype(np.uint8), np.ones((9, 9), np.uint8)) & within) > 0
    if is_plain[rim].mean() > 0.5:  # the background goes on
        return SOUND, Flaw.CROPPED, False
    margin = cv2.dilate(within, np.ones((7, 7), np.uint8)) == 0  # clear of the picture's ringing
    is_marked = not near(pixels[margin], commonest_colour(pixels[outside]), _MARGIN_MARK_LEVELS).all()
    is_lettered = is_marked or is_plain[outside].mean() < _LETTERED_MARGIN_SHARE
    return Flaw.CAPTION if is_lettered else Flaw.BORDERS, SOUND, False
