"""What runs the stages: command line, configuration, data sets, cache, tracking and collections."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pictier.pipeline.collection.api import Collection
    from pictier.pipeline.commands.python_api import run_experiment

__all__ = ["Collection", "run_experiment"]


def __getattr__(name: str) -> Any:
    # On first use, so that `pictier --help` doesn't wait for NumPy and OpenCV.
    if name == "Collection":
        from pictier.pipeline.collection.api import Collection

        return Collection
    if name == "run_experiment":
        from pictier.pipeline.commands.python_api import run_experiment

        return run_experiment
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
