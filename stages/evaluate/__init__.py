"""Scores and baselines. Labels are integer codes from 0; -1 is unlabelled, and is left out of scores."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.stages.evaluate.classification import classification_scores, confusion, harmonic_mean, vote
    from pictier.stages.evaluate.clustering import ClassRates, class_rates, cluster_table, clustering_scores
    from pictier.stages.evaluate.concatenation import Concatenation
    from pictier.stages.evaluate.confidence_intervals import mean_interval
    from pictier.stages.evaluate.retrieval import neighbour_recall, retrieval_scores
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "ClassRates",
    "Concatenation",
    "class_rates",
    "classification_scores",
    "cluster_table",
    "clustering_scores",
    "confusion",
    "harmonic_mean",
    "mean_interval",
    "neighbour_recall",
    "retrieval_scores",
    "vote",
]
