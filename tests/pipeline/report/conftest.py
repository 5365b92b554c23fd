"""Made-up result rows and galleries, in the shapes that the pipeline hands to the reports."""

import json
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest

from pictier.pipeline.report.best_setting import BestSetting, Gallery, Picture
from pictier.stages.index.rules.tiers import Tiers

QUANTILES = (0.5, 0.9, 0.99)
# The edge-VLAD paper's Table 1.
LEAVES = {
    "fisher": [[9, 10, 5], [56, 50, 40], [1, 0, 15]],
    "edge_vlad": [[4, 53, 27], [60, 5, 17], [2, 2, 16]],
}


@pytest.fixture(scope="session")
def awkward_names():
    return [
        '<img src=x onerror="console.error(1)">',
        "</script><!--",
        'l\'été, "chaud" & $\\bad{$',
        "=1+1",
        "_caf\udce9 猫",
    ]


def _row(method, name, split="s0", seed=0, **columns):
    setting = columns.pop("setting", name)
    shared = {"dataset": "things", "data": "d0", "n_train": 100, "n_validation": 20, "n_test": 50}
    identity = {"key": f"{setting}/{split}/{seed}", "setting": setting, "split": split, "seed": seed}
    return shared | identity | {"method": method, "name": name, "options": ""} | columns


def _scores(rng, categories):
    classification, clustering = rng.uniform(0.7, 0.9), rng.uniform(0.2, 0.6)
    return {
        "categories": categories,
        "classification_f": classification,
        "clustering_f": clustering,
        "harmonic_f": 2 * classification * clustering / (classification + clustering),
        **{score: rng.uniform() for score in ("ari", "nmi", "accuracy", "largest_share", "validation_f")},
    }


def _sweep_rows(descriptors=("gist",), sizes=(None,), seeds=(0,)):
    rng, rows = np.random.default_rng(0), []
    for seed, k in product(seeds, sizes):
        make = partial(_row, split=f"s{seed}", seed=seed, lsa_k=k, lsa_n=k and 100)
        size = f" {k}-100" if k else ""
        for scale, category in enumerate(descriptors):
            flat = make(
                "flat", f"flat {category}{size}", category=category, classification_f=0.9 - scale / 10
            )
            one = {"category": category, "categories": 1, "clustering_f": 0.3, "largest_share": 1.0}
            rows += [flat, make("one_cluster", f"one cluster {category}{size}", ari=0.0, nmi=0.0, **one)]
            for step, quantile in enumerate(QUANTILES):
                count = round(100 * (1 - quantile)) + 1
                name = f"k-means {category}{size}"
                kmeans = make("kmeans", name, setting=f"{name} {count}", category=category)
                rows.append(kmeans | {"categories": count, "clustering_f": 0.1 * (step + 1)})
                for object_ in descriptors:
                    combination = (category[0] + object_[0]).upper() + size
                    row = make("two_level", f"{combination} q={quantile}", **_scores(rng, count))
                    row |= {"combination": combination, "category": category, "object": object_}
                    row |= {"rule": "radius", "radius": (1 + step + seed) * 100**scale}
                    row |= {"radius_quantile": quantile, "object_lsa_k": k, "object_lsa_n": k and 100}
                    row |= {"flat_key": f"flat {object_}{size}/s{seed}/{seed}", "kmeans_key": kmeans["key"]}
                    rows.append(row | {"ms_per_query": 0.1 * (k or 200), "index_mb": 2.0 if k else 20.0})
    return pd.DataFrame(rows)


@pytest.fixture(scope="session")
def make_row():
    return _row


@pytest.fixture(scope="session")
def sweep_rows():
    """Makes the rows of a radius sweep with its baselines. Each seed has a split of its own."""
    return _sweep_rows


@pytest.fixture(scope="session")
def kmeans_rows():
    def make(classes=("A", "B", "C")):
        return pd.DataFrame(
            _row("kmeans", f"k-means {name}", seed=seed, category=name, categories=3, accuracy=accuracy)
            | {"cluster_table": json.dumps({"classes": classes, "counts": counts[seed:] + counts[:seed]})}
            for (name, counts), accuracy in zip(LEAVES.items(), (0.435, 0.694), strict=True)
            for seed in range(2)
        )

    return make


def _gallery(count, labels=("a", "b", "c"), names=None, categories=None):
    """Row i lies in blob i % len(labels), and is a flat picture whose red value is i."""
    rng = np.random.default_rng(0)
    blobs = np.arange(count) % len(labels)
    x = (4 * rng.standard_normal((len(labels), 24))[blobs] + rng.standard_normal((count, 24))).astype("f4")
    pictures = [
        Picture(
            names[row] if names else f"{row}.png",
            labels[blob],
            lambda side, colour=(row % 256, blob % 3 * 100, 90): np.full((8, 8, 3), colour, np.uint8),
        )
        for row, blob in enumerate(blobs)
    ]
    return Gallery(pictures, Tiers.single(blobs if categories is None else categories), x)


@pytest.fixture(scope="session")
def make_gallery():
    return _gallery


@pytest.fixture(scope="session")
def make_best():
    def make(key, labels=("a", "b", "c")):
        """Query 0 is taken for the second class, query 1 finds nothing, and the rest are right."""
        gallery = _gallery(6 * len(labels), labels)
        queries = gallery.pictures[: 2 * len(labels)]
        predicted = [labels[1], None, *(query.label for query in queries[2:])]
        neighbours = np.array(
            [[1, 1 + len(labels), -1], [-1] * 3, *([row] * 3 for row in range(2, len(queries)))]
        )
        confidences, distances = (
            [float(bool(name)) for name in predicted],
            np.where(neighbours < 0, np.inf, 0.5),
        )
        return BestSetting(key, gallery, queries, predicted, confidences, neighbours, distances)

    return make
