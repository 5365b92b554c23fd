import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.selection import chosen_row
from pictier.pipeline.report.headline import headline

TEST_SCORES = ["classification_f", "harmonic_f", "clustering_f"]


def numbers(text, start):
    (line,) = (line for line in text.splitlines() if line.startswith(f"{start}  "))
    return [float(cell) for cell in line.removeprefix(start).split()]


def test_the_best_validation_score_is_chosen(sweep_rows):
    rows = sweep_rows(("gist", "bag"))
    assert chosen_row(prepared(rows)).key == rows.key[rows.validation_f.idxmax()]
    assert rows.validation_f.idxmax() != rows.harmonic_f.idxmax()


@given(st.integers(0, 1000))
def test_ties_ignore_test_scores_hashes_and_row_order(sweep_rows, seed):
    rng = np.random.default_rng(seed)
    rows = sweep_rows(("gist", "bag")).assign(validation_f=0.5)
    rows[TEST_SCORES] = rng.uniform(size=(len(rows), 3))
    rows["key"] = rows["setting"] = rng.permutation(len(rows)).astype(str)
    assert chosen_row(prepared(rows.sample(frac=1, random_state=seed)))["name"] == "BB q=0.99"


def test_without_validation_the_oracle_is_shown_and_named(sweep_rows):
    rows = sweep_rows().assign(validation_f=np.nan)
    oracle = rows.loc[rows.harmonic_f.idxmax()]
    assert chosen_row(prepared(rows)).key == oracle.key
    assert headline(rows).startswith(f"Oracle: {oracle['name']}\n")
    assert "chosen on validation" not in headline(rows).lower()


def test_without_labels_the_coarsest_undominated_partition_is_shown(make_row):
    shares = {500: 0.01, 40: 0.45, 3: 0.98}
    rows = [
        make_row("two_level", f"r{count}", rule="radius", categories=count, largest_share=share)
        for count, share in shares.items()
    ]
    graph = make_row("two_level", "graph", rule="graph", categories=60, largest_share=0.1)
    assert chosen_row(prepared(pd.DataFrame(rows)))["name"] == "r40"
    assert chosen_row(prepared(pd.DataFrame([*rows, graph])))["name"] == "graph"


def test_nothing_is_chosen_without_two_level_rows(kmeans_rows):
    assert chosen_row(prepared(kmeans_rows())) is None
    assert chosen_row(prepared(pd.DataFrame())) is None


def test_the_headline_sets_the_choice_beside_its_baselines(sweep_rows):
    rows = sweep_rows(("gist", "bag"))
    chosen, oracle = rows.loc[rows.validation_f.idxmax()], rows.loc[rows.harmonic_f.idxmax()]
    flat = {"gist": 0.9, "bag": 0.8}[chosen.object]
    columns = ["validation_f", "classification_f", "clustering_f", "harmonic_f", "ari", "nmi"]
    columns += ["largest_share", "categories"]
    text = headline(rows)
    assert text.startswith(f"Chosen on validation: {chosen['name']}\n")
    assert numbers(text, "chosen on validation") == pytest.approx(list(chosen[columns]), abs=5e-4)
    assert numbers(text, "oracle") == pytest.approx(list(oracle[columns]), abs=5e-4)
    assert numbers(text, f"flat {chosen.object}") == [flat]
    harmonic = 2 * flat * 0.3 / (flat + 0.3)
    assert numbers(text, "one cluster") == pytest.approx([flat, 0.3, harmonic, 0, 0, 1, 1], abs=5e-4)


def test_with_several_splits_each_makes_its_own_choice(sweep_rows):
    rows = sweep_rows(seeds=(0, 1, 2))
    chosen = rows.loc[rows.dropna(subset="validation_f").groupby("split").validation_f.idxmax()]
    shown = numbers(headline(rows), "chosen on validation")
    assert shown[1] == pytest.approx(chosen.classification_f.mean(), abs=5e-4)


def test_the_headline_of_kmeans_alone_gives_mean_and_spread(kmeans_rows):
    rows = kmeans_rows().assign(accuracy=[0.4, 0.6, 0.7, 0.7])
    assert "k-means fisher 0.500 ± 0.141" in " ".join(headline(rows).split())
    pairs = (66 * 65 + 2 * 60 * 59) / 2
    one_cluster = [66 / 186, 2 * pairs / (pairs + 186 * 185 / 2), 0, 0, 1, 1]
    assert numbers(headline(rows), "one cluster") == pytest.approx(one_cluster, abs=5e-4)
