"""Result rows made ready to compare: each labelled, with its baselines beside it, and averaged by setting."""

import json

import pandas as pd

from pictier.pipeline.experiment.baseline_choice import strongest
from pictier.pipeline.experiment.scores import scores_with

_METHODS = ("two_level", "flat", "zero_shot", "one_cluster", "kmeans")

_FINENESS = ("index.granularity=", "index.categories=")
_SIZES = ["lsa_k", "lsa_n", "object_lsa_k", "object_lsa_n", "radius", "radius_quantile"]
_NUMBERS = [
    *_SIZES,
    "seed",
    "fold",
    "n_train",
    "n_validation",
    "n_test",
    "k",
    "depth",
    "sampled_queries",
    "n_queries",
]
_TEXTS = [
    *("key", "dataset", "data", "protocol", "split", "setting", "method", "name", "combination", "options"),
    *("category", "object", "rule", "flat_key", "kmeans_key", "cluster_table", "select_by", "caveats"),
    *(
        "classifier",
        "tiers",
        "domains",
        "precision_recall",
        "baselines",
        "data_options",
        "task",
        "hit_curve",
        "joint_name",
    ),
]


def prepared(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, once each, with NaN for a missing number and "" for missing text, and these columns:

    label: its name and its options;
    flat_key, flat_chosen_on: the strongest of its `baselines`, and "validation" or "test" if it had several;
    flat_f, one_cluster_f, kmeans_f: its baselines' classification F, clustering F and clustering F;
    one_cluster_harmonic_f, kmeans_harmonic_f: each of those clusterings together with flat search.
    """
    numbers = [*scores_with(rows.columns), *_NUMBERS]
    rows = rows.reindex(columns=_TEXTS + numbers).drop_duplicates("key").reset_index(drop=True)
    rows = pd.concat([rows[_TEXTS].astype(object).fillna(""), rows[numbers].astype(float)], axis=1)
    by_key = rows.set_index("key")
    one_cluster = rows[rows.method == "one_cluster"].groupby("split").clustering_f.first()
    on_test = by_key.classification_f.fillna(by_key["map"]).dropna().to_dict()
    choices = [
        strongest(json.loads(baselines), on_test) if baselines else (key, "")
        for key, baselines in zip(rows.flat_key, rows.baselines, strict=True)
    ]
    rows[["flat_key", "flat_chosen_on"]] = pd.DataFrame(choices, columns=["key", "on"], dtype=object)
    rows = rows.assign(
        flat_f=rows.flat_key.map(by_key.classification_f),
        one_cluster_f=rows.split.map(one_cluster).astype(float),
        kmeans_f=rows.kmeans_key.map(by_key.clustering_f),
    )
    return rows.assign(
        label=[joined(*parts) for parts in zip(rows["name"], rows.options, strict=True)],
        one_cluster_harmonic_f=2 / (1 / rows.flat_f + 1 / rows.one_cluster_f),
        kmeans_harmonic_f=2 / (1 / rows.flat_f + 1 / rows.kmeans_f),
    )


def titles(rows: pd.DataFrame) -> dict[str, str]:
    """Each score's heading, with the depth, K and validation score that these prepared rows used."""
    sizes = {
        name: " or ".join(f"{size:.0f}" for size in sorted(rows[name].dropna().unique())) or name
        for name in ("depth", "k")
    }
    headings = {name: score.heading.format(**sizes) for name, score in scores_with(rows.columns).items()}
    if task_of(rows) == "retrieval":  # it scores the whole ranking
        headings |= {"map": "mAP", "map_without_copies": "mAP without copies"}
    if rows.sampled_queries.notna().any():
        for name in ("r_precision", "map_at_r"):
            headings[name] += f" ({rows.sampled_queries.max():.0f} queries)"
    if len(criteria := set(rows.select_by) - {""}) == 1:
        headings["validation_f"] = f"Valid. {headings[criteria.pop()]}"
    return headings


def task_of(rows: pd.DataFrame) -> str:
    """Of prepared rows of one protocol."""
    return next(filter(None, rows.task), "classification")


def data_title(rows: pd.DataFrame) -> str:
    """Of prepared rows of one data set."""
    return joined(rows.dataset.iloc[0], rows.data_options.iloc[0])


def caveats(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(line for text in rows.caveats.unique() for line in text.splitlines()))


def by_setting(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each setting of prepared rows, with its numbers' means over seeds and splits.

    `NAME_sd` is a score's standard deviation, if there are several runs.
    """
    groups = rows.groupby("setting")
    numbers = list(rows.select_dtypes("number").columns)
    texts = rows.drop(columns=numbers).drop_duplicates("setting").set_index("setting")
    # A mean over only some of the runs, such as those below k-means's cap on clusters, would not compare.
    means = groups[numbers].mean().where(groups[numbers].count().eq(groups.size(), axis=0))
    spreads = groups[[*scores_with(numbers), "kmeans_f"]].std().add_suffix("_sd")
    return pd.concat([texts, means, spreads], axis=1).copy().reset_index()  # a copy joins the columns' blocks


def in_reading_order(rows: pd.DataFrame) -> pd.DataFrame:
    """As in the two-level paper: GIST first, then by LSA's size and the radius."""
    ranks = rows.assign(rank=rows.method.map(_METHODS.index), later=rows.category != "gist")
    columns = ["rank", "later", "category", "lsa_k", "lsa_n", "object", "object_lsa_k", "rule", "options"]
    order = ranks.sort_values([*columns, "radius_quantile", "radius", "categories"], na_position="first")
    return rows.loc[order.index]


def category_levels(settings: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Two-level settings under the name of all that decides their categories, but for their fineness.

    That is the radius, or the graph rule's options in the new column `fineness`.
    """
    settings = in_reading_order(settings)
    names, fineness = [], []
    for row in settings.itertuples():
        own = [option for option in row.options.split() if option.startswith(_FINENESS)]
        others = " ".join(option for option in row.options.split() if option not in own)
        rule = f"{row.rule} rule" if row.rule != "radius" else ""
        names.append(joined(descriptor_name(row.category, row.lsa_k, row.lsa_n), rule, others))
        fineness.append(" ".join(own))
    settings, level = settings.assign(fineness=fineness), pd.Series(names, settings.index)
    # With `index.blend`, the object level bears on the categories too.
    cut = [level, "fineness", "radius_quantile", "radius"]
    blends = (
        settings.groupby(cut, dropna=False)[["categories", "ari", "largest_share"]].transform("nunique") > 1
    )
    blended = (blends.any(axis=1) & settings.radius.isna()).groupby(level).transform("any")
    return list(settings.groupby(level.mask(blended, level + ", in " + settings.combination), sort=False))


def standalone(rows: pd.DataFrame) -> pd.DataFrame:
    """Leaves out the k-means settings that only match some radius's number of categories.

    One with as many clusters as classes is a baseline in its own right, if it ran on every split.
    """
    if task_of(rows) == "clustering":
        return rows
    partial = rows.groupby("setting").split.transform("nunique") < rows.split.nunique()
    matched = rows.setting[rows.key.isin(rows.kmeans_key) & ((rows.cluster_table == "") | partial)]
    return rows[~rows.setting.isin(matched)]


def descriptor_name(name: str, lsa_k: float, lsa_n: float) -> str:
    return f"{name} {'-'.join(f'{size:.0f}' for size in (lsa_k, lsa_n) if pd.notna(size))}".rstrip()


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
