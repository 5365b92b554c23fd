"""What a descriptor sees, drawn on a few images from across a set."""

import io
import re
from typing import NamedTuple

import numpy as np
import PIL.Image

from pictier.pipeline.datasets.images import ImageSet
from pictier.pipeline.datasets.shuffling import without_suffix
from pictier.pipeline.model.describer import Describer
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.runner import Artifacts
from pictier.stages.arrays import Image

_DRAWN_IMAGES = 4
_LONGEST_NAME = 60


class Drawn(NamedTuple):
    kind: str
    key: str
    image_name: str
    pixels: Image


def drawings_of(describer: Describer, images: ImageSet) -> list[Drawn]:
    rows = np.unique(np.linspace(0, len(images) - 1, _DRAWN_IMAGES, dtype=int))
    return [
        Drawn(kind, key, images.names[row], draw(images.sources[row].load(images.loading, describer.side)))
        for kind, (draw, key) in describer.steps.drawings.items()
        for row in rows
    ]


def drawing_files(drawings: list[Drawn]) -> Artifacts:
    """Each is named after its image, and pictures.csv has the key."""
    files: dict[str, bytes] = {}
    for drawn in drawings:
        plain = re.sub(r"[^-\w]+", "_", without_suffix(drawn.image_name))
        name = f"{drawn.kind}_{plain[-_LONGEST_NAME:]}"
        while f"{name}.jpg" in files:
            name += "_"
        PIL.Image.fromarray(drawn.pixels).save(buffer := io.BytesIO(), "JPEG", quality=92)
        files[f"{name}.jpg"] = buffer.getvalue()
    lines = [(file, drawn.image_name, drawn.key) for file, drawn in zip(files, drawings, strict=True)]
    return {**files, "pictures.csv": csv_text(["picture", "path", "key"], lines)} if files else {}
