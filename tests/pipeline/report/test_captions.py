"""Captions, bold marks and figure titles, under settings that could make them false."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from pictier.pipeline.experiment.result_table import by_setting, category_levels, prepared
from pictier.pipeline.report import mistakes
from pictier.pipeline.report.figures import figure_style, tick_labels
from pictier.pipeline.report.headline import headline
from pictier.pipeline.report.score_figures import radius_figure
from pictier.pipeline.report.summary import summary_text

GRID = (("gist", "bag"), (None, 5, 25))


def latex_settings(text):
    return set(re.findall(r"^([GB]{2} [^&]*?) &", text, re.MULTILINE))


def test_a_short_latex_table_keeps_each_combinations_best_on_validation(sweep_rows):
    rows = sweep_rows(*GRID)
    indexes = rows[rows.method == "two_level"]
    text = summary_text(rows, "latex")
    assert latex_settings(text) == set(rows["name"][indexes.groupby("combination").validation_f.idxmax()])
    assert "leaves out 24 of 36 settings" in text
    assert all(f"\n{name} &" in text for name in rows["name"][rows.method == "flat"])


@pytest.mark.parametrize("missing", [["validation_f"], ["validation_f", "classification_f", "clustering_f"]])
def test_without_validation_latex_selects_nothing(sweep_rows, missing):
    rows = sweep_rows(*GRID).assign(**dict.fromkeys(missing, np.nan))
    text = summary_text(rows, "latex")
    assert latex_settings(text) == set(rows["name"][rows.method == "two_level"])
    assert "validation" not in text and "leaves out" not in text


def test_no_note_speaks_of_bold_where_nothing_is(make_row):
    rows = pd.DataFrame([make_row("two_level", name, categories=3, largest_share=0.5) for name in "ab"])
    assert "bold" not in summary_text(rows, "markdown")


@pytest.mark.parametrize("select_by", ["harmonic_f", "ari"])
def test_the_headline_and_the_summary_have_one_oracle(sweep_rows, select_by):
    rows = sweep_rows(*GRID).assign(select_by=select_by)
    rows.loc[rows["name"] == "GG q=0.5", "classification_f"] = 1.0
    indexes = rows[rows.method == "two_level"]
    oracle = rows["name"][indexes[select_by].idxmax()]
    assert oracle != rows["name"][indexes.classification_f.idxmax()]
    assert f"scores are optimistic: {oracle}." in headline(rows)
    assert re.search(rf"Oracle \(.*\): {oracle}\.", summary_text(rows, "markdown"))


def test_lines_of_fewer_runs_give_their_n_and_are_never_bold(sweep_rows):
    rows = sweep_rows(seeds=(0, 1, 2))
    lucky = rows["name"] == "GG q=0.5"
    rows.loc[lucky, ["validation_f", "classification_f"]] = 1.0
    rows = rows[~lucky | (rows.seed == 0)]
    lines = {line.strip().split("  ")[0]: line.split()[-1] for line in headline(rows).splitlines()}
    assert (lines["chosen on validation"], lines["rank 1: GG q=0.5"], lines["flat gist"]) == ("3", "1", "3")
    text = summary_text(rows, "latex", columns=["classification_f"])
    assert "GG q=0.5 & 1.000 & 1 " in text and "of n runs" in text and "ran on every split" in text


def test_test_scores_never_pick_a_validated_baseline_but_a_better_one_is_shown(make_row):
    flats = [make_row("flat", f"flat {n}", classification_f=f) for n, f in (("a", 0.6), ("b", 0.9))]
    scores = json.dumps({flats[0]["key"]: 0.8, flats[1]["key"]: 0.7})
    index = make_row("two_level", "AB", classification_f=0.7, validation_f=0.5, baselines=scores)
    rows = pd.DataFrame([*flats, index])
    assert "| flat a | 1 | 0.700 | +0.100 |" in summary_text(rows, "markdown")
    assert re.search(
        r"\nflat a +0.600\n  better on test: flat b +0.900\n", re.sub(" +\n", "\n", headline(rows))
    )


def test_worst_mistakes_follow_the_confidence_and_not_the_votes(make_best):
    best = make_best("")
    best.predicted = ["b", "c", "a", "b", "c", "c"]  # all but the last are wrong
    best.confidences = [0.2, 0.95, 0.5, 0.9, 0.7, 1.0]
    worst = mistakes.worst_mistakes(best, 4)
    assert [mistake.query.name for mistake in worst] == ["1.png", "3.png", "4.png", "2.png"]


def test_long_titles_are_whole_and_overlap_nothing(sweep_rows):
    rows = pd.concat(
        sweep_rows().assign(options=f"classifier=discriminant index.k={k} object.path=some_long_name.npz")
        for k in range(6)
    )
    rows = prepared(rows.assign(key=rows.key + rows.options, setting=rows.setting + rows.options))
    rows = rows[rows.method == "two_level"]
    with figure_style():
        figure = radius_figure(by_setting(rows), "harmonic_f", rows[:0], "")
        FigureCanvasAgg(figure).draw()
    titles = [ax.get_title("left").split() for ax in figure.axes]
    assert titles == [f"categories by gist, {options}".split() for options in rows.options.unique()]
    boxes = [ax.get_tightbbox(bbox_extra_artists=[]) for ax in figure.axes] + [
        figure.legends[0].get_tightbbox()
    ]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_class_names_are_never_cut_alike():
    names = [f"a rather long name, {kind}, with a rather long end" for kind in ("one", "two")]
    with figure_style() as fonts:
        first, second = tick_labels(names)
    assert first != second and list(fonts.key) == names


def test_blended_categories_are_not_shown_as_one_levels(make_row):
    shared = {"category": "gist", "rule": "graph", "categories": 4}
    for aris, titles in [((0.5, 0.5), 1), ((0.5, 0.6), 2)]:
        rows = [
            make_row("two_level", f"{pair} graph", combination=pair, ari=ari, **shared)
            for pair, ari in zip(("GG", "GB"), aris, strict=True)
        ]
        assert len(category_levels(by_setting(prepared(pd.DataFrame(rows))))) == titles
