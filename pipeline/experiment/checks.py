"""Finds what is wrong with a command's jobs before the first one starts."""

from collections.abc import Sequence

from pictier.pipeline.components import make_engine
from pictier.pipeline.compute import make_compute
from pictier.pipeline.experiment.paper_radii import paper_radii
from pictier.pipeline.level import level_pair
from pictier.pipeline.settings import Settings
from pictier.pipeline.sources import list_dataset, list_vocabulary
from pictier.stages.errors import PictierError


def check_jobs(jobs: Sequence[Settings]) -> None:
    for name in ("runs_dir", "tracking_uri", "compute"):
        if any(getattr(job, name) != getattr(jobs[0], name) for job in jobs):
            raise PictierError(f"{name} can't be swept. Give it one value.")
    make_compute(jobs[0].compute)
    for job in jobs:
        category, _ = level_pair(job)
        make_engine(job.index)
        if job.index.radii == "paper":
            paper_radii(category)
    for dataset in {job.dataset.model_dump_json(): job.dataset for job in jobs}.values():
        list_dataset(dataset)
    for root in {job.vocabulary.root for job in jobs if job.vocabulary.root}:
        list_vocabulary(root)
