"""From any of Pillow's modes to the opaque sRGB that a viewer shows."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
import PIL.Image

from pictier.stages.extract.loading.transparency import on_ground


def as_shown(picture: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    """Mode RGB: through the ICC `profile` if there is one, and composited on a ground."""
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("1", "L", "LA") else "RGBA")
        alpha = picture.getchannel("A")
        picture = picture.convert(picture.mode[:-1])
    if picture.mode not in ("L", "RGB", "CMYK"):
        picture = picture.convert("RGB")
    transform = _to_srgb(profile, picture.mode) if profile else None
    if transform is not None:
        picture = transform.apply(picture)
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return picture if alpha is None else on_ground(picture, alpha)


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """None where the profile changes nothing, or is broken or for another mode: viewers ignore those too."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    probe = PIL.Image.frombytes(mode, (256, 1), np.random.default_rng(0).bytes(256 * len(mode)))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
