"""The images that a descriptor may learn from."""

from dataclasses import dataclass

import numpy as np

from pictier.pipeline.datasets import seeded_order
from pictier.pipeline.datasets.images import ImageSet
from pictier.stages.arrays import Ids


@dataclass(frozen=True)
class Training:
    """Images to describe. Only their `rows`, and any `vocabulary` images, may be learned from."""

    images: ImageSet
    rows: Ids
    vocabulary: ImageSet | None
    seed: int

    def sample(self, count: int) -> ImageSet:
        names = [self.images.names[row] for row in self.rows]
        return self.images.take(self.rows[seeded_order(names, self.seed, "codebook")[:count]])

    def vocabulary_sample(self, count: int) -> ImageSet:
        if self.vocabulary is None:
            return self.sample(count)
        return Training(self.vocabulary, np.arange(len(self.vocabulary)), None, self.seed).sample(count)
