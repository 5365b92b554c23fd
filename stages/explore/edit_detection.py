"""Whether a file's new content shows the picture that it showed before.

By then the old content is gone, so each picture keeps a preview: 32 x 32 values of brightness, and 16 x 16 of
colour. Two previews are aligned, their tones are matched, and most of their detail must then agree.
A subject on a plain ground has so few tones that they can be matched to any product of its shape, so it must
also keep its colour. It is mostly outline, which a stretch fits to another product's, so it must keep its
proportions too.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import PIL.Image
from PIL.Image import Resampling
from xxhash import xxh3_64_intdigest

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.extract.image_stats import YCBCR

_SIDE, _CHROMA_SIDE = 32, 16
PREVIEW = np.dtype(
    [
        ("size", "<u4", 2),  # the picture's width and height
        ("checksum", "<i8"),  # of all its decoded pixels
        ("luma", "u1", (_SIDE, _SIDE)),
        ("chroma", "u1", (_CHROMA_SIDE, _CHROMA_SIDE, 2)),
    ]
)

# The limits were chosen on edits of ImageNet photos, Caltech Leaves and drawn images.
_SAVING_LEVELS = 3  # the most that resizing and compression change a preview's value
_LEAST_AGREEMENT = 0.6  # the share of textured windows that an edit leaves as they were, in a whole frame
_LEAST_CROP_AGREEMENT = 0.85  # more, as one of thousands of crops may fit by chance
# What a window may change by: a share of its contrast, and in levels. At 0.35, two shoes of one cut passed.
_WINDOW_ERROR, _WINDOW_LEVELS = 0.22, 1
# A small subject on a plain ground is mostly outline, which other products of its shape share. With fewer
# textured windows than this, nearly all must agree. A crop of it, or of any subject on a ground, must be off
# by few levels everywhere. Chosen on five_domains' shoes.
_FEWEST_WINDOWS, _SMALL_SUBJECT_AGREEMENT, _SUBJECT_CROP_LEVELS = 200, 0.95, 10
# A ground is a colour that fills these shares of the old picture and of the new. The limits for the subject's
# colour follow, as shares of its difference from the ground. All were chosen on five_domains' shoes.
_GROUND_SHARE, _KEPT_GROUND_SHARE = 0.25, 0.1
_MOST_HUE_CHANGE, _MOST_SHADING = 0.025, 0.025
_GREYED_SATURATION = 0.5  # a subject that is left with less of its colour must keep its brightness
# What may be left of a usual window's change once the tones are matched: in levels, or as a share of it.
_LEFT_LEVELS, _LEFT_SHARE = 1.2, 0.25
_TEXTURE_LEVELS = 2  # a window of less contrast is plain, and agrees with any other plain one
_GREY_LEVELS = 1.5  # a preview with less colour is grey
_FEWEST_CROPPED_PIXELS = 56 * 56  # fewer can't tell a crop from a similar picture
_CROP_SHARES = np.geomspace(1, 0.45, 14)  # of the sides
_MOST_SHIFT = 0.04  # of a side, by which a crop may reach beyond its original
_MIDDLE_SHARE = 0.8  # of the shorter side: the square that a tilt of up to 15° leaves whole
_LEAST_TILT = 0.02  # radians; with less, the corners must agree too
_CROPS_TRIED = 3
_WINDOW = (5, 5)
_INNER = np.s_[2:-2, 2:-2]  # of a part, without the rim that a border darkens
_TO_RGB = np.linalg.inv(YCBCR)
_FEWEST_LOOKALIKES = 2  # one may be a copy


def preview_of(image: Image, size: Array) -> bytes:
    """`size` is the picture's own width and height, which a reduced decoding does not have."""
    small = PIL.Image.fromarray(image).resize((_SIDE, _SIDE), Resampling.BILINEAR, reducing_gap=4)
    small, preview = small.convert("YCbCr"), np.zeros((), PREVIEW)
    preview["size"], preview["luma"] = size, np.asarray(small)[..., 0]
    preview["checksum"] = xxh3_64_intdigest(np.ascontiguousarray(image).data) >> 1
    preview["chroma"] = np.asarray(small.reduce(_SIDE // _CHROMA_SIDE))[..., 1:]
    return preview.tobytes()


class Preview:
    def __init__(self, stored: bytes) -> None:
        self._record = np.frombuffer(stored, PREVIEW)[0]
        self.checksum = int(self._record["checksum"])
        self.size: Array = self._record["size"].astype(float)

    @cached_property
    def planes(self) -> Array:
        """(32, 32, 3) float32: brightness, and two planes of colour around 0."""
        chroma = _resized(self._record["chroma"].astype(np.float32) - 128, _SIDE, _SIDE)
        return np.dstack([self._record["luma"].astype(np.float32), chroma])

    @property
    def vector(self) -> Vectors:
        """256 values, which are near for pictures that `is_resaved` could accept."""
        return self._record["luma"].reshape(_SIDE // 2, 2, _SIDE // 2, 2).mean((1, 3), np.float32).ravel()

    def is_resaved(self, other: "Preview") -> bool:
        """Whether only its tags, its format, its compression or its scale can have changed."""
        difference = np.abs(self.planes - other.planes)
        return bool(difference[..., 0].max() <= _SAVING_LEVELS and difference.max() <= 3 * _SAVING_LEVELS)

    def has_size_of(self, other: "Preview") -> bool:
        return bool((self.size == other.size).all())

    def is_edited_into(self, new: "Preview", others: Sequence["Preview"] = ()) -> bool:
        """Whether `new` is this picture: turned, cropped, straightened, in other tones, or with a small mark.

        `others` are further pictures of the same set. If they differ from this one as little as `new` does,
        as receipts of one layout or parts on one rig do, then so small a difference makes another picture.
        """
        if self.checksum == new.checksum:
            return True
        others = [other for other in others if other.checksum not in (self.checksum, new.checksum)]
        if sum(self.has_size_of(other) and self.is_resaved(other) for other in others) >= _FEWEST_LOOKALIKES:
            return False
        if self.is_resaved(new):
            return True
        if (change := self._change_into(new)) is None:
            return False
        changes = (self._change_into(other) or 0 for other in others)
        return change <= _SAVING_LEVELS or not any(_SAVING_LEVELS < other < 2 * change for other in changes)

    def _change_into(self, new: "Preview") -> float | None:
        """The largest difference that is left, in levels. None if no edit accounts for most of it."""
        ground = self._ground_shared_with(new)
        whole = (_Fit(planes, new.planes, ground) for planes, _ in self._turns())
        if (best := max(whole, key=lambda fit: fit.agreement)).is_whole_edit:
            return best.change
        if max(self.size.prod(), new.size.prod()) < _FEWEST_CROPPED_PIXELS:
            return None
        # A crop; the old picture within borders; and a tilt, which fills the corners with anything.
        fits = self._crops_like(*new._middle(), ground, _LEAST_TILT)
        # A product that has only moved or grown within the same frame is another shot.
        if ground is None or not self.has_size_of(new):
            crops = self._crops_like(new.planes, new.size, ground)
            fits = chain(crops, new._crops_like(self.planes, self.size, ground), fits)
        return next((fit.change for fit in fits if fit.is_crop), None)

    def _ground_shared_with(self, new: "Preview") -> Array | None:
        """The colour of a plain ground that both have."""
        pixels = self.planes.reshape(-1, 3)
        ground = np.median(pixels[pixels[:, 0] == np.bincount(self._record["luma"].ravel()).argmax()], axis=0)
        own, kept = (
            (np.abs(each.planes - ground) <= _SAVING_LEVELS).all(axis=2).mean() for each in (self, new)
        )
        return ground if own >= _GROUND_SHARE and kept >= _KEPT_GROUND_SHARE else None

    def _middle(self) -> tuple[Array, Array]:
        """The planes and the size of a square at the centre."""
        left, top = np.rint(_SIDE / 2 * (1 - _MIDDLE_SHARE * self.size.min() / self.size)).clip(
            0, _SIDE // 2 - 1
        )
        planes = self.planes[int(top) : -int(top), int(left) : -int(left)]
        return planes, self.size * planes.shape[1::-1] / _SIDE

    def _turns(self) -> Iterator[tuple[Array, Array]]:
        """The planes and the size, in each of the eight ways to turn and mirror a picture."""
        for quarters in range(4):
            turned, size = np.rot90(self.planes, quarters), self.size[:: -1 if quarters % 2 else 1]
            yield np.ascontiguousarray(turned), size
            yield np.ascontiguousarray(turned[:, ::-1]), size

    def _crops_like(
        self, part: Array, part_size: Array, ground: Array | None, least_tilt: float = 0
    ) -> Iterator["_Fit"]:
        """The best few, by template matching and then by ECC, which also finds a tilt."""
        import cv2

        found = []
        for planes, size in self._turns():
            widest = part_size / size / (part_size / size).max()
            for share in _CROP_SHARES:
                width, height = np.rint(_SIDE * share * widest).astype(int).tolist()
                if min(width, height) >= _SIDE * _CROP_SHARES[-1] ** 1.5:
                    template = _resized(part[..., 0], width, height)
                    scores = cv2.matchTemplate(planes[..., 0].copy(), template, cv2.TM_CCOEFF_NORMED)
                    _, score, _, corner = cv2.minMaxLoc(scores)
                    found.append((score, planes, size, corner, (width, height)))
        for _, planes, size, corner, shape in sorted(found, key=lambda crop: -crop[0])[:_CROPS_TRIED]:
            small = _resized(part, *shape)
            warp = _affine_warp(planes, small, corner)
            if warp is not None and ground is not None:
                warp = _without_stretch(warp, planes, small, size, part_size)
            if warp is not None and (pair := _aligned(planes, small, warp, least_tilt)):
                yield _Fit(*pair, ground)


class _Fit:
    """How well two aligned images agree once their tones are matched. Plain windows say nothing."""

    def __init__(self, a: Array, b: Array, ground: Array | None) -> None:
        self._pair, self._ground = (a, b), ground
        is_grey = min(np.abs(each[..., 1:]).mean() for each in (a, b)) < _GREY_LEVELS
        a, b = (a[..., :1], b[..., :1]) if is_grey else (a, b)
        predicted = _in_tones_of(a, b)
        errors = np.sqrt(_window_means(np.square(predicted - b).sum(axis=2)))
        contrasts = np.maximum(_contrasts(predicted), _contrasts(b))
        textured = np.maximum(contrasts, _contrasts(a)) > _TEXTURE_LEVELS
        agrees = (errors <= _WINDOW_ERROR * contrasts + _WINDOW_LEVELS) & (contrasts > _TEXTURE_LEVELS / 2)
        # Any two pictures agree once one's tones are flattened, and a negative is another picture.
        rises = np.vdot(a[..., 0] - a[..., 0].mean(), b[..., 0]) > 0
        self.agreement = float(agrees[textured].mean()) if textured.any() and rises else 0.0
        self._left, self._textured = (predicted - b)[..., 0], textured
        self.change = float(np.abs(self._left).max())
        self._has_small_subject = np.count_nonzero(textured) < _FEWEST_WINDOWS

    @property
    def is_whole_edit(self) -> bool:
        """An edit that spares the ground may change a subject's saturation, and its brightness by a curve."""
        if not self._agrees(_LEAST_AGREEMENT):
            return False
        if self._ground is None:
            return True
        a, b = self._subjects()
        saturation = np.vdot(a[:, 1:], b[:, 1:]).clip(0) / (np.vdot(a[:, 1:], a[:, 1:]) or 1)
        shading, colouring = _lengths(a - b)
        if saturation < _GREYED_SATURATION and colouring > _MOST_HUE_CHANGE and shading > _MOST_SHADING:
            return False
        before, left = (
            np.median(_window_means(np.abs(levels))[self._textured])
            for levels in (np.subtract(*self._pair)[..., 0], self._left)
        )
        keeps_hue = np.linalg.norm(saturation * a[:, 1:] - b[:, 1:]) <= _MOST_HUE_CHANGE
        return bool(keeps_hue and left <= max(_LEFT_LEVELS, _LEFT_SHARE * before))

    @property
    def is_crop(self) -> bool:
        """Of a subject on a ground, a crop shows too little detail to allow for other tones as well."""
        if not self._agrees(_LEAST_CROP_AGREEMENT):
            return False
        if self._ground is None:
            return not self._has_small_subject or self.change <= _SUBJECT_CROP_LEVELS
        shading, colouring = _lengths(np.subtract(*self._subjects()))
        return (
            self.change <= _SUBJECT_CROP_LEVELS and shading <= _MOST_SHADING and colouring <= _MOST_HUE_CHANGE
        )

    def _agrees(self, least: float) -> bool:
        return self.agreement >= (_SMALL_SUBJECT_AGREEMENT if self._has_small_subject else least)

    def _subjects(self) -> tuple[Array, Array]:
        """How each differs from the ground where the first has its subject: (windows, 3), of unit scale."""
        a, b = (_window_means(each - self._ground) for each in self._pair)
        subject = np.abs(a).max(axis=2) > _TEXTURE_LEVELS
        length = min(float(np.linalg.norm(each[subject])) for each in (a, b)) or 1
        return a[subject] / length, b[subject] / length


def _lengths(change: Array) -> tuple[float, float]:
    """Of its brightness and of its colour."""
    return float(np.linalg.norm(change[:, 0])), float(np.linalg.norm(change[:, 1:]))


def _affine_warp(whole: Array, part: Array, corner: tuple[int, int]) -> Array | None:
    """(2, 3), from the part's pixels to the whole's."""
    import cv2

    start = np.array([[1, 0, corner[0]], [0, 1, corner[1]]], np.float32)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
    try:
        return cv2.findTransformECC(
            part[..., 0].copy(), whole[..., 0].copy(), start, cv2.MOTION_AFFINE, criteria, None, 1
        )[1]
    except cv2.error:  # they have nothing in common
        return None


def _without_stretch(warp: Array, whole: Array, part: Array, size: Array, part_size: Array) -> Array:
    """The best warp near this one that only shifts, turns and scales pictures of these sizes."""
    from scipy.ndimage import affine_transform
    from scipy.optimize import least_squares

    to_whole, from_part = np.diag(_SIDE / size), np.diag(part_size / part.shape[1::-1])
    centre = (np.array(part.shape[1::-1]) - 1) / 2

    def similarity(values: Array) -> Array:
        cosine, sine, *place = values
        linear = to_whole @ [[cosine, -sine], [sine, cosine]] @ from_part
        return np.column_stack([linear, place - linear @ centre])

    def errors(values: Array) -> Array:
        moved = affine_transform(
            whole[..., 0].T, similarity(values), 0, part.shape[1::-1], float, 1, "nearest"
        )
        return (moved.T - part[..., 0])[_INNER].ravel()

    (a, b), (c, d) = np.linalg.solve(to_whole, warp[:, :2]) @ np.linalg.inv(from_part)
    start = [(a + d) / 2, (c - b) / 2, *warp @ [*centre, 1]]
    return similarity(least_squares(errors, start, method="lm", ftol=1e-3, max_nfev=40).x)


def _aligned(whole: Array, part: Array, warp: Array, least_tilt: float) -> tuple[Array, Array] | None:
    import cv2

    height, width = part.shape[:2]
    corners = (
        np.array([[0, 0, 1], [width - 1, 0, 1], [0, height - 1, 1], [width - 1, height - 1, 1]]) @ warp.T
    )
    if np.abs(corners / (_SIDE - 1) - 0.5).max() > 0.5 + _MOST_SHIFT:
        return None
    if abs(warp[0, 1] - warp[1, 0]) < 2 * least_tilt:
        return None
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(whole, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # The two were sampled at other places, which shows in the finest detail and along the rim.
    moved, part = (cv2.GaussianBlur(each, (0, 0), 0.7)[_INNER] for each in (moved, part))
    return moved, part


def _in_tones_of(a: Array, b: Array) -> Array:
    """`a` under the curves of red, green and blue that bring it nearest to most of `b`."""
    x, y = a.reshape(-1, a.shape[2]) / 128, b.reshape(-1, b.shape[2])
    x = x @ _TO_RGB.T if x.shape[1] == 3 else x
    terms, weights = np.column_stack([np.ones(len(x)), x, x**2, x**3]), np.ones((len(x), 1))
    for _ in range(4):  # so that a caption or a mark does not bend the curve
        normal = terms.T @ (terms * weights) + 1e-6 * np.eye(terms.shape[1])
        predicted = terms @ np.linalg.solve(normal, terms.T @ (y * weights))
        weights = 1 / (1 + np.square(predicted - y).sum(axis=1, keepdims=True) / _SAVING_LEVELS**2)
    return predicted.reshape(b.shape).astype(np.float32)


def _contrasts(planes: Array) -> Array:
    variances = _window_means(np.square(planes)) - np.square(_window_means(planes))
    return np.sqrt(np.abs(np.atleast_3d(variances).sum(axis=2)))


def _window_means(planes: Array) -> Array:
    import cv2

    return cv2.blur(np.ascontiguousarray(planes), _WINDOW)


def _resized(planes: Array, width: int, height: int) -> Array:
    import cv2

    method = cv2.INTER_AREA if width <= planes.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(planes), (width, height), interpolation=method)
