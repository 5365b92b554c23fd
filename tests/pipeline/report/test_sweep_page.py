import html
import re

import numpy as np
import pandas as pd
import pytest
from browser import visit
from matplotlib.font_manager import fontManager
from playwright.sync_api import expect

from pictier.pipeline.experiment.result_table import by_setting, prepared
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.report import mistakes
from pictier.pipeline.report import sweep_page as sweep
from pictier.pipeline.report.figures import SavedFigure
from pictier.pipeline.report.radius_table import radius_blocks
from pictier.pipeline.report.score_figures import lsa_figure, radius_figure
from pictier.pipeline.report.sweep_page import write_sweep_report

SCORES = ["classification_f", "clustering_f", "harmonic_f", "validation_f", "ari", "nmi", "accuracy"]


def two_level(rows):
    rows = prepared(rows)
    return rows[rows.method == "two_level"]


def sections(folder):
    return re.findall(r'<section id="(\w+)"', (folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are made but not rendered, which is most of a report's time."""
    monkeypatch.setattr(sweep, "save", lambda figure, folder, name: SavedFigure("", 0))


@pytest.mark.filterwarnings("error")
def test_the_whole_report_in_a_browser(browser, tmp_path, sweep_rows, kmeans_rows, make_best, awkward_names):
    rows = pd.concat([sweep_rows(sizes=(None, 25)), kmeans_rows(awkward_names[2:])])
    rows["dataset"] = awkward_names[0]
    chosen = chosen_row(prepared(rows))
    write_sweep_report(tmp_path, rows, make_best(chosen.key, awkward_names))

    for name in ("harmonic_f", "classification_f", "clustering_f", "lsa", "confusion", "class_rates"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "'=1+1" in pd.read_csv(tmp_path / "cluster_table.csv").columns

    inner = html.escape((tmp_path / "report.html").read_text(encoding="utf-8"))
    framed = f'<iframe sandbox="allow-scripts" width="600" height="350" srcdoc="{inner}"></iframe>'
    (tmp_path / "framed.html").write_text(f'<meta charset="utf-8">{framed}', encoding="utf-8")
    for name in ("report.html", "framed.html"):
        with visit(browser, url := (tmp_path / name).as_uri(), width=380) as seen:
            page = seen.page.frames[-1]
            expect(page.locator("h1")).to_have_text(awkward_names[0])
            expect(page.locator(".lead")).to_have_text(f"Chosen on validation: {chosen['name']}")
            expect(page.locator(".stats dd").first).to_have_text(f"{chosen.harmonic_f:.3f}")
            assert page.locator(".mistake > p").all_inner_texts() == [
                f"{awkward_names[0]} taken for {awkward_names[1]}",
                f"{awkward_names[1]} got no vote",
            ]
            expect(page.locator(".mistake .tile")).to_have_count(4)  # two queries; padding is not shown
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            assert page.evaluate(
                "[...document.querySelectorAll('.scroll')].every(b => b.scrollHeight <= b.clientHeight + 1)"
            )
        assert (seen.errors, seen.requests) == ([], [url])


def test_table_2_has_the_papers_layout_and_lines_seeds_up(sweep_rows):
    rows = sweep_rows(("gist", "bag"), (None, 5), seeds=(0, 1))
    blocks = radius_blocks(by_setting(two_level(rows)))
    assert [block.title for block in blocks] == ["gist", "gist 5-100", "bag", "bag 5-100"]
    header, lines, _ = blocks[0].table
    assert header[1:8] == ["Radius", "Clusters", "GB Class.", "GB Clust.", "GG Class.", "GG Clust.", "KM"]
    means = rows.groupby("name")[["classification_f", "clustering_f"]].mean()
    spreads = rows.groupby("name")[["classification_f", "clustering_f"]].std()
    moments = (each.loc[["GB q=0.9", "GG q=0.9"]].to_numpy().ravel() for each in (means, spreads))
    scores = [f"{mean:.3f} ± {sd:.3f}" for mean, sd in zip(*moments, strict=True)]
    assert [line[0] for line in lines] == ["0.5", "0.9", "0.99"]
    assert lines[1][1:8] == ["2.500", "11", *scores, "0.200 ± 0.000"]
    assert blocks[0].baselines == "One cluster: Clust. 0.300. Flat search: Class. 0.800 for GB, 0.900 for GG."


def test_each_radius_scale_has_a_panel_with_its_baselines(sweep_rows):
    rows = sweep_rows(("gist", "bag"))
    gist, bag = radius_figure(by_setting(two_level(rows)), "harmonic_f", two_level(rows)[:0], "").axes
    assert gist.get_xlim()[1] < 4 < bag.get_xlim()[0]
    kmeans = np.array([0.1, 0.2, 0.3])
    curves = [rows.harmonic_f[rows.combination == name] for name in ("BB", "BG")]
    for flat in (0.8, 0.9):
        curves += [2 * flat * kmeans / (flat + kmeans), [2 * flat * 0.3 / (flat + 0.3)] * 2]
    for curve in curves:
        assert any(list(line.get_ydata()) == pytest.approx(list(curve)) for line in bag.lines)


def test_with_repeats_the_rings_are_the_headlines_runs_and_no_line_claims_to_be(
    tmp_path, sweep_rows, monkeypatch
):
    figures = {}
    monkeypatch.setattr(
        sweep, "save", lambda figure, _, name: figures.update({name: figure}) or SavedFigure("", 0)
    )
    rows = sweep_rows(seeds=(0, 1, 2))
    chosen = rows.loc[rows.dropna(subset="validation_f").groupby("split").validation_f.idxmax()]
    assert chosen.setting.nunique() > 1
    write_sweep_report(tmp_path, rows, None)
    (rings,) = (line for line in figures["classification_f"].axes[0].lines if line.get_markersize() == 9)
    assert list(rings.get_ydata()) == list(chosen.classification_f)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"<dd>{chosen.classification_f.mean():.3f} ± {chosen.classification_f.std():.3f}</dd>" in page
    assert 'class="marked"' not in page.partition('id="table"')[2]


def test_the_lsa_figure_takes_each_radius_from_validation(sweep_rows):
    rows = two_level(sweep_rows(sizes=(None, 5, 25)))
    chosen = rows.loc[rows.groupby(rows.lsa_k.fillna(np.inf)).validation_f.idxmax()]
    scores, _, _, size = lsa_figure(rows, "validation_f").axes
    assert list(scores.lines[0].get_ydata()) == list(chosen.classification_f)
    assert list(size.lines[0].get_ydata()) == [2, 2, 20]


def test_kmeans_alone_gives_the_second_papers_table_and_rates(tmp_path, kmeans_rows, undrawn):
    write_sweep_report(tmp_path, kmeans_rows(), None)
    assert sections(tmp_path) == ["scores", "clusters"]
    counts = pd.read_csv(tmp_path / "cluster_table.csv").set_index("Descriptor").loc["edge_vlad"]
    assert counts[["A", "B", "C"]].to_numpy().tolist() == [[60, 5, 17], [4, 53, 27], [2, 2, 16]]
    rates = pd.read_csv(tmp_path / "class_rates.csv").set_index("descriptor").loc["edge_vlad"]
    assert list(rates.ar_mean) == pytest.approx([0.732, 0.631, 0.800], abs=5e-4)
    assert list(rates.er_mean) == pytest.approx([0.180, 0.243, 0.467], abs=5e-4)


SUBSETS = {
    "one row": lambda rows: rows[rows.method == "two_level"].head(1),
    "graph rule": lambda rows: rows.assign(
        rule="graph", radius=None, radius_quantile=None, options="index.granularity=" + rows.index.astype(str)
    ),
    "no labels": lambda rows: rows.assign(**dict.fromkeys(SCORES), n_test=0, n_validation=0),
    "no test labels": lambda rows: rows.assign(classification_f=None, harmonic_f=None),
    "leave one out": lambda rows: rows.assign(validation_f=None, n_test=0, n_validation=0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("subset", SUBSETS)
def test_any_subset_of_rows_is_reported(tmp_path, sweep_rows, make_best, undrawn, subset):
    rows = SUBSETS[subset](sweep_rows())
    best = make_best(chosen_row(prepared(rows)).key)
    best.queries, best.predicted = [], []
    write_sweep_report(tmp_path, rows, best)
    assert {"scores", "radius", "table", "categories"} == set(sections(tmp_path)) - {"search"}
    page = re.sub(r'"data:[^"]*"', "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not re.search(r"\b(nan|None)\b", page)
    assert ("Class. is" in page) == rows.classification_f.notna().any()
    assert ("Chosen on validation" in page) == rows.validation_f.notna().any()
    count = (rows.method == "two_level").sum()
    assert len(pd.read_csv(tmp_path / "table2.csv")) == count
    assert (tmp_path / "table2.md").read_text(encoding="utf-8").count("\n| ") == count + 2


@pytest.mark.parametrize("classes", [3, 300])
def test_the_confusion_matrix_holds_every_class_and_the_missing_votes(make_best, classes):
    answers = mistakes.confusion_counts(make_best("", [f"{n:03}" for n in range(classes)]))
    expected = np.eye(classes, classes + 1)
    expected[0, :2] = expected[1, [1, -1]] = 0.5
    shades = mistakes.confusion_figure(answers).axes[0].images[0].get_array()
    np.testing.assert_allclose(shades**2, expected)
    assert mistakes.frequent_confusions(answers, 5).rows == [
        ["000", "001", "1", "50%"],
        ["001", "no vote", "1", "50%"],
    ]


def test_repeats_give_error_bars_of_one_standard_deviation(sweep_rows):
    rows = two_level(sweep_rows(sizes=(None, 5), seeds=(0, 1, 2)))
    own = rows[rows.lsa_k.isna()].groupby("radius_quantile").harmonic_f
    (bars,) = radius_figure(by_setting(rows), "harmonic_f", rows[:0], "").axes[0].collections
    ends = np.array(bars.get_segments())[:, :, 1]
    assert ends == pytest.approx(np.column_stack([own.mean() - own.std(), own.mean() + own.std()]))
    assert all(ax.collections for ax in lsa_figure(rows, "validation_f").axes)
    assert not radius_figure(by_setting(rows[rows.seed == 0]), "harmonic_f", rows[:0], "").axes[0].collections


@pytest.mark.filterwarnings("error")  # matplotlib warns of every letter that it draws as a box
@pytest.mark.parametrize("fonts", ["installed", "none"])
def test_names_in_any_script_are_drawn_or_keyed(tmp_path, sweep_rows, make_best, monkeypatch, fonts):
    if fonts == "none":
        monkeypatch.setattr(
            fontManager, "ttflist", [font for font in fontManager.ttflist if font.name == "DejaVu Sans"]
        )
    rows = sweep_rows().query("method == 'two_level'").head(1)
    write_sweep_report(tmp_path, rows, make_best(rows.key.iloc[0], ["猫", "狗", "café"]))
    if fonts == "none":
        assert "#1 is 狗; #2 is 猫." in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "confusion.pdf").exists()
