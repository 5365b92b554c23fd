"""Saves a descriptor's vectors for use outside pictier, or as `precomputed`."""

from pathlib import Path

from pictier.pipeline.cache import experiments_cache
from pictier.pipeline.compute import make_compute
from pictier.pipeline.describers import Training
from pictier.pipeline.experiment.data import read_data
from pictier.pipeline.level import Level
from pictier.pipeline.precomputed import save_vectors
from pictier.pipeline.runner import Runner
from pictier.pipeline.settings import Settings
from pictier.stages.errors import PictierError


def export_vectors(settings: Settings, output: Path) -> int:
    """Whatever is learned is learned on the training split, as in a run with these settings."""
    if output.suffix != ".npz" or not output.parent.is_dir():
        raise PictierError(f"{output} must be an .npz file in a folder that exists.")
    level = Level.from_settings(settings, "category")
    runner = Runner(experiments_cache(settings.runs_dir), make_compute(settings.compute))
    data = read_data(settings, runner)
    train = data.split(settings, 0).train
    images = data.images.with_range_from(train)
    training = Training(images, train, data.vocabulary, settings.seed_of("codebook"))
    save_vectors(output, images.names, level.fit_transform(runner, training).vectors)
    return len(images)
