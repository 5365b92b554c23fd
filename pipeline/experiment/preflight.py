"""Finds what is wrong with a command's jobs before the first one starts."""

from collections.abc import Sequence

from pictier.pipeline.config.factories import make_classifier, make_rule
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.methods.paper_radii import paper_radii
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.runtime.compute import make_compute
from pictier.stages.errors import PictierError


def check_jobs(jobs: Sequence[Settings]) -> Listings:
    """Returns what it has listed on the way, so that no folder is scanned twice."""
    for name in ("runs_dir", "tracking_uri", "compute"):
        if any(getattr(job, name) != getattr(jobs[0], name) for job in jobs):
            raise PictierError(f"{name} can't be swept. Give it one value.")
    make_compute(**jobs[0].compute.model_dump())
    for job in jobs:
        category, objects = level_pair(job)
        knows_words = category.describer.traits.knows_words or objects.describer.traits.knows_words
        if set(job.evaluate.methods) == {"zero_shot"} and not knows_words:
            raise PictierError("zero_shot needs an image-and-text model, such as descriptor@object=siglip.")
        make_rule(job)
        make_classifier(job)
        if job.index.radii == "paper":
            paper_radii(category)
    listings = Listings()
    for job in jobs:
        listings.of_dataset(job.dataset)
        listings.of_vocabulary(job)
    return listings
