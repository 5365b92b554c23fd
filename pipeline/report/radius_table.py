"""The two-level paper's Table 2: a block for each category level, and a line for each radius."""

from typing import NamedTuple

import pandas as pd

from pictier.pipeline.experiment.result_table import category_levels, in_reading_order
from pictier.pipeline.report.text import (
    Table,
    amount,
    decimal,
    distance,
    markdown,
    markdown_table,
    with_spread,
    without_empty_columns,
)
from pictier.pipeline.runtime.csv_text import csv_text

_CSV_COLUMNS = [
    *("combination", "options", "category", "object", "rule", "radius_quantile", "radius", "categories"),
    *("classification_f", "clustering_f", "kmeans_f", "harmonic_f", "ari", "nmi", "largest_share"),
    *(
        "one_cluster_f",
        "flat_f",
        "validation_f",
        "classification_f_without_copies",
        "harmonic_f_without_copies",
    ),
    "caveats",
]
_MEANINGS = {
    "Class.": "classification F",
    "Clust.": "clustering F",
    "KM": "the clustering F of k-means with as many clusters",
    "Largest": "the largest category's share",
}


class Block(NamedTuple):
    title: str
    table: Table
    baselines: str
    line_of: dict[str, int]  # of each setting


def radius_blocks(settings: pd.DataFrame) -> list[Block]:
    """`settings` are two-level rows averaged by setting."""
    return [_block(title, level) for title, level in category_levels(settings)]


def blocks_markdown(blocks: list[Block]) -> str:
    return "\n".join(
        f"### Categories by {markdown(block.title)}\n\n"
        f"{markdown_table(block.table)}\n{markdown(block.baselines)}\n"
        for block in blocks
    )


def settings_csv(settings: pd.DataFrame) -> str:
    return csv_text(_CSV_COLUMNS, in_reading_order(settings)[_CSV_COLUMNS].itertuples(index=False))


def _block(title: str, level: pd.DataFrame) -> Block:
    combinations = list(level.combination.unique())
    lines: dict[tuple[str, str, str], dict[str, pd.Series]] = {}
    for row in level.sort_values(["radius", "radius_quantile", "categories"]).itertuples():
        quantile = "" if pd.isna(row.radius_quantile) else f"{row.radius_quantile:g}"
        lines.setdefault((row.fineness, quantile, "" if quantile else str(row.radius)), {})[
            row.combination
        ] = row
    cells = []
    for (fineness, quantile, _), found in lines.items():
        first = next(iter(found.values()))
        scores = [
            _cell(found[name], score) if name in found else ""
            for name in combinations
            for score in ("classification_f", "clustering_f")
        ]
        shared = (_cell(first, score) for score in ("kmeans_f", "ari", "nmi", "largest_share"))
        cells.append([fineness, quantile, distance(first.radius), amount(first.categories), *scores, *shared])
    paired = [f"{name} {score}" for name in combinations for score in ("Class.", "Clust.")]
    header = ["Setting", "Quantile", "Radius", "Clusters", *paired, "KM", "ARI", "NMI", "Largest"]
    line_of = {row.setting: line for line, found in enumerate(lines.values()) for row in found.values()}
    return Block(title, without_empty_columns(Table(header, cells)), _baselines(level), line_of)


def _cell(setting: pd.Series, score: str) -> str:
    return with_spread(getattr(setting, score), getattr(setting, f"{score}_sd"))


def column_notes(blocks: list[Block]) -> list[str]:
    """For the columns that there are."""
    headings = {heading.rpartition(" ")[2] for block in blocks for heading in block.table.header}
    return [f"{heading} is {meaning}." for heading, meaning in _MEANINGS.items() if heading in headings]


def _baselines(level: pd.DataFrame) -> str:
    sentences = []
    if level.one_cluster_f.notna().any():
        sentences.append(f"One cluster: Clust. {decimal(level.one_cluster_f.mean())}.")
    flat = level.groupby("combination", sort=False).flat_f.mean().dropna()
    if len(flat):
        scores = ", ".join(f"{decimal(score)} for {name}" for name, score in flat.items())
        sentences.append(f"Flat search: Class. {scores}.")
    return " ".join(sentences)
