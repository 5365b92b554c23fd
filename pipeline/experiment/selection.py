"""Which setting is chosen. Only the oracle looks at test scores."""

import pandas as pd

from pictier.pipeline.experiment.result_table import task_of
from pictier.pipeline.experiment.scores import MAIN_SCORES, SCORES

CHOSEN = "chosen on validation"
ORACLE = "oracle"

# Nothing here depends on the test images. `key` and `setting` are hashes, and might.
_TIE_BREAKS = ["categories", "name", "options", "seed", "fold"]
_DOMINANT_SHARE = 0.5


def chosen_row(rows: pd.DataFrame) -> pd.Series | None:
    """The prepared two-level row to show: the best on validation images, or with none the oracle.

    With no labels, and always in clustering, it is that of a rule without radii, or the coarsest in which no
    category holds most images.
    """
    candidates = _two_level(rows)
    if candidates.empty:
        return None
    ranking = ranked(next(iter(by_criterion(candidates).values())), "validation_f")
    if ranking.empty and task_of(rows) != "clustering":
        ranking = ranked(candidates, oracle_score(candidates))
    if ranking.empty:
        ranking = candidates.assign(
            by_radius=candidates.rule == "radius", excess=candidates.largest_share.clip(lower=_DOMINANT_SHARE)
        ).sort_values(["by_radius", "excess", *_TIE_BREAKS])
    return rows[rows.key == ranking.key.iloc[0]].iloc[0]


def of_main_protocol(rows: pd.DataFrame) -> pd.DataFrame:
    """Means across protocols would mean nothing, so a page keeps to that of the row that it shows."""
    shown = chosen_row(rows)
    return rows[rows.protocol == (rows.protocol.min() if shown is None else shown.protocol)]


def by_criterion(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The two-level rows, by the name of their choice: validation scores of two kinds never compete."""
    rows = _two_level(rows)
    validated = rows[rows.validation_f.notna()]
    criteria = sorted(validated.select_by.unique(), key=lambda score: (score != "harmonic_f", score))
    if len(criteria) < 2:
        return {CHOSEN: rows}
    return {
        f"{CHOSEN} by {SCORES[score].heading}": validated[validated.select_by == score] for score in criteria
    }


def chosen_rows(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The row that each split and seed chooses on its own validation images, for each criterion."""
    return {name: winners(own, "validation_f") for name, own in by_criterion(rows).items()}


def winners(rows: pd.DataFrame, score: str) -> pd.DataFrame:
    """For each split and seed of prepared rows, the two-level row with the highest score."""
    return ranked(_two_level(rows), score).drop_duplicates(["split", "seed"]).sort_values(["seed", "fold"])


def ranked(rows: pd.DataFrame, score: str) -> pd.DataFrame:
    """The prepared rows that have this score, the highest first."""
    ascending = [False] + [True] * len(_TIE_BREAKS)
    return rows.dropna(subset=score).sort_values([score, *_TIE_BREAKS], ascending=ascending)


def oracle_score(rows: pd.DataFrame) -> str:
    """The score that the validation score stands in for, unless the test images have no labels."""
    if (task := task_of(rows)) != "classification":
        return MAIN_SCORES[task]
    candidates = _two_level(rows)
    criteria = set(candidates.select_by) - {""}
    score = criteria.pop() if len(criteria) == 1 else "harmonic_f"
    return score if candidates[score].notna().any() else "clustering_f"


def choices(rows: pd.DataFrame) -> str:
    """Names the settings of these rows, one from each run, with the most frequent first."""
    counts = rows.groupby("label").size().sort_values(ascending=False, kind="stable")
    if len(counts) == 1:
        return str(counts.index[0])
    return "; ".join(f"{label} ({count}×)" for label, count in counts.items())


def _two_level(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.method == "two_level"]
