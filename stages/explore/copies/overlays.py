"""What an editor lays over a picture or around it: bars, borders, lettering and logos.

They say that two images show one picture, and name the edit. Only a plain border leaves it a copy.
"""

from collections.abc import Iterator
from enum import IntFlag, auto

import numpy as np

from pictier.stages.arrays import Array, Image, median
from pictier.stages.explore.copies.alignment import AlignedPair
from pictier.stages.explore.copies.photometric import PhotometricMatch
from pictier.stages.explore.copies.poses import footprint
from pictier.stages.explore.copies.signature import resized
from pictier.stages.jit import compiled


class Flaw(IntFlag):
    """What makes a copy a worse one to keep, from the least to the worst."""

    ENLARGED = auto()
    BORDERS = auto()
    GREY = auto()
    WATERMARK = auto()
    CAPTION = auto()
    CROPPED = auto()


SOUND = Flaw(0)

# The limits below were chosen on planted edits of the tuning photos (see docs/results/cleaning.md).
# A level is one of a channel's 255, and a side or a size is in pixels.
_PLAIN_LEVELS = 12  # a pixel this near a colour has that colour, in spite of compression
_COLOUR_SAMPLE = 2000  # pixels, among which the commonest colour is looked for
_COLOUR_CELL = 16  # levels in each bin of that histogram
_CELL_STEPS = np.array([256, 16, 1], np.int16)

# Drawn images.
_DRAWN_COLOURS, _DRAWN_SHARE = 5, 0.9  # so many flat colours cover this share of one
_DRAWN_LEVELS = 3  # how flat those colours are
_STROKE_WIDTH = 5  # of the median filter that takes its strokes away

# Bars: opaque strips along an edge.
_DEEPEST_BAR = 0.4  # of the picture's side
_BAR_SHARE = 0.4  # the least of a bar that has its colour, and that differs from the other image
_BAR_END_SHARE = 0.6  # the least of its last line that has its colour
_LETTERED_SHARE = 0.93  # a bar with less of its colour holds a caption
_SAME_INK_LEVELS = 4  # the other image has a black or white bar's colour only if it is this near
_OVERLAY_RIM = 4  # pixels beside a bar or a band that compression spoils
_LEAST_TILT = 0.01  # the sine of the angle at which the two frames' edges count as different

# Bands: translucent strips from side to side.
_BAND_LEVELS, _BAND_SHARE = 6, 0.75  # a band changes this share of a line's pixels by so many levels
_THINNEST_BAND = 3  # lines
_TALLEST_BAND = 0.3  # of the picture's height
_BAND_EDGE_SHARE = 0.25  # of its change comes from one line to the next; a change of light is gradual

# Watermarks: lettering and logos.
_MARK_EXCESS = 0.55  # from this `excess` on, pixels beside a change belong to the mark
_MOST_MARKED = 0.4  # of the picture
_LETTER_GAPS = 25  # strokes are joined across the picture's side divided by this
_ONE_INK_SHARE = 0.9  # of the squared difference has one sign if the mark is of one ink
# The most that the unmarked image's edges follow the difference, as a share of how the marked one's do.
_ONE_INK_EDGE_SHARE, _MIXED_EDGE_SHARE = 0.9, 0.4
_LINE_SHAPE = 2.2  # a line of text is at least this many times as long as it is tall
_SHORTEST_LINE = 0.1  # of the picture's side
_STROKE_SHARE, _STROKE_PERCENTILE = 0.5, 90  # a stroke differs by this share of that percentile, or more
_THINNEST_BLOT, _STROKES_IN_HEIGHT = 4, 3  # a blot is this thick, and thicker than a third of the line
_MOST_SOLID = 0.2  # of a line's strokes may be blots
_CORNER = 0.3  # of each side, within which a logo lies
_SMALLEST_LOGO = 0.04  # of a side
_LOGO_SHARE = 0.35  # of a logo has one colour

# Margins: what one image holds outside the other's footprint.
_SIDE = 192  # at which they are judged
_SMALLEST_MARGIN = 0.004  # of the image; less is an error of alignment
_MARGIN_SHARE = 0.55  # a margin with less of one colour is more of the picture
_SHAPE_SIDE, _MOST_SHAPES = 9, 0.01  # so is one in which shapes this thick cover this share of the image
_RIM_SIDE, _PLAIN_RIM_SHARE = 9, 0.5  # if this share of the picture's rim has its colour, it is background
_RINGING_SIDE = 7  # of the square that compression spoils around the picture's edge
# A border holds something if less than this share is plain, or if any of it is this far off its colour.
# Both leave room for the ringing of a JPEG of quality 20.
_LETTERED_MARGIN_SHARE, _MARGIN_MARK_LEVELS = 0.8, 30


def near(pixels: Array, colour: Array, levels: float = _PLAIN_LEVELS) -> Array:
    """Of float32 pixels."""
    return _near(pixels.reshape(-1, 3), colour, np.float32(levels)).reshape(pixels.shape[:-1])


@compiled()
def _near(pixels: Array, colour: Array, levels: float) -> Array:
    found = np.empty(len(pixels), np.bool_)
    red, green, blue = colour[0], colour[1], colour[2]
    for n in range(len(pixels)):
        found[n] = max(abs(pixels[n, 0] - red), abs(pixels[n, 1] - green), abs(pixels[n, 2] - blue)) <= levels
    return found


def pixels_in(image: Array, where: Array) -> Array:
    """`image[where]`, several times as fast."""
    return image.reshape(-1, 3).compress(where.ravel(), axis=0)


def commonest_colour(pixels: Array) -> Array:
    """Of (N, 3) float pixels."""
    pixels = pixels[:: len(pixels) // _COLOUR_SAMPLE + 1]
    cells = (pixels.clip(0, 255) * (1 / _COLOUR_CELL)).astype(np.int16) @ _CELL_STEPS
    return median(pixels.compress(cells == np.bincount(cells).argmax(), axis=0).T)


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def is_drawn(image: Image) -> bool:
    """A page, a screenshot or a diagram: a few flat colours, with thin strokes on them."""
    import cv2

    pixels = cv2.medianBlur(resized(image, *np.minimum(image.shape[1::-1], 2 * _SIDE)), _STROKE_WIDTH)[
        ::4, ::4
    ]
    rest = pixels.reshape(-1, 3).astype(np.float32)
    most = (1 - _DRAWN_SHARE) * len(rest)
    for _ in range(_DRAWN_COLOURS):
        if len(rest := rest.compress(~near(rest, commonest_colour(rest), _DRAWN_LEVELS), axis=0)) <= most:
            return True
    return False


def bars(pair: AlignedPair, pose: Array, changed: Array, drawn: bool) -> Iterator[tuple[int, Flaw, Array]]:
    """Which image has a bar of one colour along an edge of the overlap, what kind, and where."""
    if not changed.any():
        return
    rows, columns = np.nonzero(pair.inside)
    pixels, is_changed = [pixels_in(image, pair.inside) for image in (pair.a, pair.b)], changed[pair.inside]
    for depths in _depths(rows, columns, pair.inside.shape, pose):
        lines = np.bincount(depths).clip(1)
        reach = np.arange(len(lines)) < _DEEPEST_BAR * len(lines)
        if depths.compress(is_changed).min(initial=len(lines)) >= reach.sum():
            continue
        outermost = np.flatnonzero(depths <= 1)
        for which, (image, other) in enumerate([pixels, pixels[::-1]]):
            colour = commonest_colour(image.take(outermost, axis=0))
            plain = np.bincount(depths.compress(near(image, colour)), minlength=len(lines))
            shares = np.cumsum(plain) / np.cumsum(lines)
            # It ends in a line of its colour, as lettering keeps clear of the picture.
            if not len(
                ends := np.flatnonzero(reach & (plain >= _BAR_END_SHARE * lines) & (shares >= _BAR_SHARE))
            ):
                continue
            bar = np.flatnonzero(depths <= ends[-1])
            is_ink = (
                np.ptp(colour) <= _PLAIN_LEVELS and not _PLAIN_LEVELS < colour.mean() < 255 - _PLAIN_LEVELS
            )
            # A plain sky is no bar, so it must hide most of what the other has there.
            hides = is_changed[bar].mean() >= _BAR_SHARE or (
                is_ink and near(other.take(bar, axis=0), colour, _SAME_INK_LEVELS).mean() < _BAR_SHARE
            )
            if hides and not (drawn and near(commonest_colour(other), colour)):  # blank paper is none either
                covered = np.zeros_like(changed)
                covered[pair.inside] = depths <= ends[-1] + _OVERLAY_RIM
                lettered = shares[ends[-1]] < _LETTERED_SHARE
                yield which, Flaw.CAPTION if lettered else Flaw.BORDERS | Flaw.CROPPED, covered


def _depths(rows: Array, columns: Array, shape: tuple[int, ...], pose: Array) -> Iterator[Array]:
    """Each pixel's distance from each side, of either image's frame."""
    normals = [np.array([1.0, 0]), np.array([0, 1.0])]
    for normal in np.linalg.inv(pose)[:2, :2] / shape[::-1]:
        if np.abs(normal := normal / np.linalg.norm(normal)).min() > _LEAST_TILT:
            normals.append(normal)
    for across, down in normals:
        along = columns * across + rows * down
        yield (along - along.min()).astype(int)
        yield (along.max() - along).astype(int)


def band(tones: PhotometricMatch, inside: Array) -> tuple[int, Array] | None:
    """Which image has a translucent strip from side to side, and where."""
    difference, lines = (tones.a - tones.b) * inside, inside.sum(axis=1).clip(1)
    for sign in (1, -1):
        shares = (sign * difference > _BAND_LEVELS).sum(axis=1) / lines
        found = np.flatnonzero(shares >= _BAND_SHARE)
        if len(found) >= _THINNEST_BAND and np.ptp(found) < _TALLEST_BAND * len(lines):
            covered = np.zeros_like(inside)
            covered[max(found[0] - _OVERLAY_RIM, 0) : found[-1] + _OVERLAY_RIM + 1] = True
            # Inside the strip the picture is paler, but still there.
            spreads = [plane[found[0]][inside[found[0]]].std() for plane in (tones.a, tones.b)]
            edges = np.abs(np.diff((sign * difference).sum(axis=1) / lines))
            if edges.max() > _BAND_EDGE_SHARE * (sign * difference[found]).mean():
                return int(spreads[1] < spreads[0]), covered
    return None


def marks(
    pair: AlignedPair, tones: PhotometricMatch, changed: Array, uncovered: Array
) -> tuple[int, Array] | None:
    """Which image has lettering or a logo that accounts for all that has changed, and where."""
    import cv2

    gap = max(3, round(changed.size**0.5 / _LETTER_GAPS)) | 1
    suspect = (tones.excess > _MARK_EXCESS) & uncovered
    count, parts = cv2.connectedComponents(cv2.dilate(suspect.view(np.uint8), _square(gap)))
    numbers, sizes = np.unique(parts[changed], return_counts=True)
    covered = np.isin(np.arange(count), numbers)[parts]
    if covered.mean() > _MOST_MARKED or (which := _with_the_strokes(tones, changed, parts, numbers)) is None:
        return None
    largest = suspect & (parts == numbers[sizes.argmax()])
    is_mark = _is_lettering(tones, largest) or _is_lettering(tones, suspect & covered)
    return (which, covered) if is_mark or _is_logo(pair[which], changed) else None


def _with_the_strokes(tones: PhotometricMatch, changed: Array, parts: Array, numbers: Array) -> int | None:
    """The image whose edges follow those of the difference. Something that has moved has edges in both."""
    import cv2

    fine = [cv2.Laplacian(plane, cv2.CV_32F) for plane in (tones.a, tones.b)]
    gains = [
        np.bincount(parts.ravel(), (a * (a - b)).ravel())[numbers].clip(0).sum()
        for a, b in (fine, fine[::-1])
    ]
    signed = (tones.a - tones.b)[changed]
    is_one_ink = abs((signed * np.abs(signed)).sum()) > _ONE_INK_SHARE * (signed**2).sum()
    share = _ONE_INK_EDGE_SHARE if is_one_ink else _MIXED_EDGE_SHARE
    return int(np.argmax(gains)) if min(gains) <= share * max(gains) else None


def _is_lettering(tones: PhotometricMatch, where: Array) -> bool:
    """A line, of strokes that are thinner than it is tall."""
    import cv2

    height, length = sorted(cv2.minAreaRect(cv2.findNonZero(where.view(np.uint8)))[1])
    if length < max(_LINE_SHAPE * height, _SHORTEST_LINE * where.size**0.5):
        return False
    difference = np.abs(tones.a - tones.b) * where
    strong = (difference > _STROKE_SHARE * np.percentile(difference[where], _STROKE_PERCENTILE)).view(
        np.uint8
    )
    thick = _square(max(_THINNEST_BLOT, round(height / _STROKES_IN_HEIGHT)))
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

    within = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillConvexPoly(
        within, np.rint(16 * (footprint(other_pose) * _SIDE - 0.5)).astype(np.int32), 1, shift=4
    )
    outside = cv2.dilate(within, _square(3)) == 0
    if outside.mean() < _SMALLEST_MARGIN:
        return SOUND, SOUND, False
    pixels = resized(image, _SIDE, _SIDE).astype(np.float32)
    is_plain = near(pixels, colour := commonest_colour(pixels_in(pixels, outside)))
    shapes = cv2.erode((outside & ~is_plain).astype(np.uint8), _square(_SHAPE_SIDE), borderValue=0)
    if is_plain[outside].mean() < _MARGIN_SHARE or shapes.mean() > _MOST_SHAPES:
        return SOUND, Flaw.CROPPED, True
    rim = (cv2.dilate(outside.astype(np.uint8), _square(_RIM_SIDE)) & within) > 0
    if is_plain[rim].mean() > _PLAIN_RIM_SHARE:  # the background goes on
        return SOUND, Flaw.CROPPED, False
    margin = cv2.dilate(within, _square(_RINGING_SIDE)) == 0  # clear of the picture's ringing
    is_marked = not near(pixels[margin], colour, _MARGIN_MARK_LEVELS).all()
    is_lettered = is_marked or is_plain[outside].mean() < _LETTERED_MARGIN_SHARE
    return Flaw.CAPTION if is_lettered else Flaw.BORDERS, SOUND, False
