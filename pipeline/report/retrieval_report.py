"""What a report shows of a retrieval task: Recall@N curves, and the worst queries beside their results."""

import csv
import io
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pictier.pipeline.experiment.methods.retrieval import QUERIES_FILE, grades_of
from pictier.pipeline.experiment.methods.scoring import RANKING_FILE
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.report.best_setting import Picture, pictures_of
from pictier.pipeline.report.figures import error_bars, panels
from pictier.pipeline.report.score_figures import line_styles
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.runtime.files import unpack_arrays
from pictier.stages.evaluate.relevance import JUNK, RELEVANT

_MOST_CURVES = 8
_QUERIES_SHOWN = 12
_RESULTS_SHOWN = 5


class Result(NamedTuple):
    picture: Picture
    rank: int  # from 1, with junk passed over
    is_relevant: bool


class WorstQuery(NamedTuple):
    picture: Picture
    relevant: int
    average_precision: float
    first_rank: int | None  # of a relevant result
    results: list[Result]  # the first few. The last gives way to the first relevant one, if that comes later


class WorstQueries(NamedTuple):
    key: str  # of their result
    queries: list[WorstQuery]


def worst_queries(trial: Trial, key: str) -> WorstQueries:
    """Of the trial's result `key`, as it was logged: those whose first relevant result comes latest."""
    store, rows = trial.session.store, {name: row for row, name in enumerate(trial.images.names)}
    run_id = trial.session.writer.info(key).run_id
    logged = unpack_arrays(store.read_artifact(run_id, RANKING_FILE))
    text = store.read_artifact(run_id, QUERIES_FILE).decode("utf-8", "surrogateescape")
    lines = list(csv.DictReader(io.StringIO(text, newline="")))
    database = np.array([rows[name] for name in logged["images"].tolist()])

    def shown(place: int) -> WorstQuery:
        line, query, ids = lines[place], trial.queries[place : place + 1], logged["ranking"][place]
        grades = grades_of(trial, query, found := database[ids[ids >= 0]])[0]
        pictures = pictures_of(trial.images, found[grades != JUNK][:_RESULTS_SHOWN])
        ranked = enumerate(zip(pictures, grades[grades != JUNK] == RELEVANT, strict=False), 1)
        results = [Result(picture, rank, bool(is_relevant)) for rank, (picture, is_relevant) in ranked]
        first_rank = int(line["first_rank"]) if line["first_rank"] else None
        if first_rank and first_rank > len(results):
            (hit,) = pictures_of(trial.images, [rows[unescape_cell(line["first_hit"])]])
            results[_RESULTS_SHOWN - 1 :] = [Result(hit, first_rank, True)]
        (picture,) = pictures_of(trial.images, query)
        return WorstQuery(
            picture, int(line["relevant"]), float(line["average_precision"]), first_rank, results
        )

    badness = {
        place: (float(line["first_rank"] or "inf"), -float(line["average_precision"]))
        for place, line in enumerate(lines)
        if line["average_precision"] and float(line["average_precision"]) < 1
    }
    worst = sorted(badness, key=badness.__getitem__, reverse=True)[:_QUERIES_SHOWN]
    return WorstQueries(key, list(map(shown, worst)))


def hit_rate_figure(lines: Sequence[tuple[str, pd.DataFrame]]) -> Figure:
    """Recall@N against N, for the lines with the highest mAP."""
    lines = sorted(lines, key=lambda line: -line[1]["map"].mean())[:_MOST_CURVES]
    styles, legend = line_styles(lines)
    figure, (ax,) = panels(1, 1, (6.4, 3.0), legend)
    for (_, own), style in zip(lines, styles, strict=True):
        curves = pd.DataFrame(map(json.loads, own.hit_curve))
        ranks = np.arange(curves.shape[1]) + 1
        ax.plot(ranks, curves.mean(), marker="o", clip_on=False, **style)
        error_bars(ax, ranks, curves.mean(), curves.std(), style["color"])
    ax.set(xlabel="N, the number of results", ylabel="Recall@N (hit rate)", ylim=(None, 1))
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(1, deepest := ax.dataLim.x1)
    ax.set_xticks([1, *(tick for tick in ticks if 1 < tick <= deepest)])
    return figure
