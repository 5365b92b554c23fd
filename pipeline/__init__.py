"""What runs the stages: command line, configuration, data sets, cache, tracking and collections."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pictier.pipeline.collection.api import Collection
    from pictier.pipeline.commands.python_api import run_experiment
    from pictier.pipeline.model.mlflow_model import load_model

__all__ = ["Collection", "load_model", "run_experiment"]


def __getattr__(name: str) -> Any:
    # On first use, so that `pictier --help` doesn't wait for NumPy and OpenCV.
    if name == "Collection":
        from pictier.pipeline.collection.api import Collection

        return Collection
    if name == "run_experiment":
        from pictier.pipeline.commands.python_api import run_experiment

        return run_experiment
    if name == "load_model":
        from pictier.pipeline.model.mlflow_model import load_model

        return load_model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
