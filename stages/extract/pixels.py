"""The one check of an image in memory."""

import numpy as np

from pictier.stages.arrays import Array, Image
from pictier.stages.extract.loading.formats import UnreadableImage


def as_rgb(image: Array) -> Image:
    """uint8 (H, W) or (H, W, 3) -> (H, W, 3), contiguous and writable, as the compiled kernels expect."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise UnreadableImage(f"an image must be uint8, (H, W) or (H, W, 3), not {image.dtype} {image.shape}")
    if image.ndim == 2:
        return np.repeat(image[:, :, None], 3, axis=2)
    return image if image.flags.carray else image.copy()
