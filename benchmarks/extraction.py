"""GIST, dense colour SIFT and reduced decoding, each beside its plain rival. Timed sides have one thread."""

import runpy
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import PIL.Image
from omegaconf import OmegaConf
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, REPOSITORY, Row, best_seconds
from pictier.pipeline.datasets import Folder, make_split
from pictier.stages.arrays import Ids, Image
from pictier.stages.codebook import LocalDescriptor
from pictier.stages.evaluate import classification_scores, vote
from pictier.stages.extract import Gist, Loading, Sift, load_image
from pictier.stages.extract.dense_sift import grid
from pictier.stages.index import ExactIndex

SIDE = 224


def photos(count: int, side: int) -> list[Image]:
    paths = sorted((DATA / "five_domains").rglob("*.jpg"))
    return [load_image(path, Loading(size=side)) for path in paths[:: len(paths) // count][:count]]


def speed(ours: float, theirs: float, images: int) -> str:
    our_ms, their_ms = 1e3 * ours / images, 1e3 * theirs / images
    return f"{theirs / ours:.1f}x as fast: {our_ms:.2f} against {their_ms:.2f} ms an image"


def gist_rows() -> Iterator[Row]:
    plain_gist = runpy.run_path(str(REPOSITORY / "tests" / "plain_features.py"))["gist"]
    colour = np.stack(photos(1024, 32))
    grey = np.repeat(colour[..., 1:2], 3, axis=3)
    for kind, images in (("colour", colour), ("grey", grey)):
        # The rival gets the batch size that suits it best.
        batchings = [np.split(images, len(images) // size) for size in (4, 16, 64)]
        ours, *plain = best_seconds(
            lambda images=images: Gist().transform(images),
            *(lambda batches=batches: [plain_gist(batch) for batch in batches] for batches in batchings),
        )
        error = np.abs(Gist().transform(images[:256]) - plain_gist(images[:256])).max()
        yield Row(
            f"GIST of 32x32 {kind} photos",
            "A plain batched scipy.fft version",
            f"{speed(ours, min(plain), len(images))}; within {error:.0e}",
            "2x, within 1e-4",
            bool(min(plain) >= 2 * ours and error <= 1e-4),
        )


def dense_sift_row() -> Row:
    images, native = photos(100, SIDE), Sift(colour=True, sampling="dense")
    # OpenCV is timed on its three calls alone, with the channels and the keypoints ready.
    centres = grid(SIDE, native.patch, native.step).tolist()
    keypoints = [cv2.KeyPoint(x, y, native.patch / 6, 0) for y in centres for x in centres]
    planes, opencv = [plane for image in images for plane in cv2.split(image)], cv2.SIFT_create()
    ours, theirs = best_seconds(
        lambda: [len(native.extract(image)) for image in images],
        lambda: [len(opencv.compute(plane, keypoints)) for plane in planes],
    )
    return Row(
        f"Dense colour SIFT, {len(keypoints)} patches of {SIDE}x{SIDE} photos",
        "cv2.SIFT.compute on three channels, same grid",
        speed(ours, theirs, len(images)),
        "4x",
        theirs >= 4 * ours,
    )


def bag_f(backend: str) -> float:
    """Flat 5-NN F by domain, with the settings of conf/descriptor/bag.yaml."""
    folder = REPOSITORY / "conf" / "descriptor"
    config = OmegaConf.merge(*(OmegaConf.load(folder / name) for name in ("base/local.yaml", "bag.yaml")))
    config.backend, config.normalise = backend, True
    bag = LocalDescriptor(**{name: config[name] for name in LocalDescriptor().get_params() if name in config})

    items = Folder(str(DATA / "five_domains")).items()
    labels = np.unique([item.label for item in items], return_inverse=True)[1]
    train, _, test = make_split(items, seed=0)

    def load(rows: Ids) -> list[Image]:
        return [load_image(items[row].source, Loading(size=SIDE)) for row in rows]

    bag.fit(load(np.random.default_rng(0).permutation(train)[: bag.sample_images]))
    batches = np.array_split(np.arange(len(items)), 200)
    with ThreadPoolExecutor(2) as pool:
        x = np.concatenate(list(pool.map(lambda rows: bag.transform(load(rows)), batches)))
    index = ExactIndex()
    index.add(x[train])
    predicted = vote(index.search(x[test], 5)[1], labels[train])
    return classification_scores(labels[test], predicted)["classification_f"]


def bag_row() -> Row:
    native, opencv = bag_f("native"), bag_f("opencv")
    return Row(
        f"BAG's F on five_domains at {SIDE}x{SIDE}, native SIFT",
        "The same with OpenCV's",
        f"{native:.3f} against {opencv:.3f}",
        "No more than 0.01 lower",
        native >= opencv - 0.01,
    )


def decoding_row(name: str, paths: Sequence[Path]) -> Row:
    def describe(min_side: int | None) -> np.ndarray:
        return np.concatenate([Gist().transform([load_image(path, min_side=min_side)]) for path in paths])

    full, reduced = describe(None), describe(Gist.min_side)
    nearest = np.sort(np.linalg.norm(full[:, None] - full, axis=2), axis=1)[:, 1]
    moves = np.linalg.norm(reduced - full, axis=1) / nearest
    ours, theirs = best_seconds(lambda: describe(Gist.min_side), lambda: describe(None), repeats=2)
    return Row(
        f"Decoding reduced, and GIST, of {name}",
        "Decoding in full",
        f"{speed(ours, theirs, len(paths))}; GIST moves {np.median(moves):.1%} "
        f"(at most {moves.max():.1%}) of the way to its nearest neighbour",
    )


def decoding_rows() -> Iterator[Row]:
    leaves = sorted((DATA / "leaves").glob("*.jpg"))
    yield decoding_row("Leaves (896x592)", leaves)
    # No data set here has a phone's resolution. Mosaics of real photos have its amount of detail.
    tiles = [load_image(path) for path in leaves]
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(12)]
        for path in paths:
            chosen = rng.choice(len(tiles), (5, 5), replace=False)
            mosaic = np.vstack([np.hstack([tiles[tile] for tile in row]) for row in chosen])
            PIL.Image.fromarray(mosaic).save(path, quality=90)
        yield decoding_row("13-megapixel mosaics of Leaves", paths)


def extraction() -> Iterator[Row]:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield from gist_rows()
            yield dense_sift_row()
            yield from decoding_rows()
            yield bag_row()
    finally:
        cv2.setNumThreads(threads)


PARTS = {"extraction": extraction}
