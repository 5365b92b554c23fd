"""Every score's name, heading and meaning. One that is computed and listed here is logged and shown."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pictier.stages.evaluate.retrieval import HIT_RANKS


class Score(NamedTuple):
    heading: str  # {k} and {depth} stand for index.k and evaluate.depth
    meaning: str
    is_merit: bool = True  # higher is better, so an oracle may be picked by it
    is_amount: bool = False  # not a share from 0 to 1
    in_summary: bool = False  # a column of `results --summary`
    table: Literal["Classification", "Retrieval", "Cost"] | None = None  # the report's, of searches


def _hit_rate(rank: int) -> Score:
    meaning = f"The share of queries with a relevant image among the first {rank}."
    return Score(f"Recall@{rank} (hit rate)", meaning, table="Retrieval")


# Programs read the summary's CSV by position, so a new score goes at the end.
SCORES = {
    "classification_f": Score(
        "Class. F",
        "The mean over the test classes of the F-measure of their answers.",
        in_summary=True,
        table="Classification",
    ),
    "clustering_f": Score(
        "Clust. F",
        "The F-measure of pairs of training images that share a category, against classes.",
        in_summary=True,
    ),
    "harmonic_f": Score(
        "Harm. F", "The harmonic mean of classification F and clustering F.", in_summary=True
    ),
    "ari": Score(
        "ARI", "The adjusted Rand index of the categories: 0 for chance, 1 for the classes.", in_summary=True
    ),
    "nmi": Score(
        "NMI", "Mutual information of categories and classes, over their mean entropy.", in_summary=True
    ),
    "accuracy": Score(
        "Clust. accuracy",
        "The share of images in their class's category, matched one to one.",
        in_summary=True,
    ),
    "largest_share": Score(
        "Largest", "The largest category's share of the training images.", is_merit=False, in_summary=True
    ),
    "categories": Score(
        "Categories", "The number of categories.", is_merit=False, is_amount=True, in_summary=True
    ),
    "validation_f": Score(
        "Valid. score",
        "The score that picks a setting, with validation images in place of test images.",
        is_merit=False,
    ),
    "weighted_f": Score(
        "Weighted F", "Classification F with each class weighted by its test images.", table="Classification"
    ),
    "test_ari": Score("Test ARI", "The ARI of the categories that the test images fall into."),
    "map": Score(
        "mAP at {depth}",
        "Mean average precision, down to any rank that is named.",
        in_summary=True,
        table="Retrieval",
    ),
    "precision_at_k": Score(
        "Precision at {k}",
        "The share of the voting neighbours that have the query's label.",
        table="Retrieval",
    ),
    "recall_at_k": Score(
        "Class share in {k}",
        "The share of the query's class that is among the voting neighbours.",
        table="Retrieval",
    ),
    "flat_recall": Score(
        "Flat recall", "The share of flat search's neighbours that the index found.", table="Cost"
    ),
    "scanned_share": Score(
        "Scanned",
        "The share of the object level that a query searches.",
        is_merit=False,
        in_summary=True,
        table="Cost",
    ),
    "ms_per_query": Score(
        "ms a query",
        "Search time in a batch of up to 100 described queries: the least of three timings.",
        is_merit=False,
        is_amount=True,
        table="Cost",
    ),
    "index_mb": Score(
        "Index MB", "The size of the indexed vectors.", is_merit=False, is_amount=True, table="Cost"
    ),
    "classification_f_without_copies": Score(
        "Class. F without copies",
        "Classification F of the test images that have no copy in training.",
        in_summary=True,
        table="Classification",
    ),
    "harmonic_f_without_copies": Score(
        "Harm. F without copies", "Harmonic F with that classification F.", in_summary=True
    ),
    "map_without_copies": Score(
        "mAP at {depth} without copies",
        "mAP of the test images that have no copy in training.",
        table="Retrieval",
    ),
    "calibration_error": Score(
        "Calib. error",
        "The mean gap between the classifier's confidence and how often it is right.",
        is_merit=False,
        table="Classification",
    ),
    "best_tier_ari": Score(
        "Best tier's ARI", "The ARI of whichever tier the training labels would pick.", in_summary=True
    ),
    "top1_accuracy": Score(
        "Top-1 accuracy",
        "The share of test images that get their own label.",
        in_summary=True,
        table="Classification",
    ),
    "top5_accuracy": Score(
        "Top-5 accuracy",
        "The share of test images whose label is among the five likeliest.",
        table="Classification",
    ),
    "class_accuracy": Score(
        "Mean class accuracy", "The mean over the test classes of their accuracy.", table="Classification"
    ),
    "domain_accuracy": Score(
        "Mean domain accuracy",
        "The mean over the domains of their classes' mean accuracy, as FGComp2013 scored it.",
        in_summary=True,
        table="Classification",
    ),
    **{f"hit_rate_at_{rank}": _hit_rate(rank) for rank in HIT_RANKS},
    "r_precision": Score(
        "R-precision",
        "The share of the first R results that are relevant, where the index holds R relevant images.",
        table="Retrieval",
    ),
    "map_at_r": Score("MAP@R", "Mean average precision, down to rank R.", table="Retrieval"),
    "ami": Score("AMI", "NMI, adjusted so that chance gets 0.", in_summary=True),
    **{f"hit_rate_at_{rank}": _hit_rate(rank) for rank in (5, 10, 20)},
}

# The score that each task's results are compared by.
MAIN_SCORES = {"classification": "classification_f", "retrieval": "map", "clustering": "ari"}

# These are measured on the training images, and the other scores on the test images.
OF_TRAINING_IMAGES = ("clustering_f", "ari", "nmi", "ami", "accuracy", "best_tier_ari")


def hit_ranks(names: Iterable[str]) -> dict[str, int]:
    """The hit rates among these names, in the order of their ranks."""
    ranks = {name: int(found[1]) for name in names if (found := re.fullmatch(r"hit_rate_at_(\d+)", name))}
    return dict(sorted(ranks.items(), key=lambda pair: pair[1]))


def scores_with(names: Iterable[str]) -> dict[str, Score]:
    """`SCORES`, and then any further hit rates among these names, as `evaluate.hit_rates` may ask for any."""
    return SCORES | {name: _hit_rate(rank) for name, rank in hit_ranks(names).items()}
