"""What `run_experiment` returns: a DataFrame of results that plots a score against a setting."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from pandas.plotting import PlotAccessor

from pictier.pipeline.experiment.result_table import by_setting, data_title, descriptor_name, joined, prepared
from pictier.pipeline.experiment.results import COLUMNS
from pictier.pipeline.experiment.scores import scores_with
from pictier.pipeline.experiment.selection import oracle_score, winners
from pictier.stages.errors import PictierError, check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXIS_TITLES = {
    "radius": "radius",
    "lsa_k": "concepts, k",
    "k": "neighbours that vote, k",
    "categories": "categories",
}
_CUTS = ("radius", "categories")  # these vary within one job, and the others between jobs
_BASELINES = {
    "classification_f": ("flat_f", "flat search"),
    "clustering_f": ("one_cluster_f", "one cluster"),
    "harmonic_f": ("one_cluster_harmonic_f", "one cluster with flat search"),
}
# The options that an axis stands for, which therefore don't tell its lines apart.
_OPTIONS_OF = {"k": ("index.k=",), "categories": ("index.granularity=", "index.categories=")}
_PANEL_INCHES = (5.5, 3.8)


class ResultPlots(PlotAccessor):
    """`Results.plot`. Pandas' own plots, such as `plot.scatter(x, y)`, work as for any DataFrame."""

    def __init__(self, results: pd.DataFrame) -> None:
        super().__init__(results)
        self._results = results

    def __call__(
        self,
        x: Any = None,
        y: Any = None,
        *args: Any,
        score: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Plot a test score of the two-level index against the radius or k.

        There is a line for each combination of the other settings, with error bars of one standard deviation
        over seeds and folds, and a dashed line for its baseline. Against k, each point is that of the radius
        which is best on the validation images, or on the test images if there are none.

        Parameters
        ----------
        x : "radius", "lsa_k", "k" or "categories", optional
            `"lsa_k"` is the number of concepts of the semantic map, and `"k"` the number of neighbours that
            vote. By default there is a panel for each of the first three that varies, or else one for the
            number of categories.
        y : str, optional
            If it is given, as with any other argument of pandas, the call is that of `DataFrame.plot`.
        score : str, optional
            A column of scores, such as `"classification_f"`. The default is the score that the setting is
            chosen by, which is `"harmonic_f"` unless `evaluate.select_by` is set.
        ax : matplotlib.axes.Axes or sequence of Axes, optional
            Where to draw, with one panel on each. By default a new figure is made.
        *args
            Further arguments for `DataFrame.plot`.
        **kwargs
            Further keyword arguments for `DataFrame.plot`.

        Returns
        -------
        matplotlib.axes.Axes or list of Axes
            The axes that were drawn on, as a list if there are several.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> results = pictier.run_experiment({"evaluate.methods": ["two_level"]}, images="photos")
        >>> ax = results.plot("radius", score="classification_f", ax=Figure().subplots())
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('radius', 'classification F')
        """
        if y is not None or args or kwargs or not set(COLUMNS) <= set(self._results.columns):
            return super().__call__(x, y, *args, ax=ax, **kwargs)
        return _plot(prepared(pd.DataFrame(self._results)), x, score, ax)


class Results(pd.DataFrame):
    """The results of an experiment: a DataFrame with a row for each method, setting, seed and fold.

    Its columns are those of `pictier results`. A selection of its rows is a `Results` too.

    Examples
    --------
    >>> results = pictier.run_experiment({"index.rule": "graph", "evaluate.controls": False}, images="photos")
    >>> sorted(set(results.method))
    ['flat', 'kmeans', 'one_cluster', 'two_level']
    """

    @property
    def _constructor(self) -> type["Results"]:
        """Pandas' documented hook for subclasses."""
        return Results

    @property
    def plot(self) -> ResultPlots:
        """Call it to plot a score, as in `results.plot("radius", score="classification_f")`."""
        return ResultPlots(self)

    def summary(
        self,
        format: str = "markdown",
        *,
        rows: str | Sequence[str] = (),
        columns: str | Sequence[str] = (),
        score: str | None = None,
        against: str | None = None,
    ) -> str:
        """Make a table for a paper from these results, as `pictier results --summary` does from all.

        Each row gives a setting's mean scores over the seeds and folds, and its difference from a baseline.

        Parameters
        ----------
        format : {"markdown", "latex", "csv"}
            The table's format. LaTeX needs the packages booktabs and graphicx.
        rows : str or list of str, optional
            The names of the rows to show, in order. `*` stands for any text, and "chosen" for the setting
            that is chosen on validation.
        columns : str or list of str, optional
            The scores to show, and any of "n", "against", "difference" and "interval".
        score : str, optional
            The score whose difference is shown. The default is `classification_f`, or `map` for retrieval
            and `ari` for clustering.
        against : str, optional
            The name of the row that all others are compared with. By default each has its own baseline.

        Returns
        -------
        str
            The text of the table. To render it in a notebook, pass it to `IPython.display.Markdown`.

        Examples
        --------
        >>> results = pictier.run_experiment({"evaluate.methods": ["flat"]}, images="photos")
        >>> print(results.summary(rows="flat gist", columns="top1_accuracy"))
        ### photos...
        | Setting | Top-1 accuracy |
        | --- | ---: |
        | flat gist | 1.000 |
        ...
        """
        from pictier.pipeline.report.summary import summary_text

        rows, columns = ([names] if isinstance(names, str) else names for names in (rows, columns))
        return summary_text(pd.DataFrame(self), format, against, score, rows, columns)


def _plot(rows: pd.DataFrame, x: str | None, score: str | None, ax: Any) -> "Axes | list[Axes]":
    rows = rows[rows.method == "two_level"]
    if rows.empty:
        raise PictierError("There is no result of the two-level index to plot.")
    score = score or oracle_score(rows)
    if not (scores := [name for name in scores_with(rows.columns) if rows[name].notna().any()]):
        raise PictierError("These results have no score to plot.")
    check_choice("score", score, scores)
    check_choice("x", x or "radius", list(_AXIS_TITLES))
    varying = [name for name in ("radius", "lsa_k", "k") if _varies(rows, name)]
    names = [x] if x else varying or ["categories"]
    if ax is None:
        from matplotlib import pyplot

        size = _PANEL_INCHES[0] * len(names), _PANEL_INCHES[1]
        ax = pyplot.subplots(1, len(names), figsize=size, sharey=True, layout="constrained")[1]
    axes = list(ax) if pd.api.types.is_list_like(ax) else [ax]
    for name, own in zip(names, axes, strict=False):
        _draw(own, rows, name, score)
    return axes[0] if min(len(names), len(axes)) == 1 else axes[: len(names)]


def _varies(rows: pd.DataFrame, x: str) -> bool:
    """A radius that is set by a quantile differs from seed to seed, but is one setting."""
    values = rows.radius_quantile.fillna(rows.radius) if x == "radius" else _values(rows, x)
    return bool(values.nunique() > 1)


def _values(rows: pd.DataFrame, x: str) -> pd.Series:
    return rows.lsa_k.fillna(rows.object_lsa_k).fillna(math.inf) if x == "lsa_k" else rows[x]


def _draw(ax: "Axes", rows: pd.DataFrame, x: str, score: str) -> None:
    from pictier.pipeline.report.figures import DASHED, FAINT, colour, drawable_name, error_bars
    from pictier.pipeline.report.score_figures import scale_x_axis

    rows = rows.assign(x=_values(rows, x)).dropna(subset=["x", score])
    if rows.empty:
        raise PictierError(f'These results have no {x}. Plot them against "categories".')
    rows = rows.assign(line=_line_names(rows, x))
    ticks = sorted(rows.x.unique())
    baseline, baseline_name = _BASELINES.get(score, (None, ""))
    for position, (name, line) in enumerate(rows.groupby("line")):
        points, own = _points(line, x), colour(position)
        xs = points.x if x in _CUTS else points.x.map(ticks.index)
        # Matplotlib would take a name with two dollar signs for a formula.
        ax.plot(xs, points[score], color=own, marker="o", label=drawable_name(name).replace("$", r"\$"))
        error_bars(ax, xs, points[score], points[f"{score}_sd"], own)
        if baseline and points[baseline].notna().any():
            ax.plot(xs, points[baseline], color=own, linestyle=DASHED, linewidth=1, marker="_")
    if baseline and rows[baseline].notna().any():
        ax.plot([], [], color=FAINT, linestyle=DASHED, linewidth=1, label=baseline_name)
    if x in _CUTS:
        scale_x_axis(ax, rows[x])
    else:
        ax.set_xticks(range(len(ticks)), ["no map" if k == math.inf else f"{k:.0f}" for k in ticks])
    ax.set(xlabel=_AXIS_TITLES[x], ylabel=score.replace("_f", " F") if score.endswith("_f") else score)
    # Above the axes, as Matplotlib's search for a free place overlooks error bars.
    ax.legend(fontsize="small", frameon=False, loc="lower left", bbox_to_anchor=(0, 1))


def _points(line: pd.DataFrame, x: str) -> pd.DataFrame:
    """The means and spreads of a line's rows, in the order of `x`."""
    if x not in _CUTS:
        chosen_by = "validation_f" if line.validation_f.notna().any() else oracle_score(line)
        line = pd.concat(winners(own, chosen_by).assign(setting=str(k)) for k, own in line.groupby("x"))
    return by_setting(line).sort_values("x")


def _line_names(rows: pd.DataFrame, x: str) -> list[str]:
    """Each row's settings, but for `x` and those that all the rows share."""

    def level(name: str, lsa_k: float, lsa_n: float) -> str:
        return name if x == "lsa_k" else descriptor_name(name, lsa_k, lsa_n)

    titles = {data: data_title(own) for data, own in rows.groupby("data")}
    parts = pd.DataFrame(
        [
            titles[row.data],
            row.protocol,
            f"categories by {level(row.category, row.lsa_k, row.lsa_n)}",
            f"objects by {level(row.object, row.object_lsa_k, row.object_lsa_n)}",
            f"{row.rule} rule",
            " ".join(each for each in row.options.split() if not each.startswith(_OPTIONS_OF.get(x, ()))),
        ]
        for row in rows.itertuples()
    )
    differing = parts.loc[:, parts.nunique() > 1]
    return [joined(*own) or "two-level index" for own in differing.to_numpy().tolist()]
