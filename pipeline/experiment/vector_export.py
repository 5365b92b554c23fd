"""Saves a descriptor's vectors for use outside pictier, or as `precomputed`."""

from pathlib import Path

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets.sources import Listings
from pictier.pipeline.experiment.data import read_data
from pictier.pipeline.model.level import Level
from pictier.pipeline.model.precomputed import save_vectors
from pictier.pipeline.model.training import fit_transform
from pictier.pipeline.runtime.cache import experiments_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError


def export_vectors(settings: Settings, output: Path) -> int:
    """Whatever is learned is learned on the training split, as in a run with these settings."""
    if output.suffix not in (".npz", ".parquet") or not output.parent.is_dir():
        raise PictierError(f"{output} must be an .npz or a .parquet file in a folder that exists.")
    level = Level.from_settings(settings, "category")
    runner = Runner(experiments_cache(settings.runs_dir), make_compute(**settings.compute.model_dump()))
    data = read_data(settings, runner, Listings())
    training = data.training(settings, data.split(settings, 0), runner)
    save_vectors(output, data.images.names, fit_transform(level, runner, training).vectors)
    return len(data.images)
