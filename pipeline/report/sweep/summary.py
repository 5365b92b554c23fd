"""Means, spreads and paired intervals over seeds and splits: `pictier results --summary`."""

import math
from collections.abc import Sequence

import pandas as pd

from pictier.pipeline.experiment.comparison import caveats, joined, prepared, titles
from pictier.pipeline.experiment.scores import SCORES
from pictier.pipeline.experiment.selection import ORACLE
from pictier.pipeline.report.latex import PREAMBLE, ROWS_A_PAGE, latex_table
from pictier.pipeline.report.sweep.score_tables import cell, mean_text
from pictier.pipeline.report.sweep.summary_lines import (
    Difference,
    Line,
    Summary,
    is_named,
    leading,
    matching,
    patterns_in,
    summarise,
)
from pictier.pipeline.report.text import Best, Table, markdown, markdown_table, without_empty_columns
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

FORMATS = ("markdown", "csv", "latex")

_OTHER_HEADINGS = {
    "against": "Against",
    "n": "n",
    "difference": "Difference",
    "interval": "95% interval",
    "kmeans_f": "k-means F",
}
_ON_PAPER = ("clustering_f", "harmonic_f", "ari", "domain_accuracy")


def summary_text(
    results: pd.DataFrame,
    format: str,
    against: str | None = None,
    score: str | None = None,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
) -> str:
    """A table for each `data` and protocol. `score` is compared with flat search's, or line `against`'s."""
    if format not in FORMATS:
        raise PictierError(f"There is no format {format!r}. Use one of {', '.join(FORMATS)}.")
    if score is not None and score not in SCORES:
        raise PictierError(f"There is no score {score!r}. Use one of {', '.join(SCORES)}.")
    columns = list(dict.fromkeys(name.strip() for text in columns for name in text.split(",")))
    if unknown := [name for name in columns if name not in SCORES | _OTHER_HEADINGS]:
        raise PictierError(
            f"There is no column {unknown[0]!r}. Use any of {', '.join(_OTHER_HEADINGS | SCORES)}."
        )
    summaries = summaries_of(results, against, score)
    lines = [line for summary in summaries for line in summary.lines]
    if against is not None and not any(is_named(line, against) for line in lines):
        raise PictierError(f"No result is named {against!r}. Use a name from the summary's first column.")
    if patterns := [pattern for text in rows for pattern in patterns_in(text, lines)]:
        summaries = [s._replace(lines=own) for s in summaries if (own := matching(s.lines, patterns))]
    return written(summaries, format, columns, shorten=not rows)


def summaries_of(
    results: pd.DataFrame, against: str | None = None, score: str | None = None
) -> list[Summary]:
    groups = [] if results.empty else prepared(results).groupby(["dataset", "data", "protocol"])
    return [summarise(own, against, score) for _, own in groups]


def written(summaries: list[Summary], format: str, columns: Sequence[str] = (), shorten: bool = True) -> str:
    if format == "csv":
        return _csv(summaries, columns)
    if format == "latex":
        return "\n".join([PREAMBLE, *(_latex(summary, columns, shorten) for summary in summaries)])
    tables = []
    for summary in summaries:
        others = [name for name, other in SCORES.items() if other.in_summary]
        shown = columns or ["against", "n", summary.score, "difference", "interval", *others, "kmeans_f"]
        notes = "".join(f"- {markdown(note)}\n" for note in _notes(summary, shown))
        tables.append(f"### {markdown(_title(summary))}\n\n{markdown_table(_table(summary, shown))}\n{notes}")
    return "\n".join(tables)


def _latex(summary: Summary, columns: Sequence[str], shorten: bool) -> str:
    shown = summary._replace(lines=leading(summary.lines, ROWS_A_PAGE)) if shorten else summary
    columns = columns or [summary.score, "difference", "interval", *_ON_PAPER]
    notes = _notes(shown, columns)
    if len(shown.lines) < len(summary.lines):
        notes.append(
            f"Of {len(summary.lines)} lines, these are each combination's best on validation, and baselines."
        )
    return latex_table(_table(shown, columns), _title(summary), notes)


def _title(summary: Summary) -> str:
    first = summary.rows.iloc[0]
    return f"{joined(first.dataset, first.protocol)} (data {first.data[:8]})"


def _table(summary: Summary, columns: Sequence[str]) -> Table:
    columns = sorted(dict.fromkeys(columns), key=lambda name: name != "against")
    headings = titles(summary.rows) | _OTHER_HEADINGS
    cells = zip(
        [line.label for line in summary.lines],
        *(_column(summary.lines, name) for name in columns),
        strict=True,
    )
    return without_empty_columns(
        Table(["Setting", *map(headings.__getitem__, columns)], list(cells), 1 + ("against" in columns))
    )


def _column(lines: Sequence[Line], name: str) -> list[str]:
    if name not in SCORES:
        return [_other_cell(line, name) for line in lines]
    cells = [cell(name, line.rows[name]) for line in lines]
    # The oracle has seen the test scores, so it does not compete.
    means = pd.Series(
        [math.nan if line.label.startswith(ORACLE) else line.rows[name].mean() for line in lines]
    ).round(3)
    if not SCORES[name].is_merit or means.nunique() < 2:
        return cells
    return [Best(text) if mean == means.max() else text for text, mean in zip(cells, means, strict=True)]


def _other_cell(line: Line, name: str) -> str:
    paired, kmeans = line.paired, line.rows.kmeans_f
    if name == "kmeans_f":
        return mean_text(kmeans) if kmeans.notna().all() else ""
    interval = "" if math.isnan(paired.low) else f"[{_signed(paired.low)}, {_signed(paired.high)}]"
    cells = {"against": paired.against, "n": str(len(line.rows)), "difference": _signed(paired.difference)}
    return cells.get(name, interval)


def _signed(value: float) -> str:
    return "" if math.isnan(value) else f"{value:+z.3f}".replace("-", "−")


def _notes(summary: Summary, columns: Sequence[str]) -> list[str]:
    lines, title = summary.lines, titles(summary.rows)[summary.score]
    runs = "n" if "n" in columns else " or ".join(map(str, sorted({len(line.rows) for line in lines})))
    notes = [f"Mean ± standard deviation of {runs} runs."] if runs != "1" else []
    notes.append(
        "The best of each score is bold"
        + (", the oracle aside." if any(line.label.startswith(ORACLE) for line in lines) else ".")
    )
    notes += [f"{line.label[0].upper()}{line.label[1:]}: {line.chosen}." for line in lines if line.chosen]
    others = {line.paired.against for line in lines} - {""}
    if others and "against" not in columns and {"difference", "interval"} & set(columns):
        baseline = others.pop() if len(others) == 1 else "the matching flat search"
        notes.append(f"Differences in {title} are from {baseline}.")
    if "interval" in columns and any(line.paired.pairs > 1 for line in lines):
        notes.append(
            f"Differences in {title} are paired. Intervals are Student's t over splits, with "
            "Nadeau and Bengio's correction for overlapping training sets; "
            "for a setting that ran on one split only, they cover the variation between seeds alone."
            if summary.rows.split.nunique() > 1
            else f"Differences in {title} are paired. There is one split, so the intervals "
            "(Student's t) cover the variation between seeds, not between test sets."
        )
    return notes + [f"Caution: {caveat}" for caveat in caveats(summary.rows)]


def _csv(summaries: list[Summary], columns: Sequence[str]) -> str:
    scores = list(SCORES)
    scores.insert(scores.index("index_mb") + 1, "kmeans_f")  # columns keep their places
    scores = [name for name in columns or scores if name in scores]
    header = [
        *("dataset", "data", "protocol", "name", "method", "chosen", "count", "score", "mean", "sd"),
        *Difference._fields,
        *(f"{score}_{statistic}" for score in scores for statistic in ("mean", "sd")),
        "caveats",
    ]
    return csv_text(header, (_csv_row(line, s.score, scores) for s in summaries for line in s.lines))


def _csv_row(line: Line, score: str, scores: list[str]) -> list[object]:
    first = line.rows.iloc[0]
    values = line.rows[[score, *scores]]
    moments = zip(values.mean(skipna=False), values.std(skipna=False), strict=True)
    mean, sd, *others = (value for pair in moments for value in pair)
    names = [first.dataset, first.data, first.protocol, line.label, first.method, line.chosen]
    return [*names, len(line.rows), score, mean, sd, *line.paired, *others, "\n".join(caveats(line.rows))]
