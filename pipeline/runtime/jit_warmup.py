"""After an install or upgrade, compiles the usual kernels on a second core while the first imports."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pictier.stages.codebook import LocalDescriptor
from pictier.stages.evaluate.retrieval import scores_to_r
from pictier.stages.extract import Gist
from pictier.stages.index import ExactIndex
from pictier.stages.index.engines.distance import euclidean
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.index.fused_search import whole_ranking
from pictier.stages.threads import thread_count


@contextmanager
def precompiling() -> Iterator[None]:
    """numba's cache hands them over. A kernel that is needed before it is there is compiled as usual."""
    cache = euclidean.stats.cache_path
    if thread_count() < 2 or not cache or any(Path(cache).glob(f"*{euclidean.__qualname__}*.nbi")):
        yield
        return
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


def _use_kernels() -> None:
    """In the order in which a sweep does."""
    images = list(np.random.default_rng(0).integers(0, 256, (2, 40, 40, 3), np.uint8))
    x, labels = as_vectors(np.eye(2)), np.zeros(2, np.int64)
    ExactIndex().add(x).search(x, 1)
    Gist().transform(images)
    scores_to_r(whole_ranking((x, x), (x, x)), labels, labels + 2, labels, labels, labels[:, None])
    LocalDescriptor(feature="colour_sift", sampling="dense", local_pca=2, words=2).fit(images).transform(
        images
    )


if __name__ == "__main__":
    _use_kernels()
