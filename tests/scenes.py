"""Smooth colour pictures with no symmetry, for tests of reading and describing images."""

import numpy as np
from PIL import Image, ImageDraw


def scene(seed=0, height=48, width=64, detail=6):
    """(height, width, 3) uint8: `detail` by `detail` random colours, blended."""
    colours = np.random.default_rng(seed).integers(0, 256, (detail, detail, 3), np.uint8)
    return np.array(Image.fromarray(colours).resize((width, height), Image.Resampling.BICUBIC))


def as_stored(upright, orientation):
    """The pixels that a file with this EXIF orientation holds for an upright picture."""
    mirrored = upright[:, ::-1] if orientation in (2, 4, 5, 7) else upright
    quarter_turns = {1: 0, 2: 0, 3: 2, 4: 2, 5: 1, 6: 1, 7: 3, 8: 3}[orientation]
    return np.ascontiguousarray(np.rot90(mirrored, quarter_turns))


def save(path, pixels, orientation=1, **options):
    if orientation != 1:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    Image.fromarray(as_stored(pixels, orientation)).save(path, **options)
    return path


def difference(a, b):
    """The mean absolute difference of two pictures of one shape, in grey levels."""
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def page(seed):
    """A page of random words."""
    random, picture = np.random.default_rng(seed), Image.new("RGB", (600, 750), "white")
    for top in range(60, 690, 16):
        line = "".join(random.choice(list("abcdefghijklmnopqrstuvwxyz     "), 90))
        ImageDraw.Draw(picture).text((60, top), line, "black")
    return np.array(picture)
