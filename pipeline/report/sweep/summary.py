"""Means, spreads and paired intervals over seeds and splits: `pictier results --summary`."""

import math
from typing import NamedTuple

import pandas as pd

from pictier.pipeline.experiment.comparison import caveats, joined, prepared, standalone, titles
from pictier.pipeline.experiment.scores import SCORES
from pictier.pipeline.experiment.selection import ORACLE, choices, chosen_rows, oracle_score, winners
from pictier.pipeline.report.sweep.score_tables import cell, mean_text, setting_lines
from pictier.pipeline.report.text import Table, latex_table, markdown, markdown_table, without_empty_columns
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError
from pictier.stages.evaluate import mean_interval

FORMATS = ("markdown", "csv", "latex")


class _Difference(NamedTuple):
    against: str = ""
    pairs: int = 0
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan


class _Line(NamedTuple):
    label: str
    chosen: str  # the settings behind the chosen and oracle lines
    rows: pd.DataFrame
    paired: _Difference


class _Summary(NamedTuple):
    rows: pd.DataFrame
    score: str
    lines: list[_Line]


def summary_text(
    rows: pd.DataFrame, format: str, against: str | None = None, score: str | None = None
) -> str:
    """A table for each `data` and protocol. `score` is compared with flat search's, or line `against`'s."""
    if format not in FORMATS:
        raise PictierError(f"There is no format {format!r}. Use one of {', '.join(FORMATS)}.")
    if score is not None and score not in SCORES:
        raise PictierError(f"There is no score {score!r}. Use one of {', '.join(SCORES)}.")
    groups = [] if rows.empty else prepared(rows).groupby(["dataset", "data", "protocol"])
    summaries = [_summarise(own, against, score) for _, own in groups]
    lines = [line for summary in summaries for line in summary.lines]
    if against is not None and not any(_is_named(line, against) for line in lines):
        raise PictierError(f"No result is named {against!r}. Use a name from the summary's first column.")
    if format == "csv":
        return _csv(summaries)
    if format == "latex":
        tables = (latex_table(_table(s), " ".join([f"{_title(s)}.", *_notes(s)])) for s in summaries)
        return "\n".join(["% Needs \\usepackage{booktabs,graphicx}", *tables])
    return "\n".join(
        f"### {markdown(_title(s))}\n\n{markdown_table(_table(s))}\n"
        + "".join(f"- {markdown(note)}\n" for note in _notes(s))
        for s in summaries
    )


def _summarise(rows: pd.DataFrame, against: str | None, score: str | None) -> _Summary:
    if score is None:
        score = (
            "classification_f"
            if (rows.method == "two_level").any() or rows.accuracy.isna().all()
            else "accuracy"
        )
    best_by = score if SCORES[score].is_merit else oracle_score(rows)
    picks = {
        **chosen_rows(rows),
        f"{ORACLE} (best test {titles(rows)[best_by]})": winners(rows, best_by),
    }
    lines = [_Line(label, choices(own), own, _Difference()) for label, own in picks.items() if len(own)]
    lines += [_Line(label, "", own, _Difference()) for label, own in setting_lines(standalone(rows))]
    if against is None:
        by_key = rows.set_index("key")
        return _Summary(rows, score, [_against_flat(line, by_key, score) for line in lines])
    named = [line for line in lines if line.label == against] or [
        line for line in lines if _is_named(line, against)
    ]
    if len(named) > 1:
        labels = " or ".join(repr(line.label) for line in named)
        raise PictierError(f"Several results are named {against!r}. Use {labels}.")
    if named:
        lines = [line if line is named[0] else _against_line(line, named[0], score) for line in lines]
    return _Summary(rows, score, lines)


def _is_named(line: _Line, name: str) -> bool:
    return line.label == name or (not line.chosen and line.rows["name"].iloc[0] == name)


def _against_flat(line: _Line, by_key: pd.DataFrame, score: str) -> _Line:
    rows = line.rows[(line.rows.flat_key != line.rows.key) & (line.rows.method != "one_cluster")]
    names = sorted(rows.flat_key.map(by_key.label).dropna().unique())
    return line._replace(
        paired=_difference(rows, score, rows.flat_key.map(by_key[score]).astype(float), "; ".join(names))
    )


def _against_line(line: _Line, other: _Line, score: str) -> _Line:
    run = ["split"] if _is_shared(line) or _is_shared(other) else ["split", "seed"]
    reference = line.rows[run].join(other.rows.groupby(run)[score].mean(), on=run)[score]
    return line._replace(paired=_difference(line.rows, score, reference, other.label))


def _is_shared(line: _Line) -> bool:
    """A baseline that no seed bears on has one row for all of a split's seeds."""
    return line.rows.method.iloc[0] in ("flat", "zero_shot", "one_cluster") and line.rows.split.is_unique


def _difference(rows: pd.DataFrame, score: str, reference: pd.Series, against: str) -> _Difference:
    differences = (rows[score] - reference).dropna()
    if differences.empty:
        return _Difference()
    test_share = 0.0
    if rows.split[differences.index].nunique() > 1:
        # Seeds on one split share its test images, so they count as one observation.
        differences = differences.groupby(rows.split).mean()
        test_share = (rows.n_test / rows.n_train).mean()
    return _Difference(against, len(differences), *mean_interval(differences.to_numpy(), test_share))


def _title(summary: _Summary) -> str:
    first = summary.rows.iloc[0]
    return f"{joined(first.dataset, first.protocol)} (data {first.data[:8]})"


def _table(summary: _Summary) -> Table:
    score, headings = summary.score, titles(summary.rows)
    others = [name for name, other in SCORES.items() if other.in_summary and name != score]
    header = ["Setting", "Against", "n", headings[score], "Difference", "95% interval"]
    cells = [
        [
            line.label,
            line.paired.against,
            str(len(line.rows)),
            cell(score, line.rows[score]),
            _signed(line.paired.difference),
            ""
            if math.isnan(line.paired.low)
            else f"[{_signed(line.paired.low)}, {_signed(line.paired.high)}]",
            *(cell(other, line.rows[other]) for other in others),
            mean_text(line.rows.kmeans_f) if line.rows.kmeans_f.notna().all() else "",
        ]
        for line in summary.lines
    ]
    return without_empty_columns(Table([*header, *map(headings.__getitem__, others), "k-means F"], cells, 2))


def _signed(value: float) -> str:
    return "" if math.isnan(value) else f"{value:+z.3f}".replace("-", "−")


def _notes(summary: _Summary) -> list[str]:
    notes = ["Mean ± standard deviation of n runs."]
    for line in summary.lines:
        if line.chosen:
            notes.append(f"{line.label[0].upper()}{line.label[1:]}: {line.chosen}.")
    if any(line.paired.pairs > 1 for line in summary.lines):
        title = titles(summary.rows)[summary.score]
        notes.append(
            f"Differences in {title} are paired. Intervals are Student's t over splits, with "
            "Nadeau and Bengio's correction for overlapping training sets; "
            "for a setting that ran on one split only, they cover the variation between seeds alone."
            if summary.rows.split.nunique() > 1
            else f"Differences in {title} are paired. There is one split, so the intervals "
            "(Student's t) cover the variation between seeds, not between test sets."
        )
    return notes + [f"Caution: {caveat}" for caveat in caveats(summary.rows)]


def _csv(summaries: list[_Summary]) -> str:
    scores = list(SCORES)
    scores.insert(scores.index("index_mb") + 1, "kmeans_f")  # columns keep their places
    header = [
        *("dataset", "data", "protocol", "name", "method", "chosen", "count", "score", "mean", "sd"),
        *_Difference._fields,
        *(f"{score}_{statistic}" for score in scores for statistic in ("mean", "sd")),
        "caveats",
    ]
    return csv_text(header, (_csv_row(line, s.score, scores) for s in summaries for line in s.lines))


def _csv_row(line: _Line, score: str, scores: list[str]) -> list[object]:
    first = line.rows.iloc[0]
    values = line.rows[[score, *scores]]
    moments = zip(values.mean(skipna=False), values.std(skipna=False), strict=True)
    mean, sd, *others = (value for pair in moments for value in pair)
    names = [first.dataset, first.data, first.protocol, line.label, first.method, line.chosen]
    return [*names, len(line.rows), score, mean, sd, *line.paired, *others, "\n".join(caveats(line.rows))]
