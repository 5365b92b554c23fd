"""A descriptor that takes so little time and memory that it hides none of the cost of reading."""

import numpy as np
import PIL.Image


class Thumbnail:
    min_side = 16

    def transform(self, images: list[np.ndarray]) -> np.ndarray:
        return np.array([np.ravel(PIL.Image.fromarray(image).resize((4, 4))) / 255 for image in images])
