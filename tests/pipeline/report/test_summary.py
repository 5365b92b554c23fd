import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pictier.pipeline.experiment.scores import SCORES
from pictier.pipeline.report.headline import headline
from pictier.pipeline.report.summary import FORMATS, summary_text
from pictier.pipeline.report.sweep_page import write_sweep_report
from pictier.stages.errors import PictierError


def summary(rows, /, **options):
    return pd.read_csv(io.StringIO(summary_text(rows, "csv", **options))).set_index("name")


def interval(differences, test_share):
    count = len(differences)
    error = np.std(differences, ddof=1) * np.sqrt(1 / count + test_share)
    return pytest.approx(stats.t.interval(0.95, count - 1, np.mean(differences), error))


def scores(rows, name, score="classification_f"):
    return rows[rows["name"] == name].sort_values("seed")[score].to_numpy()


@pytest.fixture
def one_split(make_row):
    """Three seeds that share one split and one flat row."""
    flat = make_row("flat", "flat gist", classification_f=0.9)
    seeded = (
        make_row("two_level", "GG", seed=seed, classification_f=score, flat_key=flat["key"], validation_f=0.5)
        for seed, score in enumerate([0.80, 0.84, 0.85])
    )
    return pd.DataFrame([flat, flat, *seeded])


def test_splits_give_the_corrected_paired_interval(sweep_rows):
    rows = sweep_rows(seeds=range(5))
    rows.loc[rows.method == "flat", "classification_f"] = [0.9, 0.8, 0.85, 0.95, 0.7]
    own = scores(rows, "GG q=0.9")
    line = summary(rows.sample(frac=1, random_state=0)).loc["GG q=0.9"]
    assert [line["count"], line["mean"], line.sd] == pytest.approx([5, own.mean(), own.std(ddof=1)])
    assert (line.low, line.high) == interval(own - scores(rows, "flat gist"), 50 / 100)
    assert line.ari_mean == pytest.approx(scores(rows, "GG q=0.9", "ari").mean())
    assert line.kmeans_f_mean == pytest.approx(0.2)


def test_the_choice_and_the_oracle_come_first(sweep_rows):
    rows = sweep_rows(seeds=range(5))
    runs = rows[rows.method == "two_level"].groupby("split")
    chosen = rows.loc[runs.validation_f.idxmax()]
    table = summary(rows, score="classification_f")
    assert list(summary(rows).index[:2]) == ["chosen on validation", "oracle (best test Harm. F)"]
    assert table.index[1] == "oracle (best test Class. F)"
    assert list(table["mean"][:2]) == pytest.approx(
        [chosen.classification_f.mean(), runs.classification_f.max().mean()]
    )
    for name, count in chosen["name"].value_counts().items():
        assert f"{name} ({count}×)" in table.chosen.iloc[0]


@pytest.mark.parametrize("against", [None, "flat gist"])
def test_a_shared_flat_row_counts_once_and_pairs_with_every_seed(one_split, against):
    table = summary(one_split, against=against)
    assert table.loc["flat gist", "count"] == 1
    assert tuple(table.loc["GG", ["low", "high"]]) == interval([-0.10, -0.06, -0.05], 0)
    assert "between seeds, not between test sets" in summary_text(one_split, "markdown")


def test_seeds_on_one_split_are_one_observation(one_split):
    other = one_split.assign(split="s1", key=one_split.key + "'", flat_key=one_split.flat_key + "'")
    other.loc[other.method == "flat", "classification_f"] = 0.8
    line = summary(pd.concat([one_split, other])).loc["GG"]
    assert (line["count"], line.pairs) == (6, 2)
    assert (line.low, line.high) == interval([-0.07, 0.03], 50 / 100)


def test_another_score_against_a_named_row(sweep_rows):
    rows = sweep_rows(seeds=range(4))
    table = summary(rows.sample(frac=1, random_state=0), against="GG q=0.5", score="ari")
    differences = scores(rows, "GG q=0.9", "ari") - scores(rows, "GG q=0.5", "ari")
    assert tuple(table.loc["GG q=0.9", ["low", "high"]]) == interval(differences, 50 / 100)
    assert table.loc["GG q=0.5", "pairs"] == 0


def test_kmeans_rows_pair_by_seed_on_accuracy(kmeans_rows):
    rows = kmeans_rows().assign(accuracy=[0.4, 0.6, 0.7, 0.8])
    line = summary(rows, against="k-means fisher").loc["k-means edge_vlad"]
    assert (line.low, line.high) == interval([0.3, 0.2], 0)


def test_data_sets_are_never_pooled(one_split):
    other = one_split.assign(data="d1", key=one_split.key + "'", classification_f=0.1)
    lines = summary(pd.concat([one_split, other])).loc["GG"]
    assert dict(zip(lines.data, lines["mean"], strict=True)) == pytest.approx({"d0": 0.83, "d1": 0.1})


def test_protocols_are_never_pooled(one_split, tmp_path):
    folds = one_split.assign(protocol="3 folds", split="s1", classification_f=0.1, validation_f=0.4)
    folds[["key", "flat_key", "setting"]] += "'"
    rows = pd.concat([one_split.assign(protocol="37% test"), folds])
    lines = summary(rows).loc["chosen on validation"].set_index("protocol")
    assert dict(lines["mean"]) == pytest.approx({"37% test": 0.83, "3 folds": 0.1})
    assert list(lines["count"]) == [3, 3]
    assert "### things, 3 folds (data d0)" in summary_text(rows, "markdown")
    assert headline(rows) == f"3 folds\n{headline(folds)}\n\n37% test\n{headline(one_split)}"
    write_sweep_report(tmp_path, rows.assign(rule="graph", categories=3, largest_share=0.5), None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "the mean of its n runs" in page
    assert "one protocol: 37% test. summary.md also has: 3 folds." in page


@pytest.mark.parametrize(
    ("splits", "referred", "shown"), [("a", True, False), ("ab", True, True), ("a", False, True)]
)
def test_kmeans_that_matched_the_classes_by_chance_is_left_out(make_row, splits, referred, shown):
    kmeans = [make_row("kmeans", "k-means gist", split, cluster_table="{}") for split in splits]
    key = kmeans[0]["key"] if referred else None
    rows = pd.DataFrame(
        [*kmeans, make_row("two_level", "GG", "a", kmeans_key=key), make_row("two_level", "GG", "b")]
    )
    assert ("k-means gist" in summary(rows).index) == shown


def test_markdown_and_latex_hold_the_numbers_and_escape_names(one_split):
    rows = one_split.assign(dataset="=50%_<b>").replace({"GG": "[a|b] & $c_d"})
    markdown = summary_text(rows, "markdown")
    assert r"| [a\|b] \& \$c_d |" in markdown
    assert "| 3 | 0.830 ± 0.026 | −0.070 | [−0.136, −0.004] |" in markdown
    assert "### =50%\\_\\<b\\>" in markdown
    latex = summary_text(rows, "latex")
    assert r"{[}a\textbar{}b] \& \$c\_d & 0.830 $\pm$ 0.026 & $-$0.070 &" in latex
    assert r"=50\%\_\textless{}b\textgreater{}" in latex
    assert latex.isascii()
    assert set(summary(rows).dataset) == {"'=50%_<b>"}


@pytest.mark.parametrize("format", FORMATS)
def test_no_rows_give_no_table(format):
    assert len(summary_text(pd.DataFrame(), format).splitlines()) <= 1


@pytest.mark.parametrize("options", [{"format": "html"}, {"score": "luck"}, {"against": "nobody"}])
def test_a_bad_option_is_named(one_split, options):
    with pytest.raises(PictierError, match=repr(*options.values())):
        summary_text(one_split, **{"format": "csv"} | options)


def test_namesakes_are_told_apart_by_their_options(make_row):
    rows = pd.DataFrame(
        make_row("flat", "flat bag", setting=f"w{n}", options=f"category.words={n}", classification_f=n / 10)
        for n in (2, 4)
    )
    with pytest.raises(PictierError, match=r"'flat bag, category\.words=2' or"):
        summary(rows, against="flat bag")
    table = summary(rows, against="flat bag, category.words=2", score="classification_f")
    assert table.loc["flat bag, category.words=4", "difference"] == pytest.approx(0.2)


def test_rows_and_columns_come_as_asked_and_the_best_is_bold(sweep_rows):
    rows = sweep_rows(seeds=(0, 1))
    rows.loc[rows.method == "one_cluster", "name"] = "one cluster, gist"
    asked = {
        "rows": ["one cluster, gist,GG q=0.9*", "oracle, flat gist"],
        "columns": ["clustering_f, n", "classification_f"],
    }
    header, _, *lines = (
        line.strip("| ").split(" | ")
        for line in summary_text(rows, "markdown", **asked).splitlines()
        if line[:1] == "|"
    )
    assert header == ["Setting", "Clust. F", "n", "Class. F"]
    names = ["one cluster, gist", "GG q=0.9", "GG q=0.99", "oracle (best test Harm. F)", "flat gist"]
    assert [line[0] for line in lines] == names
    best = max(names[1:3], key=lambda name: scores(rows, name, "clustering_f").mean())
    assert [line[0] for line in lines if line[1].startswith("**")] == [best]
    assert lines[-1][-1] == "**0.900 ± 0.000**"
    assert list(summary(rows, **asked).index) == names
    for wrong in ({"rows": ["GG q=0.9,nobody"]}, {"columns": ["ari,nobody"]}):
        with pytest.raises(PictierError, match="'nobody'"):
            summary_text(rows, "markdown", **wrong)


@pytest.mark.skipif(
    not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs (texlive-latex-recommended)"
)
@pytest.mark.parametrize(
    ("options", "tables"), [({}, 1), ({"rows": ["*"], "columns": [",".join(SCORES)]}, 3)]
)
@pytest.mark.slow
def test_the_latex_of_a_whole_grid_compiles_and_fits(sweep_rows, awkward_names, options, tables):
    rows = sweep_rows(("gist", "bag"), (None, 5, 25, 50, 100), seeds=(0, 1))
    rows = rows.assign(
        dataset=" ".join(awkward_names[:4]) + " 猫 Ærø Žižek ą", caveats="A caveat that runs on. " * 20
    )
    text = summary_text(rows, "latex", **options)
    assert text.count(r"\begin{table*}") == tables and "chosen on validation" in text and "flat bag" in text
    for layout in ("", "[twocolumn]"):
        Path("paper.tex").write_text(
            rf"\documentclass{layout}{{article}}\usepackage{{booktabs,graphicx}}"
            + f"\\begin{{document}}Text.\n{text}\\end{{document}}"
        )
        log = subprocess.run(
            ["pdflatex", "-interaction=nonstopmode", "paper.tex"], capture_output=True, check=True
        ).stdout
        assert not re.search(rb"Overfull|too large", log)
