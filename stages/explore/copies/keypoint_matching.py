"""The pose on which two images' keypoints agree."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.explore.copies.hamming_search import ones_in
from pictier.stages.jit import compiled

_FARTHEST_MATCH, _RATIO = 36, 0.85  # of 128 bits; and Lowe's ratio test
_TRIPLES = np.random.default_rng(0).random((200, 3))  # RANSAC's draws, as shares of the matches
_INLIER_DISTANCE = 0.015  # of a side
_LEAST_AREA, _MOST_STRETCH = 0.1, 4  # of a pose that an edit could give: its area, and its axes' ratio


def fitted_poses(a: Array, b: Array, mirrored: Ids) -> tuple[Ids, Array]:
    """For pairs of signatures: at how many places they agree, and the (N, 3, 3) poses."""
    places, poses = np.zeros(len(a), np.int64), np.zeros((len(a), 3, 3))
    first, second = (
        (side["codes"].copy(), side["points"].astype(np.float64), side["count"].copy()) for side in (a, b)
    )
    _fit_each(*first, *second, mirrored.copy(), places, poses)
    return places, poses


@compiled()
def _fit_each(
    a_codes: Array,
    a_points: Array,
    a_counts: Ids,
    b_codes: Array,
    b_points: Array,
    b_counts: Ids,
    mirrored: Ids,
    places: Ids,
    poses: Array,
) -> None:
    """RANSAC, and then least squares on the inliers, twice."""
    matches, pose = np.empty((a_codes.shape[1], 4)), np.eye(3)
    for n in range(len(places)):
        count = _match(
            a_codes[n, : a_counts[n]],
            a_points[n],
            b_codes[n, : b_counts[n]],
            b_points[n],
            mirrored[n],
            matches,
        )
        weights, best = np.zeros(count), 0
        for triple in range(len(_TRIPLES) if count >= 3 else 0):
            for row in range(count):
                weights[row] = 0
            for share in _TRIPLES[triple]:
                weights[int(share * count)] = 1
            if _solve(matches, weights, mirrored[n], pose) and _mark_inliers(matches, pose, weights) > best:
                for _ in range(2):
                    if _solve(matches, weights, mirrored[n], pose):
                        agreeing = _mark_inliers(matches, pose, weights)
                        if agreeing > best:
                            best = agreeing
                            for cell in range(9):
                                poses[n, cell // 3, cell % 3] = pose[cell // 3, cell % 3]
        places[n] = best


@compiled()
def _match(
    a_codes: Array, a_points: Array, b_codes: Array, b_points: Array, mirrored: int, matches: Array
) -> int:
    """Mutual nearest codes that pass the ratio test, as rows of both points. Returns how many."""
    nearest, back = np.full(len(a_codes), -1), np.zeros(len(b_codes), np.int64)
    back_distances = np.full(len(b_codes), 129)
    for i in range(len(a_codes)):
        even, odd = a_codes[i, 0], a_codes[i, 1] ^ np.uint64(-mirrored)
        best, second, partner = 128, 128, -1
        for j in range(len(b_codes)):
            distance = ones_in(even ^ b_codes[j, 0]) + ones_in(odd ^ b_codes[j, 1])
            if distance < second:
                best, second, partner = (distance, best, j) if distance < best else (best, distance, partner)
            if distance < back_distances[j]:
                back_distances[j], back[j] = distance, i
        nearest[i] = partner if best <= min(_FARTHEST_MATCH, _RATIO * second) else -1
    count = 0
    for i in range(len(a_codes)):
        j = nearest[i]
        is_new = j >= 0 and back[j] == i
        for row in range(count):  # SIFT gives a place with two orientations twice
            is_new = is_new and (matches[row, 0] != a_points[i, 0] or matches[row, 1] != a_points[i, 1])
        if is_new:
            matches[count, 0], matches[count, 1] = a_points[i, 0], a_points[i, 1]
            matches[count, 2], matches[count, 3] = b_points[j, 0], b_points[j, 1]
            count += 1
    return count


@compiled()
def _solve(matches: Array, weights: Array, mirrored: int, pose: Array) -> bool:
    """Least squares, from (x, y) to (u, v). False unless an edit could give that pose."""
    n = x = y = u = v = xx = xy = yy = xu = yu = xv = yv = 0.0
    for row in range(len(weights)):
        if weights[row]:
            p, q, r, s = matches[row, 0], matches[row, 1], matches[row, 2], matches[row, 3]
            n, x, y, u, v = n + 1, x + p, y + q, u + r, v + s
            xx, xy, yy = xx + p * p, xy + p * q, yy + q * q
            xu, yu, xv, yv = xu + p * r, yu + q * r, xv + p * s, yv + q * s
    if n < 3:
        return False
    xx, xy, yy = xx - x * x / n, xy - x * y / n, yy - y * y / n
    xu, yu, xv, yv = xu - x * u / n, yu - y * u / n, xv - x * v / n, yv - y * v / n
    spread = xx * yy - xy * xy
    if spread < 1e-10:
        return False
    a, b = (xu * yy - yu * xy) / spread, (yu * xx - xu * xy) / spread
    c, d = (xv * yy - yv * xy) / spread, (yv * xx - xv * xy) / spread
    pose[0, 0], pose[0, 1], pose[0, 2] = a, b, (u - a * x - b * y) / n
    pose[1, 0], pose[1, 1], pose[1, 2] = c, d, (v - c * x - d * y) / n
    area = (a * d - b * c) * (1 - 2 * mirrored)
    is_even = a * a + b * b + c * c + d * d < (_MOST_STRETCH + 1 / _MOST_STRETCH) * area
    return bool(is_even and _LEAST_AREA < area < 1 / _LEAST_AREA)


@compiled()
def _mark_inliers(matches: Array, pose: Array, weights: Array) -> int:
    count = 0
    for row in range(len(weights)):
        x, y = matches[row, 0], matches[row, 1]
        across = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] - matches[row, 2]
        down = pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] - matches[row, 3]
        weights[row] = across * across + down * down <= _INLIER_DISTANCE**2
        count += int(weights[row])
    return count
