"""Where the chosen setting goes wrong: its confusion matrix and its worst mistakes."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pictier.pipeline.report.best_setting import BestSetting, Picture
from pictier.pipeline.report.figures import INK, panels, text_inches, tick_labels
from pictier.pipeline.report.text import Table
from pictier.stages.evaluate import confusion

NO_VOTE = "no vote"

_MAX_COUNTED = 12  # classes; with more, cells carry no number
_MAX_NAMED = 50
_MAX_DRAWN = 600  # about a pixel each
_MAX_NEIGHBOURS = 5


class Mistake(NamedTuple):
    query: Picture
    predicted: str | None
    confidence: float
    neighbours: list[tuple[int, float]]  # gallery row and distance


def confusion_counts(best: BestSetting) -> Counter[tuple[str, str | None]]:
    """How often each true label met each prediction."""
    pairs = zip(best.queries, best.predicted, strict=True)
    return Counter((query.label, predicted) for query, predicted in pairs if query.label is not None)


def frequent_confusions(counts: Counter[tuple[str, str | None]], limit: int) -> Table:
    sizes = Counter(label for label, _ in counts.elements())
    cells = [
        [label, NO_VOTE if predicted is None else predicted, f"{count:,}", f"{count / sizes[label]:.0%}"]
        for (label, predicted), count in counts.most_common()
        if label != predicted
    ]
    return Table(["Class", "Taken for", "Images", "Of the class"], cells[:limit], 2)


def worst_mistakes(best: BestSetting, limit: int) -> list[Mistake]:
    """The classifier's most confident first. Among equals, pairs of classes take turns, the nearest first."""
    wrong = [
        row
        for row, (query, predicted) in enumerate(zip(best.queries, best.predicted, strict=True))
        if query.label not in (None, predicted)
    ]
    seen: Counter[tuple[float, str | None, str | None]] = Counter()
    ranks = {}
    for row in sorted(wrong, key=lambda row: best.distances[row, 0]):
        kind = (best.confidences[row], best.queries[row].label, best.predicted[row])
        seen[kind] += 1
        ranks[row] = (-best.confidences[row], seen[kind])
    return [_mistake(best, row) for row in sorted(ranks, key=ranks.__getitem__)[:limit]]


def _mistake(best: BestSetting, row: int) -> Mistake:
    pairs = zip(best.neighbours[row].tolist(), best.distances[row].tolist(), strict=True)
    found = [(neighbour, distance) for neighbour, distance in pairs if neighbour >= 0]
    return Mistake(best.queries[row], best.predicted[row], best.confidences[row], found[:_MAX_NEIGHBOURS])


def confusion_figure(counts: Counter[tuple[str, str | None]]) -> Figure:
    """Rows are shaded by their share of the true class."""
    names = sorted({name for pair in counts for name in pair if name is not None})
    # With thousands of classes, neighbouring ones share a cell.
    size = min(len(names), _MAX_DRAWN)
    codes: dict[str | None, int] = {name: code * size // len(names) for code, name in enumerate(names)}
    truth, predicted = np.array([[codes.get(name, -1) for name in pair] for pair in counts.elements()]).T
    matrix = confusion(truth, predicted, size)
    if not matrix[:, -1].any():
        matrix = matrix[:, :-1]
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)

    named = len(names) <= _MAX_NAMED
    labels = [*tick_labels(names), NO_VOTE][: matrix.shape[1]] if named else []
    side = float(np.clip(0.36 * size if size <= _MAX_COUNTED else 0.15 * size, 2.8, 6.4))
    upright = text_inches(labels) > side / matrix.shape[1]
    margin = 0.5 + text_inches(labels)
    figure, (ax,) = panels(1, 1, (side, side), left=margin, below=margin if upright else 0.55)
    # The square root makes rare mistakes visible.
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, aspect="auto", interpolation="none")
    ax.set(xlabel="predicted", ylabel="true class" if named else f"true class ({len(names):,}, by name)")
    ax.set_xticks(range(len(labels)), labels, rotation=90 if upright else 0)
    ax.set_yticks(range(len(labels[:size])), labels[:size])
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(True)
    if size <= _MAX_COUNTED:
        for row, column in np.argwhere(matrix):
            ink = "white" if shares[row, column] > 0.45 else INK
            ax.text(column, row, str(matrix[row, column]), ha="center", va="center", color=ink, size=8)
    return figure
