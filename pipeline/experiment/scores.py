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
        "Macro F1 on the test images: the F-measure of each class, averaged over the classes.",
        in_summary=True,
        table="Classification",
    ),
    "clustering_f": Score(
        "Clust. F",
        "The pair-counting F-measure of the training images' categories against their classes.",
        in_summary=True,
    ),
    "harmonic_f": Score(
        "Harm. F", "The harmonic mean of classification F and clustering F.", in_summary=True
    ),
    "ari": Score(
        "ARI",
        "The adjusted Rand index: 0 for random categories, and 1 if they equal the classes.",
        in_summary=True,
    ),
    "nmi": Score(
        "NMI", "Normalised mutual information between the categories and the classes.", in_summary=True
    ),
    "accuracy": Score(
        "Clust. accuracy",
        "The share of images in the right category, after matching categories one to one with classes.",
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
        "The score by which a setting is chosen, computed with validation images instead of test images.",
        is_merit=False,
    ),
    "weighted_f": Score(
        "Weighted F", "Classification F with each class weighted by its test images.", table="Classification"
    ),
    "test_ari": Score("Test ARI", "The ARI of the categories that the test images fall into."),
    "map": Score(
        "mAP at {depth}",
        "Mean average precision, computed up to the rank in the heading if it gives one.",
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
        "The share of the indexed images that a query is compared with at the object level.",
        is_merit=False,
        in_summary=True,
        table="Cost",
    ),
    "ms_per_query": Score(
        "ms a query",
        "Search time per query, without computing descriptors: the fastest of three timings of up to 100 "
        "queries.",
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
        "Harm. F without copies",
        "Harmonic F, without the test images that have a copy in training.",
        in_summary=True,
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
    "best_tier_ari": Score("Best tier's ARI", "The highest ARI of any tier of categories.", in_summary=True),
    "top1_accuracy": Score(
        "Top-1 accuracy",
        "The share of test images that are classified correctly.",
        in_summary=True,
        table="Classification",
    ),
    "top5_accuracy": Score(
        "Top-5 accuracy",
        "The share of test images whose label is among the five likeliest.",
        table="Classification",
    ),
    "class_accuracy": Score(
        "Mean class accuracy",
        "The accuracy of each class, averaged over the classes.",
        table="Classification",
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
