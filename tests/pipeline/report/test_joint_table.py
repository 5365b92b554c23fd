import pandas as pd
import pytest
from scipy import stats
from synthetic import write_folder

from pictier.pipeline.report.summary import summary_text

SCORES = {"a": [0.9, 0.5, 0.7], "b": [0.8, 0.5, 0.75], "c": [0.3, 0.4, 0.2], "gappy": [0.95, None, 0.99]}


@pytest.fixture
def results(make_row):
    return pd.DataFrame(
        make_row("flat", name, f"s{place}", dataset=f"set_{place}", data=f"d{place}", protocol="own split")
        | {"classification_f": score}
        for name, scores in SCORES.items()
        for place, score in enumerate(scores)
        if score
    )


def first_table(text):
    header, _, *lines = (line[2:-2].split(" | ") for line in text.split("\n\n")[1].splitlines())
    return {line[0]: dict(zip(header[1:], line[1:], strict=True)) for line in lines}


def test_only_methods_that_ran_everywhere_are_averaged_and_ranked(results):
    table = first_table(text := summary_text(results, "markdown"))
    assert list(table["gappy"].values()) == ["**0.950**", "–", "**0.990**", "–", "", "", ""]
    assert [table[name]["Mean"] for name in "abc"] == ["**0.700**", "0.683", "0.300"]
    assert [table[name]["Mean rank"] for name in "abc"] == ["**1.50**", "**1.50**", "3.00"]
    low, high = stats.ttest_rel(SCORES["c"], SCORES["a"]).confidence_interval()
    assert table["c"]["95% interval"] == f"[{low:+.3f}, {high:+.3f}]".replace("-", "−")
    assert "Differences are from a," in text and text.count("###") == 4


def test_rows_and_the_reference_can_be_chosen(results):
    table = first_table(summary_text(results, "markdown", against="c", rows=["c,b"]))
    assert list(table) == ["c", "b"]
    assert (table["b"]["Mean rank"], table["b"]["Difference"]) == ("**1.00**", "+0.383")


def test_latex_has_the_same_cells(results):
    first = summary_text(results, "latex").split(r"\end{table*}")[0]
    assert r"Method & set\_0 & set\_1 & set\_2 & Mean & Mean rank" in first
    assert r"c & 0.300 & 0.400 & 0.200 & 0.300 & 3.00 & $-$0.400" in first and "& -- &" in first


def test_a_cell_has_the_interval_of_its_splits_and_says_if_it_lacks_some(results):
    first = results[(results.name == "a") & (results.data == "d0")]
    more = [first.assign(key=f"k{n}", split=f"t{n}", classification_f=f) for n, f in enumerate((0.86, 0.88))]
    table = first_table(summary_text(pd.concat([results, *more]), "markdown"))
    half = stats.t.ppf(0.975, 2) * 0.02 * (1 / 3 + 50 / 100) ** 0.5
    assert table["a"]["set_0"] == f"0.880 [{0.88 - half:.3f}, {0.88 + half:.3f}]"
    assert table["b"]["set_0"] == "0.800 (n=1)"


def test_tasks_are_never_joined(results):
    apart = results.assign(task=results.data.map({"d0": "clustering"}), ari=0.5)
    assert list(first_table(summary_text(apart, "markdown"))["a"])[:3] == ["set_1", "set_2", "Mean"]


@pytest.mark.slow
def test_a_sweep_over_data_sets_joins_them_and_keeps_other_settings_apart(runs, pictier, monkeypatch):
    for folder, classes in (("two", "ab"), ("three", "abc")):
        write_folder(folder, classes, 8)
    arguments = ["experiment=clustering", "evaluate.methods=[kmeans]", "dataset=folder"]
    assert "Clustering on 2 data sets: ARI" in runs.run("-m", *arguments, "dataset.root=two,three").out
    for folder in runs.folder.glob("reports/*"):
        line = first_table((folder / "data_sets.md").read_text())["k-means gist"]
        assert line["two"] == line["three"] == line["Mean"] == "1.000"
        assert "All data sets" in (folder / "report.html").read_text()

    # Each data set has one setting, so only a comparison between them shows that these differ.
    monkeypatch.setattr("pictier.pipeline.report.sweep_report.conclude", lambda *_: None)
    write_folder("four", "abcd", 8)
    runs.run(*arguments, "dataset.root=four", "evaluate.kmeans.restarts=5")
    table = first_table(pictier("results", "--summary", "--runs-dir", runs.folder).out)
    assert {name: list(cells.values()) for name, cells in table.items()} == {
        "k-means gist, evaluate.kmeans.restarts=5": ["1.000", "–", "–", "–"],
        "k-means gist, evaluate.kmeans.restarts=3": ["–", "1.000", "1.000", "–"],
    }
