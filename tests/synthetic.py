"""Small drawn images of clearly different kinds, and folders of them."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

DOMAINS = ("aircraft", "birds", "cars", "dogs", "shoes")


def _wave(position, period):
    return np.cos(2 * np.pi * position / period)


# Each gives the ink at pixel (x, y). All have blobs or corners, since SIFT finds nothing on plain stripes.
_PATTERNS = (
    lambda x, y: _wave(x, 12) + _wave(y, 12) > 0.9,  # dots
    lambda x, y: (_wave(y, 9) > 0.1) & (_wave(x, 22) > -0.3),  # level dashes
    lambda x, y: abs(x % 18 - 9) ** 0.5 + abs(y % 18 - 9) ** 0.5 < 3.4,  # stars
    lambda x, y: _wave(x, 22) * _wave(y, 22) > 0,  # a chessboard
    lambda x, y: (_wave(x + y, 20) > 0.75) | (_wave(x - y, 20) > 0.75),  # a slanted lattice
    lambda x, y: abs(np.hypot(x % 20 - 10, y % 20 - 10) - 6) < 2,  # rings
    lambda x, y: (_wave(x - y, 13) > 0.1) & (_wave(x + y, 32) > -0.3),  # falling dashes
    lambda x, y: abs(x % 16 - 8) * 2 < y % 16 - 3,  # triangles
)
# Ink and paper. They differ in brightness, for SIFT on grey.
_COLOURS = (
    ((250, 230, 60), (20, 20, 110)),
    ((120, 10, 10), (200, 240, 240)),
    ((150, 250, 150), (70, 10, 70)),
    ((20, 20, 20), (235, 235, 235)),
    ((10, 30, 140), (250, 200, 130)),
    ((250, 190, 240), (10, 70, 20)),
    ((130, 240, 250), (90, 30, 10)),
    ((10, 80, 40), (250, 210, 220)),
)
KINDS = len(_PATTERNS)


def draw(kind, seed, size=(48, 48)):
    """A uint8 RGB texture of `size` (height, width). The seed shifts, turns, scales and tints it a little."""
    rng = np.random.default_rng([kind, seed])
    y, x = np.indices(size) * rng.uniform(0.93, 1.07) + rng.uniform(0, 24, (2, 1, 1))
    turn = rng.uniform(-0.08, 0.08)
    inked = _PATTERNS[kind](x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn))
    ink, paper = np.array(_COLOURS[kind]) + rng.uniform(-15, 15, (2, 3))
    pixels = np.where(inked[..., None], ink, paper) + rng.normal(0, 4, (*size, 3))
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8)


def write_folder(root, classes, per_class=12, suffix=".png"):
    """Writes root/CLASS/000.png and on, and returns the paths. The i-th class is of kind i.

    `classes` is a sequence of names, or a mapping from each name to its number of images.
    """
    counts = classes if isinstance(classes, Mapping) else dict.fromkeys(classes, per_class)
    return [
        _save(draw(kind, seed), Path(root, name, f"{seed:03d}{suffix}"))
        for kind, (name, count) in enumerate(counts.items())
        for seed in range(count)
    ]


def write_fgcomp(root, per_domain):
    """Writes FGComp2013's layout, and returns the images' paths.

    Each domain has `per_domain` training images, and half as many test images, rounded up.
    """
    root, paths = Path(root), []
    for split, file, count, first_seed in (
        ("train", "train_annos.txt", per_domain, 0),
        ("test", "test_annos_track1.txt", (per_domain + 1) // 2, per_domain),
    ):
        lines = []
        for kind, domain in enumerate(DOMAINS):
            for seed in range(first_seed, first_seed + count):
                index = len(lines) + 1
                suffix = ".JPEG" if domain == "dogs" else ".jpg"
                name = f"{split}_images/{index // 1000:04d}/FGCOMP_{index:07d}{suffix}"
                paths.append(_save(draw(kind, seed), root / name))
                fine_class = f"{2 * kind + 1 + seed % 2}," if split == "train" else ""
                lines.append(f"{index},{name},{kind + 1},{fine_class}3,46,5,44\n")
        (root / file).write_text("".join(lines))
    (root / "domain_meta.txt").write_text("".join(f"{name},{i}\n" for i, name in enumerate(DOMAINS, 1)))
    return paths


def _save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_families(root, per_kind=14, first_seed=0):
    """Writes root/FAMILY/KIND/000.png and on: three patterns, with a blank patch in one of three places."""
    paths = []
    for family, corner, seed in product(range(3), range(3), range(first_seed, first_seed + per_kind)):
        pixels = draw(family, seed + 100 * corner)
        pixels[16 * corner : 16 * corner + 16, :24] = 128
        paths.append(_save(pixels, Path(root, f"family{family}", f"kind{family}{corner}", f"{seed:03d}.png")))
    return paths
