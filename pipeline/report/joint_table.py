"""One table over several data sets: methods in rows, data sets in columns, and their mean and mean rank."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from pictier.pipeline.experiment.result_table import caveats, data_title, joined, task_of, titles
from pictier.pipeline.experiment.scores import scores_with
from pictier.pipeline.experiment.selection import ORACLE
from pictier.pipeline.report.summary_lines import Line, Summary, interval_over_runs, is_named
from pictier.pipeline.report.text import (
    Best,
    Captioned,
    Table,
    amount,
    decimal,
    signed,
    without_empty_columns,
)
from pictier.stages.evaluate import mean_interval

MISSING = "–"

_Method = dict[int, Line]  # its line in each column that has one


def joint_tables(summaries: Sequence[Summary]) -> list[Captioned]:
    """One for each task that has its score on several data sets."""
    groups = defaultdict(list)
    for summary in summaries:
        scored = [line for line in summary.lines if line.rows[summary.score].notna().all()]
        if scored:
            groups[task_of(summary.rows), summary.score].append(summary._replace(lines=scored))
    return [_joint(own) for own in groups.values() if len({each.rows.data.iloc[0] for each in own}) > 1]


def _joint(columns: Sequence[Summary]) -> Captioned:
    name, rows = columns[0].score, pd.concat(column.rows for column in columns)
    score, heading = scores_with([name])[name], titles(rows)[name]
    methods = _methods(columns)
    means = pd.DataFrame(
        [{place: line.rows[name].mean() for place, line in own.items()} for own in methods.values()],
        list(methods),
        range(len(columns)),
    )
    # A mean over fewer data sets could have missed the hard ones. The oracle has seen the test scores.
    complete = means.dropna()
    fair = means[~means.index.str.startswith(ORACLE) & score.is_merit]
    rivals = fair.dropna()
    ranks = rivals.round(9).rank(ascending=False).mean(axis=1)
    reference = _reference(columns[0].against, methods, complete, rivals)
    written, most = (amount, math.inf) if score.is_amount else (decimal, 1)

    def marked(text: str, label: str, values: pd.Series) -> str:
        values = values.dropna().round(3)
        return Best(text) if values.nunique() > 1 and values.get(label) == values.max() else text

    def cell(label: str, place: int) -> str:
        if (line := methods[label].get(place)) is None:
            return MISSING
        _, _, low, high = interval_over_runs(line.rows, line.rows[name])
        text = written(means.loc[label, place])
        if not math.isnan(low):
            # Cut to the values that a score can take; only those adjusted for chance go below 0.
            low, high = max(low, -1 if name.endswith(("ari", "ami")) else 0), min(high, most)
            text += f" [{written(low)}, {written(high)}]"
        if (splits := line.rows.split.nunique()) < columns[place].rows.split.nunique():
            text += f" (n={splits})"
        return marked(text, label, fair[place])

    def overall(label: str) -> list[str]:
        if label not in complete.index:
            return [MISSING, "", "", ""]
        mean = marked(written(complete.loc[label].mean()), label, rivals.mean(axis=1))
        rank = marked(f"{ranks[label]:.2f}", label, -ranks) if label in ranks else ""
        if reference in (None, label):
            return [mean, rank, "", ""]
        difference, low, high = mean_interval(complete.loc[label] - complete.loc[reference], 0)
        return [mean, rank, signed(difference), f"[{signed(low)}, {signed(high)}]"]

    headings = _headings(columns)
    cells = [[label, *(cell(label, place) for place in means.columns), *overall(label)] for label in methods]
    table = Table(["Method", *headings, "Mean", "Mean rank", "Difference", "95% interval"], cells)
    title = f"{task_of(rows).capitalize()} on {rows.data.nunique()} data sets: {heading}"
    return Captioned(title, without_empty_columns(table), _notes(columns, headings, cells, reference))


def _methods(columns: Sequence[Summary]) -> dict[str, _Method]:
    """By their labels. One that earlier columns lack comes after the line before it in its own."""
    methods: dict[str, _Method] = defaultdict(dict)
    order: list[str] = []
    for place, column in enumerate(columns):
        position = 0
        for line in column.lines:
            if (label := line.joint_label) not in methods:
                order.insert(position, label)
            methods[label][place], position = line, order.index(label) + 1
    return {label: methods[label] for label in order}


def _reference(
    against: str | None, methods: dict[str, _Method], complete: pd.DataFrame, rivals: pd.DataFrame
) -> str | None:
    """The method that the user named, if it ran everywhere, or else the one with the best mean."""
    if against is None:
        return rivals.mean(axis=1).idxmax() if len(rivals) > 1 else None
    return next((label for label in complete.index if is_named(methods[label][0], against)), None)


def _headings(columns: Sequence[Summary]) -> list[str]:
    """Each data set's name. Namesakes gain their protocol, and then the start of their hash."""
    firsts = [column.rows.iloc[0] for column in columns]
    # A folder's name ends in the start of that hash, which a paper's table does not need.
    headings = [data_title(own.rows).replace(f"-{own.rows.data.iloc[0][:6]}", "") for own in columns]
    for more in ([row.protocol for row in firsts], [f"data {row.data[:8]}" for row in firsts]):
        counts = Counter(headings)
        headings = [joined(text, own * (counts[text] > 1)) for text, own in zip(headings, more, strict=True)]
    return headings


def _notes(
    columns: Sequence[Summary], headings: Sequence[str], cells: Sequence[Sequence[str]], reference: str | None
) -> list[str]:
    named = list(zip(headings, (column.rows for column in columns), strict=True))
    scores = [text for line in cells for text in line[1 : 1 + len(columns)]]
    protocols = {heading: rows.protocol.iloc[0] for heading, rows in named}
    each = [f"{protocol} ({heading})" for heading, protocol in protocols.items() if protocol not in heading]
    shared = set(protocols.values())
    notes = [f"Protocol: {shared.pop() if len(shared) == 1 else '; '.join(each)}."] if each else []
    if any("[" in text for text in scores):
        notes.append(
            "A score's 95% interval is computed over the splits, or over the seeds if there is only one "
            "split."
        )
    if any("(n=" in text for text in scores):
        notes.append("A score marked (n=) is the mean of only that many of its data set's splits.")
    if MISSING in scores:
        notes.append(
            "A dash marks a method without a score on that data set. "
            "Only those that ran on all of them have a mean and are ranked."
        )
    if any(line[0].startswith(ORACLE) for line in cells):
        notes.append("The oracle is chosen by the score that is shown, so it is not ranked.")
    if reference is not None:
        notes.append(f"Differences are from {reference}, with a paired t interval over the data sets.")
    return notes + [f"Caution, {heading}: {caveat}" for heading, rows in named for caveat in caveats(rows)]
