"""The Oxford Buildings and place-recognition protocols, a query at a time, as their authors describe them."""

import math


def oxford_average_precision(ranking, relevant, junk=()):
    """Walks down the list, adding a trapezoid for each step of recall."""
    area, old_recall, old_precision, hits, seen = 0.0, 0.0, 1.0, 0, 0
    for image in ranking:
        if image in junk:
            continue
        seen += 1
        hits += image in relevant
        recall, precision = hits / len(relevant), hits / seen
        area += (recall - old_recall) * (old_precision + precision) / 2
        old_recall, old_precision = recall, precision
    return area


def scores_of(queries, ranks):
    """From each query's ranking, relevant images and junk. Those with no relevant image are left out."""
    scored = [(ranking, good, junk) for ranking, good, junk in queries if good]
    scores = {"map": sum(oxford_average_precision(*query) for query in scored) / len(scored)}
    for n in ranks:
        firsts = [
            ([image for image in ranking if image not in junk][:n], good) for ranking, good, junk in scored
        ]
        scores[f"hit_rate_at_{n}"] = sum(any(i in good for i in first) for first, good in firsts) / len(
            scored
        )
    return scores


def haversine_metres(one, other):
    north_1, east_1, north_2, east_2 = map(math.radians, (*one, *other))
    across = math.cos(north_1) * math.cos(north_2) * math.sin((east_2 - east_1) / 2) ** 2
    return 2 * 6_371_008.8 * math.asin(math.sqrt(math.sin((north_2 - north_1) / 2) ** 2 + across))
