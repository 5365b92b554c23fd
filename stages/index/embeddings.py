"""What the index knows of an image: a vector at each level, and whether it is featureless.

An image is featureless if a descriptor finds nothing in it. Its vectors are then zero or nearly so, and the
origin lies near every other vector. So such images are set apart by extra columns, which put them farther
from all other images than those are from each other, and tell them from each other by their colours.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pictier.stages.arrays import LAYOUT_VALUES, Array, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.index.engines.vectors import AnyVectors, LazyVectors, as_vectors, row_blocks, subset

FEATURELESS_VERSION = 3

Pair = tuple[Vectors, Vectors]  # category vectors and object vectors; one array twice, if they are the same


class Featureless(NamedTuple):
    """Which of N images are featureless, and their colours."""

    mask: Array  # (N,) bool
    colours: Array  # (N, C), within a distance of 1 of each other; zero for the other images

    @classmethod
    def where(cls, mask: Array, colours: Array) -> Self:
        """`colours` has a row for each image in the mask."""
        placed = np.zeros((len(mask), colours.shape[1]), np.float32)
        placed[mask] = colours
        return cls(mask, placed)

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros(count, bool), np.zeros((count, LAYOUT_VALUES), np.float32))

    def take(self, rows: Array | slice) -> "Featureless":
        mask = self.mask[rows]
        return Featureless.where(mask, self.colours[np.arange(len(self.mask))[rows][mask]])

    def union(self, other: "Featureless") -> "Featureless":
        return Featureless(self.mask | other.mask, np.where(self.mask[:, None], self.colours, other.colours))

    def set_apart(self, x: Vectors, diameter: float) -> Vectors:
        """x with more columns, which add `diameter` between a featureless image and any other."""
        return np.hstack([x, diameter * self.mask[:, None], diameter * self.colours], dtype=np.float32)


class Embeddings(NamedTuple):
    """N images, a row each. The vectors are in memory, or are `LazyVectors` that are read when needed."""

    pair: tuple[Any, Any]
    featureless: Featureless  # at either level

    @classmethod
    def of(cls, x_category: Vectors, x_object: Vectors, like: "Embeddings | None" = None) -> Self:
        """Checks a caller's arrays (N, D) and (N, E), which must be as wide as those that they are `like`."""
        pair = as_pair(x_category, x_object, like.pair if like else None)
        return cls(pair, Featureless.none(len(pair[0])))

    @classmethod
    def from_levels(cls, levels: Sequence[AnyVectors], featureless: Featureless) -> Self:
        return cls((levels[0], levels[-1]), featureless)

    @property
    def size(self) -> int:
        return len(self.pair[0])

    @property
    def by_level(self) -> list[Vectors]:
        """One array, if both levels have the same vectors."""
        return [self.pair[0]] if self.pair[0] is self.pair[1] else list(self.pair)

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.pair[0], LazyVectors)

    def take(self, rows: Array | slice) -> "Embeddings":
        """These rows, in memory."""
        return Embeddings.from_levels([x[rows] for x in self.by_level], self.featureless.take(rows))

    def subset(self, rows: Array) -> "Embeddings":
        """These rows, still unread if they are lazy."""
        return Embeddings.from_levels([subset(x, rows) for x in self.by_level], self.featureless.take(rows))

    def loaded(self) -> "Embeddings":
        return Embeddings.from_levels([np.asarray(x) for x in self.by_level], self.featureless)

    def diameters(self) -> list[float]:
        return [diameter_of(x) for x in self.by_level]

    def set_apart(self, diameters: Sequence[float]) -> Pair:
        """The vectors, with the columns that set featureless images apart at each level."""
        xs = [self.featureless.set_apart(x, size) for x, size in zip(self.by_level, diameters, strict=True)]
        return xs[0], xs[-1]

    def get_state(self) -> dict[str, Array]:
        mask, colours = self.featureless
        levels = dict(zip(("x_category", "x_object"), self.by_level, strict=False))
        return levels | {"featureless": mask, "colours": colours[mask]}

    @classmethod
    def from_state(cls, state: Any) -> Self:
        levels = [state[name] for name in ("x_category", "x_object") if name in state]
        return cls.from_levels(levels, Featureless.where(state["featureless"], state["colours"]))


def concatenate(parts: Sequence[Embeddings]) -> Embeddings:
    levels = range(max(len(part.by_level) for part in parts))
    featureless = map(np.concatenate, zip(*(part.featureless for part in parts), strict=True))
    xs = [np.concatenate([part.pair[level] for part in parts]) for level in levels]
    return Embeddings.from_levels(xs, Featureless(*featureless))


def comparable(diameters: Sequence[float], *groups: Embeddings) -> list[Pair]:
    """Each group's vectors, with any featureless images set apart alike in all."""
    if any(group.featureless.mask.any() for group in groups):
        return [group.set_apart(diameters) for group in groups]
    return [group.pair for group in groups]


def diameter_of(x: AnyVectors) -> float:
    """A distance that no two rows exceed."""
    squares = (np.einsum("ij,ij->i", part, part).max() for part in (x[rows] for rows in row_blocks(x)))
    return 2 * float(np.sqrt(max(squares, default=0))) or 1.0


def as_pair(
    x_category: Vectors, x_object: Vectors, like: Pair | None = None, *, trusted: bool = False
) -> Pair:
    """Both levels' vectors, checked. One array given for both stays one."""
    widths = (like[0].shape[1], like[1].shape[1]) if like else (None, None)
    first = as_vectors(x_category, widths[0], trusted=trusted)
    same = x_object is x_category
    second = as_vectors(first if same else x_object, widths[1], trusted=trusted or same)
    if len(first) != len(second):
        raise PictierError(
            f"There are {len(first)} category vectors and {len(second)} object vectors. "
            "Give one of each for every image."
        )
    return first, first if same else second
