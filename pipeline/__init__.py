"""What runs the stages: command line, configuration, data sets, cache, tracking and collections."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

__all__ = ["Collection", "datasets", "load_model", "run_experiment", "save_model"]

if TYPE_CHECKING:
    from pictier.pipeline import datasets
    from pictier.pipeline.collection.api import Collection
    from pictier.pipeline.commands.python_api import run_experiment, save_model
    from pictier.pipeline.model.mlflow_model import load_model
else:
    # On first use, so that `pictier --help` doesn't wait for NumPy and OpenCV.
    __getattr__, __dir__ = lazy_imports(__name__)
