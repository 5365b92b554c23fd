"""The vectors that the search benchmarks use, made by the project's own stages and kept on disk."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH
from pictier.pipeline.datasets import FashionMnist, list_images
from pictier.stages.arrays import Image, Vectors
from pictier.stages.extract import LOADER_VERSION, Dinov2, Gist, load_image
from pictier.stages.semantic_map import Lsa, SemanticMap
from pictier.stages.threads import thread_count

FGCOMP_TRAINING_IMAGES = 49_052
QUERIES = 10_000
_TRAINING_SHARE = 0.63


class Search(NamedTuple):
    stored: Vectors
    queries: Vectors


def _kept(name: str, make: Callable[[], Vectors]) -> Vectors:
    path = SCRATCH / "vectors" / f"{name}-{LOADER_VERSION}-{Gist.version}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, make())
        partial.replace(path)
    return np.load(path)


def _in_threads(describe: Callable[[int], Vectors], jobs: Sequence[int]) -> list[Vectors]:
    with threadpool_limits(1), ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(describe, jobs))


def fashion_gist() -> Vectors:
    """(70,000, 960): the 60,000 training images, then the test images."""

    def make() -> Vectors:
        images = [load_image(item.source) for item in FashionMnist(FASHION_MNIST).items()]
        starts = range(0, len(images), 500)
        return np.vstack(_in_threads(lambda start: Gist().transform(images[start : start + 500]), starts))

    return _kept("fashion", make)


def fashion() -> Search:
    x = fashion_gist()
    return Search(x[:FGCOMP_TRAINING_IMAGES], x[-QUERIES:])


@cache
def _photo_split() -> tuple[list[Path], list[Path]]:
    """Queries come from other photos than the stored vectors, or a crop's siblings would make search easy."""
    paths = list_images(DATA / "five_domains")
    paths = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))]
    cut = round(_TRAINING_SHARE * len(paths))
    return paths[:cut], paths[cut:]


def _crop(image: Image, random: np.random.Generator) -> Image:
    height, width = (np.array(image.shape[:2]) * random.uniform(0.4, 0.9, 2)).astype(int)
    top, left = random.integers(image.shape[0] - height + 1), random.integers(image.shape[1] - width + 1)
    return np.ascontiguousarray(image[top : top + height, left : left + width])


def _gist(images: Sequence[Image]) -> Vectors:
    return Gist().transform(images)


def _crops(paths: list[Path], count: int, transform: Callable[[Sequence[Image]], Vectors] = _gist) -> Vectors:
    """A vector of every whole photo, then of a first random crop of each, then of a second, up to `count`."""

    def describe(row: int) -> Vectors:
        image, random = load_image(paths[row]), np.random.default_rng(row)
        crops = [_crop(image, random) for _ in range((count - 1) // len(paths))]
        return transform([image, *crops])

    return np.concatenate(np.stack(_in_threads(describe, range(len(paths))), axis=1))[:count]


def photos() -> Search:
    training, test = _photo_split()
    return Search(
        _kept("photos", lambda: _crops(training, 25_000)),
        _kept("photo_queries", lambda: _crops(test, QUERIES)),
    )


def dinov2_crops() -> Search:
    training, test = _photo_split()
    transform = Dinov2(side=70, precision="int8").transform
    return Search(
        _kept("dinov2", lambda: _crops(training, 50_000, transform)),
        _kept("dinov2_queries", lambda: _crops(test, QUERIES, transform)),
    )


def noise() -> Search:
    x = np.random.default_rng(0).standard_normal((25_000 + QUERIES, Gist.dimensions), np.float32)
    return Search(x[:-QUERIES], x[-QUERIES:])


def _semantic_map(x: Vectors) -> SemanticMap:
    return SemanticMap(k=25, n=100).fit(x)


def semantic(gist: Search) -> Search:
    """The same images as 100 semantic words, from 25 concepts."""
    words = _semantic_map(gist.stored)
    return Search(words.transform(gist.stored), words.transform(gist.queries))


def semantic_crops(count: int) -> Search:
    gist = photos()
    words = _semantic_map(gist.stored)
    name = f"semantic_crops_{count}-{Lsa.version}-{SemanticMap.version}"
    stored = _kept(
        name, lambda: _crops(_photo_split()[0], count, lambda images: words.transform(_gist(images)))
    )
    return Search(stored, words.transform(gist.queries))
