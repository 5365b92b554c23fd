"""scikit-learn's 1,797 handwritten digits, which need no download."""

import numpy as np

from pictier.pipeline.datasets.item import Item


class Digits:
    def items(self) -> list[Item]:
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
        return [Item(f"{row:04d}", images[row], str(digit)) for row, digit in enumerate(digits.target)]
