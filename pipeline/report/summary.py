"""Means, spreads and paired intervals over seeds and splits: `pictier results --summary`."""

import math
from collections.abc import Sequence

import pandas as pd

from pictier.pipeline.experiment.result_table import caveats, data_title, joined, prepared, titles
from pictier.pipeline.experiment.scores import SCORES, scores_with
from pictier.pipeline.experiment.selection import ORACLE
from pictier.pipeline.report.joint_table import joint_tables
from pictier.pipeline.report.latex import PREAMBLE, ROWS_A_PAGE, latex_table
from pictier.pipeline.report.score_tables import baseline_note, cautions, cell, mean_text, task_scores
from pictier.pipeline.report.summary_lines import (
    Difference,
    Line,
    Summary,
    is_named,
    leading,
    matching,
    patterns_in,
    summarise,
)
from pictier.pipeline.report.text import (
    Best,
    Captioned,
    Table,
    markdown,
    markdown_list,
    markdown_table,
    signed,
    without_empty_columns,
)
from pictier.pipeline.runtime.console import counted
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
    """A table over all data sets, and one for each. `score` is compared with a baseline's, or `against`'s."""
    if format not in FORMATS:
        raise PictierError(f"There is no format {format!r}. Use one of {', '.join(FORMATS)}.")
    known = scores_with(results.columns)
    if score is not None and score not in known:
        raise PictierError(f"There is no score {score!r}. Use one of {', '.join(known)}.")
    columns = list(dict.fromkeys(name.strip() for text in columns for name in text.split(",")))
    if unknown := [name for name in columns if name not in known | _OTHER_HEADINGS]:
        raise PictierError(
            f"There is no column {unknown[0]!r}. Use any of {', '.join(_OTHER_HEADINGS | known)}."
        )
    summaries = summaries_of(results, against, score)
    lines = [line for summary in summaries for line in summary.lines]
    if against is not None and not any(is_named(line, against) for line in lines):
        raise PictierError(f"No result is named {against!r}. Use a name from the summary's first column.")
    if patterns := [pattern for text in rows for pattern in patterns_in(text, lines)]:
        summaries = [s._replace(lines=own) for s in summaries if (own := matching(s.lines, patterns))]
    return format_summaries(summaries, format, columns, shorten=not rows)


def summaries_of(
    results: pd.DataFrame, against: str | None = None, score: str | None = None
) -> list[Summary]:
    groups = [] if results.empty else prepared(results).groupby(["dataset", "data", "protocol"])
    return [summarise(own, against, score) for _, own in groups]


def format_summaries(
    summaries: list[Summary], format: str, columns: Sequence[str] = (), shorten: bool = True
) -> str:
    if format == "csv":
        return _csv(summaries, columns)
    own = (
        _on_paper(each, columns, shorten) if format == "latex" else _whole(each, columns)
        for each in summaries
    )
    return format_tables([*joint_tables(summaries), *own], format)


def format_tables(tables: Sequence[Captioned], format: str) -> str:
    if format == "latex":
        return "\n".join([PREAMBLE, *(latex_table(table, title, notes) for title, table, notes in tables)])
    return "\n".join(
        f"### {markdown(title)}\n\n{markdown_table(table)}\n{markdown_list(notes)}"
        for title, table, notes in tables
    )


def _whole(summary: Summary, columns: Sequence[str]) -> Captioned:
    usual = [*(name for name, other in SCORES.items() if other.in_summary), "kmeans_f"]
    others = task_scores(summary.rows) or usual
    shown = columns or ["against", "n", summary.score, "difference", "interval", *others]
    return Captioned(_title(summary), *_annotated(summary, shown))


def _on_paper(summary: Summary, columns: Sequence[str], shorten: bool) -> Captioned:
    shown = summary._replace(lines=leading(summary.lines, ROWS_A_PAGE)) if shorten else summary
    scores = task_scores(summary.rows) or _ON_PAPER
    table, notes = _annotated(shown, columns or [summary.score, "difference", "interval", *scores])
    settings, all_settings = (_setting_count(each.lines) for each in (shown, summary))
    if settings < all_settings:
        notes.append(
            f"The table leaves out {all_settings - settings} of {all_settings} settings, because another "
            "setting with the same descriptors was at least as good on validation."
        )
    if others := len(summary.lines) - all_settings - (len(shown.lines) - settings):
        notes.append(
            f"For lack of room, {counted(others, 'other baseline is', 'other baselines are')} left out."
        )
    return Captioned(_title(summary), table, notes)


def _setting_count(lines: Sequence[Line]) -> int:
    return sum(not line.chosen and line.rows.method.iloc[0] == "two_level" for line in lines)


def _annotated(summary: Summary, columns: Sequence[str]) -> tuple[Table, list[str]]:
    """The table and its notes. It gains the columns `against` and `n` where they differ between lines."""
    baselines = {name for line in summary.lines for name in line.paired.against.split("; ")} - {""}
    if len(baselines) > 1 and {"difference", "interval"} & set(columns):
        columns = [*columns, "against"]
    if len({len(line.rows) for line in summary.lines}) > 1:
        columns = [*columns, "n"]
    table = _table(summary, columns)
    return table, _notes(summary, columns, any(isinstance(text, Best) for row in table.rows for text in row))


def _title(summary: Summary) -> str:
    first = summary.rows.iloc[0]
    return f"{joined(data_title(summary.rows), first.protocol)} (data {first.data[:8]})"


def _table(summary: Summary, columns: Sequence[str]) -> Table:
    columns = sorted(dict.fromkeys(columns), key=lambda name: name != "against")
    headings = titles(summary.rows) | _OTHER_HEADINGS
    cells = zip(
        [line.label for line in summary.lines],
        *(_column(summary, name) for name in columns),
        strict=True,
    )
    return without_empty_columns(
        Table(["Setting", *map(headings.__getitem__, columns)], list(cells), 1 + ("against" in columns))
    )


def _competes(line: Line, summary: Summary) -> bool:
    """The oracle has seen the test scores, and a line that missed a split may have missed a hard one."""
    return not line.label.startswith(ORACLE) and line.rows.split.nunique() == summary.rows.split.nunique()


def _column(summary: Summary, name: str) -> list[str]:
    lines, scores = summary.lines, scores_with([name])
    if name not in scores:
        return [_other_cell(line, name) for line in lines]
    cells = [cell(name, line.rows[name]) for line in lines]
    means = pd.Series(
        [line.rows[name].mean(skipna=False) if _competes(line, summary) else math.nan for line in lines]
    ).round(3)
    if not scores[name].is_merit or means.nunique() < 2:
        return cells
    return [Best(text) if mean == means.max() else text for text, mean in zip(cells, means, strict=True)]


def _other_cell(line: Line, name: str) -> str:
    paired, kmeans = line.paired, line.rows.kmeans_f
    if name == "kmeans_f":
        return mean_text(kmeans) if kmeans.notna().all() else ""
    interval = "" if math.isnan(paired.low) else f"[{signed(paired.low)}, {signed(paired.high)}]"
    difference, splits = signed(paired.difference), line.rows.split.nunique()
    if 0 < paired.pairs < (splits if splits > 1 else len(line.rows)):
        difference += f" (n={paired.pairs})"
    cells = {"against": paired.against, "n": str(len(line.rows)), "difference": difference}
    return cells.get(name, interval)


def _notes(summary: Summary, columns: Sequence[str], has_bold: bool) -> list[str]:
    lines, title = summary.lines, titles(summary.rows)[summary.score]
    runs = max((len(line.rows) for line in lines), default=0)
    notes = [f"Mean ± standard deviation of {'n' if 'n' in columns else runs} runs."] if runs > 1 else []
    if has_bold:
        fair = [line for line in lines if not line.label.startswith(ORACLE)]
        among = (
            "" if all(_competes(line, summary) for line in fair) else " among lines that ran on every split"
        )
        aside = ", the oracle aside" if len(fair) < len(lines) else ""
        notes.append(f"The best of each score{among} is bold{aside}.")
    notes += [f"{line.label[0].upper()}{line.label[1:]}: {line.chosen}." for line in lines if line.chosen]
    others = {line.paired.against for line in lines} - {""}
    if others and {"against", "difference", "interval"} & set(columns):
        if "against" not in columns:
            notes.append(f"Differences in {title} are from {others.pop()}.")
        if summary.against is None and (note := baseline_note(pd.concat(line.rows for line in lines))):
            notes.append(f"{note}.")
    if "interval" in columns and any(line.paired.pairs > 1 for line in lines):
        notes.append(
            f"Differences in {title} are paired. Intervals are Student's t over splits, with "
            "Nadeau and Bengio's correction for overlapping training sets; "
            "for a setting that ran on one split only, they cover the variation between seeds alone."
            if summary.rows.split.nunique() > 1
            else f"Differences in {title} are paired. There is one split, so the intervals "
            "(Student's t) cover the variation between seeds, not between test sets."
        )
    return notes + cautions(summary.rows)


def _csv(summaries: list[Summary], columns: Sequence[str]) -> str:
    scores = list(scores_with(name for summary in summaries for name in summary.rows.columns))
    scores.insert(scores.index("index_mb") + 1, "kmeans_f")  # columns keep their places
    scores = [name for name in columns or scores if name in scores]
    # Those that came after the columns of text follow them.
    later = [] if columns else scores[scores.index("ami") + 1 :]
    scores = scores[: len(scores) - len(later)]
    header = [
        *("dataset", "data", "protocol", "name", "method", "chosen", "count", "score", "mean", "sd"),
        *Difference._fields,
        *_moment_names(scores),
        "caveats",
        "data_options",
        *_moment_names(later),
    ]
    lines = ((line, summary.score) for summary in summaries for line in summary.lines)
    return csv_text(
        header, ([*_csv_row(line, score, scores), *_moments(line, later)] for line, score in lines)
    )


def _moment_names(scores: Sequence[str]) -> list[str]:
    return [f"{score}_{statistic}" for score in scores for statistic in ("mean", "sd")]


def _moments(line: Line, scores: Sequence[str]) -> list[float]:
    values = line.rows[list(scores)]
    return [
        value
        for pair in zip(values.mean(skipna=False), values.std(skipna=False), strict=True)
        for value in pair
    ]


def _csv_row(line: Line, score: str, scores: list[str]) -> list[object]:
    first = line.rows.iloc[0]
    mean, sd, *others = _moments(line, [score, *scores])
    names = [first.dataset, first.data, first.protocol, line.label, first.method, line.chosen]
    notes = ["\n".join(caveats(line.rows)), first.data_options]
    return [*names, len(line.rows), score, mean, sd, *line.paired, *others, *notes]
