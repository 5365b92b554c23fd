"""Classify, cluster and search images with one two-level index.

`Collection` groups, labels, cleans and searches a set of images. `run_experiment` scores settings on a data
set, `save_model` saves a result's classifier, and `load_model` loads it. The algorithms are in
`pictier.stages`, as scikit-learn estimators.
"""

from typing import TYPE_CHECKING

from pictier.stages.errors import PictierError
from pictier.stages.lazy_imports import lazy_imports

__all__ = [
    "Collection",
    "PictierError",
    "__version__",
    "load_model",
    "pipeline",
    "run_experiment",
    "save_model",
    "stages",
]
__version__: str

if TYPE_CHECKING:
    from pictier import pipeline, stages
    from pictier.pipeline import Collection, load_model, run_experiment, save_model
else:
    _imported, __dir__ = lazy_imports(__name__)

    def __getattr__(name: str) -> object:
        if name != "__version__":
            return _imported(name)
        from importlib.metadata import version

        return version(__name__)
