"""From compared pairs to sets. Each member is a copy of the one to keep, so unlike pictures never chain."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pictier.stages.arrays import Array
from pictier.stages.explore.copies import poses
from pictier.stages.explore.copies.overlays import SOUND, Flaw
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness

Pair = tuple[int, int]
Compared = Mapping[Pair, Comparison]
Size = tuple[int, int]

_LEAST_SHARED = 0.3  # of the smaller of two members, or they are different parts of the one to keep
_WHOLE = 0.7  # two members that show this much of it share enough
_NAMES = {
    Flaw.CROPPED: "cropped",
    Flaw.BORDERS: "with borders",
    Flaw.CAPTION: "with a caption",
    Flaw.WATERMARK: "with a watermark",
    Flaw.GREY: "grey",
}


class CopySet(NamedTuple):
    best: int
    others: dict[int, Comparison]  # each from the best to it


class SetFinder:
    """`compare` is asked for the pairs that are not yet `compared`, with their rough poses.

    Of equally complete images, that with the least `rank` is kept.
    """

    def __init__(
        self,
        compared: Compared,
        compare: Callable[[Mapping[Pair, Array]], Compared],
        rank: Callable[[int], Any],
    ) -> None:
        self._compare, self._rank = compare, rank
        self.compared: dict[Pair, Comparison] = {}
        self._copies: dict[int, set[int]] = defaultdict(set)
        self._flaws: dict[int, Flaw] = defaultdict(lambda: SOUND)
        self._note(compared)

    def sets(self) -> list[CopySet]:
        found, waiting = [], set(self._copies)
        for start in sorted(waiting, key=self._merit):
            while start in waiting:
                found.append(best := self._set_near(start, waiting))
                waiting -= {best.best, *best.others}
        return [copies for copies in found if copies.others]

    def _merit(self, row: int) -> tuple[Flaw, Any]:
        return self._flaws[row], self._rank(row)

    def _note(self, compared: Compared) -> None:
        self.compared |= compared
        for (a, b), comparison in compared.items():
            if comparison.likeness == Likeness.COPY:
                for row, other, flaw in zip((a, b), (b, a), comparison.flaws, strict=True):
                    self._copies[row].add(other)
                    self._flaws[row] |= flaw

    def _between(self, a: int, b: int) -> Comparison | None:
        return self.compared[b, a].reversed() if (b, a) in self.compared else self.compared.get((a, b))

    def _set_near(self, best: int, waiting: set[int]) -> CopySet:
        """A comparison with the best so far may show that another is better."""
        tried: dict[int, dict[int, Comparison]] = {}
        while best not in tried:
            tried[best] = self._copies_of(best, waiting)
            best = min([best, *tried[best]], key=self._merit)
        others = tried[best]
        return CopySet(best, others if len(others) < 2 else dict(_overlapping(others.items())))

    def _copies_of(self, best: int, among: set[int]) -> dict[int, Comparison]:
        """The copies of its copies are compared with it in turn. So a long, drifting series costs little."""
        found: dict[int, Comparison] = {}
        seen, latest = {best}, {best: np.eye(3)}
        while latest:
            guesses = {
                other: step.pose @ pose
                for row, pose in latest.items()
                for other in sorted((self._copies[row] & among) - seen)
                if (step := self._between(row, other))
            }
            seen |= guesses.keys()
            if unknown := {
                (best, row): pose for row, pose in guesses.items() if not self._between(best, row)
            }:
                self._note(self._compare(unknown))
            direct = {
                row: comparison
                for row in guesses
                if row in self._copies[best] and (comparison := self._between(best, row))
            }
            found |= direct
            latest = {row: comparison.pose for row, comparison in direct.items()}
        return found


def _overlapping(members: Iterable[tuple[int, Comparison]]) -> Iterator[tuple[int, Comparison]]:
    parts: list[Array] = []
    for row, comparison in sorted(members, key=lambda member: (poses.area_of(member[1].pose), member[0])):
        area = poses.area_of(place := np.linalg.inv(comparison.pose))
        if all(poses.common_area(place, other) >= _LEAST_SHARED * area for other in parts):
            parts += [place] if area < _WHOLE else []
            yield row, comparison


def in_words(comparison: Comparison, size: Size, other_size: Size) -> str:
    """How the second image differs from the first."""
    step, flaw = poses.in_pixels(comparison.pose, size, other_size), comparison.flaws[1]
    degrees, (most, least) = poses.degrees_of(step), np.linalg.svd(step)[1]
    tilt, scale = (degrees + 45) % 90 - 45, (most * least) ** 0.5
    if abs(tilt) >= 1:
        flaw &= ~(Flaw.BORDERS | Flaw.CROPPED) if poses.area_of(comparison.pose) < 1.05 else ~Flaw.BORDERS
    words = {
        "smaller" if scale < 1 else "larger": abs(scale - 1) > 0.02,
        "squashed": most / least > 1.04,
        "mirrored": np.linalg.det(step) < 0,
        f"turned {round(degrees - tilt) % 360}°": round(degrees - tilt) % 360 > 0,
        f"tilted {abs(tilt):.0f}°": abs(tilt) >= 1,
        **{name: kind in flaw for kind, name in _NAMES.items()},
        "brighter" if comparison.brighter > 0 else "darker": comparison.brighter != 0,
        "recoloured": comparison.recoloured and Flaw.GREY not in flaw,
        "shows more": Flaw.CROPPED in comparison.flaws[0] and Flaw.CROPPED not in comparison.flaws[1],
    }
    words[comparison.change] = bool(comparison.change)
    return ", ".join(word for word, applies in words.items() if applies) or "saved again"
