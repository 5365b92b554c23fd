"""Names in a sweep: of rows, of lines of progress, and of data sets."""

import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import QUICK, only

from pictier.pipeline.experiment.row_options import options_by_setting

HASHES = ["a" * 32, "b" * 32]


def index_row(number, **settings):
    usual = {"category.name": "gist", "object.name": "bag", "classifier": "vote", "index.rule": "radius"}
    settings = usual | {name.replace("__", "."): value for name, value in settings.items() if value}
    return {"setting": f"{number:06}", "name": "GB", "method": "two_level", "given": {}, "settings": settings}


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "index__k": st.sampled_from(["1", "15"]),
                "object__pca": st.sampled_from([None, "8"]),
                "object__content": st.sampled_from(HASHES),
                "object__version": st.sampled_from(["1", "2"]),
                "evaluate__ranked_queries": st.sampled_from([None, "50"]),
            }
        ),
        min_size=1,
        unique_by=lambda point: frozenset(point.items()),
    )
)
def test_names_differ_and_show_what_varies_and_nothing_else(points):
    options = list(options_by_setting([index_row(n, **point) for n, point in enumerate(points)]).items())
    assert len({text for _, text in options}) == len(points)
    varied = {name.replace("__", ".") for name in points[0] if len({point[name] for point in points}) > 1}
    for setting, text in options:
        shown = dict(option.split("=") for option in text.split())
        assert varied & {"index.k", "object.pca"} <= shown.keys() <= varied
        for name, value in shown.items():
            assert (points[int(setting)][name.replace(".", "__")] or "null").startswith(value)


def test_a_swept_part_does_not_bring_its_own_settings_along():
    rows = [
        index_row(0, index__probes="1"),
        index_row(1, index__rule="graph", index__probes="auto", index__neighbours="20")
        | {"name": "GB graph"},
        index_row(2, index__probes="1", classifier="discriminant", classifier__shrinkage="0.5"),
    ]
    assert sorted(options_by_setting(rows).items()) == [
        ("000000", "classifier=vote"),
        ("000001", "classifier=vote"),
        ("000002", "classifier=discriminant"),
    ]


def test_an_engine_is_named_as_the_command_names_it():
    rows = [
        index_row(0, index__engine__algorithm="ExactIndex") | {"engine": "exact"},
        index_row(1, index__engine__algorithm="SlimTree", index__engine__capacity="9") | {"engine": "slim"},
    ]
    assert sorted(options_by_setting(rows).values()) == ["index.engine=exact", "index.engine=slim"]


def progress_of(outcome):
    return re.findall(r"^(.*): \d+ results?, ", outcome.err, re.MULTILINE)


@pytest.mark.parametrize(
    ("key", "values", "fixed"),
    [
        ("index.k", ["1", "3"], []),
        ("classifier", ["vote", "discriminant"], []),
        ("object.words", ["4", "6"], ["descriptor@object=bow"]),
        ("vocabulary.root", ["first", "second"], ["descriptor@object=bow", "object.words=4"]),
    ],
)
def test_rows_and_progress_show_the_swept_setting(runs, no_report, photos, key, values, fixed):
    for name, source in zip(("first", "second"), ("dots", "waves"), strict=True):
        shutil.copytree(photos / source, name)
    outcome = runs.run("-m", "--images", photos, *QUICK, *fixed, f"{key}={','.join(values)}")
    wanted = [f"{key}={value}" for value in values]
    assert [line.split(", ")[1] for line in progress_of(outcome)] == wanted
    for method in ("two_level", "flat"):
        assert {row["options"] for row in runs.results() if row["method"] == method} - {""} == set(wanted)


def test_precomputed_rows_are_named_by_their_files_which_may_move(runs, no_report, photos, tmp_path):
    names, files = [str(path.relative_to(photos)) for path in photos.rglob("*.png")], ["one.npz", "two.npz"]
    for seed, file in enumerate(files):
        np.savez(file, paths=names, vectors=np.random.default_rng(seed).normal(size=(len(names), 3)))
    command = ["-m", "--images", photos, *QUICK, "descriptor@object=precomputed"]
    runs.run(*command, f"object.path={tmp_path / files[0]},{tmp_path / files[1]}")
    before = only(runs.results(), method="two_level", options="object.path=two.npz")
    shutil.move("two.npz", "other.npz")
    runs.run(*command, "object.path=one.npz,other.npz")
    assert only(runs.results(), method="two_level", options="object.path=other.npz")["key"] == before["key"]


def test_swept_data_sets_are_titled_by_their_settings(runs, pictier):
    printed = runs.run("-m", "dataset.subset=40,60", "evaluate.methods=[one_cluster]").out
    summary = pictier("results", "--runs-dir", runs.folder, "--summary").out
    for size in (40, 60):
        assert f"digits, dataset.subset={size}\nBaselines" in printed
        assert f"### digits, dataset.subset={size}, 37% test" in summary
