"""Finds what is wrong with a command's jobs before the first one starts."""

from collections.abc import Sequence

from pictier.pipeline.config.factories import make_classifier, make_rule
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.methods.paper_radii import paper_radii
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.reranking import Reranking
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.filesystem.archives import listing_on
from pictier.stages.errors import PictierError

# The methods that each task can score.
METHODS = {
    "classification": ("two_level", "flat", "kmeans", "one_cluster", "zero_shot"),
    "retrieval": ("two_level", "flat"),
    "clustering": ("two_level", "kmeans", "one_cluster"),
}


def check_jobs(jobs: Sequence[Settings]) -> Listings:
    """Returns what it has listed on the way, so that no folder is scanned twice."""
    for name in ("runs_dir", "tracking_uri", "compute"):
        if any(getattr(job, name) != getattr(jobs[0], name) for job in jobs):
            raise PictierError(f"{name} can't be swept. Give it one value.")
    compute = make_compute(**jobs[0].compute.model_dump())
    for job in jobs:
        _check_task(job)
        category, objects = level_pair(job)
        knows_words = category.describer.traits.knows_words or objects.describer.traits.knows_words
        if set(job.evaluate.methods) == {"zero_shot"} and not knows_words:
            raise PictierError("zero_shot needs an image-and-text model, such as descriptor@object=siglip.")
        make_rule(job)
        make_classifier(job)
        Reranking.from_settings(job, Levels(category, objects))
        if job.index.radii == "paper":
            paper_radii(category)
    listings = Listings()
    for job in jobs:
        with listing_on(compute):
            listings.of_vocabulary(job)
            listings.of_dataset(job.dataset)
        if job.evaluate.task == "retrieval":
            has_queries = bool(listings.ground_truth(job).queries)
            if has_queries and job.split.folds:
                raise PictierError("split.folds can't be used: this data set has queries of its own.")
    return listings


def _check_task(job: Settings) -> None:
    evaluate, task = job.evaluate, job.evaluate.task
    relevance = {"evaluate.within": evaluate.within, "dataset.relevant": job.dataset.relevant}
    given = [name for name, value in relevance.items() if value is not None]
    if given and task != "retrieval":
        raise PictierError(f"{given[0]} applies only to retrieval. Add experiment=retrieval.")
    if job.rerank and task != "retrieval":
        raise PictierError(f"rerank={job.rerank.name} applies only to retrieval. Add experiment=retrieval.")
    if len(given) > 1:
        raise PictierError("Give evaluate.within or dataset.relevant, not both.")
    if not set(evaluate.methods) & set(METHODS[task]):
        raise PictierError(f"For {task}, evaluate.methods needs one of {', '.join(METHODS[task])}.")
    if task == "clustering" and job.split.folds:
        raise PictierError("split.folds can't be used: experiment=clustering has no split. Use repeats.")
    levels = {key.partition("@")[2] for key in job.user_set if key.startswith("descriptor@")}
    if task == "clustering" and levels == {"object"} and not job.index.blend:
        raise PictierError(
            f"Images are grouped by the category level. Write descriptor@category={job.object.name}."
        )
    deepest = max(evaluate.hit_rates)
    if task == "classification" and "evaluate.hit_rates" in job.user_set and deepest > evaluate.depth:
        raise PictierError(f"A hit rate at {deepest} needs evaluate.depth={deepest} or more.")
