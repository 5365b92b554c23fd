"""A summary's lines: each setting's runs, with their paired difference from a baseline."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from pictier.pipeline.experiment.result_table import by_setting, standalone, task_of, titles
from pictier.pipeline.experiment.scores import MAIN_SCORES, OF_TRAINING_IMAGES, scores_with
from pictier.pipeline.experiment.selection import ORACLE, choices, chosen_rows, oracle_score, ranked, winners
from pictier.pipeline.report.score_tables import setting_lines
from pictier.stages.errors import PictierError
from pictier.stages.evaluate import mean_interval


class Difference(NamedTuple):
    against: str = ""
    pairs: int = 0
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan


class Line(NamedTuple):
    label: str
    chosen: str  # the settings behind the chosen and oracle lines
    rows: pd.DataFrame
    paired: Difference

    @property
    def joint_label(self) -> str:
        """The same for this method on any data set."""
        return self.label if self.chosen else self.rows.joint_name.iloc[0] or self.label


class Summary(NamedTuple):
    rows: pd.DataFrame
    score: str
    lines: list[Line]
    against: str | None  # the line that the user named, in place of each line's baseline


def main_score(rows: pd.DataFrame) -> str:
    """What prepared rows of one protocol are compared by, unless the user names a score."""
    is_kmeans_alone = not (rows.method == "two_level").any() and rows.accuracy.notna().any()
    task = task_of(rows)
    return "accuracy" if task == "classification" and is_kmeans_alone else MAIN_SCORES[task]


def summarise(rows: pd.DataFrame, against: str | None, score: str | None) -> Summary:
    # Unless another score is asked for, the oracle is the headline's.
    best_by = score if score and scores_with([score])[score].is_merit else oracle_score(rows)
    score = score or main_score(rows)
    images = "" if best_by in OF_TRAINING_IMAGES else "test "
    picks = {
        **chosen_rows(rows),
        f"{ORACLE} (best {images}{titles(rows)[best_by]})": winners(rows, best_by),
    }
    if task_of(rows) != "classification" and rows.setting[rows.method == "two_level"].nunique() < 2:
        picks = {}
    lines = [Line(label, choices(own), own, Difference()) for label, own in picks.items() if len(own)]
    lines += [Line(label, "", own, Difference()) for label, own in setting_lines(standalone(rows))]
    if against is None:
        by_key = rows.set_index("key")
        return Summary(rows, score, [_against_baseline(line, by_key, score) for line in lines], None)
    named = [line for line in lines if line.label == against] or [
        line for line in lines if is_named(line, against)
    ]
    if len(named) > 1:
        labels = " or ".join(repr(line.label) for line in named)
        raise PictierError(f"Several results are named {against!r}. Use {labels}.")
    if named:
        lines = [line if line is named[0] else _against_line(line, named[0], score) for line in lines]
    return Summary(rows, score, lines, against)


def is_named(line: Line, name: str) -> bool:
    return name in (line.label, line.joint_label) or (not line.chosen and line.rows["name"].iloc[0] == name)


def _against_baseline(line: Line, by_key: pd.DataFrame, score: str) -> Line:
    """Flat search, or in clustering k-means."""
    keys = line.rows.kmeans_key if task_of(line.rows) == "clustering" else line.rows.flat_key
    rows = line.rows[(keys != line.rows.key) & (line.rows.method != "one_cluster")]
    keys = keys[rows.index]
    names = sorted(keys.map(by_key.label).dropna().unique())
    return line._replace(
        paired=_difference(rows, score, keys.map(by_key[score]).astype(float), "; ".join(names))
    )


def _against_line(line: Line, other: Line, score: str) -> Line:
    run = ["split"] if _is_shared(line) or _is_shared(other) else ["split", "seed"]
    reference = line.rows[run].join(other.rows.groupby(run)[score].mean(), on=run)[score]
    return line._replace(paired=_difference(line.rows, score, reference, other.label))


def _is_shared(line: Line) -> bool:
    """A baseline that no seed bears on has one row for all of a split's seeds."""
    return line.rows.method.iloc[0] in ("flat", "zero_shot", "one_cluster") and line.rows.split.is_unique


def _difference(rows: pd.DataFrame, score: str, reference: pd.Series, against: str) -> Difference:
    differences = (rows[score] - reference).dropna()
    return Difference() if differences.empty else Difference(against, *interval_over_runs(rows, differences))


def interval_over_runs(rows: pd.DataFrame, values: pd.Series) -> tuple[int, float, float, float]:
    """The number of observations among some of these rows' values, their mean, and its 95% interval."""
    test_share = 0.0
    if rows.split[values.index].nunique() > 1:
        # Seeds on one split share its test images, so they count as one observation.
        values = values.groupby(rows.split).mean()
        test_share = (rows.n_test / rows.n_train).mean()
    return len(values), *mean_interval(values.to_numpy(), test_share)


def patterns_in(
    text: str, lines: Sequence[Line], separators: Sequence[str] = (",(?! )", ",")
) -> Iterator[str]:
    """Names hold commas too, so the text is divided only as far as it has to be."""
    if matching(lines, [text.strip()]):
        yield text.strip()
    elif separators:
        for part in re.split(separators[0], text):
            yield from patterns_in(part, lines, separators[1:])
    else:
        raise PictierError(
            f"No result is named {text!r}. Use a name from the summary's first column, or with *."
        )


def matching(lines: Sequence[Line], patterns: Sequence[str]) -> list[Line]:
    """In the patterns' order. `*` stands for any text, and `chosen` and `oracle` name those lines."""
    found = {}
    for pattern in patterns:
        expression = ".*".join(map(re.escape, pattern.split("*")))
        for line in lines:
            if (
                re.fullmatch(expression, line.label)
                or is_named(line, pattern)
                or (line.chosen and line.label.split()[0] == pattern)
            ):
                found[id(line)] = line
    return list(found.values())


def leading(lines: Sequence[Line], most: int) -> list[Line]:
    """If there are more lines than that, leaves out the settings that lost on validation.

    Each combination's best stays, and so does any setting that has no validation score to lose by.
    """
    settings = [line for line in lines if not line.chosen and line.rows.method.iloc[0] == "two_level"]
    validated = [line for line in settings if line.rows.validation_f.notna().all()]
    if len(lines) <= most or not validated:
        return list(lines)
    means = ranked(by_setting(pd.concat(line.rows for line in validated)), "validation_f")
    beaten = set(means.setting[means.duplicated(["combination", "select_by"])])
    kept = [line for line in lines if line.chosen or line.rows.setting.iloc[0] not in beaten]
    # The choices' baselines stay. The other methods fill the page, those without LSA first.
    needed = {key for line in kept if line.chosen for key in line.rows.flat_key}
    compared = {key for line in kept if line.rows.method.iloc[0] == "two_level" for key in line.rows.flat_key}
    others = [
        line for line in kept if line.rows.method.iloc[0] != "two_level" and needed.isdisjoint(line.rows.key)
    ]
    others.sort(
        key=lambda line: (
            line.rows.lsa_n.notna().any(),
            compared.isdisjoint(line.rows.key),
            line.rows.method.iloc[0] != "flat",
        )
    )
    left_out = set(map(id, others[max(0, most - len(kept) + len(others)) :]))
    return [line for line in kept if id(line) not in left_out]
