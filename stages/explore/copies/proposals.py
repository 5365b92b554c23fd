"""The few pairs of images that are worth comparing, each with a rough pose.

An image looks among the earlier ones. So later ones can be added, and a few pairs an image connect a set of
copies of any size.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors, blocks
from pictier.stages.explore.copies.aligning import resemblance
from pictier.stages.explore.copies.hamming import voted_pairs
from pictier.stages.explore.copies.poses import TURNS, area_of, onto, pose_of_turn, turned
from pictier.stages.extract.facts import thumbnails_of
from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.nearest import nothing_yet
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.threads import in_slices

_CANDIDATES = 3  # of an image, by each way of looking
# What resizing and compression may change: as a share of the contrast, or in grey levels.
_THUMBNAIL_SHARE, _THUMBNAIL_LEVELS = 0.12, 0.5
# What an edit may change, between thumbnails of unit length.
_EDITED_DISTANCE = 0.2
_FAINT_LEVELS = 2
_FARTHEST_MATCH, _RATIO = 36, 0.85
_FEWEST_INLIERS, _INLIER_DISTANCE = 5, 0.015
_LEAST_RESEMBLANCE = 0.55
_LEAST_AREA, _MOST_STRETCH = 0.1, 4
_QUERIES_AT_ONCE = 2**16


class Proposal(NamedTuple):
    earlier: int
    later: int
    pose: Array  # from the earlier to the later


def quick_proposals(facts: Array) -> list[Proposal]:
    """The first step alone, from thumbnails at hand: images that are nearly equal as they lie."""
    brightness, colour = thumbnails_of(facts)
    x = as_vectors(np.hstack([brightness, colour]))
    distances, earlier = ExactIndex().adopt(x).fill(nothing_yet(x, _CANDIDATES, before=np.arange(len(x))))
    reach = (_THUMBNAIL_SHARE * brightness.std(axis=1) + _THUMBNAIL_LEVELS) * brightness.shape[1] ** 0.5
    rows, places = np.nonzero(distances <= np.minimum(reach[:, None], reach[earlier]))
    return [
        Proposal(a, b, np.eye(3)) for a, b in zip(earlier[rows, places].tolist(), rows.tolist(), strict=True)
    ]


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
    pairs = voted_pairs(signatures["codes"], signatures["count"], rows).tolist()
    fitted: dict[int, list[tuple[int, Proposal]]] = defaultdict(list)

    def fit(part: slice) -> None:
        for earlier, later, mirrored in pairs[part]:
            inliers, pose = _geometry(signatures[earlier], signatures[later], mirrored)
            previews = signatures["preview"][earlier], signatures["preview"][later]
            if inliers >= _FEWEST_INLIERS and resemblance(*previews, pose) >= _LEAST_RESEMBLANCE:
                fitted[later].append((inliers, Proposal(earlier, later, pose)))

    in_slices(fit, len(pairs), 1024)
    ranked = (sorted(own, key=lambda f: (-f[0], f[1].earlier, area_of(f[1].pose))) for own in fitted.values())
    return [proposal for own in ranked for _, proposal in own[:_CANDIDATES]]


def _geometry(a: Array, b: Array, mirrored: bool) -> tuple[int, Array]:
    """How many places agree on a pose, by RANSAC on mutual matches, and that pose."""
    import cv2

    (even, odd), (b_even, b_odd) = (each["codes"][: each["count"]].T for each in (a, b))
    b_odd = ~b_odd if mirrored else b_odd
    distances = np.bitwise_count(even[:, None] ^ b_even) + np.bitwise_count(odd[:, None] ^ b_odd)
    rows, nearest = np.arange(len(even)), distances.argmin(axis=1)
    best, is_mutual = distances[rows, nearest], distances.argmin(axis=0)[nearest] == rows
    distances[rows, nearest] = 128
    matched = is_mutual & (best <= _FARTHEST_MATCH) & (best <= _RATIO * distances.min(axis=1))
    if np.count_nonzero(matched) < _FEWEST_INLIERS:
        return 0, np.eye(3)
    starts, ends = (
        a["points"][rows[matched]].astype(np.float32),
        b["points"][nearest[matched]].astype(np.float32),
    )
    affine, inliers = cv2.estimateAffine2D(starts, ends, None, cv2.RANSAC, _INLIER_DISTANCE, 100, 0.99, 3)
    if affine is None or not np.isfinite(affine).all():
        return 0, np.eye(3)
    pose = np.vstack([affine, [0, 0, 1]])
    if (
        not _LEAST_AREA < area_of(pose) < 1 / _LEAST_AREA
        or (np.linalg.det(pose) < 0) != mirrored
        or np.linalg.cond(affine[:, :2]) > _MOST_STRETCH
    ):
        return 0, pose
    # SIFT gives a place with two orientations twice.
    return len({tuple(point) for point in starts[inliers.ravel() > 0].tolist()}), pose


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
                nearest = nothing_yet(queries, _CANDIDATES, before=some)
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
                if not kind:
                    found.append(Proposal(earlier, later, np.linalg.inv(pose)))
                elif has_margins[earlier] or has_margins[later]:
                    start, end = (onto(signatures["box"][row]) for row in (earlier, later))
                    found.append(Proposal(earlier, later, end @ np.linalg.inv(start @ pose)))
    return found


def _normalised(thumbnails: Array) -> Vectors:
    """Whatever their brightness and contrast. Flat ones differ by their brightness alone."""
    x = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    mean = x.mean(axis=1, keepdims=True)
    scale = np.hypot(x.std(axis=1, keepdims=True), _FAINT_LEVELS) * x.shape[1] ** 0.5
    return as_vectors((x - 0.999 * mean) / scale)
