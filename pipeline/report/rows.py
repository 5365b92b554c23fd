"""Result rows made ready to show: each labelled, with its baselines beside it, and averaged by setting."""

import pandas as pd

from pictier.pipeline.report.text import amount, decimal

TITLES = {
    "classification_f": "Class. F",
    "clustering_f": "Clust. F",
    "harmonic_f": "Harm. F",
    "ari": "ARI",
    "nmi": "NMI",
    "accuracy": "Clust. accuracy",
    "largest_share": "Largest",
    "categories": "Categories",
    "validation_f": "Valid. score",
    "weighted_f": "Weighted F",
    "test_ari": "Test ARI",
    "map": "mAP at {depth}",
    "precision_at_k": "Precision at {k}",
    "recall_at_k": "Recall at {k}",
    "flat_recall": "Flat recall",
    "scanned_share": "Scanned",
    "ms_per_query": "ms a query",
    "index_mb": "Index MB",
    "classification_f_without_copies": "Class. F without copies",
    "harmonic_f_without_copies": "Harm. F without copies",
    "map_without_copies": "mAP at {depth} without copies",
}
_METHODS = ("two_level", "flat", "one_cluster", "kmeans")

_FINENESS = ("index.granularity=", "index.categories=")
_SIZES = ["lsa_k", "lsa_n", "object_lsa_k", "object_lsa_n", "radius", "radius_quantile"]
_NUMBERS = [*TITLES, *_SIZES, "seed", "fold", "n_train", "n_validation", "n_test", "k", "depth"]
_TEXTS = [
    *("key", "dataset", "data", "protocol", "split", "setting", "method", "name", "combination", "options"),
    *("category", "object", "rule", "flat_key", "kmeans_key", "cluster_table", "select_by", "caveats"),
]


def prepared(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, once each, with NaN for a missing number and "" for missing text, and these columns:

    label: its name, and the options that tell it from its namesakes;
    flat_f, one_cluster_f, kmeans_f: its baselines' classification F, clustering F and clustering F;
    one_cluster_harmonic_f, kmeans_harmonic_f: each of those clusterings together with flat search.
    """
    rows = rows.reindex(columns=_TEXTS + _NUMBERS).drop_duplicates("key").reset_index(drop=True)
    rows = pd.concat([rows[_TEXTS].astype(object).fillna(""), rows[_NUMBERS].astype(float)], axis=1)
    by_key = rows.set_index("key")
    one_cluster = rows[rows.method == "one_cluster"].groupby("split").clustering_f.first()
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
    headings = {score: title.format(**sizes) for score, title in TITLES.items()}
    if len(criteria := set(rows.select_by) - {""}) == 1:
        headings["validation_f"] = f"Valid. {headings[criteria.pop()]}"
    return headings


def caveats(rows: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(line for text in rows.caveats.unique() for line in text.splitlines()))


def by_setting(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each setting of prepared rows, with its numbers' means over seeds and splits."""
    groups = rows.groupby("setting")
    numbers = list(rows.select_dtypes("number").columns)
    texts = rows.drop(columns=numbers).drop_duplicates("setting").set_index("setting")
    # A mean over only some of the runs, such as those below k-means's cap on clusters, would not compare.
    means = groups[numbers].mean().where(groups[numbers].count().eq(groups.size(), axis=0))
    return pd.concat([texts, means], axis=1).reset_index()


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
        rule = "graph rule" if row.rule == "graph" else ""
        names.append(joined(descriptor_name(row.category, row.lsa_k, row.lsa_n), rule, others))
        fineness.append(" ".join(own))
    return list(settings.assign(fineness=fineness).groupby(pd.Series(names, settings.index), sort=False))


def standalone(rows: pd.DataFrame) -> pd.DataFrame:
    """Leaves out the k-means settings that only match some radius's number of categories.

    One with as many clusters as classes is a baseline in its own right, if it ran on every split.
    """
    partial = rows.groupby("setting").split.transform("nunique") < rows.split.nunique()
    matched = rows.setting[rows.key.isin(rows.kmeans_key) & ((rows.cluster_table == "") | partial)]
    return rows[~rows.setting.isin(matched)]


def cell(score: str, values: pd.Series, spread: bool = True) -> str:
    """The mean, and the standard deviation where there is one."""
    written = amount if score in ("categories", "ms_per_query", "index_mb") else decimal
    if spread and values.count() > 1:
        return f"{written(values.mean())} ± {written(round(values.std(), 9))}"
    return written(values.mean())


def descriptor_name(name: str, lsa_k: float, lsa_n: float) -> str:
    return name if pd.isna(lsa_k) else f"{name} {lsa_k:.0f}-{lsa_n:.0f}"


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
