"""Prepared result rows as the lines and cells of a table."""

import json
import math
from collections.abc import Callable, Sequence

import pandas as pd

from pictier.pipeline.experiment.methods.scoring import TIER_SCORES
from pictier.pipeline.experiment.result_table import caveats, in_reading_order, task_of, titles
from pictier.pipeline.experiment.scores import SCORES, hit_ranks, scores_with
from pictier.pipeline.report.text import Table, amount, decimal, with_spread, without_empty_columns


def task_scores(rows: pd.DataFrame) -> list[str]:
    """The scores that prepared rows of a retrieval or clustering task are shown with."""
    return {
        "retrieval": ["map", *hit_ranks(rows.columns), "map_without_copies", "ms_per_query"],
        "clustering": ["ari", "nmi", "accuracy", "categories", "largest_share"],
    }.get(task_of(rows), [])


def cell(score: str, values: pd.Series, spread: bool = True) -> str:
    return mean_text(values, amount if scores_with([score])[score].is_amount else decimal, spread)


def mean_text(values: pd.Series, written: Callable[[float], str] = decimal, spread: bool = True) -> str:
    """The mean, the standard deviation where there is one, and their own n if some runs lack the score."""
    text = with_spread(values.mean(), values.std() if spread else math.nan, written)
    return f"{text} (n={values.count()})" if 0 < values.count() < len(values) else text


def with_run_counts(table: Table, counts: Sequence[int]) -> Table:
    """With a last column n, unless each line is one run."""
    if set(counts) <= {1}:
        return table
    lines = [[*line, str(count)] for line, count in zip(table.rows, counts, strict=True)]
    return table._replace(header=[*table.header, "n"], rows=lines)


def cautions(rows: pd.DataFrame) -> list[str]:
    return [f"Caution: {caveat}" for caveat in caveats(rows)]


def score_table(lines: list[tuple[str, pd.DataFrame]], scores: Sequence[str], spread: bool = False) -> Table:
    cells = [[label, *(cell(score, rows[score], spread) for score in scores)] for label, rows in lines]
    headings = titles(pd.concat([rows for _, rows in lines]))
    table = without_empty_columns(Table(["", *(headings[score] for score in scores)], cells))
    return with_run_counts(table, [len(rows) for _, rows in lines])


def setting_lines(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each setting's label and rows."""
    return [(own.label.iloc[0], own) for _, own in in_reading_order(rows).groupby("setting", sort=False)]


def domain_table(lines: list[tuple[str, pd.DataFrame]], spread: bool = False) -> Table:
    """Each domain's mean accuracy per class, and their mean, for the lines that have them."""
    found = [
        (label, own, pd.DataFrame(map(json.loads, own.domains)))
        for label, own in lines
        if all(own.domains != "")
    ]
    names = sorted({name for _, _, scores in found for name in scores})
    cells = [
        [
            label,
            *(
                mean_text(values, spread=spread)
                for values in [*map(scores.reindex(columns=names).get, names), own.domain_accuracy]
            ),
        ]
        for label, own, scores in found
    ]
    return with_run_counts(Table(["", *names, "Mean"], cells), [len(own) for _, own, _ in found])


def baseline_note(rows: pd.DataFrame) -> str:
    """How these rows' baselines were chosen, without a full stop. It is "" if none had a choice."""
    ways = {
        frozenset(["validation"]): "the validation images",
        frozenset(["test"]): "the test images, for lack of validation scores",
        frozenset(["validation", "test"]): "the validation images, or else on the test images",
    }
    if way := ways.get(frozenset(rows.flat_chosen_on[rows.flat_f.notna()]) - {""}):
        return f"The baseline is the flat search on the same descriptors that has the best Class. F on {way}"
    return ""


def glossary(rows: pd.DataFrame) -> Table:
    """What the scores that these rows have mean."""
    headings = titles(rows)
    scores = scores_with(rows.columns)
    lines = [[headings[name], score.meaning] for name, score in scores.items() if rows[name].notna().any()]
    return Table(["Score", "Meaning"], lines, 2)


def tier_table(tiers: str) -> Table:
    """From a row's `tiers`."""
    cells = [
        [
            f"{line['tier']}{' (default)' * line['default']}",
            amount(line["categories"]),
            str(line["label_depth"] or ""),
            *(decimal(line.get(score, math.nan)) for score in TIER_SCORES),
        ]
        for line in json.loads(tiers or "[]")
    ]
    header = ["Tier", "Categories", "Label depth", *(SCORES[score].heading for score in TIER_SCORES)]
    return without_empty_columns(Table(header, cells))
