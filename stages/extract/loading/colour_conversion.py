"""From any of Pillow's modes to the opaque sRGB that a viewer shows: ICC profiles and alpha compositing."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array

_WHITE, _DARK_GREY = (255, 255, 255), (64, 64, 64)
_LIGHT, _SHADED = 240, 190  # the least brightness that is lost on white, and that counts as shading of white
_SAMPLE_SIDE = 512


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
    return picture if alpha is None else composited(picture, alpha)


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


def composited(picture: PIL.Image.Image, alpha: PIL.Image.Image) -> PIL.Image.Image:
    """An RGB picture composited on white, or on dark grey if white would hide it."""
    if alpha.getextrema()[0] == 255:
        return picture
    size = min(picture.width, _SAMPLE_SIDE), min(picture.height, _SAMPLE_SIDE)
    brightness, opacity = (
        np.asarray(part.resize(size, PIL.Image.Resampling.NEAREST).convert("L"), int)
        for part in (picture, alpha)
    )
    hidden = _is_flat_white(brightness, opacity) and _has_light_outline(brightness, opacity)
    ground = PIL.Image.new("RGB", picture.size, _DARK_GREY if hidden else _WHITE)
    ground.paste(picture, mask=alpha)
    return ground


def _is_flat_white(brightness: Array, opacity: Array) -> bool:
    """Half or more of what is visible is light, with next to none of the shading that a white object has."""
    light = opacity[brightness >= _LIGHT].sum()
    shaded = opacity[brightness >= _SHADED].sum() - light
    return bool(2 * light >= opacity.sum() and 10 * shaded < light)


def _has_light_outline(brightness: Array, opacity: Array) -> bool:
    """Each step in opacity counts by its height, with the brightness of its more opaque side."""
    light = total = 0
    for levels, opacities in ((brightness, opacity), (brightness.T, opacity.T)):
        steps = np.diff(opacities, axis=0)
        inside = np.where(steps > 0, levels[1:], levels[:-1])
        light += np.abs(steps[inside >= _SHADED]).sum()
        total += np.abs(steps).sum()
    return 2 * light > total
