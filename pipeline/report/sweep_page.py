"""A sweep's report: one offline HTML page, with its tables and figures as files beside it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pictier.pipeline.experiment.result_table import by_setting, caveats, data_title, prepared, titles
from pictier.pipeline.experiment.scores import SCORES, scores_with
from pictier.pipeline.experiment.selection import CHOSEN, ORACLE, by_criterion, of_main_protocol, oracle_score
from pictier.pipeline.model.feature_drawings import Drawn
from pictier.pipeline.report import cluster_report, mistakes, tuning_report
from pictier.pipeline.report.best_setting import BestSetting, Gallery
from pictier.pipeline.report.category_samples import sample_categories
from pictier.pipeline.report.figures import figure_style, save
from pictier.pipeline.report.headline import Outcome, outcome, run_name
from pictier.pipeline.report.page import render
from pictier.pipeline.report.radius_table import (
    blocks_markdown,
    column_notes,
    radius_blocks,
    settings_csv,
)
from pictier.pipeline.report.retrieval_report import WorstQueries, hit_rate_figure
from pictier.pipeline.report.score_figures import lsa_figure, radius_figure, recall_figure
from pictier.pipeline.report.score_tables import (
    cautions,
    domain_table,
    glossary,
    score_table,
    setting_lines,
    tier_table,
)
from pictier.pipeline.report.text import Captioned, Table, markdown_list, markdown_table
from pictier.pipeline.report.thumbnails import thumbnails
from pictier.pipeline.report.tier_tree import sample_tree
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import encodable

if TYPE_CHECKING:
    from pictier.pipeline.experiment.tuning.study import Search

_MAX_CATEGORIES = 12
_MAX_BRANCHES, _MAX_TREE_IMAGES = 900, 1500  # keep the tree of tiers to about 3 MB
_IMAGES_A_CATEGORY = 12
_MAX_MISTAKES = 12
_MAX_CONFUSIONS = 8
_THUMBNAIL_SIDE, _TREE_THUMBNAIL_SIDE, _DRAWING_SIDE = 144, 80, 560


def write_sweep_report(
    folder: Path,
    rows: pd.DataFrame,
    best: BestSetting | None,
    searches: Sequence["Search"] = (),
    drawings: Sequence[Drawn] = (),
    worst: WorstQueries | None = None,
    joint: Sequence[Captioned] = (),
) -> None:
    """`rows` share one `data`. Parts for which there are no rows, labels or pictures are left out."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = of_main_protocol(every := prepared(rows))
    protocol = rows.protocol.iloc[0]
    others = ", ".join(sorted(set(every.protocol) - {protocol}))
    result = outcome(rows)
    if others:
        result.notes.append(f"This page covers one protocol: {protocol}. summary.md also has: {others}.")
    if result.is_averaged:
        result.notes.append(
            "Each line is the mean of its n runs. ± and error bars are their standard deviation."
        )
    lead = result.lead.select_dtypes("number")
    with figure_style(_names(rows, best)) as fonts:
        parts = {
            "tuning": _tuning(folder, rows, searches) if searches else None,
            "radii": None if searches else _radii(folder, rows, result.lead),
            "searches": _searches(folder, rows, result),
            "retrieval": worst and _retrieval(folder, rows, result, worst),
            "clusters": _clusters(folder, rows),
            "best": None if best is None else _best(folder, rows, best),
        }
    key = Table(["In figures", "Name"], [[mark, name] for name, mark in fonts.key.items()], 2)
    if key.rows:
        _write(folder / "figure_key.csv", csv_text(key.header, key.rows))
    loaders = [lambda _, each=each: each.pixels for each in drawings]
    page = render(
        "sweep.html",
        title=data_title(rows),
        sizes=rows[["n_train", "n_validation", "n_test"]].mean().fillna(0).round().astype(int),
        splits=rows.split.nunique(),
        outcome=result,
        joint=joint,
        caveats=caveats(rows),
        glossary=glossary(rows),
        lead=lead.mean(skipna=False).dropna().to_dict(),
        spread=lead.std().dropna().to_dict(),
        uses_lsa=rows[["lsa_k", "object_lsa_k"]].notna().any(axis=None),
        figure_key=key,
        drawings=list(zip(drawings, thumbnails(loaders, _DRAWING_SIDE), strict=True)),
        **parts,
    )
    _write(folder / "report.html", page)


def _names(rows: pd.DataFrame, best: BestSetting | None) -> Iterator[str]:
    yield from rows.label
    yield from (name for table in set(rows.cluster_table) - {""} for name in json.loads(table)["classes"])
    yield from {str(picture.label) for picture in [*best.gallery.pictures, *best.queries]} if best else ()


def _tuning(folder: Path, rows: pd.DataFrame, searches: Sequence["Search"]) -> dict[str, Any]:
    _write(folder / "trials.csv", tuning_report.trials_csv(searches))
    importance = tuning_report.importance_figure(searches)
    return {
        "count": max(len(search.trials) for search in searches),
        "searches": len(searches),
        "progress": save(
            tuning_report.progress_figure(searches, titles(rows)["validation_f"]), folder, "progress"
        ),
        "importance": importance and save(importance, folder, "importance"),
        "best": tuning_report.trial_table(searches, best_only=True),
    }


def _searches(folder: Path, rows: pd.DataFrame, result: Outcome) -> dict[str, Any] | None:
    baselines = rows[rows.method.isin(["flat", "zero_shot"]) & rows.classification_f.notna()]
    named = f": {result.setting}" if result.lead.setting.nunique() == 1 else ""
    lines = [(result.title[0].lower() + result.title[1:] + named, result.lead), *setting_lines(baselines)]
    lines = [(label, own) for label, own in lines if own.classification_f.notna().any()]
    if not lines:
        return None
    tables = {}
    for title in dict.fromkeys(score.table for score in SCORES.values() if score.table):
        scores = [name for name, score in scores_with(rows.columns).items() if score.table == title]
        if scored := [(label, own) for label, own in lines if own[scores].notna().any(axis=None)]:
            tables[str(title)] = score_table(scored, scores, spread=True)
    tables["Mean accuracy per class, by domain"] = domain_table(lines, spread=True)
    curves = recall_figure(lines)
    return {
        "tables": {title: table for title, table in tables.items() if table.rows},
        "curves": curves and save(curves, folder, "precision_recall"),
        "has_size_control": (baselines.category == "image_size").any(),
    }


def _retrieval(folder: Path, rows: pd.DataFrame, result: Outcome, worst: WorstQueries) -> dict[str, Any]:
    results = (each.picture for query in worst.queries for each in query.results)
    loaders = {each.name: each.load for each in (*(query.picture for query in worst.queries), *results)}
    return {
        "curves": save(hit_rate_figure(result.lines), folder, "hit_rates"),
        "row": (row := rows[rows.key == worst.key].iloc[0]),
        "label": run_name(rows, row),
        "worst": worst.queries,
        "sources": dict(zip(loaders, thumbnails(list(loaders.values()), _THUMBNAIL_SIDE), strict=True)),
    }


def _radii(folder: Path, rows: pd.DataFrame, lead: pd.DataFrame) -> dict[str, Any] | None:
    """`lead` holds the headline's rows, one for each split and seed."""
    if lead.empty:
        return None
    rows = rows[rows.method == "two_level"]
    settings = by_setting(rows)
    blocks = radius_blocks(settings)
    _write_table(folder / "table2.md", blocks_markdown(blocks), rows)
    _write(folder / "table2.csv", settings_csv(settings))
    scores = [
        score for score in ("harmonic_f", "classification_f", "clustering_f") if rows[score].notna().any()
    ]
    validated = rows.validation_f.notna().any()
    mark = CHOSEN if validated else f"the {ORACLE}" if scores and len(settings) > 1 else "the setting shown"
    lsa = lsa_figure(
        next(iter(by_criterion(rows).values())), "validation_f" if validated else oracle_score(rows)
    )
    return {
        "figures": {
            score: save(
                radius_figure(settings, score, lead, mark if len(lead) == 1 else f"{mark}, in each run"),
                folder,
                score,
            )
            for score in scores or ["largest_share"]
        },
        "blocks": blocks,
        "column_notes": column_notes(blocks),
        "leading": set(lead.setting),
        "mark": mark,
        "by_radius": rows.radius.notna().any(),
        "validated": validated,
        "averaged": len(rows) > len(settings),
        "lsa": None if lsa is None else save(lsa, folder, "lsa"),
    }


def _clusters(folder: Path, rows: pd.DataFrame) -> dict[str, Any] | None:
    rows = rows[rows.cluster_table != ""]
    if rows.empty:
        return None
    found = cluster_report.clusterings(rows)
    counts, rates = cluster_report.count_table(found), cluster_report.rate_table(found)
    _write_table(folder / "cluster_table.md", markdown_table(counts), rows)
    _write(folder / "cluster_table.csv", csv_text(counts.header, counts.rows))
    _write_table(folder / "class_rates.md", markdown_table(rates), rows)
    _write(folder / "class_rates.csv", cluster_report.rate_csv(found))
    return {
        "counts": counts,
        "has_unclustered": any(descriptor.unclustered.any() for descriptor in found.descriptors),
        "rates": rates,
        "count_figure": save(cluster_report.count_figure(found), folder, "cluster_table"),
        "rate_figure": save(cluster_report.rate_figure(found), folder, "class_rates"),
    }


def _best(folder: Path, rows: pd.DataFrame, best: BestSetting) -> dict[str, Any]:
    answers = mistakes.confusion_counts(best)
    worst = mistakes.worst_mistakes(best, _MAX_MISTAKES)
    sample = sample_categories(best.gallery, _MAX_CATEGORIES, _IMAGES_A_CATEGORY)
    tree = sample_tree(best.gallery, _MAX_BRANCHES, _MAX_TREE_IMAGES)
    neighbours = (row for mistake in worst for row, _ in mistake.neighbours)
    row = rows[rows.key == best.key].iloc[0]
    return {
        "label": run_name(rows, row),
        "confusion": save(mistakes.confusion_figure(answers), folder, "confusion") if answers else None,
        "confusions": mistakes.frequent_confusions(answers, _MAX_CONFUSIONS),
        "answered": answers.total(),
        "wrong": sum(count for (label, predicted), count in answers.items() if label != predicted),
        "mistakes": list(zip(worst, thumbnails([m.query.load for m in worst], _THUMBNAIL_SIDE), strict=True)),
        "sample": sample,
        "tree": tree,
        "tier_table": tier_table(row.tiers),
        "pictures": best.gallery.pictures,
        "sources": _thumbnails(best.gallery, [*sample.rows, *neighbours], _THUMBNAIL_SIDE),
        "tree_sources": _thumbnails(best.gallery, tree.rows if tree else [], _TREE_THUMBNAIL_SIDE),
    }


def _thumbnails(gallery: Gallery, rows: list[int], side: int) -> dict[int, str | None]:
    distinct = list(set(rows))
    return dict(
        zip(distinct, thumbnails([gallery.pictures[row].load for row in distinct], side), strict=True)
    )


def _write_table(path: Path, markdown: str, rows: pd.DataFrame) -> None:
    """A table that is copied from here takes its caveats along."""
    notes = markdown_list(cautions(rows))
    _write(path, f"{markdown}\n{notes}" if notes else markdown)


def _write(path: Path, text: str) -> None:
    path.write_text(encodable(text), encoding="utf-8")
