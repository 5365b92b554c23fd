"""A run's outcome in a few lines: the chosen setting beside its baselines."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pictier.pipeline.experiment.result_table import by_setting, joined, prepared, standalone, task_of
from pictier.pipeline.experiment.scores import SCORES
from pictier.pipeline.experiment.selection import (
    ORACLE,
    by_criterion,
    choices,
    chosen_row,
    chosen_rows,
    oracle_score,
    ranked,
    winners,
)
from pictier.pipeline.report.score_tables import (
    baseline_note,
    cautions,
    domain_table,
    score_table,
    setting_lines,
    task_scores,
    tier_table,
)
from pictier.pipeline.report.text import Captioned, Table
from pictier.pipeline.runtime.console import printable, terminal_table
from pictier.stages.evaluate import clustering_scores

_HEADLINE_SCORES = (
    *("validation_f", "classification_f", "clustering_f", "harmonic_f"),
    *("classification_f_without_copies", "harmonic_f_without_copies", "ari", "nmi", "largest_share"),
)
_BEST_ROWS = 3

_Line = tuple[str, pd.DataFrame]


class Outcome(NamedTuple):
    """`lead` holds the rows that `title` and `setting` name, one for each split and seed."""

    title: str
    setting: str
    lead: pd.DataFrame
    baseline: str  # the lead's flat search
    lines: list[_Line]
    scores: Sequence[str]
    notes: list[str]

    def table(self, spread: bool) -> Table:
        return score_table(self.lines, self.scores, spread)

    @property
    def is_averaged(self) -> bool:
        return any(len(own) > 1 for _, own in self.lines)


def headline(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "No results."
    protocols = prepared(rows).groupby("protocol")
    return "\n\n".join(
        # The other tasks have their protocol as their title.
        f"{protocol}\n" * (len(protocols) > 1 and task_of(own) == "classification") + _plain(own)
        for protocol, own in protocols
    )


def _plain(rows: pd.DataFrame) -> str:
    title, setting, _, _, named, _, notes = result = outcome(rows)
    if result.is_averaged and setting:
        notes.append("Each line is the mean of its n runs. `pictier results --summary` gives intervals.")
    elif result.is_averaged:
        notes.append("Each line is the mean ± standard deviation of its n runs.")
    notes += cautions(rows)
    lines = [f"{title}: {setting}" if setting else title, _aligned(result.table(spread=not setting)), *notes]
    if (domains := domain_table(named)).rows:
        lines += ["", "Mean accuracy per class, by domain:", _aligned(domains)]
    pictured = chosen_row(rows)
    tiers = tier_table("" if pictured is None else pictured.tiers)
    if pictured is not None and len(tiers.rows) > 1 and task_of(rows) != "retrieval":
        heading = f"The tiers of {run_name(rows, pictured)}:" if len(result.lead) != 1 else "Its tiers:"
        lines += ["", heading, _aligned(tiers)]
    return "\n".join(lines)


def run_name(rows: pd.DataFrame, row: pd.Series) -> str:
    """The label of one of these rows, and its seed and fold if they hold several runs."""
    runs = rows[rows.method == "two_level"]
    parts = [part for part in ("seed", "fold") if runs[part].nunique() > 1]
    return joined(row.label, *(f"{part} {row[part]:.0f}" for part in parts))


def joint_text(joint: Captioned) -> str:
    """Without its cautions, which each data set's headline gives."""
    notes = (note for note in joint.notes if not note.startswith("Caution"))
    return "\n".join([printable(joint.title), _aligned(joint.table), *map(printable, notes)])


def _aligned(table: Table) -> str:
    return terminal_table([table.header, *table.rows], range(table.text_columns, len(table.header)))


def outcome(rows: pd.DataFrame) -> Outcome:
    """What to say first about prepared rows of one protocol."""
    if (task := task_of(rows)) != "classification":
        return _retrieval(rows) if task == "retrieval" else _clustering(rows)
    shown = chosen_row(rows)
    if shown is None:
        return _baselines_alone(rows)
    settings = by_setting(rows[rows.method == "two_level"])
    score = oracle_score(rows)
    (name, chosen), *other_criteria = chosen_rows(rows).items()
    oracle = winners(rows, score)
    lines, notes = [], []
    if len(chosen):
        title, lead = name[0].upper() + name[1:], chosen
        lines += [(name, lead), *other_criteria]
        if len(settings) > 1:
            best = ranked(by_criterion(settings)[name], "validation_f").head(_BEST_ROWS)
            for rank, row in enumerate(best.itertuples(), 1):
                if (lead.setting != row.setting).any():
                    lines.append((f"  rank {rank}: {row.label}", rows[rows.setting == row.setting]))
    elif len(oracle) and len(settings) > 1:
        title, lead = ORACLE.capitalize(), oracle
        notes.append(
            "There are no validation images, so no setting could be chosen without looking at the test "
            "scores."
        )
    else:
        title, lead = "Setting shown", rows[rows.setting == shown.setting]
        lines.append((shown.label, lead))
        if oracle.empty:
            notes.append("The training images have no labels, so nothing can be learned or chosen.")
    flat = rows[rows.key.isin(lead.flat_key)] if lead.flat_key.isin(rows.key).all() else rows[:0]
    baseline = flat.label.iloc[0] if flat.label.nunique() == 1 else "flat search"
    lines += _baselines(rows, lead, (baseline, flat))
    if len(flat) and (note := baseline_note(lead)):
        notes.append(f"{note}: {choices(flat)}.")
    elif flat.label.nunique() > 1:
        notes.append(f"The baseline is flat search on the same descriptor: {choices(flat)}.")
    if len(oracle) and len(settings) > 1:
        lines.insert(0 if lead is oracle else len(lines), (ORACLE, oracle))
        notes.append(
            f"The oracle is the setting with the best {SCORES[score].heading}, so its "
            f"scores are optimistic: {choices(oracle)}."
        )
    if len(classifiers := set(rows.classifier) - {"", "words"}) == 1 and classifiers != {"vote"}:
        notes.append(f"The index and its baselines classify by classifier={classifiers.pop()}.")
    return Outcome(title, choices(lead), lead, baseline, lines, (*_HEADLINE_SCORES, "categories"), notes)


def _retrieval(rows: pd.DataFrame) -> Outcome:
    """There are no validation queries to choose by, so every setting is listed."""
    lines, first = setting_lines(rows), rows.iloc[0]
    title = f"{first.protocol[0].upper()}{first.protocol[1:]}"
    notes = ["There are no validation queries, so if you pick the best line, its scores are optimistic."] * (
        len(lines) > 2
    )
    return Outcome(title, "", rows[:0], "", lines, task_scores(rows), notes)


def _clustering(rows: pd.DataFrame) -> Outcome:
    """Every setting is listed, and only the oracle's line is picked by the labels."""
    lines, notes, oracle = setting_lines(rows), [], winners(rows, "ari")
    if rows.ari.isna().all():
        notes.append("The images have no labels, so the categories are not scored.")
    elif (rows.method == "kmeans").any():
        notes.append("k-means is told how many clusters to make.")
    if len(oracle) and rows.setting[rows.method == "two_level"].nunique() > 1:
        lines.append((ORACLE, oracle))
        notes.append(
            f"The oracle is the setting with the best ARI, so its scores are optimistic: {choices(oracle)}."
        )
    return Outcome("Clustering of all images", "", rows[:0], "", lines, task_scores(rows), notes)


def _baselines(rows: pd.DataFrame, lead: pd.DataFrame, flat: _Line) -> list[_Line]:
    kmeans = rows[rows.key.isin(lead.kmeans_key)]
    # One cluster's harmonic F depends on the search that classifies: take the lead's baseline.
    one_cluster = lead[["split"]].merge(rows[rows.method == "one_cluster"].drop_duplicates("split"))
    if len(one_cluster) == len(lead):
        one_cluster = one_cluster.assign(
            validation_f=float("nan"),
            classification_f=lead.flat_f.to_numpy(),
            harmonic_f=lead.one_cluster_harmonic_f.to_numpy(),
            classification_f_without_copies=float("nan"),
            harmonic_f_without_copies=float("nan"),
        )
    lines = [
        flat,
        *_stronger_on_test(rows, lead),
        *setting_lines(rows[rows.method == "zero_shot"]),
        ("one cluster", one_cluster),
        # A mean over only those runs that were below the cap on clusters would not compare.
        ("k-means, as many clusters", kmeans if lead.kmeans_key.isin(rows.key).all() else kmeans[:0]),
    ]
    return [(label, own) for label, own in lines if own[list(_HEADLINE_SCORES)].notna().any(axis=None)]


def _stronger_on_test(rows: pd.DataFrame, lead: pd.DataFrame) -> list[_Line]:
    """A few validation images can pick a weaker baseline, which would flatter the lead."""
    keys = pd.Series([key for text in lead.baselines for key in json.loads(text or "{}")], dtype=object)
    candidates = rows.set_index("key", drop=False).reindex(keys).dropna(subset="key").groupby("setting")
    means = candidates.classification_f.mean()[candidates.size() == len(lead)]
    if not round(means.max(), 3) > round(lead.flat_f.mean(), 3):
        return []
    best = rows[(rows.setting == means.idxmax()) & rows.key.isin(keys)]
    return [(f"  better on test: {best.label.iloc[0]}", best)]


def _baselines_alone(rows: pd.DataFrame) -> Outcome:
    kmeans = standalone(rows[rows.method == "kmeans"])
    if kmeans.empty:
        return Outcome("Baselines", "", rows[:0], "", setting_lines(rows), _HEADLINE_SCORES, [])
    lines = setting_lines(kmeans)
    one_cluster = rows[rows.method == "one_cluster"].drop_duplicates("split")
    if one_cluster.empty:
        tables = kmeans[kmeans.cluster_table != ""].drop_duplicates("split").cluster_table
        one_cluster = prepared(pd.DataFrame(map(_one_cluster_scores, tables)).assign(key=range(len(tables))))
    if len(one_cluster):
        lines.append(("one cluster", one_cluster))
    scores = ("accuracy", "clustering_f", "ari", "nmi", "largest_share")
    return Outcome("k-means on each descriptor", "", rows[:0], "", lines, scores, [])


def _one_cluster_scores(cluster_table: str) -> dict[str, float]:
    """They follow from the classes' sizes, so a run of k-means alone has this baseline too."""
    table = json.loads(cluster_table)
    sizes = np.sum([*table["counts"], table.get("unclustered", [0] * len(table["classes"]))], axis=0)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return clustering_scores(truth, np.zeros_like(truth))
