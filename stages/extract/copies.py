"""Which images show the same picture."""

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.extract.facts import _SIDE, _THUMBNAIL

# Copies' thumbnails differ, as a root mean square, by at most this share of their contrast.
_COPY_DIFFERENCE = 0.03
_LEAST_CONTRAST = 1.0
_BLOCK = 1024


def find_copies(facts: Array, other_facts: Array) -> Ids:
    """(M, 2) sorted pairs of a row of `facts` and one of `other_facts` that show the same picture.

    A copy may be encoded or sized otherwise. Blank images are no one's copies.
    """
    rows, means, reaches = _by_brightness(facts)
    other_rows, other_means, other_reaches = _by_brightness(other_facts)
    pairs = [np.empty((0, 2), np.int64)]
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        a = facts[rows[block], _THUMBNAIL:].astype(np.float64)
        # Two means differ by no more than the root mean square of the differences.
        first = np.searchsorted(other_means, (means[block] - reaches[block]).min())
        last = np.searchsorted(other_means, (means[block] + reaches[block]).max(), "right")
        for other_start in range(first, last, _BLOCK):
            other_block = slice(other_start, min(other_start + _BLOCK, last))
            b = other_facts[other_rows[other_block], _THUMBNAIL:].astype(np.float64)
            squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
            limits = _SIDE * np.minimum.outer(reaches[block], other_reaches[other_block])
            i, j = np.nonzero(squares <= limits**2)
            pairs.append(np.column_stack([rows[block][i], other_rows[other_block][j]]))
    return np.unique(np.concatenate(pairs), axis=0)


def _by_brightness(facts: Array) -> tuple[Ids, Array, Array]:
    """The rows that are not blank, darkest first; their mean brightness; how far a copy may be from each."""
    brightness = facts[:, _THUMBNAIL : _THUMBNAIL + _SIDE**2]
    means, contrasts = brightness.mean(axis=1), brightness.std(axis=1)
    rows = np.flatnonzero(contrasts >= _LEAST_CONTRAST)
    rows = rows[np.argsort(means[rows])]
    return rows, means[rows], _COPY_DIFFERENCE * contrasts[rows]
