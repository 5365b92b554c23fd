"""Real photos with seeded faults. Limits were chosen on one half of the sets, and reported on the other."""

import shutil
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.harness import DATA, SCRATCH
from tests.edits import EDITS, TWELVE, screenshot

HALVES = ("tuning", "report")
_SINGLES, _PAIRS = 40, 4  # copies by each edit, and by each pair of the twelve
_SCREENSHOTS = 60
_OTHERS = 900  # photos with no planted copy
_BAD_EACH, _GOOD = 20, 1500


class PlantedCopy(NamedTuple):
    original: Path
    edits: tuple[str, ...]


def photos(half: str) -> list[Path]:
    """In a seeded order."""
    first, folder = half == HALVES[0], DATA / "five_domains"
    folders = (
        [folder / "aircraft", folder / "birds"]
        if first
        else [folder / "cars", folder / "dogs", DATA / "background"]
    )
    folders += sorted((folder / "shoes").iterdir())[first::2]
    paths = sorted(path for own in folders for path in own.rglob("*.jpg"))
    return [paths[row] for row in np.random.default_rng(0).permutation(len(paths))]


def _emptied(name: str) -> Path:
    shutil.rmtree(folder := SCRATCH / name, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _placed(path: Path, folder: Path) -> Path:
    return Path(shutil.copy(path, folder / " ".join(path.parts[-3:])))


def with_copies(half: str) -> tuple[Path, dict[Path, PlantedCopy]]:
    """A folder, and its planted copies. Every shoe, and Leaves, pages and screenshots, are distractors."""
    folder, random, first = _emptied(f"copies {half}"), np.random.default_rng(1), half == HALVES[0]
    recipes = [(name,) for name in EDITS] * _SINGLES
    recipes += [
        tuple(random.permutation(pair).tolist()) for pair in combinations(TWELVE, 2) for _ in range(_PAIRS)
    ]
    paths, planted = photos(half), {}
    for number, (path, edits) in enumerate(zip(paths, recipes, strict=False)):
        picture = Image.open(path).convert("RGB")
        for name in edits:
            picture = EDITS[name](picture, random)
        picture.save(copy := folder / f"{'az'[number % 2]} copy {number}.jpg", quality=90)
        planted[copy] = PlantedCopy(_placed(path, folder), edits)
    rest, leaves = paths[len(recipes) :], sorted((DATA / "leaves").glob("*.jpg"))
    shoes = [path for path in rest if "shoes" in path.parts]
    drawn = sorted((DATA.parent / "faults" / "different").glob("*.png"))
    for path in [*rest[:_OTHERS], *shoes, *(leaves[:66] if first else leaves[66:]), *drawn]:
        _placed(path, folder)
    for seed in range(_SCREENSHOTS * (not first), _SCREENSHOTS * (2 - first)):
        screenshot(seed).save(folder / f"screenshot {seed}.png")
    return folder, planted


def _blank(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    colour = [(0, 0, 0), (255, 255, 255), random.integers(0, 256, 3)][random.integers(3)]
    pixels = random.normal(colour, random.uniform(0, 2), (picture.height, picture.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _bright(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Overexposed, or washed out."""
    if random.integers(2):
        return ImageEnhance.Brightness(picture).enhance(random.uniform(3.5, 6))
    return Image.blend(picture, Image.new("RGB", picture.size, "white"), random.uniform(0.7, 0.9))


def _tiny(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    picture.thumbnail((int(random.integers(12, 48)),) * 2)
    return picture


SPOILERS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "blank": _blank,
    "dark": lambda picture, random: ImageEnhance.Brightness(picture).enhance(random.uniform(0.06, 0.25)),
    "bright": _bright,
    "blurred": lambda picture, random: picture.filter(
        ImageFilter.GaussianBlur(random.uniform(2, 6) * max(picture.size) / 256)
    ),
    "tiny": _tiny,
}


def with_bad_images(half: str) -> tuple[Path, dict[Path, str]]:
    """A folder, and what is wrong with each of its spoiled images."""
    folder, random, paths, planted = _emptied(f"bad {half}"), np.random.default_rng(2), photos(half), {}
    for path in paths[:_GOOD]:
        _placed(path, folder)
    for number, (path, kind) in enumerate(zip(paths[_GOOD:], [*SPOILERS] * _BAD_EACH, strict=False)):
        spoiled = folder / f"{kind} {number}.jpg"
        SPOILERS[kind](Image.open(path).convert("RGB"), random).save(spoiled, quality=90)
        planted[spoiled] = kind
    return folder, planted
