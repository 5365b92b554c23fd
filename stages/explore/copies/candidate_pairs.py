"""The few pairs of images that are worth comparing, each with a rough pose.

An image looks among the earlier ones. So later ones can be added, and a few pairs an image connect a set of
copies of any size.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.explore.copies.alignment import resemblance
from pictier.stages.explore.copies.hamming_search import voted_pairs
from pictier.stages.explore.copies.keypoint_matching import fitted_poses
from pictier.stages.explore.copies.poses import TURNS, onto, overlaps, pose_of_turn, turned
from pictier.stages.explore.copies.signature import FEWEST_EDITED_PIXELS
from pictier.stages.extract.image_stats import image_sizes, thumbnails_of
from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.top_k import empty_top_k
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.threads import in_slices

_CANDIDATES = 3  # of an image, by each way of looking
# What resizing and compression may change: as a share of the contrast, or in grey levels.
_THUMBNAIL_SHARE, _THUMBNAIL_LEVELS = 0.12, 0.5
# What an edit may change, between thumbnails of unit length.
_EDITED_DISTANCE = 0.2
_PLAIN_DISTANCE = 0.05  # so near, even a picture with no detail is worth comparing
_FAINT_LEVELS = 2  # fainter contrast is not scaled up, as it is mostly noise
_FEWEST_PLACES, _LEAST_RESEMBLANCE = 5, 0.66  # RANSAC's inliers, and the aligned previews' correlation
# Between thumbnails' details of unit length, chosen on the tuning photos: how far another colour moves them,
# and how far an object does. Then most of the textured pixels must still agree, within a few levels.
_RECOLOURED_DISTANCE, _COVERED_DISTANCE = 0.63, 1.0
_AGREEING_SHARE, _AGREEING_LEVELS = 0.6, 1.5
_VARIANT_CANDIDATES = 2  # of an image; the true one was nearly always the nearest
_FEWEST_VARIANT_PIXELS = 32 * 32  # in fewer, a variant can't be told from another picture
_QUERIES_AT_ONCE, _PAIRS_AT_ONCE = 2**16, 1024


class Proposal(NamedTuple):
    earlier: int
    later: int
    pose: Array  # from the earlier to the later


def quick_proposals(stats: Array) -> list[Proposal]:
    """The first step alone, from thumbnails at hand: images that are alike as they lie."""
    brightness, colour = thumbnails_of(stats)
    pairs = np.vstack([_nearly_equal(brightness, colour), _of_one_structure(brightness, image_sizes(stats))])
    return [Proposal(a, b, np.eye(3)) for a, b in np.unique(pairs, axis=0).tolist()]


def _nearly_equal(brightness: Array, colour: Array) -> Ids:
    """(M, 2) earlier and later rows that differ by no more than resizing and compression would."""
    x = as_vectors(np.hstack([brightness, colour]))
    distances, earlier = ExactIndex().adopt(x).fill(empty_top_k(x, _CANDIDATES, before=np.arange(len(x))))
    reach = (_THUMBNAIL_SHARE * brightness.std(axis=1) + _THUMBNAIL_LEVELS) * brightness.shape[1] ** 0.5
    rows, places = np.nonzero(distances <= np.minimum(reach[:, None], reach[earlier]))
    return np.column_stack([earlier[rows, places], rows])


def _of_one_structure(brightness: Array, sizes: Array) -> Ids:
    """(M, 2) earlier and later rows that may differ by an object or a colour: their details correlate."""
    from scipy.ndimage import uniform_filter

    rows = np.flatnonzero(sizes.prod(axis=1) >= _FEWEST_VARIANT_PIXELS)
    if len(rows) < 2:
        return np.empty((0, 2), np.int64)
    side = round(brightness.shape[1] ** 0.5)
    thumbnails = brightness[rows].reshape(-1, side, side)
    details = thumbnails - uniform_filter(thumbnails, (1, 3, 3))
    contrast = np.sqrt(np.abs(uniform_filter(details**2, (1, 5, 5))))
    x = (details / (contrast + _FAINT_LEVELS)).reshape(len(rows), -1)
    x = as_vectors(x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-6))
    # An object is looked for both ways, as lookalikes may be nearer to a product than its picture with one.
    pairs, distances = _near_earlier(x, _VARIANT_CANDIDATES)
    is_large = sizes[rows].prod(axis=1) >= FEWEST_EDITED_PIXELS
    backwards = len(x) - 1 - _near_earlier(x[::-1].copy(), 1)[0][:, ::-1]
    backwards = backwards[is_large[backwards].all(axis=1)]
    earlier, later = np.vstack([pairs, backwards]).T
    textured = np.maximum(contrast[earlier], contrast[later]) > _FAINT_LEVELS / 2
    agreeing = textured & (np.abs(thumbnails[earlier] - thumbnails[later]) <= _AGREEING_LEVELS)
    is_partly_equal = agreeing.sum(axis=(1, 2)) > _AGREEING_SHARE * textured.sum(axis=(1, 2))
    is_recoloured = (np.pad(distances <= _RECOLOURED_DISTANCE, (0, len(backwards)))) & textured.any(
        axis=(1, 2)
    )
    is_recoloured &= is_large[later]
    return rows[np.column_stack([earlier, later])[is_partly_equal | is_recoloured]]


def _near_earlier(x: Vectors, count: int) -> tuple[Ids, Array]:
    """(M, 2) earlier and later rows, with at most `count` for each later one, and their distances."""
    nearest = empty_top_k(x, count, before=np.arange(len(x)))
    nearest.distances[:] = _COVERED_DISTANCE
    distances, ids = ExactIndex().adopt(x).fill(nearest)
    later, places = np.nonzero(ids >= 0)
    return np.column_stack([ids[later, places], later]), distances[later, places]


def proposals(signatures: Array, rows: Ids) -> list[Proposal]:
    """For these rows, which ascend. One pair may come with several poses, the likeliest first."""
    found = _by_keypoints(signatures, rows) + _by_thumbnails(signatures, rows)
    return sorted(found, key=lambda proposal: (proposal.later, proposal.earlier))


def by_pair(proposed: Iterable[Proposal]) -> dict[tuple[int, int], list[Array]]:
    poses = defaultdict(list)
    for earlier, later, pose in proposed:
        poses[earlier, later].append(pose)
    return dict(poses)


def _by_keypoints(signatures: Array, rows: Ids) -> list[Proposal]:
    earlier, later, mirrored = voted_pairs(signatures["codes"], signatures["count"], rows).T
    places, poses = np.zeros(len(later), np.int64), np.zeros((len(later), 3, 3))

    def fit(part: slice) -> None:
        places[part], poses[part] = fitted_poses(
            signatures[earlier[part]], signatures[later[part]], mirrored[part]
        )

    in_slices(fit, len(later), _PAIRS_AT_ONCE)
    order = np.lexsort((earlier, -places, later))
    fitted = (
        Proposal(int(earlier[n]), int(later[n]), poses[n]) for n in order[places[order] >= _FEWEST_PLACES]
    )
    return [
        proposal
        for _, group in groupby(fitted, attrgetter("later"))
        for proposal in islice(filter(partial(_is_promising, signatures), group), _CANDIDATES)
    ]


def _is_promising(signatures: Array, proposal: Proposal) -> bool:
    """By the previews, which spares reading the files."""
    (earlier, later, pose), previews = proposal, signatures["preview"]
    return overlaps(pose) and resemblance(previews[earlier], previews[later], pose) >= _LEAST_RESEMBLANCE


def _by_thumbnails(signatures: Array, rows: Ids) -> list[Proposal]:
    """Each thumbnail of a row, turned every way, among the same kind of the earlier ones."""
    found, has_margins = [], (signatures["box"] != (0, 0, 1, 1)).any(axis=1)
    for kind in range(2):
        thumbnails = signatures["thumbnails"][:, kind]
        index = ExactIndex().adopt(_normalised(thumbnails))
        for some in (rows[part] for part in blocks(len(rows), _QUERIES_AT_ONCE)):
            searches = []
            for turn in range(len(TURNS)):
                queries = _normalised(turned(thumbnails[some].transpose(1, 2, 0), turn).transpose(2, 0, 1))
                nearest = empty_top_k(queries, _CANDIDATES, before=some)
                nearest.distances[:] = np.where(
                    signatures["is_small"][some, None], _THUMBNAIL_SHARE, _EDITED_DISTANCE
                )
                searches.append(index.fill(nearest))
            distances, ids = map(np.hstack, zip(*searches, strict=True))
            # Of a symmetric picture's poses, the plainest comes first.
            distances += 0.01 * (np.arange(distances.shape[1]) >= _CANDIDATES)
            best = np.argsort(np.where(ids < 0, np.inf, distances), axis=1, kind="stable")[:, :_CANDIDATES]
            for place, rank in np.argwhere(np.take_along_axis(ids, best, 1) >= 0).tolist():
                earlier, later = int(ids[place, best[place, rank]]), int(some[place])
                pose = pose_of_turn(best[place, rank] // _CANDIDATES)
                start, end = (onto(signatures["box"][row]) if kind else np.eye(3) for row in (earlier, later))
                proposal = Proposal(earlier, later, end @ np.linalg.inv(start @ pose))
                is_plain = (
                    distances[place, best[place, rank]] <= _PLAIN_DISTANCE or signatures["is_small"][later]
                )
                is_new = not kind or has_margins[earlier] or has_margins[later]
                if is_new and (is_plain or _is_promising(signatures, proposal)):
                    found.append(proposal)
    return found


def _normalised(thumbnails: Array) -> Vectors:
    """Whatever their brightness and contrast. Flat ones differ by their brightness alone."""
    x = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    mean = x.mean(axis=1, keepdims=True)
    scale = np.hypot(x.std(axis=1, keepdims=True), _FAINT_LEVELS) * x.shape[1] ** 0.5
    return as_vectors((x - 0.999 * mean) / scale)
