"""Classifies by the classes' names alone, with an image-and-text model."""

import re
from collections.abc import Sequence

import numpy as np

from pictier.stages.arrays import Vectors
from pictier.stages.index.classifiers.calibration import best_chances, likeliest
from pictier.stages.protocols import Predictions, WordDescriptor

ZERO_SHOT_VERSION = 1
PROMPT = "this is a photo of {}."
_NUMBERING = re.compile(r"^n?\d{3,}[._-](?=[^\W\d])")  # CUB's `001.`, and WordNet's `n02085620-`


def as_words(label: str) -> str:
    """What a folder's name says: `012.Yellow_headed_Blackbird` is a Yellow headed Blackbird."""
    return " ".join(re.sub("[_/]", " ", _NUMBERING.sub("", label)).split()) or label


def zero_shot(descriptor: WordDescriptor, x: Vectors, classes: Sequence[str]) -> Predictions:
    """`x` are the descriptor's vectors. A confidence is the softmax over these classes alone."""
    prompts = descriptor.transform_text([PROMPT.format(as_words(name)) for name in classes])
    logits = descriptor.logit_scale * (x @ prompts.T).astype(np.float64)
    shortlists = likeliest(logits)
    return Predictions(shortlists[:, 0], best_chances(logits, 1.0), shortlists)
